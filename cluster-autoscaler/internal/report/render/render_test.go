package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

func unhelped(name string, groups ...plan.GroupReason) *plan.PodOutcome {
	return &plan.PodOutcome{Namespace: "shop", Name: name, Workload: "Pod shop/" + name, Status: plan.NotTriggerScaleUp, Groups: groups}
}

func lacksCPU(group, has string) plan.GroupReason {
	return plan.GroupReason{Group: group, Reason: &why.Reason{Message: "Insufficient cpu", Detail: "asks 12, a new node has " + has, Fix: "ask for less"}}
}

func TestAReasonIsGivenOnceWithItsFacts(t *testing.T) {
	full := plan.GroupReason{Group: "big", Suits: true, Reason: &why.Reason{Message: "max node group size reached", Fix: "raise it"}}
	assert.Equal(t, `Pod shop/train asks for a node, and no group can help.
  big   max node group size reached
        > raise it
  a, c  Insufficient cpu: asks 12, a new node has 3.86
  b     Insufficient cpu: asks 12, a new node has 7.82
        > ask for less
`, Pod(&plan.Plan{}, unhelped("train", lacksCPU("a", "3.86"), lacksCPU("b", "7.82"), full, lacksCPU("c", "3.86"))))
}

func TestTheNearestMissComesFirst(t *testing.T) {
	unselected := plan.GroupReason{Group: "a", Reason: &why.Reason{Code: "NodeAffinity", Message: "not selected"}}
	tainted := plan.GroupReason{Group: "b", Reason: &why.Reason{Code: "TaintToleration", Message: "tainted"}}
	pod := unhelped("train", unselected, tainted, lacksCPU("c", "3.86"))
	assert.Equal(t, "c", Replicas{pod}.Obstacle().Group)
	assert.Regexp(t, "(?s)Insufficient cpu.*tainted.*not selected", Pod(&plan.Plan{}, pod))
}

func crowded(pods, groups int) *plan.Plan {
	var reasons []plan.GroupReason
	for i := range groups {
		reasons = append(reasons, lacksCPU(fmt.Sprint("group-", i), fmt.Sprint(i%30)))
	}
	decision := &plan.Plan{}
	for i := range pods {
		decision.Pods = append(decision.Pods, unhelped(fmt.Sprint("pod-", i), reasons...))
	}
	return decision
}

func TestAPlanDoesNotListEveryGroupForEveryWorkload(t *testing.T) {
	decision := crowded(2, 300)
	text := Plan(decision)
	assert.Less(t, strings.Count(text, "\n"), 30)
	assert.Contains(t, text, "group-0, group-30, group-60 and 7 more")
	assert.Contains(t, text, "(240 more groups)")
	assert.Contains(t, Pod(decision, decision.Pods[0]), "a new node has 29")
}

func TestNothingFromTheClusterMovesTheCursor(t *testing.T) {
	const hostile = "a\x1b[2J\u009b31m\x07\r\u202e\x9bz"
	pod := unhelped(hostile, plan.GroupReason{Group: hostile, Reason: &why.Reason{Message: hostile, Detail: hostile, Fix: hostile}})
	text := Plan(&plan.Plan{Pods: []*plan.PodOutcome{pod}})
	for _, control := range []string{"\x1b", "\u009b", "\x07", "\r", "\u202e", "\x9b"} {
		assert.NotContains(t, text, control)
	}
}

func BenchmarkPlanOf10000WorkloadsAnd300Groups(b *testing.B) {
	decision := crowded(10_000, 300)
	for b.Loop() {
		Plan(decision)
	}
}
