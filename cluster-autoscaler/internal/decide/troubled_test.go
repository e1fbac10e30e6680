package decide_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// troubledCluster is one that an operator asks about, and then changes. At first it has the node group g and the pod web-0.
type troubledCluster struct {
	*Scene
	flags map[string]string
	// cheaper is a second node group, if there is one.
	group, cheaper *Group
	pods           map[string]*corev1.Pod
	// pod and node name those that changes apply to.
	pod, node string
	// question picks the reason that the operator is after, or nil if nothing is in the way.
	question func(*troubledCluster, *plan.Plan) *why.Reason

	// undiscovered hides the node groups.
	undiscovered bool
	expander     decide.AskExpander
	volume       localVolume
}

func newTroubledCluster(t *testing.T) *troubledCluster {
	s := New(t)
	return &troubledCluster{Scene: s, flags: map[string]string{}, group: s.Group("g"), pods: map[string]*corev1.Pod{}, pod: "web-0", node: "n"}
}

// plan leaves the checkpoint as it is, so that asking changes nothing.
func (c *troubledCluster) plan() *plan.Plan {
	input := c.Observe()
	if c.undiscovered {
		input.Groups = nil
	}
	decision, _ := c.expander.Decide(c.Decider.Cluster, &input, c.Decider.Memory(), c.Now)
	require.Empty(c, decision.Panics)
	return decision
}

func (c *troubledCluster) ask() *why.Reason { return c.question(c, c.plan()) }

// waitUntil first starts the timers that asking has only shown.
func (c *troubledCluster) waitUntil(t time.Time) {
	c.Restart(true)
	c.Decide()
	c.Now = t
}

func (c *troubledCluster) view() *cluster.View {
	c.Observe()
	return c.Decider.View
}

// set restarts the autoscaler, with its checkpoint. An empty value removes the flag.
func (c *troubledCluster) set(flag, value string) {
	c.flags[flag] = value
	flags := lo.MapToSlice(lo.OmitByValues(c.flags, []string{""}), func(flag, value string) string { return flag + "=" + value })
	c.Config.Policy = New(c.TB, flags...).Config.Policy
	c.Restart(true)
}

func (c *troubledCluster) addPod(app string, options ...PodOption) *corev1.Pod {
	pod := c.Pod(app, options...)
	c.pods[pod.Name] = pod
	return pod
}

func (c *troubledCluster) changePod(name string, options ...PodOption) *corev1.Pod {
	pod := c.pods[name].DeepCopy()
	for _, option := range options {
		option(pod)
	}
	c.Remove(c.pods[name])
	c.pods[name] = pod
	c.Put(pod)
	return pod
}

func (c *troubledCluster) withPod(options ...PodOption) { c.changePod(c.pod, options...) }

// withApp changes all pods of an app.
func (c *troubledCluster) withApp(app string, options ...PodOption) {
	for name, pod := range c.pods {
		if pod.Labels["app"] == app {
			c.changePod(name, options...)
		}
	}
}

func (c *troubledCluster) removePods(which func(*corev1.Pod) bool) {
	for name, pod := range c.pods {
		if which(pod) {
			c.Remove(pod)
			delete(c.pods, name)
		}
	}
}

func (c *troubledCluster) withNode(options ...NodeOption) {
	c.Change(c.view().Nodes.Named(c.node), options...)
}

func (c *troubledCluster) groupNodes() []*corev1.Node {
	return lo.Filter(c.view().Nodes.Sorted(), func(n *corev1.Node, _ int) bool { return strings.HasPrefix(n.Spec.ProviderID, "azure:///g-") })
}

// withGroup changes the node group's nodes too, as an update of an agent pool does.
func (c *troubledCluster) withGroup(options ...NodeOption) {
	c.group.Configure(options...)
	for _, node := range c.groupNodes() {
		c.Change(node, options...)
	}
}

// fixedNode adds a node of no node group.
func (c *troubledCluster) fixedNode(name string, options ...NodeOption) {
	c.Put(New(c.TB).Group("fixed-"+name, Label("group", "")).Node(name, options...))
}

var withoutRoom = Has(corev1.ResourcePods, "0")

// fullNode adds a node of no node group, named full, which a pod of the app busy fills.
func (c *troubledCluster) fullNode(options ...NodeOption) {
	c.fixedNode("full", append(options, Has(corev1.ResourcePods, "1"))...)
	c.addPod("busy", On("full"))
}

