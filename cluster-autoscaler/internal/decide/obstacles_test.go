package decide_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// troubledCluster is the recipe of a cluster with one node group and one pod, web-0, that an operator asks about.
type troubledCluster struct {
	flags       map[string]string
	pod         []PodOption
	group, node []NodeOption
	objects     map[string]func(*Scene, *Group)

	min, max          int
	busy              string
	pools             map[string]string
	volumeSize, claim string
	replicas          int32
	disruptions       *int32
	podGone, nodeGone bool
}

func newTroubledCluster() *troubledCluster {
	return &troubledCluster{flags: map[string]string{}, objects: map[string]func(*Scene, *Group){}, pools: map[string]string{}, max: 20, replicas: 2}
}

func (c *troubledCluster) set(flag, value string)          { c.flags[flag] = value }
func (c *troubledCluster) withPod(options ...PodOption)    { c.pod = append(c.pod, options...) }
func (c *troubledCluster) withGroup(options ...NodeOption) { c.group = append(c.group, options...) }
func (c *troubledCluster) withNode(options ...NodeOption)  { c.node = append(c.node, options...) }

func (c *troubledCluster) build(t *testing.T, options ...PodOption) (*Scene, *Group) {
	s := New(t, lo.MapToSlice(c.flags, func(flag, value string) string { return flag + "=" + value })...)
	g := s.Group("g", c.group...).Sized(c.min, c.max)
	g.Busy = c.busy
	for pool, size := range c.pools {
		g.Tagged(pool, size)
	}
	if options = append(options, c.pod...); c.volumeSize != "" {
		s.Put(NewClass("lvm", topoLVM))
		options = append(options, Ephemeral("lvm", c.volumeSize))
	}
	if c.podGone {
		return s, g
	}
	pod := s.Pod("web", options...)
	set, budget := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: &c.replicas}}, NewBudget("web", "web", lo.FromPtr(c.disruptions))
	set.Namespace, set.Name, budget.Namespace = pod.Namespace, "web", pod.Namespace
	if s.Put(set); c.disruptions != nil {
		s.Put(budget)
	}
	if c.claim != "" {
		claim := NewResourceClaim(pod, Devices("example.com", 1))
		claim.Name, claim.OwnerReferences = c.claim, nil
		s.Put(claim, NewDeviceClass("example.com"), NewSlice("example.com", g.Node("sample", Cordoned).Name, 1))
	}
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		c.objects[name](s, g)
	}
	return s, g
}

// fixedNode adds a node of no node group, which has no room for web-0.
func fixedNode(s *Scene, name string, options ...NodeOption) {
	g := New(s.TB).Group("fixed", Cores(1), Has(corev1.ResourcePods, "0"))
	s.Put(g.Node(name, options...))
}

// trouble is a question, and what can be wrong. Obstacles whose names agree up to a colon are never combined.
type trouble struct {
	ask       func(*testing.T, *troubledCluster) *why.Reason
	obstacles map[string]func(*troubledCluster)
}

func flagged(flag, value string) func(*troubledCluster) {
	return func(c *troubledCluster) { c.set(flag, value) }
}

func podWith(options ...PodOption) func(*troubledCluster) {
	return func(c *troubledCluster) { c.withPod(options...) }
}

// beside has a node with a pod of the app in the group's zone, and an empty one in z2.
func beside(app string, rule PodOption, z2 ...NodeOption) func(*troubledCluster) {
	return func(c *troubledCluster) {
		c.withPod(rule)
		c.objects["neighbours"] = func(s *Scene, _ *Group) {
			fixedNode(s, "z1")
			fixedNode(s, "z2", append(z2, Label(Zone, "z2"))...)
			s.Put(NewPod(app, "neighbour", s.Now, On(lo.Ternary(app == "cache", "z2", "z1")), In("default")))
		}
	}
}

