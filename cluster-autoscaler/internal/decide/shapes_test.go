package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// shape is a kind of workload. A cluster of that shape has no other kind, in any size.
type shape struct {
	name  string
	flags []string
	// replicas is the size of each workload, if it is not the usual one.
	replicas func(nodes int) int
	// groupsFactor is how many times the usual number of node groups it has, if it is not 0.
	groupsFactor int
	cluster      func(c *shapedCluster)
	group        func(c *shapedCluster, g *Group)
	node         func(c *shapedCluster, node *corev1.Node)
	pod          func(p shapedPod) []PodOption
	// helpless is set if no node can be added for the pending pods.
	helpless bool
}

// dimensions are those of a cluster of any shape.
type dimensions struct{ nodes, nodesPerGroup, podsPerNode, replicas int }

type shapedCluster struct {
	*Scene
	dimensions
	groups []*Group
	nodes  []*corev1.Node
}

// shapedPod is a pod that is about to be made. node is nil for a pending one.
type shapedPod struct {
	*shapedCluster
	app               string
	workload, replica int
	node              *corev1.Node
}

func (p shapedPod) name() string { return fmt.Sprint(p.app, "-", p.replica) }

// stateful picks the workloads that have volumes: all pending ones, and one in ten of the others.
func (p shapedPod) stateful() bool { return p.node == nil || p.workload%10 == 0 }

func onePod(int) int           { return 1 }
func onePerNode(nodes int) int { return nodes }

func with(options ...PodOption) []PodOption { return options }

func onlyIf(condition bool, options ...PodOption) []PodOption {
	if condition {
		return options
	}
	return nil
}

func always(options ...PodOption) func(shapedPod) []PodOption {
	return func(shapedPod) []PodOption { return options }
}

func labelled(key, value string) PodOption { return func(p *corev1.Pod) { p.Labels[key] = value } }

// ofOwnSize makes each pending pod differ from all others.
func ofOwnSize(p shapedPod) []PodOption {
	return onlyIf(p.node == nil, OwnedBy("Job"), Request("memory", fmt.Sprint(300_000+p.workload, "Ki")))
}

func withDiskClass(c *shapedCluster)                  { c.Put(NewClass("disk", DiskDriver)) }
func attachingDisks(_ *shapedCluster, g *Group)       { g.Template.MaxDataDisks = 8 }
func withCSINode(c *shapedCluster, node *corev1.Node) { c.Put(NewCSINode(node.Name, 8)) }

// bindAnywhere binds the claim to a volume that every node reaches.
func (c *shapedCluster) bindAnywhere(claim *corev1.PersistentVolumeClaim, driver string) {
	volume := c.Bind(claim, driver, Zone, "")
	volume.Spec.NodeAffinity = nil
	c.Put(volume)
}

func requiresNodes(term corev1.NodeSelectorTerm) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = lo.CoalesceOrEmpty(p.Spec.Affinity, &corev1.Affinity{})
		p.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
	}
}

// reservedInTurn leaves only one node group in three without a taint or the label spot.
func reservedInTurn(c *shapedCluster, g *Group) {
	g.Configure([]NodeOption{Untainted, Taint("gpu", ""), Label("spot", "true")}[len(c.groups)%3])
}

func ofOwnMemory(c *shapedCluster, g *Group) {
	g.Configure(Has(corev1.ResourceMemory, fmt.Sprint(64+len(c.groups), "Gi")))
}

const spreadByDefault = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints:
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
      - {maxSkew: 2, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}
