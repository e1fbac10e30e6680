package clusterstate

import (
	"cmp"
	"fmt"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Failure is a scale-up that did not give its nodes.
type Failure struct {
	Group string `json:"group"`
	// Event is the reason of the event that reports it, and Metric that of the metric.
	Event   string `json:"event"`
	Metric  string `json:"metric"`
	Code    string `json:"code"`
	Message string `json:"message"`
	Nodes   int    `json:"nodes"`
}

// tally gathers one group's bad news into one failure.
type tally struct{ Failure }

func (t *tally) failed(err *cloud.Error, nodes int) {
	if err == nil {
		err = &cloud.Error{Message: "the machine could not be created"}
	}
	code := cmp.Or(err.Code, "provisioning-state-failed")
	t.Event, t.Metric, t.Code, t.Message = "ScaleUpFailed", "provisioning-state-failed", code, err.Message
	if code == "VMExtensionProvisioningFailed" {
		t.Metric = code
	}
	t.Nodes += nodes
}

func (t *tally) timedOut(nodes int, format string, args ...any) {
	if t.Event == "" {
		t.Event, t.Metric, t.Code, t.Message = "ScaleUpTimedOut", "timeout", "timeout", fmt.Sprintf(format, args...)
	}
	t.Nodes += nodes
}

// trackMachines follows what has been paid for and is not a working node. A machine is upcoming
// exactly while Azure is still bringing it, whoever asked for it, up to the time-out.
func (w *World) trackMachines(group *Group) {
	memory, now := group.Memory, w.Clock.Now
	w.trackTarget(group)

	news := &tally{Failure{Group: group.ID}}
	awaited := map[string]Wait{}
	for _, instance := range group.unregistered {
		key := machineKey(instance)
		wait, known := memory.Awaited[key]
		if !known {
			wait = Wait{Since: now, SeenCreated: w.isBeingCreated(group, instance)}
		}
		w.trackUnregistered(group, instance, &wait, !known, news)
		awaited[key] = wait
	}
	for _, node := range group.Nodes {
		key := machineKey(node.Instance)
		switch wait, known := memory.Awaited[key]; {
		case !known:
		case node.State == Starting:
			awaited[key] = wait
		case node.State == Unready && !wait.Reported:
			news.timedOut(1, "node %s did not become ready: %s", node.Object.Name, node.Lacks)
		}
	}
	if group.Err == nil || len(group.Instances) > 0 {
		// An empty group has been listed too.
		memory.Newest = cmp.Or(memory.Newest, time.Unix(1, 0).UTC())
		for i := range group.Instances {
			instance := &group.Instances[i]
			if instance.Created.After(memory.Newest) {
				memory.Newest = instance.Created
			}
			// The delete can fail, and the machine is then no stranger.
			if instance.State == cloud.Deleting {
				if wait, known := memory.Awaited[machineKey(instance)]; known {
					awaited[machineKey(instance)] = wait
				}
			}
		}
		memory.Awaited = awaited
	}
	w.trackUnlisted(group, news)

	if news.Event != "" {
		// One failed operation shows first as itself, and then in its machines.
		if !memory.Backoff.failedJustNow(now) || news.Nodes > 0 {
			w.Failures = append(w.Failures, news.Failure)
		}
		memory.Backoff.Start(now, news.Code, news.Message, &w.Policy.Nodes)
	}
}

func machineKey(instance *cloud.Instance) string {
	return instance.Name + "/" + instance.VMID[max(len(instance.VMID)-8, 0):]
}