var scaleUpTrouble = trouble{
	ask: func(t *testing.T, c *troubledCluster) *why.Reason {
		s, _ := c.build(t)
		if c.flags["--scale-up-from-zero"] == "" {
			fixedNode(s, "system", Label(Zone, ""))
		}
		result := s.Decide()
		if len(result.ScaleUp) > 0 {
			return nil
		}
		pod := result.Pod("web-0")
		if pod.Reason != nil {
			return pod.Reason
		}
		return pod.Groups[0].Reason
	},
	obstacles: map[string]func(*troubledCluster){
		"cpu":            podWith(CPU("12")),
		"memory":         podWith(Request("memory", "48Gi")),
		"other resource": podWith(Request("example.com/dongle", "2")),
		"taint":          func(c *troubledCluster) { c.withGroup(Taint("team", "ml"), Taint("spot", "")) },
		"label: missing": podWith(Selects("disk", "ssd")),
		"label: other":   podWith(Selects("group", "h")),
		"node affinity": podWith(func(p *corev1.Pod) {
			p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "tier", Operator: "In", Values: []string{"gold"}}}}},
			}}, PodAffinity: lo.FromPtr(p.Spec.Affinity).PodAffinity, PodAntiAffinity: lo.FromPtr(p.Spec.Affinity).PodAntiAffinity}
		}),
		"host port": func(c *troubledCluster) {
			c.withPod(HostPort(80))
			c.objects["agent"] = func(s *Scene, _ *Group) { s.Put(NewDaemonSet("agent", CPU("0"), HostPort(80), Tolerates(""))) }
		},
		"zone: disk": func(c *troubledCluster) {
			c.withPod(Uses("data"))
			c.objects["disk"] = func(s *Scene, _ *Group) {
				s.Put(NewClass("disk", DiskDriver))
				s.Bind(NewClaim("data", "disk", "1Gi"), DiskDriver, Zone, "z3")
			}
		},
		"zone: spread":         beside("web", Spreads(Zone)),
		"zone: tainted domain": beside("web", Spreads(Zone), Taint("reserved", "")),
		"zone: anti-affinity":  beside("db", Avoids("db", Zone)),
		"zone: affinity":       beside("cache", Follows("cache", Zone)),
		"size: maximum":        func(c *troubledCluster) { c.max = 0 },
		"size: unready nodes": func(c *troubledCluster) {
			c.objects["unready nodes"] = func(_ *Scene, g *Group) { g.Nodes(6, NotReady) }
		},
		"size: no ready node": flagged("--scale-up-from-zero", "false"),
		"size: nodes":         flagged("--max-nodes-total", "1"),
		"total cores":         flagged("--cores-total", "0:4"),
		"total memory":        flagged("--memory-total", "0:8"),
		"quota": func(c *troubledCluster) {
			c.set("--capacity-quotas-enabled", "true")
			c.objects["quota"] = func(s *Scene, _ *Group) { s.Put(NewQuota("team", nil, "cpu", "2")) }
		},
		"priority":         podWith(Priority(-100)),
		"gate":             podWith(func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} }),
		"scheduler: other": flagged("--allowed-scheduler-names", "other"),
		"scheduler: slow":  podWith(func(p *corev1.Pod) { p.Status.Conditions = nil }),
		"young":            flagged("--new-pod-scale-up-delay", "2h"),
		"storage: unknown": func(c *troubledCluster) { c.volumeSize = "100Gi" },
		"storage: small":   func(c *troubledCluster) { c.volumeSize, c.pools[topoLVM+"/00default"] = "100Gi", "50Gi" },
		"size: no claim":   podWith(SharesClaim("shared")),
	},
}

// cramped changes the only node that could take web-0.
func cramped(pod PodOption, spare NodeOption) func(*troubledCluster) {
	return func(c *troubledCluster) {
		c.withPod(pod)
		c.objects["spare"] = func(s *Scene, _ *Group) { s.Put(New(s.TB).Group("fixed").Node("spare", spare)) }
	}
}

var scaleDownTrouble = trouble{
	ask: func(t *testing.T, c *troubledCluster) *why.Reason {
		if !lo.HasKey(c.objects, "spare") {
			cramped(func(*corev1.Pod) {}, Cores(64))(c)
		}
		s, g := c.build(t, On("n"), CPU("2"))
		if !c.nodeGone {
			g.Node("n", c.node...)
		}
		s.Decide()
		result := s.After(30 * time.Minute)
		if len(result.Removed()) > 0 || len(g.Instances) == 0 {
			return nil
		}
		return lo.Must(result.Node("n").Reason, result.Node("n").Reason != nil, fmt.Sprintf("%+v", result.Node("n")))
	},
	obstacles: map[string]func(*troubledCluster){
		"off": flagged("--scale-down-enabled", "false"),
		"node annotation": func(c *troubledCluster) {
			c.withNode(Annotation("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"))
		},
		"busy":            func(c *troubledCluster) { c.busy = "AKS is upgrading it" },
		"quarantine":      func(c *troubledCluster) { c.withNode(Label("kubernetes.azure.com/upgrade-status", "Quarantined")) },
		"minimum":         func(c *troubledCluster) { c.min = 1 },
		"total cores":     flagged("--cores-total", "500:9999"),
		"total memory":    flagged("--memory-total", "5000:99999"),
		"timer":           flagged("--scale-down-unneeded-time", "5h"),
		"room: in use":    podWith(CPU("7")),
		"room: cpu":       cramped(CPU("3"), Cores(1)),
		"room: selector":  cramped(Selects("group", "g"), Cores(64)),
		"room: taint":     cramped(CPU("1"), Taint("reserved", "")),
		"pod: annotation": podWith(Annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")),
		"pod: completion": podWith(Annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion")),
		"pod: bare":       podWith(OwnedBy("")),
		"pod: custom":     podWith(OwnedBy("Rollout")),
		"pod: orphan":     podWith(func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "ReplicationController" }),
		"system pod": func(c *troubledCluster) {
			c.set("--blocking-system-pod-distruption-timeout", "9h")
			c.withPod(In("kube-system"))
		},
		"scratch space": podWith(Mounts(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})),
		"replicas":      flagged("--min-replica-count", "3"),
		"budget":        func(c *troubledCluster) { c.disruptions = new(int32(0)) },
	},
}
