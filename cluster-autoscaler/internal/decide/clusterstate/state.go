// Package clusterstate joins Azure's instances with Kubernetes' nodes, and judges both: which nodes
// work, which are on their way, which never will be, and which node groups should be left alone.
package clusterstate

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// State is the cluster as one decision finds it. Nothing modifies it once Build has returned,
// although its Clock goes on noting the deadlines that it is asked about.
type State struct {
	View   *cluster.View
	Policy policy.Policy
	Clock  *deadline.Clock

	// Nodes and NodeGroups are in order of name.
	Nodes      []*Node
	NodeGroups []*NodeGroup
	Counts     plan.NodeCounts
	// NotSafeToAutoscale says why the cluster is in no state to be scaled, if it is not.
	NotSafeToAutoscale *why.Reason
	// FailedScaleUps are the scale-ups that have been found to have failed since the last decision.
	FailedScaleUps []plan.FailedScaleUp
	// InstanceDeletions are the instances to delete that never became nodes, or have stopped being ones.
	InstanceDeletions []plan.InstanceDeletion
	// DeviceMismatches is as in plan.Plan.
	DeviceMismatches map[plan.DeviceMismatch]int

	// unneeded holds the nodes that the last decision found unneeded.
	unneeded map[string]time.Time
}

// NodeGroup is a node group with all that is known of it.
type NodeGroup struct {
	cloud.NodeGroup
	// Nodes are in the order of their arrival, the latest first.
	Nodes []*Node
	// Template is nil if the node group's next node is unknown.
	Template     *template.Template
	LocalStorage *localstorage.TemplateCapacity
	// UpcomingZones has an entry for each instance on its way that is not a node yet: its zone, or ""
	// if that is still unknown.
	UpcomingZones []string
	// Created counts those of them that Azure has finished creating.
	Created int
	Counts  plan.NodeCounts
	Healthy bool
	// Blocked says why the node group cannot scale up now, whatever its size.
	Blocked *why.Reason
	Backoff checkpoint.Backoff
	// Unstable says why a Spot node group's VMs are unlikely to last. It is set only if prices are used.
	Unstable *why.Reason
	// UnpublishedDrivers holds the DRA drivers that its last new nodes did not publish. Pods that need one get no node
	// until the reason lapses, and then one at a time.
	UnpublishedDrivers map[string]*why.Reason

	saved        *checkpoint.NodeGroup
	unregistered []*cloud.Instance
	// deletable are those of them that will not become nodes.
	deletable []plan.InstanceDeletion
	// missing counts those of them that we did not see being created, and that may be running pods.
	missing int
	// overdue counts the instances that are paid for and have not come in time.
	overdue int
	// overdueDeleting counts those that overdue leaves out because they are being deleted.
	overdueDeleting int
	// toBeDeleted and instanceDeletions count the nodes and instances that are to go, and that Target includes.
	// Those that are shut down are left out.
	toBeDeleted, instanceDeletions int
	// stopped counts the instances that Target includes although they are shut down, and offNodes all such nodes.
	stopped, offNodes int
	// failedUnregistered counts the instances that Target leaves out as deallocated, although they have failed
	// and have no node. They are not kept to be started, so the maximum applies to them until they are deleted.
	failedUnregistered int
	// failedStarts are the deallocated instances that have been found not to have started.
	failedStarts []*cloud.Instance
}

// UsageWithUpcoming returns all that the cluster has or has upcoming, which the maxima bound.
func (s *State) UsageWithUpcoming() *quota.Usage {
	usage := s.newUsage()
	for _, node := range s.Nodes {
		// A resize can cancel a deallocation.
		if !node.Off() || node.Instance.State == cloud.Deallocating {
			usage.Add(node.upcomingSize(), 1)
		}
	}
	for _, group := range s.NodeGroups {
		var size quota.Size
		if group.Template != nil {
			size = group.NodeSize()
		}
		// An overdue instance may still turn up, even if it is being deleted, since that can fail.
		usage.Add(size, group.overdue+group.overdueDeleting)
		for zone, count := range lo.CountValues(group.UpcomingZones) {
			inZone := size
			if zone != "" && group.Template != nil {
				inZone.Zones = []*corev1.Node{group.Template.In(zone)}
			}
			usage.Add(inZone, count)
		}
	}
	return usage
}

