package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Node is a Node object with all that is known of it.
type Node struct {
	Object *corev1.Node
	Fit    *fit.Node
	// Group and Instance are nil for a node that we do not manage.
	Group    *NodeGroup
	Instance *cloud.Instance
	State    plan.NodeState
	// UnreadyCause names what keeps a node from being ready.
	UnreadyCause string
	// ToBeDeleted is set from the start of a removal.
	ToBeDeleted bool
	// Upcoming is the node as it will be, if it is young and not yet like its template.
	Upcoming *corev1.Node

	lacksResource bool
	// draGPUs counts the devices that GPU drivers offer on the node through DRA.
	draGPUs int64
}

// Schedulable reports whether pods can be counted on to land on the node.
func (n *Node) Schedulable() bool {
	return n.State == plan.Ready && !n.ToBeDeleted && !n.Object.Spec.Unschedulable
}

// Running reports whether the node's kubelet reports ready, whatever else it lacks.
func (n *Node) Running() bool {
	return cluster.FindCondition(n.Object, corev1.NodeReady).Status == corev1.ConditionTrue
}

// match pairs nodes with instances. A machine that is taken for having no node gets deleted
// without a drain, so this errs towards finding one.
func (s *State) match() {
	byID, byHostname := make(map[string]*Node, len(s.Nodes)), map[string]*Node{}
	for _, node := range s.Nodes {
		id := cloud.Key(node.Object.Spec.ProviderID)
		if id == "" {
			byHostname[strings.ToLower(node.Object.Name)] = node
		} else if twin := byID[id]; twin == nil || supersedes(node, twin) {
			byID[id] = node
		}
	}
	for _, group := range s.NodeGroups {
		for i := range group.Instances {
			instance := &group.Instances[i]
			node := cmp.Or(byID[cloud.Key(instance.ProviderID)], byHostname[instance.Hostname])
			switch {
			case node != nil && node.Group == nil && !s.isPredecessor(node, instance):
				node.Group, node.Instance = group, instance
				group.Nodes = append(group.Nodes, node)
			case instance.State != cloud.Deleting && (node == nil || node.Group == nil):
				group.unregistered = append(group.unregistered, instance)
			}
		}
	}
}

// supersedes picks between two Node objects of one machine. Removing the dead one would delete
// the machine under the live one.
func supersedes(node, twin *Node) bool {
	if node.Running() != twin.Running() {
		return node.Running()
	}
	return node.Object.CreationTimestamp.After(twin.Object.CreationTimestamp.Time)
}

// isPredecessor reports whether the node is left over from an earlier machine whose ID Azure has
// given to one that is still booting.
func (s *State) isPredecessor(node *Node, instance *cloud.Instance) bool {
	return (!node.Running() || instance.State == cloud.Creating) && instance.Created.After(node.Object.CreationTimestamp.Add(template.SettleTime)) &&
		!s.Clock.Elapsed(instance.Created, s.Policy.Nodes.MaxProvisionTime)
}

func (s *State) stateOf(node *Node) plan.NodeState {
	object, instance := node.Object, node.Instance
	switch {
	case object.DeletionTimestamp != nil, instance != nil && instance.State == cloud.Deleting, instance == nil && node.ToBeDeleted:
		return plan.Deleting
	case instance != nil && instance.State == cloud.Stopped, cluster.FindCondition(object, "Suspended").Status == corev1.ConditionTrue:
		return plan.Suspended
	}
	if node.UnreadyCause = s.unreadyCause(node); node.UnreadyCause == "" {
		return plan.Ready
	}
	if s.young(object) && (instance == nil || instance.State != cloud.Failed) {
		return plan.Starting
	}
	return plan.Unready
}

func (s *State) young(node *corev1.Node) bool {
	return !s.Clock.Elapsed(node.CreationTimestamp.Time, s.Policy.Nodes.MaxStartupTime)
}

