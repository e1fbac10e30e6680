package scene

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/scene/internal/released"
)

// NodeOption changes a node, or a node group's template.
type NodeOption func(*corev1.Node)

// Has sets a resource's capacity and allocatable amount.
func Has(name corev1.ResourceName, amount string) NodeOption {
	return func(n *corev1.Node) {
		n.Status.Capacity[name], n.Status.Allocatable[name] = resource.MustParse(amount), resource.MustParse(amount)
	}
}

// Cores sets the number of CPUs, with 4 GiB of memory for each.
func Cores(count int) NodeOption {
	return func(n *corev1.Node) {
		Has(corev1.ResourceCPU, fmt.Sprint(count))(n)
		Has(corev1.ResourceMemory, fmt.Sprint(4*count, "Gi"))(n)
	}
}

// Label sets a label. An empty value removes it.
func Label(key, value string) NodeOption {
	return func(n *corev1.Node) {
		if n.Labels[key] = value; value == "" {
			delete(n.Labels, key)
		}
	}
}

// Annotation sets an annotation.
func Annotation(key, value string) NodeOption {
	return func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, value) }
}

// Taint adds a NoSchedule taint.
func Taint(key, value string) NodeOption {
	return func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule})
	}
}

// Untainted removes all taints.
func Untainted(n *corev1.Node) { n.Spec.Taints = nil }

// Cordoned cordons the node.
func Cordoned(n *corev1.Node) { n.Spec.Unschedulable = true }

// NotReady makes the node's kubelet report that it is not ready.
func NotReady(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionFalse }

// Born sets when the node registered and turned ready.
func Born(t time.Time) NodeOption {
	return func(n *corev1.Node) {
		n.CreationTimestamp = metav1.NewTime(t)
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: n.CreationTimestamp}}
	}
}

// Group is a node group of the scene.
type Group struct {
	released.Group
	scene *Scene
}

// Group adds an empty node group of up to 20 nodes with 8 CPUs, labelled group=id.
func (s *Scene) Group(id string, options ...NodeOption) *Group {
	template := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{Zone: "z1"}},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{}, Allocatable: corev1.ResourceList{}},
	}
	g := &Group{scene: s, Group: cloud.NodeGroup{ID: id, VMSize: "test", Max: 20, Template: cloud.Template{Nodes: []*corev1.Node{template}}}}
	s.groups = append(s.groups, g)
	slices.SortFunc(s.groups, func(a, b *Group) int { return strings.Compare(a.ID, b.ID) })
	return g.Configure(append([]NodeOption{Cores(8), Has(corev1.ResourcePods, "110"), Label("group", id)}, options...)...)
}

// Configure changes what the node group's configuration says of its next node.
func (g *Group) Configure(options ...NodeOption) *Group {
	g.Template.Nodes = slices.Clone(g.Template.Nodes)
	for i, template := range g.Template.Nodes {
		g.Template.Nodes[i] = changed(template, options)
	}
	return g
}

func changed(node *corev1.Node, options []NodeOption) *corev1.Node {
	node = node.DeepCopy()
	for _, option := range options {
		option(node)
	}
	return node
}

// Sized sets the node group's bounds.
func (g *Group) Sized(least, most int) *Group {
	g.Min, g.Max = least, most
	return g
}

// Zones makes the node group span zones.
func (g *Group) Zones(zones ...string) *Group {
	first := g.Template.Nodes[0]
	g.Template.Nodes = nil
	for _, zone := range zones {
		g.Template.Nodes = append(g.Template.Nodes, changed(first, []NodeOption{Label(Zone, zone)}))
	}
	return g
}

// Tagged declares the size of a local storage pool, written DRIVER/NAME.
func (g *Group) Tagged(pool, size string) *Group {
	tags := map[string]string{}
	maps.Copy(tags, g.Template.LocalStorage)
	tags["capacity."+pool] = size
	g.Template.LocalStorage = tags
	return g
}

// Create adds instances that are still booting.
func (g *Group) Create(count int) {
	for range count {
		name := fmt.Sprint(g.ID, "-", g.scene.serial[g.ID+" instances"])
		g.scene.serial[g.ID+" instances"]++
		g.Instances = append(g.Instances, cloud.Instance{ProviderID: "azure:///" + name, Name: name, Hostname: name, State: cloud.Creating})
		g.Target++
	}
}

// Boot lets the booting instances register now.
func (g *Group) Boot(options ...NodeOption) (nodes []*corev1.Node) {
	for i := range g.Instances {
		if instance := &g.Instances[i]; instance.State == cloud.Creating {
			nodes = append(nodes, g.register(instance, instance.Name, g.scene.Now, options))
		}
	}
	return nodes
}

// Node adds a ready node, with its instance.
func (g *Group) Node(name string, options ...NodeOption) *corev1.Node {
	g.Create(1)
	return g.register(&g.Instances[len(g.Instances)-1], name, g.scene.old(), options)
}

// Nodes adds ready nodes named after the node group, and returns their names.
func (g *Group) Nodes(count int, options ...NodeOption) (names []string) {
	for range count {
		names = append(names, g.Node(fmt.Sprint(g.ID, "-", g.scene.serial[g.ID+" instances"]), options...).Name)
	}
	return names
}

func (g *Group) register(instance *cloud.Instance, name string, created time.Time, options []NodeOption) *corev1.Node {
	identify := func(n *corev1.Node) { n.Name, n.Spec.ProviderID = name, instance.ProviderID }
	node := changed(g.Template.Nodes[0], append([]NodeOption{identify, Label(Host, name), Born(created)}, options...))
	instance.State, instance.Hostname, instance.Zone = cloud.Running, name, node.Labels[Zone]
	g.scene.Put(node)
	return node
}

// Drop takes a node and its instance away.
func (g *Group) Drop(node *corev1.Node) {
	g.Instances = slices.DeleteFunc(g.Instances, func(i cloud.Instance) bool { return i.ProviderID == node.Spec.ProviderID })
	g.Target--
	g.scene.Queue.Remove(node)
}

// Change replaces a node by a changed copy.
func (s *Scene) Change(node *corev1.Node, options ...NodeOption) *corev1.Node {
	node = changed(node, options)
	s.Put(node)
	return node
}
