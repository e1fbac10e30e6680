package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const (
	gpu        = "nvidia.com/gpu"
	diskDriver = DiskDriver
	balance    = "--balance-similar-node-groups"
)

var nodeSized = CPU("7")

func zonalGroups(s *Scene, count int) (groups []*Group) {
	for i := range count {
		groups = append(groups, s.Group(string(rune('a'+i)), Label("group", ""), Label(Zone, fmt.Sprint("z", i+1))).Sized(0, 100))
	}
	return groups
}

func setPriorities(s *Scene, priorities string) {
	s.Put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: wellknown.PriorityConfigMap}, Data: map[string]string{"priorities": priorities}})
}

func smallAndLarge(s *Scene) {
	s.Group("large", Cores(32))
	s.Group("small", Cores(4))
	s.Pods("web", 3, CPU("4"))
}

func busyNode(s *Scene, g *Group, name string, options ...NodeOption) *corev1.Node {
	s.Pod("busy", On(name), CPU("8"))
	return g.Node(name, options...)
}

type growthCase struct {
	name  string
	flags []string
	build func(*Scene)
	want  Added
	// why is the code of the reason of the pod web-0, or else of its first group.
	why string
}

// run also checks that the plain path agrees, and that nothing more is bought while the nodes
// boot, with or without a restart.
func (c growthCase) run(t *testing.T) {
	for _, plain := range []bool{false, true} {
		s := New(t, c.flags...)
		s.Config.Plain = plain
		c.build(s)
		result := s.Grow()
		require.Equal(t, c.want, result.Added(), "plain: %v", plain)
		if c.why != "" {
			require.Equal(t, c.why, codeOf(result.Pod("web-0")))
		}
		require.Empty(t, s.After(10*time.Second).Added(), "bought again")
		s.Restart(true)
		require.Empty(t, s.After(10*time.Second).Added(), "bought again after a restart")
	}
}

func codeOf(pod *plan.PodOutcome) string {
	switch {
	case pod.Reason != nil:
		return pod.Reason.Code
	case len(pod.Groups) > 0:
		return pod.Groups[0].Code
	}
	return string(pod.Status)
}

func runGrowth(t *testing.T, cases []growthCase) {
	for _, c := range cases {
		t.Run(c.name, c.run)
	}
}
