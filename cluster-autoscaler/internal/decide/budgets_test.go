package decide_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func readiness(status corev1.ConditionStatus) PodOption {
	return func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
	}
}

func inPhase(phase corev1.PodPhase) PodOption { return func(p *corev1.Pod) { p.Status.Phase = phase } }

func TestBudgetsFollowTheEvictionAPI(t *testing.T) {
	ready, unready := readiness(corev1.ConditionTrue), readiness(corev1.ConditionFalse)
	always, ifHealthy := new(policyv1.AlwaysAllow), new(policyv1.IfHealthyBudget)
	for _, c := range []struct {
		name                      string
		pod                       PodOption
		policy                    *policyv1.UnhealthyPodEvictionPolicyType
		healthy, desired, allowed int32
		twice, stale, goes        bool
	}{
		{name: "ready", pod: ready, policy: always, healthy: 1, desired: 1},
		{name: "of unreported readiness", pod: inPhase(corev1.PodRunning), policy: always, healthy: 1, desired: 1},
		{name: "unready, always allowed", pod: unready, policy: always, desired: 1, goes: true},
		{name: "of unknown readiness", pod: readiness(corev1.ConditionUnknown), policy: always, desired: 1, goes: true},
		{name: "unready, of a healthy app", pod: unready, policy: ifHealthy, healthy: 2, desired: 2, goes: true},
		{name: "the same by default", pod: unready, healthy: 2, desired: 2, goes: true},
		{name: "unready, of a disrupted app", pod: unready, policy: ifHealthy, healthy: 1, desired: 2},
		{name: "unready, where none need be healthy", pod: unready},
		{name: "the same with a disruption", pod: unready, allowed: 1, goes: true},
		{name: "unready, under two budgets", pod: unready, policy: always, twice: true},
		{name: "pending", pod: inPhase(corev1.PodPending), desired: 1, goes: true},
		{name: "pending, under two budgets", pod: inPhase(corev1.PodPending), twice: true, goes: true},
		{name: "failed", pod: inPhase(corev1.PodFailed), desired: 1, goes: true},
		{name: "succeeded", pod: inPhase(corev1.PodSucceeded), desired: 1, goes: true},
		{name: "an edit that the controller has not seen", pod: ready, allowed: 1, stale: true},
		{name: "which an unready pod need not wait for", pod: unready, policy: always, stale: true, goes: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := New(t)
			twoNodes(s)
			s.Pod("web", On("n1"), c.pod)
			budget := NewBudget("web", "web", c.allowed)
			budget.Spec.UnhealthyPodEvictionPolicy, budget.Status.CurrentHealthy, budget.Status.DesiredHealthy = c.policy, c.healthy, c.desired
			if c.stale {
				budget.Generation, budget.Status.ObservedGeneration = 2, 1
			}
			if s.Put(budget); c.twice {
				s.Put(NewBudget("second", "web", 1))
			}
			want := map[bool]string{false: why.BlockedByDisruptionBudget, true: why.UnneededTimer}[c.goes]
			require.Equal(t, want, s.Decide().Node("n1").Reason.Code)
		})
	}
}

func TestAnUnreadyPodLeavesTheDisruptionToAReadyOne(t *testing.T) {
	s := New(t)
	g, _ := twoNodes(s)
	g.Node("n3")
	s.Pod("web", On("n1"), readiness(corev1.ConditionFalse))
	s.Pod("web", On("n3"), readiness(corev1.ConditionTrue))
	budget := NewBudget("web", "web", 1)
	budget.Status.CurrentHealthy, budget.Status.DesiredHealthy = 2, 1
	s.Put(budget)
	require.Equal(t, []string{"n1", "n3"}, s.Decide().UnneededNodes)
}
