package main

import (
	"context"
	"fmt"
	"time"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// benchCase is a cluster, and what an autoscaler should do about it.
type benchCase struct {
	name   string
	groups []armsim.ScaleSet
	// running pods are dealt evenly over the nodes, and fill them.
	running                       int
	runningCPU                    string
	pending                       []workload
	wantNodes, wantDeleted, churn int
	flags                         []string
	// run is settle if it is nil.
	run func(context.Context, benchRun) (note string, _ error)
	// alsoUnstreamed has it run a second time, without streaming lists. onRequest leaves it out unless it is named.
	alsoUnstreamed, onRequest bool
	// idleFor, if set, is how long the autoscaler runs with nothing to do.
	idleFor time.Duration
}

type workload struct {
	name     string
	replicas int
	cpu      string
	edit     sandbox.PodEdit
}

// benchCases returns the cases with their counts multiplied by scale.
func benchCases(scale float64) []benchCase {
	scaled := func(count int) int { return max(1, int(float64(count)*scale)) }
	// Four cores: 20 pods of 190m or 30 of 125m leave no room for any pending pod.
	const size = "Standard_D4s_v3"

	burst := benchCase{name: "burst"}
	for i := range scaled(30) {
		name := fmt.Sprintf("group%02d", i)
		burst.groups = append(burst.groups, armsim.ScaleSet{Name: name, Size: "Standard_D16s_v3", Tags: map[string]string{sandbox.TagPrefix + "label_" + roleLabel: name}})
		burst.pending = append(burst.pending, workload{name, 100, "1500m", sandbox.OnNodesWith(roleLabel, name)})
		burst.wantNodes += 10
	}

	nodes := scaled(1000)
	apart := benchCase{
		name: "anti-affinity", groups: []armsim.ScaleSet{{Name: "main", Size: size, Capacity: nodes}},
		running: 20 * nodes, runningCPU: "190m",
		pending: []workload{{"apart", scaled(700), "500m", sandbox.OnePerNode}}, wantNodes: scaled(700),
	}

	mixed := benchCase{name: "mixed", running: 20*3*scaled(333) + scaled(20), runningCPU: "190m"}
	for _, zone := range []string{"1", "2", "3"} {
		mixed.groups = append(mixed.groups, armsim.ScaleSet{Name: "zone" + zone, Size: size, Capacity: scaled(333), Zones: []string{zone}})
	}
	for i := range scaled(10) {
		mixed.pending = append(mixed.pending,
			workload{fmt.Sprintf("spread%d", i), 30, "3", sandbox.SpreadOverZones},
			workload{fmt.Sprintf("apart%d", i), 30, "3", sandbox.OnePerNode})
		mixed.wantNodes += 60
	}

	idle := benchCase{
		name: "idle", groups: apart.groups, running: 30 * nodes, runningCPU: "125m",
		idleFor: time.Duration(max(15, scaled(130))) * time.Second, flags: []string{"--scan-interval=10s"}, alsoUnstreamed: true,
	}
	empty := benchCase{
		name: "empty-nodes", groups: []armsim.ScaleSet{{Name: "main", Size: size, Capacity: scaled(300)}}, wantDeleted: scaled(300), run: awaitNoNodes,
		flags: []string{"--scale-down-unneeded-time=3s", "--scale-down-delay-after-add=3s", "--node-delete-delay-after-taint=1s"},
	}
	churning := benchCase{
		name: "churn", groups: idle.groups, running: idle.running, runningCPU: idle.runningCPU, churn: scaled(100_000), run: churn, flags: []string{"--profiling"}, onRequest: true,
	}
	limit := benchCase{name: "limit", running: 5 * idle.running, runningCPU: idle.runningCPU, wantNodes: 5, run: timePendingPods, flags: idle.flags, onRequest: true}
	for i := range 10 {
		limit.groups = append(limit.groups, armsim.ScaleSet{Name: fmt.Sprint("part", i), Size: size, Capacity: scaled(500)})
	}
	return []benchCase{burst, apart, mixed, idle, empty, churning, limit}
}
