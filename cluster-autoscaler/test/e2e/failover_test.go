package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestFailover(t *testing.T) {
	_, run := suite(t, sandbox.Config{})
	run("every write gets 500", fallsBackFrom(armsim.Fault{Routes: []armsim.Route{armsim.PutScaleSet}, Error: armsim.ServerError}))
	run("the GET fails", fallsBackFrom(armsim.Fault{Routes: []armsim.Route{armsim.GetScaleSet}, Error: armsim.ServerError}))
	run("the instance list fails", fallsBackFrom(armsim.Fault{Routes: []armsim.Route{armsim.ListInstances}, Error: armsim.ServerError}))
	run("a write lands after its 500", writeLandsLate)
	run("a write hangs", writeHangs)
	run("an instance list hangs from the start", listHangs)
}

// startPreferring runs an autoscaler on two groups, of which "preferred" wastes less.
func (r *rig) startPreferring(flags ...string) *sandbox.Autoscaler {
	autoscaler := r.start(append(flags,
		r.addSet(armsim.ScaleSet{Name: "preferred", Size: "Standard_D4s_v3"}), r.addSet(armsim.ScaleSet{Name: "fallback", Size: "Standard_D8s_v3"}),
		"--expander=least-waste", noScaleDown)...)
	r.passes(autoscaler, 1)
	return autoscaler
}

// firstCall waits for a call to the group that follows the moment, and returns its time.
func (r *rig) firstCall(route armsim.Route, group string, after time.Time) (at time.Time) {
	r.t.Helper()
	r.awaitRefusals(1, func(call armsim.Call) bool {
		if at.IsZero() && call.Route == route && call.Group == group && call.At.After(after) {
			at = call.At
		}
		return call.At.Equal(at)
	})
	return at
}

func fallsBackFrom(fault armsim.Fault) func(*rig) {
	return func(r *rig) {
		r.startPreferring()
		fault.Group = "preferred"
		r.Azure.Inject(fault)
		broken := time.Now()
		r.must(r.Deploy(r.ctx, "app", 1, wholeNode))
		r.requireFallback(r.firstCall(fault.Routes[0], "preferred", broken))
		assert.Equal(r.t, []string{"fallback 0->1"}, r.azureWrites())
	}
}

func (r *rig) requireFallback(tried time.Time) {
	r.t.Helper()
	took := r.firstCall(armsim.PutScaleSet, "fallback", time.Time{}).Sub(tried)
	r.t.Log("fell back after", took)
	require.Less(r.t, took, 30*time.Second)
	r.awaitRunning("app", 1)
}

func writeLandsLate(r *rig) {
	autoscaler := r.startPreferring()
	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.PutScaleSet}, Group: "preferred", Error: armsim.ServerError, EffectAfter: 8 * time.Second})
	r.must(r.Deploy(r.ctx, "app", 1, wholeNode))
	r.awaitRunning("app", 1)
	r.passes(autoscaler, 4)
	assert.Equal(r.t, []string{"preferred 0->1"}, r.azureWrites())
}

func writeHangs(r *rig) {
	// Its nodes are too small for the pod that falls back.
	r.startPreferring(r.addSet(armsim.ScaleSet{Name: "other", Size: "Standard_D2s_v3"}))
	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.PutScaleSet}, Group: "preferred", Hang: armsim.Forever})
	r.must(r.Deploy(r.ctx, "app", 1, wholeNode))
	hung := r.firstCall(armsim.PutScaleSet, "preferred", time.Time{})
	r.must(r.Deploy(r.ctx, "bystander", 1, "1", in("other")))
	took := r.firstCall(armsim.PutScaleSet, "other", time.Time{}).Sub(hung)
	r.t.Log("the other group grew after", took)
	require.Less(r.t, took, 12*time.Second, "it waited for the write to be given up")
	r.requireFallback(hung)
	assert.Equal(r.t, []string{"other 0->1", "fallback 0->1"}, r.azureWrites())
}

func listHangs(r *rig) {
	// An empty scale set would not be listed.
	flags := []string{r.addSet(armsim.ScaleSet{Name: "hung", Capacity: 1}), r.addSet(armsim.ScaleSet{Name: "other"})}
	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.ListInstances}, Group: "hung", Hang: armsim.Forever})
	r.pending("app", 1, wholeNode, in("other"))
	r.start(flags...)
	took := r.firstCall(armsim.PutScaleSet, "other", time.Time{}).Sub(r.firstCall(armsim.ListInstances, "hung", time.Time{}))
	r.t.Log("the other group grew after", took)
	require.Less(r.t, took, 20*time.Second, "it waited for the list to be given up")
	r.awaitRunning("app", 1)
}
