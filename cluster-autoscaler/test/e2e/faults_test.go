package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestFaults(t *testing.T) {
	_, run := suite(t, sandbox.Config{})
	run("killed during a drain", killedDuringDrain)
	run("killed during a resize", killedDuringResize)
	run("Azure answers only 429", onlyThrottling)
	run("Azure is unreachable at the start", azureUnreachable)
	run("the API server restarts", apiServerRestarts)
}

func killedDuringDrain(r *rig) {
	r.addSet(armsim.ScaleSet{Name: "refuge", Capacity: 1})
	flag := r.addSet(armsim.ScaleSet{Name: "drained", Capacity: 1})
	node := r.nodeNames("drained")[0]
	pod := r.runOn(node, "slow", slowToStop)
	first := r.start(flag)
	r.awaitEviction(pod)
	r.crash(first)

	// This timer would keep the node, so only a resumed removal can take it.
	second := r.start(flag, "--scale-down-unneeded-time=1h")
	r.awaitLog(second, "resumed=true")
	r.passes(second, 4)
	require.Empty(r.t, r.azureWrites(), "the pod is still stopping")
	assert.True(r.t, hasTaint(r.node(node), deletionTaint))

	r.endPod(pod)
	r.awaitSize("drained", 0)
	r.awaitRunning("slow", 1)
	assert.Equal(r.t, []string{"drained -1"}, r.azureWrites())
}

func killedDuringResize(r *rig) {
	flags := append(r.addPool("pool", "Standard_D4s_v3"), r.addSet(armsim.ScaleSet{Name: "set"}))
	r.Azure.SetTiming(armsim.Timing{Boot: armsim.Forever, Operation: armsim.Forever})
	r.pending("set", 3, wholeNode, in("set"))
	r.pending("pool", 2, wholeNode, in("pool"))
	first := r.start(flags...)
	r.awaitWrites(2)
	r.crash(first)

	second := r.start(flags...)
	r.passes(second, 4)
	r.Azure.SetTiming(briskAzure)
	r.awaitRunning("set", 3)
	r.awaitRunning("pool", 2)
	r.awaitSize("set", 3)
	r.awaitSize("pool/Standard_D4s_v3", 2)
	assert.ElementsMatch(r.t, []string{"set 0->3", "pool/Standard_D4s_v3 0->2"}, r.azureWrites())
}

func onlyThrottling(r *rig) {
	flags := []string{r.addSet(armsim.ScaleSet{Name: "growing"}), r.addSet(armsim.ScaleSet{Name: "shrinking", Capacity: 1})}
	r.must(r.Deploy(r.ctx, "old", 1, wholeNode, in("shrinking")))
	r.awaitRunning("old", 1)
	autoscaler := r.start(flags...)
	r.passes(autoscaler, 1)

	r.Azure.Inject(armsim.Fault{Error: armsim.Throttled(time.Second)})
	r.must(r.Scale(r.ctx, "old", 0))
	r.pending("new", 2, wholeNode, in("growing"))
	r.awaitRefusals(3, func(call armsim.Call) bool { return call.Status == http.StatusTooManyRequests })
	r.passes(autoscaler, 6)
	r.Azure.ClearFaults()

	r.awaitRunning("new", 2)
	r.awaitSize("growing", 2)
	r.awaitSize("shrinking", 0)
	assert.ElementsMatch(r.t, []string{"growing 0->2", "shrinking -1"}, r.azureWrites())
}

func (r *rig) awaitRefusals(count int, refused func(armsim.Call) bool) {
	r.t.Helper()
	r.eventually("refused calls to Azure", func() error {
		calls := slices.DeleteFunc(r.azureCalls(), func(call armsim.Call) bool { return !refused(call) })
		return want("refusals to come", max(count-len(calls), 0), 0)
	})
}

func azureUnreachable(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "unread", Capacity: 1})
	r.must(r.Deploy(r.ctx, "app", 3, wholeNode))
	r.awaitUnschedulable("app", 2)
	// Writes would get through, so nothing but the autoscaler's own care holds them back.
	r.Azure.Inject(armsim.Fault{Routes: armsim.Reads})
	autoscaler := r.start(flag)

	r.awaitLog(autoscaler, "read from Azure")
	r.passes(autoscaler, 2)
	require.Empty(r.t, r.azureWrites())
	assert.Empty(r.t, r.requests(autoscaler.Account).Writes().Where(func(request sandbox.Request) bool { return request.Resource == "nodes" }))

	r.Azure.ClearFaults()
	r.awaitRunning("app", 3)
	assert.Equal(r.t, []string{"unread 1->3"}, r.azureWrites())
}

func apiServerRestarts(r *rig) {
	flags := []string{r.addSet(armsim.ScaleSet{Name: "before"}), r.addSet(armsim.ScaleSet{Name: "after"})}
	r.pending("before", 2, wholeNode, in("before"))
	r.Azure.SetTiming(armsim.Timing{Boot: armsim.Forever})
	autoscaler := r.start(flags...)
	r.awaitWrites(1)

	r.StopAPIServer()
	r.Azure.SetTiming(briskAzure)
	r.passes(autoscaler, 2)
	r.restartAPIServer()

	r.awaitRunning("before", 2)
	r.must(r.Deploy(r.ctx, "after", 1, wholeNode, in("after")))
	r.must(r.Scale(r.ctx, "before", 0))
	r.awaitRunning("after", 1)
	r.awaitSize("before", 0)
	r.awaitSize("after", 1)
	assert.ElementsMatch(r.t, []string{"before 0->2", "after 0->1", "before -1", "before -1"}, r.azureWrites())
}

func (r *rig) restartAPIServer() {
	r.t.Helper()
	from := time.Now()
	r.must(r.StartAPIServer(r.ctx))
	until := time.Now()
	// A starting API server refuses everyone until it has read the roles.
	r.excused = func(request sandbox.Request) bool { return request.Time.After(from) && request.Time.Before(until) }
}
