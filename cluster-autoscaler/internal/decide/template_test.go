package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestTemplatesLearnFromLiveNodes(t *testing.T) {
	agent := func(flags ...string) growthCase {
		return growthCase{flags: flags, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1")
			s.Put(NewDaemonSet("agent", CPU("1")))
			s.Pods("web", 2, CPU("4"))
		}}
	}
	absent, forced := agent(), agent("--force-ds")
	absent.name, absent.want, forced.name, forced.want = "a DaemonSet that does not run here", Added{"a": 1}, "unless forced", Added{"a": 2}
	runGrowth(t, []growthCase{absent, forced,
		{name: "allocatable", want: Added{"a": 2}, build: func(s *Scene) { busyNode(s, s.Group("a"), "n1", Has("cpu", "7800m")); s.Pods("web", 2, CPU("4")) }},
		{name: "labels", want: Added{"a": 1}, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1", Label("disk", "ssd"))
			s.Pod("web", Selects("disk", "ssd"))
		}},
		{name: "taints", want: Added{}, why: "TaintToleration", build: func(s *Scene) { busyNode(s, s.Group("a"), "n1", Taint("special", "")); s.Pod("web") }},
		{name: "not its name", want: Added{}, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1", Label("own", "n1"))
			s.Pod("web", Selects("own", "n1"))
		}},
		{name: "not what kubectl set", want: Added{"a": 1}, why: "NodeAffinity", build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1", Label("pet", "yes"), Taint("debugging", ""), func(n *corev1.Node) {
				n.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubectl-edit", FieldsV1: &metav1.FieldsV1{}}}
				require.NoError(t, n.ManagedFields[0].FieldsV1.UnmarshalJSON([]byte(`{"f:metadata":{"f:labels":{"f:pet":{}}},"f:spec":{"f:taints":{}}}`)))
			})
			s.Pod("web", Selects("pet", "yes"))
			s.Pod("other")
		}},
		{name: "a DaemonSet's real requests, and static pods", want: Added{"a": 2}, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1")
			s.Put(NewDaemonSet("agent"))
			s.Pod("agent", OwnedBy("DaemonSet"), On("n1"), CPU("1"))
			s.Pod("proxy", Annotated(corev1.MirrorPodAnnotationKey, ""), On("n1"), CPU("1"))
			s.Pods("web", 2, CPU("3100m"))
		}},
		{name: "a size that Azure does not list", want: Added{"a": 1}, why: "UnknownSize", build: func(s *Scene) {
			for _, g := range []*Group{s.Group("a"), s.Group("0")} {
				if g.ID == "a" {
					busyNode(s, g, "n1")
				}
				g.Configure(Cores(0)).Template.SizeErr = &cloud.Error{Message: "unknown size"}
			}
			s.Pod("web", Selects("group", "0"))
			s.Pod("other")
		}},
		{name: "attach limits", want: Added{"a": 3}, build: func(s *Scene) {
			g := s.Group("a")
			g.Template.MaxDataDisks = 8
			busyNode(s, g, "n1")
			s.Put(NewClass("disk", diskDriver), NewCSINode("n1", 2))
			s.Pods("web", 6, Ephemeral("disk", "1Gi"))
		}},
	})
}

func TestANewNodeThatIsNotAsPromisedEndsThePurchases(t *testing.T) {
	for name, surprise := range map[string]NodeOption{"label": Label("group", ""), "taint": Taint("surprise", ""), "size": Cores(6), "cordon": Cordoned} {
		s := New(t)
		g := s.Group("a")
		s.Pod("web", nodeSized, Selects("group", "a"))
		require.Equal(t, Added{"a": 1}, s.Grow().Added())
		s.Now = s.Now.Add(time.Minute)
		g.Boot(surprise)
		for range 20 {
			require.Empty(t, s.After(10*time.Second).Added(), name)
		}
		require.Equal(t, plan.NotTriggerScaleUp, s.Decide().Pod("web-0").Status, name)
	}
}

func TestWhatWasLearnedOutlivesTheNodesUntilItExpires(t *testing.T) {
	s := New(t, "--node-info-cache-expire-time=1h")
	g := s.Group("a")
	node := g.Node("n1", Label("disk", "ssd"))
	s.Decide()
	g.Drop(node)
	s.Restart(true)
	s.Pod("web", Selects("disk", "ssd"))
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
	require.Empty(t, s.After(time.Hour).Added())
}