func (s *State) newUsage() *quota.Usage {
	usage := &quota.Usage{Limits: s.Policy.Limits}
	if s.Policy.Limits.CapacityQuotas {
		usage.WithCapacityQuotas(s.View)
	}
	return usage
}

// CapacityQuotas returns the status of each, which counts the registered nodes only.
func (s *State) CapacityQuotas() []plan.QuotaOutcome {
	if len(s.View.CapacityQuotas) == 0 || s.View.Unreadable[cluster.CapacityQuotas] {
		return nil
	}
	usage := s.newUsage()
	for _, node := range s.Nodes {
		usage.Add(node.Size(), 1)
	}
	return usage.CapacityQuotas(s.Clock.Now)
}

// UsageAfterDeletions returns the nodes that are there and not on their way out, which the minima bound.
func (s *State) UsageAfterDeletions() *quota.Usage {
	usage := &quota.Usage{Limits: s.Policy.Limits}
	for _, node := range s.Nodes {
		if !node.ToBeDeleted && node.State != plan.Deleting && !node.Off() {
			usage.Add(node.Size(), 1)
		}
	}
	return usage
}

// AboveMinimum returns how many more nodes can go without taking the node group below its minimum. Instances
// that are not nodes do not count towards that: they may never be.
func (g *NodeGroup) AboveMinimum() int {
	return min(g.Size()-g.instanceDeletions, g.Counts.Registered-g.Counts.Deleting-g.offNodes) - g.toBeDeleted - g.Min
}

// BelowMaximum returns how many more nodes the node group may get.
func (g *NodeGroup) BelowMaximum() int { return g.Max - g.Size() - g.failedUnregistered }

// Size is what the node group's minimum and maximum apply to: its target, less the stopped instances.
func (g *NodeGroup) Size() int { return g.Target - g.stopped }

// KeepsStopped reports whether the minimum keeps an instance that is shut down. Someone may have stopped
// it on purpose, so it stays for as long as the others fall short. An evicted one is of no use to anyone.
func (g *NodeGroup) KeepsStopped(instance *cloud.Instance) bool {
	return instance.State == cloud.Stopped && !g.Spot && g.AboveMinimum() < 0
}

// LeftAlone reports whether the node group is someone else's to scale, or cannot be scaled as it is configured.
func (g *NodeGroup) LeftAlone() bool { return g.Err != nil && g.Err.Class == cloud.Invalid }

// Declared returns what the node group's configuration alone says about its next node.
func (g *NodeGroup) Declared() *cloud.Template { return &g.NodeGroup.Template }

// Node returns the node of that name, or nil.
func (s *State) Node(name string) *Node {
	if i, found := slices.BinarySearchFunc(s.Nodes, name, func(n *Node, name string) int { return cmp.Compare(n.Object.Name, name) }); found {
		return s.Nodes[i]
	}
	return nil
}

// NodesByPreference returns the nodes in the order in which to try pods on them. Those that could go come
// last: a pod that is only imagined there would start their timers again.
func (s *State) NodesByPreference() []*Node {
	var used, empty, unneeded []*Node
	for _, node := range s.Nodes {
		if _, ok := s.unneeded[node.Object.Name]; ok {
			unneeded = append(unneeded, node)
		} else if node.Fit.Empty() {
			empty = append(empty, node)
		} else {
			used = append(used, node)
		}
	}
	return slices.Concat(used, empty, unneeded)
}

// IsStuck reports whether the pod has been terminating for so long that nothing waits for it.
func (s *State) IsStuck(pod *cluster.Pod) bool {
	return pod.DeletionTimestamp != nil && s.Clock.Passed(pod.StuckAt())
}
