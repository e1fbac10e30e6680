package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// inFlight adds a pod whose ephemeral volume is being made on n1.
func inFlight(s *Scene, size string) *corev1.PersistentVolumeClaim {
	pod := s.Pod("first", e(size))
	claim := EphemeralClaim(pod, pod.Spec.Volumes[0])
	claim.Annotations = map[string]string{wellknown.SelectedNode: "n1"}
	s.Put(claim)
	return claim
}

func TestAClaimInFlightCountsOnce(t *testing.T) {
	for _, c := range []struct {
		name, tag, total, published string
		claims                      []string
		hasVolume                   bool
		free                        int
	}{
		{name: "published already", tag: "100Gi", total: "100Gi", published: "60Gi", claims: []string{"40Gi"}, free: 60},
		{name: "not published yet", tag: "100Gi", total: "100Gi", published: "100Gi", claims: []string{"40Gi"}, free: 60},
		{name: "more than is left", tag: "100Gi", total: "100Gi", published: "30Gi", claims: []string{"70Gi"}, free: 30},
		{name: "one of two published", tag: "100Gi", total: "100Gi", published: "60Gi", claims: []string{"30Gi", "40Gi"}, free: 30},
		{name: "its volume exists, published", tag: "100Gi", total: "100Gi", published: "60Gi", claims: []string{"40Gi"}, hasVolume: true, free: 60},
		{name: "its volume exists, not published", tag: "100Gi", total: "100Gi", published: "100Gi", claims: []string{"40Gi"}, hasVolume: true, free: 60},
		{name: "a node larger than its tag", tag: "100Gi", total: "120Gi", published: "120Gi", claims: []string{"40Gi"}, free: 80},
		{name: "space that something else took", tag: "100Gi", total: "100Gi", published: "50Gi", claims: []string{"40Gi"}, free: 50},
	} {
		for _, sampled := range []bool{false, true} {
			for over := range 2 {
				t.Run(fmt.Sprintf("%s/sampled %v/%d over", c.name, sampled, over), func(t *testing.T) {
					s := New(t)
					node := storage(s).Tagged(defaultPool, c.tag).Node("n1", Publishes("00default", c.total), Publishes("ssd", c.total))
					if sampled {
						s.Decide()
					}
					s.Change(node, Publishes("00default", c.published), Publishes("ssd", c.published))
					for _, size := range c.claims {
						if claim := inFlight(s, size); c.hasVolume {
							s.Bind(claim.DeepCopy(), topoLVM, TopoLVMNode, "n1")
							s.Put(claim)
						}
					}
					s.Pod("web", e(fmt.Sprint(c.free+over, "Gi")))
					result := s.Decide()
					require.Equal(t, over, result.Added()["a"])
					require.Equal(t, "Nominated", codeOf(result.Pod("first-0")))
				})
			}
		}
	}
}

func staticDisk(s *Scene, node, size string) {
	volume := NewVolume("disk-"+node, ClaimSpec("local-data", size), Host, node)
	volume.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-" + node}
	s.Put(volume)
}

func TestOneWrongCapacityHeals(t *testing.T) {
	// Each leaves a group whose nodes have 100Gi, and which is believed to have less.
	for name, mislead := range map[string]func(*Scene) *Group{
		"a node that lacks a disk, and stays": func(s *Scene) *Group {
			g := tagged(s)
			g.Node("odd", Born(s.Now), Publishes("00default", "20Gi"))
			return g
		},
		"one that published 0, and has gone": func(s *Scene) *Group {
			g := tagged(s)
			node := g.Node("odd", Born(s.Now), Publishes("00default", "0"))
			s.Decide()
			g.Drop(node)
			return g
		},
		"a last sample from a driver that is slow to publish freed space": func(s *Scene) *Group {
			g := storage(s)
			node := g.Node("n1", Publishes("00default", "100Gi"))
			s.Decide()
			s.Change(node, Publishes("00default", "20Gi"))
			s.Decide()
			s.After(2 * time.Minute)
			g.Drop(node)
			return g
		},
		"the newest of two nodes": func(s *Scene) *Group {
			g := storage(s)
			usedNode(s, g, "10Gi", "90Gi")
			g.Node("odd", Born(s.Now), Publishes("00default", "20Gi"))
			return g
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			g := mislead(s)
			s.Pods("web", 3, e("80Gi"))
			require.Empty(t, s.Decide().Added())
			s.Restart(true)
			require.Empty(t, s.After(59*time.Minute).Added())
			s.Now = s.Now.Add(time.Minute)
			require.Equal(t, Added{"a": 1}, s.Grow().Added(), "one node is tried")
			require.Empty(t, s.After(time.Minute).Added())
			node := g.Boot()[0]
			require.Empty(t, s.After(time.Minute).Added())
			s.Change(node, Publishes("00default", "100Gi"))
			require.Equal(t, Added{"a": 2}, s.After(time.Minute).Added())
		})
	}
}

func TestOneSmallStaticVolumeHeals(t *testing.T) {
	s := New(t)
	g := storage(s)
	first := g.Node("n1")
	staticDisk(s, "n1", "100Gi")
	s.Decide()
	g.Drop(first)
	g.Node("odd", Born(s.Now))
	staticDisk(s, "odd", "20Gi")
	withClaims(s, 3, "local-data", "80Gi")
	require.Equal(t, why.LocalStorageTooSmall, codeOf(s.Decide().Pod("web-0")))
	require.Equal(t, Added{"a": 1}, s.After(time.Hour).Added())
}

func TestAWrongTagIsTriedLessAndLessOften(t *testing.T) {
	s := New(t)
	g := storage(s).Tagged(defaultPool, "200Gi")
	large := s.Pod("web", e("150Gi"))
	var hours []int
	for hour := range 80 {
		if added := s.Grow().Added(); len(added) > 0 {
			require.Equal(t, Added{"a": 1}, added)
			hours = append(hours, hour)
			node := g.Boot(Publishes("00default", "100Gi"))[0]
			require.Empty(t, s.Decide().Added())
			g.Drop(node)
		}
		s.Now = s.Now.Add(time.Hour)
	}
	require.Equal(t, []int{0, 1, 3, 7, 15, 31, 55, 79}, hours)

	s.Remove(large)
	s.Pods("small", 6, e("50Gi"))
	require.Equal(t, Added{"a": 3}, s.After(48*time.Hour).Added(), "pods that fit the lower figure are packed by it")
}

func TestSpaceThatIsFreedButNotPublishedYetIsNoShortfall(t *testing.T) {
	s := New(t)
	s.Put(NewClass("lvm", topoLVM))
	g := s.Group("data").Tagged(topoLVM+"/00default", "100Gi")
	s.Decide()
	g.Create(1)
	node := g.Boot(Publishes("00default", "40Gi"))[0]
	volume := s.Bind(NewClaim("scratch", "lvm", "60Gi"), topoLVM, Host, node.Name)
	require.Empty(t, s.After(2*time.Minute).Notices)

	s.Queue.Remove(volume)
	require.Empty(t, s.After(time.Second).Notices)
	require.Empty(t, s.After(30*time.Second).Notices)
	// By now the driver would have published it, so the space is really gone.
	notices := s.After(time.Minute).Notices
	require.Len(t, notices, 1)
	require.Equal(t, why.LocalCapacityCorrected, notices[0].Reason)
}