`

func spreadingByDefault(s *Scene) {
	var err error
	s.Config.Profile, err = fit.ParseProfile(spreadByDefault)
	require.NoError(s, err)
}

// The first shape is the one that the others are compared with.
var shapes = []shape{
	{name: "unconstrained"},
	{name: "host-spread", pod: always(Spreads(Host))},
	{name: "host-spread-of-large-workloads", replicas: onePerNode, pod: always(Spreads(Host))},
	{name: "host-spread-that-honours-taints", replicas: onePerNode, pod: always(Spreads(Host, HonoursTaints, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 3 }))},
	{name: "zone-spread", pod: always(Spreads(Zone))},
	{name: "zone-spread-over-many-groups", groupsFactor: 7, pod: always(Spreads(Zone))},
	{name: "zone-spread-over-balanced-groups", flags: []string{balance, "--balancing-ignore-label=group"}, pod: always(Spreads(Zone))},
	{name: "spread-over-groups", pod: always(Spreads("group", func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 5 }))},
	{name: "spread-by-match-label-keys", pod: func(p shapedPod) []PodOption {
		return with(labelled("team", "shop"), labelled("version", p.app), Spreads(Zone, func(c *corev1.TopologySpreadConstraint) {
			c.LabelSelector, c.MatchLabelKeys = metav1.SetAsLabelSelector(map[string]string{"team": "shop"}), []string{"version"}
		}))
	}},
	{name: "spread-by-default", cluster: func(c *shapedCluster) { spreadingByDefault(c.Scene) }, pod: func(p shapedPod) []PodOption {
		if p.replica == 0 {
			p.Put(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: p.app}, Spec: corev1.ServiceSpec{Selector: App(p.app).MatchLabels}})
		}
		return nil
	}},
	{name: "host-anti-affinity", pod: func(p shapedPod) []PodOption { return with(Avoids(p.app, Host)) }},
	{name: "host-anti-affinity-of-large-workloads", replicas: onePerNode, pod: func(p shapedPod) []PodOption { return with(Avoids(p.app, Host)) }},
	{name: "anti-affinity-in-many-namespaces", pod: func(p shapedPod) []PodOption { return with(In(p.app), labelled("app", "web"), Avoids("web", Host)) }},
	{name: "zone-anti-affinity", replicas: func(int) int { return 3 }, pod: func(p shapedPod) []PodOption { return onlyIf(p.stateful(), Avoids(p.app, Zone)) }},
	{name: "zone-affinity", pod: func(p shapedPod) []PodOption { return with(Follows(p.app, Zone)) }},
	{name: "host-affinity", pod: func(p shapedPod) []PodOption {
		return onlyIf(p.workload%2 == 1, Follows(strings.TrimRight(p.app, "0123456789")+fmt.Sprint(p.workload-1), Host))
	}},
	{name: "one-host-port", replicas: onePerNode, pod: func(p shapedPod) []PodOption { return onlyIf(p.workload == 0, HostPort(80)) }},
	{name: "many-host-ports", pod: func(p shapedPod) []PodOption { return with(HostPort(int32(7000 + p.workload))) }},
	{
		name: "zonal-disks", cluster: withDiskClass, group: attachingDisks, node: withCSINode,
		pod: func(p shapedPod) []PodOption {
			if !p.stateful() {
				return nil
			}
			zone := fmt.Sprint("z", p.replica%3)
			if p.node != nil {
				zone = p.node.Labels[Zone]
			}
			p.Bind(NewClaim(p.name(), "disk", "1Gi"), DiskDriver, Zone, zone)
			return with(OwnedBy("StatefulSet"), Uses(p.name()))
		},
	},
	{name: "disks-for-one-pod-each", cluster: withDiskClass, group: attachingDisks, node: withCSINode, pod: func(p shapedPod) []PodOption {
		if !p.stateful() {
			return nil
		}
		claim := NewClaim(p.name(), "disk", "1Gi")
		claim.Spec.AccessModes[0] = corev1.ReadWriteOncePod
		p.bindAnywhere(claim, DiskDriver)
		return with(OwnedBy("StatefulSet"), Uses(p.name()))
	}},
	{name: "a-file-share-for-each-workload", replicas: func(int) int { return 10 }, cluster: withDiskClass, pod: func(p shapedPod) []PodOption {
		if p.stateful() && p.replica == 0 {
			p.bindAnywhere(NewClaim(p.app, "disk", "1Gi"), "file.csi.azure.com")
		}
		return onlyIf(p.stateful(), Uses(p.app))
	}},
	{name: "one-pod-jobs-with-scratch-disks", replicas: onePod, cluster: withDiskClass, group: attachingDisks, node: withCSINode, pod: func(p shapedPod) []PodOption {
		return append(ofOwnSize(p), onlyIf(p.node == nil, Ephemeral("disk", "10Gi"))...)
	}},
	{name: "host-spread-within-a-group", pod: func(p shapedPod) []PodOption {
		return append(onlyIf(p.node == nil, Selects("group", p.groups[p.workload%len(p.groups)].ID)), Spreads(Host, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 5 }))
	}},
	{name: "price-expander", flags: []string{byPrice}, group: func(c *shapedCluster, g *Group) {
		g.Price = dollars(float64(g.Template.Nodes[0].Status.Capacity.Cpu().Value()) * (0.04 + float64(len(c.groups)%10)/1000))
	}},
	{name: "volumes-on-single-nodes", helpless: true, cluster: func(c *shapedCluster) { c.Put(NewClass("local", "example.com")) }, pod: func(p shapedPod) []PodOption {
		if p.node == nil {
			p.Bind(NewClaim(p.name(), "local", "1Gi"), "example.com", Host, p.nodes[(p.workload*p.replicas+p.replica)%len(p.nodes)].Name)
		}
		return onlyIf(p.node == nil, OwnedBy("StatefulSet"), Uses(p.name()))
	}},
	{
		name: "topolvm", cluster: func(c *shapedCluster) { c.Put(NewClass("lvm", topoLVM)) },
		group: func(_ *shapedCluster, g *Group) { g.Tagged(topoLVM+"/00default", "200Gi") },
		node:  func(c *shapedCluster, node *corev1.Node) { c.Change(node, Publishes("00default", "40Gi")) },
		pod:   func(p shapedPod) []PodOption { return onlyIf(p.node == nil, Ephemeral("lvm", "30Gi")) },
	},
	{
		name: "resource-claims", cluster: func(c *shapedCluster) { c.Put(NewDeviceClass("example.com")) },
		node: func(c *shapedCluster, node *corev1.Node) { c.Put(NewSlice("example.com", node.Name, 2)) },
		pod: func(p shapedPod) []PodOption {
			if p.node == nil {
				p.Put(NewResourceClaim(NewPod(p.app, p.name(), p.Now, ClaimsFromTemplate), Devices("example.com", 1)))
			}
			return onlyIf(p.node == nil, ClaimsFromTemplate)
		},
	},
	{name: "priorities", pod: func(p shapedPod) []PodOption {
		if p.node != nil && p.workload%10 == 0 {
			return with(Priority(-100))
		}
		return append(onlyIf(p.workload%2 == 1, NeverPreempts), Priority(int32(p.workload)))
	}},
	{name: "many-budgets", replicas: func(int) int { return 10 }, pod: func(p shapedPod) []PodOption {
		if p.replica == 0 {
			p.Put(NewBudget(p.app, p.app, 2))
		}
		return nil
	}},
	{name: "many-daemonsets", cluster: func(c *shapedCluster) {
		for i := range 20 {
			c.Put(NewDaemonSet(fmt.Sprint("agent", i), CPU("10m"), HostPort(int32(9000+i)), func(p *corev1.Pod) { p.Spec.PriorityClassName = "system-node-critical" }))
		}
	}},
	{name: "pending-daemonset-pods", helpless: true, replicas: onePerNode, pod: func(p shapedPod) []PodOption {
		return onlyIf(p.node == nil, OwnedBy("DaemonSet"), requiresNodes(corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{p.nodes[p.replica].Name}},
		}}))
	}},
	{name: "a-tainted-group-for-each-workload", group: func(_ *shapedCluster, g *Group) { g.Configure(Taint(g.ID, "")) }, pod: func(p shapedPod) []PodOption {
		group := p.groups[p.workload%len(p.groups)].ID
		if p.node != nil {
			group = p.node.Labels["group"]
		}
		return with(Selects("group", group), Tolerates(group))
	}},
	{name: "pods-that-each-avoid-other-nodes", replicas: func(int) int { return 5 }, group: reservedInTurn, pod: func(p shapedPod) []PodOption {
		return onlyIf(p.node == nil, CPU("1500m"), requiresNodes(corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: "spot", Operator: corev1.NodeSelectorOpDoesNotExist}, {Key: Host, Operator: corev1.NodeSelectorOpNotIn, Values: []string{p.nodes[p.workload%len(p.nodes)].Name}},
		}}))
	}},
	{name: "groups-that-fill-up", group: func(c *shapedCluster, g *Group) { g.Max = c.nodesPerGroup + 2 }},
	{name: "groups-that-all-differ", group: ofOwnMemory},
	{name: "groups-that-all-differ-and-fill-up", group: func(c *shapedCluster, g *Group) {
		ofOwnMemory(c, g)
		g.Max = c.nodesPerGroup + 5 + len(c.groups)%10
	}},
	{name: "one-pod-jobs", replicas: onePod, pod: ofOwnSize},
	{name: "one-pod-jobs-with-anti-affinity", replicas: onePod, pod: func(p shapedPod) []PodOption {
		return append(ofOwnSize(p), onlyIf(p.node == nil, labelled("app", "job"), Avoids("job", Host))...)
	}},
	{name: "one-pod-jobs-with-full-groups", helpless: true, replicas: onePod, pod: ofOwnSize, group: func(c *shapedCluster, g *Group) { g.Max = c.nodesPerGroup }},
	{name: "pods-that-are-each-too-large", helpless: true, replicas: onePod, pod: func(p shapedPod) []PodOption {
		return onlyIf(p.node == nil, CPU(fmt.Sprint(100_000+p.workload, "m")))
	}},
	{name: "pods-that-each-want-other-gpus", helpless: true, replicas: onePod, pod: func(p shapedPod) []PodOption {
		return onlyIf(p.node == nil, CPU("100m"), Request(gpu, fmt.Sprint(1+p.workload)))
	}},
	{name: "pods-that-each-select-no-group", helpless: true, replicas: onePod, pod: func(p shapedPod) []PodOption {
		return onlyIf(p.node == nil, CPU("100m"), Selects("group", p.app))
	}},
}

// newShapedCluster has groups of three sizes in three zones, whose nodes are as full as percent says.
func newShapedCluster(t testing.TB, kind shape, size dimensions, percent func(node int) int) *shapedCluster {
	flags := []string{"--max-nodes-per-scaleup=100000", "--cores-total=0:10000000", "--memory-total=0:100000000"}
	c := &shapedCluster{Scene: New(t, append(flags, kind.flags...)...), dimensions: size}
	if c.nodesPerGroup = max(size.nodesPerGroup/max(kind.groupsFactor, 1), 1); kind.replicas != nil {
		c.replicas = kind.replicas(size.nodes)
	}
	if kind.cluster != nil {
		kind.cluster(c)
	}
	for i := 0; len(c.nodes) < size.nodes; i++ {
		g := c.Group(fmt.Sprintf("g%04d", i), Cores(16<<(i/3%3)), Label(Zone, fmt.Sprint("z", i%3))).Sized(0, 100_000)
		if c.groups = append(c.groups, g); kind.group != nil {
			kind.group(c, g)
		}
		for range min(c.nodesPerGroup, size.nodes-len(c.nodes)) {
			node := g.Node(fmt.Sprintf("n%05d", len(c.nodes)))
			if c.nodes = append(c.nodes, node); kind.node != nil {
				kind.node(c, node)
			}
		}
	}
	// The replicas of a workload are on different nodes, and far apart.
	pods := size.nodes * size.podsPerNode
	for i := range pods {
		workload, replica := i/c.replicas, i%c.replicas
		at := (workload + replica*size.nodes/c.replicas) % size.nodes
		node := c.nodes[at]
		cpu := node.Status.Allocatable.Cpu().MilliValue() * int64(percent(at)) / 100 / int64(size.podsPerNode)
		c.add(kind, shapedPod{c, fmt.Sprint("app", workload), workload, replica, node}, CPU(fmt.Sprint(cpu, "m")), On(node.Name))
	}
	return c
}

func (c *shapedCluster) add(kind shape, p shapedPod, options ...PodOption) {
	options = append(options, Request("memory", fmt.Sprint(256+p.workload%7*64, "Mi")))
	if kind.pod != nil {
		options = append(options, kind.pod(p)...)
	}
	pod := NewPod(p.app, p.name(), c.Now.Add(-time.Hour), options...)
	c.Put(pod)
	if len(pod.Spec.Volumes) > 0 && pod.Spec.Volumes[0].Ephemeral != nil {
		c.Put(EphemeralClaim(pod, pod.Spec.Volumes[0]))
	}
	switch meta, kind := (metav1.ObjectMeta{Namespace: pod.Namespace, Name: p.app}), pod.OwnerReferences[0].Kind; {
	case p.replica > 0:
	case kind == "ReplicaSet":
		c.Put(&appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Selector: App(p.app)}})
	case kind == "StatefulSet":
		c.Put(&appsv1.StatefulSet{ObjectMeta: meta})
	}
}

// toScaleUp has two pending pods for each node, of which about half find room.
func toScaleUp(t testing.TB, kind shape, size dimensions) *shapedCluster {
	c := newShapedCluster(t, kind, size, func(int) int { return 90 })
	for i := range 2 * size.nodes {
		workload := i / c.replicas
		c.add(kind, shapedPod{c, fmt.Sprint("new", workload), workload, i % c.replicas, nil}, CPU(fmt.Sprint(2+workload%5)))
	}
	return c
}

// toScaleDown has every other node below the utilization threshold.
func toScaleDown(t testing.TB, kind shape, size dimensions) *shapedCluster {
	return newShapedCluster(t, kind, size, func(node int) int { return []int{30, 70}[node%2] })
}

// letNodesArrive carries out the scale-up. The scheduler has yet to use its nodes.
func (c *shapedCluster) letNodesArrive() {
	c.Grow()
	c.Now = c.Now.Add(2 * time.Minute)
	for _, g := range c.groups {
		g.Boot()
	}
	c.Now = c.Now.Add(5 * time.Second)
}

func TestFastAndPlainPathsAgreeOnEveryShape(t *testing.T) {
	for _, kind := range shapes {
		t.Run(kind.name, func(t *testing.T) {
			// The second has more nodes than one word of a bit set.
			for _, size := range []dimensions{{nodes: 18, nodesPerGroup: 2, podsPerNode: 4, replicas: 6}, {nodes: 70, nodesPerGroup: 14, podsPerNode: 2, replicas: 35}} {
				decisions := func(plain bool) []Result {
					up, down := toScaleUp(t, kind, size), toScaleDown(t, kind, size)
					up.Config.Plain, down.Config.Plain = plain, plain
					first := up.Decide()
					up.letNodesArrive()
					return []Result{first, up.Decide(), down.Decide()}
				}
				plain, fast := decisions(true), decisions(false)
				require.Equal(t, kind.helpless, len(fast[0].ScaleUp) == 0, "%d nodes", size.nodes)
				for i := range plain {
					requireSameDecision(t, plain[i], fast[i], "decision %d on %d nodes", i, size.nodes)
				}
			}
		})
	}
}