// dropNode takes one of the node group's away. Its pods go to the other node.
func (c *troubledCluster) dropNode(name, other string) {
	c.group.Drop(c.view().Nodes.Named(name))
	for _, pod := range c.pods {
		if pod.Spec.NodeName == name {
			c.changePod(pod.Name, On(other))
		}
	}
}

// letNodesCome carries out the scale-up. Its nodes are as promised, and the scheduler uses them.
func (c *troubledCluster) letNodesCome() {
	result := c.Grow()
	c.Now = c.Now.Add(time.Minute)
	for _, node := range c.group.Boot() {
		c.publishStorage(node)
		for _, pod := range result.Pods {
			if pod.Group != "" {
				c.changePod(pod.Name, On(node.Name))
			}
		}
	}
	c.Decide()
}

func (c *troubledCluster) publishStorage(node *corev1.Node) {
	if size := c.group.Template.LocalStorage["capacity."+defaultPool]; size != "" {
		c.Change(node, Publishes("00default", size))
	}
}

// localVolume is web-0's volume named scratch.
type localVolume struct {
	class, size string
	persistent  bool
}

func (c *troubledCluster) withVolume(v localVolume) {
	const noProvisioner = "kubernetes.io/no-provisioner"
	c.volume = v
	c.Put(NewClass("lvm", topoLVM), NewClass("static", noProvisioner), NewClass("local-data", noProvisioner))
	pod := c.changePod("web-0", func(p *corev1.Pod) {
		p.Spec.Volumes = slices.DeleteFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "scratch" })
		lo.Ternary(v.persistent, Uses("scratch"), Ephemeral(v.class, v.size))(p)
		p.Spec.Volumes[len(p.Spec.Volumes)-1].Name = "scratch"
	})
	if v.persistent {
		c.Put(NewClaim("scratch", v.class, v.size))
	} else {
		c.Put(EphemeralClaim(pod, lo.LastOrEmpty(pod.Spec.Volumes)))
	}
}

// withDevices gives the pod a claim of its own.
func (c *troubledCluster) withDevices(spec resourcev1.ResourceClaimSpec) *resourcev1.ResourceClaim {
	claim := NewResourceClaim(c.changePod(c.pod, ClaimsFromTemplate), spec)
	c.Put(claim, NewDeviceClass(GPUDriver), NewDeviceClass(nicDriver))
	return claim
}

func (c *troubledCluster) declareGPUs(count int) { (&draScene{group: c.group}).declare(count) }

func (c *troubledCluster) remember(change func(*checkpoint.Checkpoint)) {
	c.Observe()
	c.Decider.Remember(change)
}

// slowDown lets a minute go by each time that a decision reads its stopwatch.
func (c *troubledCluster) slowDown() { c.Config.Stopwatch = slowScene(c.TB).Config.Stopwatch }

// obstacle is something that can be wrong.
type obstacle func(*troubledCluster)

// trouble is a question, and the obstacles that it can meet. Those whose names agree up to a colon are never combined, and those
// whose names start with "alone" are combined with none. Those that start with "past" let time pass, before any other is added.
type trouble struct {
	begin     func(*troubledCluster)
	obstacles map[string]obstacle
}

func (kind trouble) with(t *testing.T, names ...string) *troubledCluster {
	c := newTroubledCluster(t)
	kind.begin(c)
	past, others := lo.FilterReject(names, func(name string, _ int) bool { return strings.HasPrefix(name, "past") })
	for _, name := range append(past, others...) {
		kind.obstacles[name](c)
	}
	return c
}

func all(parts ...obstacle) obstacle {
	return func(c *troubledCluster) {
		for _, part := range parts {
			part(c)
		}
	}
}

func flagged(flag, value string) obstacle { return func(c *troubledCluster) { c.set(flag, value) } }
func podWith(options ...PodOption) obstacle {
	return func(c *troubledCluster) { c.withPod(options...) }
}
func nodeWith(options ...NodeOption) obstacle {
	return func(c *troubledCluster) { c.withNode(options...) }
}
func groupWith(options ...NodeOption) obstacle {
	return func(c *troubledCluster) { c.withGroup(options...) }
}

func puts(objects ...metav1.Object) obstacle { return func(c *troubledCluster) { c.Put(objects...) } }

func azureSays(class cloud.Class) obstacle {
	return func(c *troubledCluster) { c.group.Err = &cloud.Error{Class: class, Message: "no"} }
}

func undiscovered(c *troubledCluster) { c.undiscovered = true }
