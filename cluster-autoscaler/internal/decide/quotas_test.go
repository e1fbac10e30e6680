package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const withQuotas = "--capacity-quotas-enabled"

func TestAQuotaCountsUpcomingNodesAndReportsRegisteredOnes(t *testing.T) {
	s := New(t, withQuotas)
	g := s.Group("a", Cores(4), Label("team", "a"))
	busyNode(s, g, "n1")
	busyNode(s, g, "n2")
	s.Put(NewQuota("team", map[string]string{"team": "a"}, "cpu", "16"))
	s.Pods("web", 5, CPU("3"))
	used := func(result Result) string { return result.CapacityQuotas[0].Status.Used.Resources.Cpu().String() }
	result := s.Grow()
	require.Equal(t, Added{"a": 2}, result.Added())
	require.Equal(t, `exceeded quota: "CapacityQuota/team", resources: cpu`, result.Pod("web-4").Groups[0].Message)
	result = s.After(time.Minute)
	require.Empty(t, result.Added())
	require.Equal(t, "8", used(result))
	g.Boot()
	require.Equal(t, "16", used(s.After(time.Minute)))
}

func TestQuotas(t *testing.T) {
	flags := []string{withQuotas}
	onGPUs := func(name corev1.ResourceName) func(*Scene) {
		return func(s *Scene) {
			gpuGroup(s)
			s.Put(NewQuota("gpus", nil, name, "5"))
			s.Pods("web", 5, Tolerates("gpu"), Request(gpu, "2"))
		}
	}
	runGrowth(t, []growthCase{
		{name: "none of Spot", flags: flags, want: Added{"regular": 1}, build: func(s *Scene) {
			busyNode(s, s.Group("a-spot", Label("spot", "yes")), "n1")
			s.Group("regular")
			s.Put(NewQuota("spot", map[string]string{"spot": "yes"}, "nodes", "0"))
			s.Pod("web")
		}},
		{name: "a capped group hands its share on", flags: []string{withQuotas, balance}, want: Added{"a": 5, "b": 1, "c": 1}, build: func(s *Scene) {
			for i, limit := range []string{"5", "1", "1"} {
				s.Put(NewQuota(fmt.Sprint("q", i), map[string]string{Zone: fmt.Sprint("z", i+1)}, "nodes", limit))
			}
			zonalGroups(s, 3)
			s.Pods("web", 9, nodeSized)
		}},
		{name: "every zone that Azure may pick", flags: flags, want: Added{"a": 1}, build: func(s *Scene) {
			s.Group("a").Zones("z1", "z2")
			s.Put(NewQuota("q", map[string]string{Zone: "z2"}, "nodes", "1"))
			s.Pods("web", 4, nodeSized)
		}},
		{name: "a GPU type", flags: flags, want: Added{"gpu": 2}, build: onGPUs("nvidia")},
		{name: "a GPU resource", flags: flags, want: Added{"gpu": 2}, build: onGPUs(gpu)},
		{name: "without the flag", want: Added{"gpu": 5}, build: onGPUs(gpu)},
		{name: "the minimum size", flags: []string{withQuotas, "--enforce-node-group-min-size"}, want: Added{"a": 2}, build: func(s *Scene) {
			s.Group("a").Sized(5, 9)
			s.Put(NewQuota("q", nil, "memory", "70Gi"))
		}},
		{name: "quotas that cannot be read", flags: flags, want: Added{}, why: why.CapacityQuota, build: func(s *Scene) {
			s.Group("a")
			s.Pod("web")
			s.Queue.Unreadable(cluster.CapacityQuotas)
		}},
	})
}

func TestAnInvalidQuotaBindsNothing(t *testing.T) {
	for version, valid := range map[string]string{"v1alpha1": autoscaling.Valid, "v1beta1": autoscaling.ValidLongName} {
		s := New(t, withQuotas)
		s.Group("a")
		s.Pods("web", 5, nodeSized)
		bad := NewQuota("bad", nil, "nodes", "0")
		bad.APIVersion, bad.Spec.Selector = autoscaling.Group+"/"+version, &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "team", Operator: "In"}}}
		s.Put(bad, NewQuota("good", nil, "nodes", "3"))
		result := s.Decide()
		require.Equal(t, Added{"a": 3}, result.Added())
		for i, conditionType := range []string{valid, autoscaling.Reconciled} {
			condition := result.CapacityQuotas[0].Status.Conditions[i]
			require.Equal(t, conditionType+"=False", condition.Type+"="+string(condition.Status))
			require.Contains(t, condition.Message, "spec.selector")
		}
	}
}
