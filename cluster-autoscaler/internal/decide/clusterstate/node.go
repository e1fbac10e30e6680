package clusterstate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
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
	// ToBeDeleted is set from the start of a deletion.
	ToBeDeleted bool
	// LeftoverTaint is set if the node still has the taint of a deallocation that is over.
	LeftoverTaint bool
	// Arrived is when the node registered or, if its instance had been deallocated, was Restarted.
	Arrived   time.Time
	Restarted bool
	// StartingUntil is how long it has from then to become ready.
	StartingUntil time.Time
	// Upcoming is the node as it will be, if it is young and not yet like its template.
	Upcoming *corev1.Node

	lacksResource bool
	// draGPUs counts the devices that GPU drivers offer on the node through DRA.
	draGPUs int64
	size    quota.Size
}

// Schedulable reports whether pods can be counted on to land on the node.
func (n *Node) Schedulable() bool {
	return n.State == plan.Ready && !n.ToBeDeleted && !n.Object.Spec.Unschedulable
}

// Off reports whether the node's instance is shut down. It then counts towards no minimum or maximum.
func (n *Node) Off() bool { return n.Instance != nil && n.Instance.State.Off() }

// Running reports whether the node's kubelet reports ready, whatever else it lacks.
func (n *Node) Running() bool {
	return cluster.FindCondition(n.Object, corev1.NodeReady).Status == corev1.ConditionTrue
}

// matchInstances pairs nodes with instances. An instance that is taken for having no node gets deleted
// without a drain, so this errs towards finding one.
func (b *builder) matchInstances() {
	byID, byHostname := make(map[string]*Node, len(b.Nodes)), map[string]*Node{}
	for _, node := range b.Nodes {
		id := cloud.Key(node.Object.Spec.ProviderID)
		if id == "" {
			byHostname[strings.ToLower(node.Object.Name)] = node
		} else if other := byID[id]; other == nil || supersedes(node, other) {
			byID[id] = node
		}
	}
	for _, group := range b.NodeGroups {
		for i := range group.Instances {
			instance := &group.Instances[i]
			node := cmp.Or(byID[cloud.Key(instance.ProviderID)], byHostname[instance.Hostname])
			switch {
			case node != nil && node.Group == nil && !b.isPredecessor(node, instance):
				node.Group, node.Instance = group, instance
				group.Nodes = append(group.Nodes, node)
			case (instance.State.InTarget() || failedWhileOff(instance)) && (node == nil || node.Group == nil):
				group.unregistered = append(group.unregistered, instance)
			}
		}
	}
}

// supersedes picks between two Node objects of one instance. Removing the dead one would delete
// the instance under the live one.
func supersedes(node, other *Node) bool {
	if node.Running() != other.Running() {
		return node.Running()
	}
	return node.Object.CreationTimestamp.After(other.Object.CreationTimestamp.Time)
}

// isPredecessor reports whether the node is left over from an earlier instance whose ID Azure has
// given to one that is still booting.
func (b *builder) isPredecessor(node *Node, instance *cloud.Instance) bool {
	return (!node.Running() || instance.State == cloud.Creating) && instance.Created.After(node.Object.CreationTimestamp.Add(template.SettleTime)) &&
		!b.Clock.Elapsed(instance.Created, b.Policy.Nodes.MaxProvisionTime)
}

func (b *builder) stateOf(node *Node) plan.NodeState {
	object, instance := node.Object, node.Instance
	switch {
	case object.DeletionTimestamp != nil, instance != nil && (instance.State == cloud.Deleting || instance.State == cloud.Deallocating), instance == nil && node.ToBeDeleted:
		return plan.Deleting
	case node.Off(), cluster.FindCondition(object, "Suspended").Status == corev1.ConditionTrue:
		return plan.Suspended
	case instance != nil && node.Group.Deallocates && !node.Restarted && cluster.FindTaint(object, wellknown.ShutdownTaint) != nil:
		// The cloud controller has seen it before our next list could.
		return plan.Suspended
	}
	if node.UnreadyCause = b.unreadyCause(node); node.UnreadyCause == "" {
		return plan.Ready
	}
	if b.young(node) && (instance == nil || instance.State != cloud.Failed) {
		return plan.Starting
	}
	return plan.Unready
}

func (b *builder) young(node *Node) bool { return !b.Clock.Passed(node.StartingUntil) }

var unreadyTaints = []string{corev1.TaintNodeNotReady, corev1.TaintNodeDiskPressure, corev1.TaintNodeNetworkUnavailable, wellknown.UninitializedTaint}

func (b *builder) unreadyCause(node *Node) string {
	object := node.Object
	if node.LeftoverTaint {
		return "it has the taint " + wellknown.ToBeDeletedTaint
	}
	for _, taint := range object.Spec.Taints {
		if slices.Contains(unreadyTaints, taint.Key) || b.Policy.Nodes.IsStartupTaint(taint.Key) {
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