var unreadyTaints = []string{corev1.TaintNodeNotReady, corev1.TaintNodeDiskPressure, corev1.TaintNodeNetworkUnavailable, template.UninitializedTaint}

func (s *State) unreadyCause(node *Node) string {
	object := node.Object
	for _, taint := range object.Spec.Taints {
		if slices.Contains(unreadyTaints, taint.Key) || template.IsStartupTaint(taint.Key, &s.Policy.Nodes) {
			return "it has the taint " + taint.Key
		}
	}
	if !node.Running() {
		return "its Ready condition is not True"
	}
	for _, condition := range []corev1.NodeConditionType{corev1.NodeDiskPressure, corev1.NodeNetworkUnavailable} {
		if cluster.FindCondition(object, condition).Status == corev1.ConditionTrue {
			return "it reports " + string(condition)
		}
	}
	if node.Group != nil && object.Spec.ProviderID == "" {
		return "it has no provider ID"
	}
	if node.lacksGPUs() {
		node.lacksResource = true
		return "it has the label " + wellknown.GPULabel + " and no GPU"
	}
	return ""
}

// treatAsUpcoming treats a young node as what its template promises. Device plugins, CSI drivers
// and network agents come after Ready, and the pods that wait for them must not buy again.
func (s *State) treatAsUpcoming(node *Node, t *template.Template, builder *template.Builder) {
	object := node.Object
	if node.State != plan.Ready && node.State != plan.Starting || node.ToBeDeleted || !s.young(object) || !template.OfSize(object, &node.Group.NodeGroup) {
		return
	}
	registered := s.View.CSINodes.Named(object.Name)
	for _, driver := range t.Drivers.Spec.Drivers {
		if driver.Allocatable != nil && !template.HasDriver(registered, driver.Name) {
			s.Snapshot.ExpectDrivers(node.Fit, t.Drivers)
		}
	}
	next := t.In(cmp.Or(cluster.ZoneOf(object), node.Instance.Zone))
	if node.State == plan.Ready {
		for _, name := range slices.Sorted(maps.Keys(next.Status.Allocatable)) {
			if cluster.IsGPU(name) && node.OffersGPUs() {
				continue
			}
			if upcoming, has := next.Status.Allocatable[name], object.Status.Allocatable[name]; strings.Contains(string(name), "/") && !upcoming.IsZero() && has.IsZero() {
				node.State, node.UnreadyCause, node.lacksResource = plan.Starting, "it does not advertise "+string(name)+" yet", true
			}
		}
	}
	status, awaitsGPUs := withTemplateGPUs(object.Status, next)
	if node.State == plan.Ready && builder.Settled(object) {
		if awaitsGPUs {
			node.Upcoming = new(*object)
			node.Upcoming.Status = status
		}
		return
	}
	upcoming := template.Named(next, object.Name)
	upcoming.CreationTimestamp, upcoming.Annotations, upcoming.Spec.Unschedulable = object.CreationTimestamp, object.Annotations, object.Spec.Unschedulable
	delete(upcoming.Labels, wellknown.TemplateNodeLabel)
	maps.Copy(upcoming.Labels, object.Labels)
	if node.State == plan.Ready {
		upcoming.Status = status
		_, byHand := cluster.ManualEdits(object)
		if byHand || !builder.RegisteredWithTaints(object, &node.Group.Memory.Template) {
			upcoming.Spec.Taints = object.Spec.Taints
		}
		if !awaitsGPUs && len(upcoming.Labels) == len(object.Labels) && len(upcoming.Spec.Taints) >= len(object.Spec.Taints) {
			return
		}
	}
	node.Upcoming = upcoming
}

func count(c *plan.NodeCounts, node *Node) {
	c.Registered++
	switch node.State {
	case plan.Ready:
		c.Ready++
	case plan.Starting:
		c.Starting++
	case plan.Suspended:
		c.Suspended++
	case plan.Deleting:
		c.Deleting++
	case plan.Unready:
		c.Unready++
		if node.lacksResource {
			c.ResourceUnready++
		}
	}
}
