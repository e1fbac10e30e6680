// Package clusterstate joins Azure's instances with Kubernetes' nodes, and judges both: which nodes
// work, which are on their way, which never will be, and which groups should be left alone.
package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// State is what every part of one decision works on.
type State struct {
	View     *cluster.View
	Snapshot *fit.Snapshot
	Ledger   *localstorage.Allocator
	Policy   policy.Policy
	Clock    *deadline.Clock
	Journal  *journal.Journal
	// Unneeded holds the nodes that the last decision found unneeded.
	Unneeded map[string]time.Time

	// Assess fills in the rest.

	// Nodes and Groups are in order of name.
	Nodes      []*Node
	NodeGroups []*NodeGroup
	Counts     plan.NodeCounts
	// NotSafeToAutoscale says why the cluster is in no state to be scaled, if it is not.
	NotSafeToAutoscale *why.Reason
	// FailedScaleUps are the scale-ups that have been found to have failed since the last decision.
	FailedScaleUps []plan.FailedScaleUp
	// InstanceDeletions are the machines to delete that never became nodes, or have stopped being ones.
	InstanceDeletions []plan.InstanceDeletion
}

// NodeGroup is a node group with all that is known of it.
type NodeGroup struct {
	cloud.NodeGroup
	// Nodes come newest first.
	Nodes []*Node
	// Template is nil if the group's next node is unknown.
	Template     *template.Template
	LocalStorage *localstorage.TemplateCapacity
	// UpcomingZones has an entry for each machine on its way that is not a node yet: its zone, or ""
	// if that is still unknown.
	UpcomingZones []string
	Counts        plan.NodeCounts
	Healthy       bool
	// Blocked says why the group cannot grow now, whatever its size.
	Blocked *why.Reason
	Backoff checkpoint.Backoff
	Memory  *checkpoint.NodeGroup
	// IncreaseAbandoned is set by the one decision that gives up on an increase that got no answer.
	IncreaseAbandoned bool

	unregistered []*cloud.Instance
	// deletable are those of them that will not become nodes.
	deletable []plan.InstanceDeletion
	// missing counts those of them that we did not see being created, and that may be running pods.
	missing int
	// overdue counts the machines that are paid for and have not come in time.
	overdue int
	// toBeDeleted counts the nodes being removed, and instanceDeletions the strays, that Target includes.
	toBeDeleted, instanceDeletions int
}

// Assess judges the nodes and groups, and updates memory. Removing names the nodes whose
// removal is under way, which may not show their taint yet.
func (s *State) Assess(groups []cloud.NodeGroup, deleting map[string]bool, saved *checkpoint.Checkpoint) {
	s.NodeGroups = make([]*NodeGroup, len(groups))
	for i := range groups {
		s.NodeGroups[i] = &NodeGroup{NodeGroup: groups[i], Memory: saved.NodeGroup(groups[i].ID), LocalStorage: localstorage.NoCapacity, Healthy: true}
	}
	s.forgetMissingGroups(saved)
	s.Nodes = make([]*Node, 0, len(s.View.Nodes))
	for _, node := range s.Snapshot.Nodes() {
		object := node.Object
		s.Nodes = append(s.Nodes, &Node{Object: object, Fit: node, ToBeDeleted: deleting[object.Name] || cluster.FindTaint(object, wellknown.ToBeDeletedTaint) != nil})
	}
	s.match()
	s.findDRAGPUs()
	for _, node := range s.Nodes {
		node.State = s.stateOf(node)
	}

	builder := &template.Builder{View: s.View, Snapshot: s.Snapshot, Policy: s.Policy, Clock: s.Clock}
	for _, group := range s.NodeGroups {
		if reason := s.Journal.Guard("group", group.ID, func() { s.buildNodeGroup(group, builder) }); reason != nil {
			group.Blocked, group.Template, group.UpcomingZones, group.deletable = reason, nil, nil, nil
			group.Err = &cloud.Error{Class: cloud.Other, Code: reason.Code, Message: reason.Message}
		}
		group.Backoff = group.Memory.Backoff
		s.Counts.Unregistered += group.Counts.Unregistered
		s.Counts.LongUnregistered += group.Counts.LongUnregistered
	}
	for _, node := range s.Nodes {
		count(&s.Counts, node)
	}
	s.NotSafeToAutoscale = s.checkSafeToAutoscale()
	s.chooseInstanceDeletions()
}

func (s *State) buildNodeGroup(group *NodeGroup, builder *template.Builder) {
	slices.SortStableFunc(group.Nodes, func(a, b *Node) int {
		return b.Object.CreationTimestamp.Compare(a.Object.CreationTimestamp.Time)
	})
	var members []template.Node
	for _, node := range group.Nodes {
		if node.State != plan.Deleting && template.OfSize(node.Object, &group.NodeGroup) {
			members = append(members, template.Node{Node: node.Object, Working: node.State == plan.Ready && !node.ToBeDeleted})
		}
	}
	var noTemplate *why.Reason
	group.Template, noTemplate = builder.Build(&group.NodeGroup, members, &group.Memory.Template)
	if group.Template != nil {
		s.learnLocalStorage(group, members)
		for _, node := range group.Nodes {
			s.treatAsUpcoming(node, group.Template, builder)
		}
	}
	for _, node := range group.Nodes {
		count(&group.Counts, node)
		if node.ToBeDeleted && node.State != plan.Deleting {
			group.toBeDeleted++
		}
	}
	s.trackInstances(group)

	shortfall := group.Counts.Unready + group.overdue - group.Counts.LongUnregistered
	group.Healthy = !s.tooManyUnready(shortfall, group.Counts.Registered)
	group.Blocked = cmp.Or(s.blocked(group), noTemplate)
}

func (s *State) learnLocalStorage(group *NodeGroup, members []template.Node) {
	storage := localstorage.NodeGroup{
		ID: group.ID, VMSize: group.VMSize, NVMeBytes: group.Declared().NVMeBytes,
		Tags: group.Declared().LocalStorage, Labels: group.Template.Nodes[0].Labels,
	}
	for _, member := range members {
		storage.Nodes = append(storage.Nodes, member.Node)
	}
	group.LocalStorage = s.Ledger.TemplateCapacity(storage)
}

func (s *State) blocked(group *NodeGroup) *why.Reason {
	const notReady = "not ready for scale-up"
	backoff := &group.Memory.Backoff
	switch {
	case group.Err != nil:
		return why.Because(why.GroupUnavailable, notReady).WithFix("Azure says: %s", group.Err)
	case group.Declared().Unavailable != nil:
		return why.Because(why.SizeUnavailable, notReady).WithFix("%s", group.Declared().Unavailable.Message)
	case !s.Clock.Passed(backoff.Until):
		return why.Because(why.Backoff, "in backoff after failed scale-up").WithUntil(backoff.Until).WithFix("it failed with %s: %s", backoff.Code, backoff.Message)
	case s.mustLetDeleteEnd(group):
		return why.Because(why.DeleteUnderWay, notReady).WithFix("a resize has cancelled one of its deletes, so it waits for the next to end")
	case !group.Healthy:
		return why.Because(why.GroupUnhealthy, notReady).WithFix("%d of its %d nodes are unready; repair or remove them", group.Counts.Unready, group.Counts.Registered)
	}
	return nil
}

// mustLetDeleteEnd breaks the cycle in which growing cancels a delete, whose machine then takes
// the place of the new one and is deleted again.
func (s *State) mustLetDeleteEnd(group *NodeGroup) bool {
	failure := group.DeleteFailure
	return failure != nil && failure.Err.Class == cloud.Preempted && !s.Clock.Elapsed(failure.At, s.Policy.Nodes.BackoffReset) &&
		slices.ContainsFunc(group.Instances, func(i cloud.Instance) bool { return i.State == cloud.Deleting })
}

func (s *State) tooManyUnready(unready, total int) bool {
	policy := &s.Policy.Nodes
	return unready > policy.OKUnreadyCount && float64(unready) > policy.MaxUnreadyPercentage/100*float64(total)
}

func (s *State) checkSafeToAutoscale() *why.Reason {
	if s.tooManyUnready(s.surelyUnready(), s.Counts.Registered) {
		return why.Because(why.ClusterUnhealthy, "the cluster is unhealthy: %d of %d nodes are unready", s.Counts.Unready, s.Counts.Registered).
			WithFix("repair them, or raise --max-total-unready-percentage or --ok-total-unready-count")
	}
	if !s.Policy.Nodes.ScaleUpFromZero && !slices.ContainsFunc(s.Nodes, (*Node).Schedulable) {
		return why.Because(why.ClusterEmpty, "the cluster has no ready node").WithFix("set --scale-up-from-zero=true")
	}
	return nil
}

// UsageWithUpcoming returns all that the cluster has or has been promised, which the maxima bound.
func (s *State) UsageWithUpcoming() *quota.Usage {
	usage := &quota.Usage{Limits: s.Policy.Limits}
	for _, node := range s.Nodes {
		usage.Add(node.upcomingSize(), 1)
	}
	for _, group := range s.NodeGroups {
		var size quota.Size
		if group.Template != nil {
			size = group.NodeSize()
		}
		// An overdue machine may still turn up.
		usage.Add(size, len(group.UpcomingZones)+group.overdue)
	}
	return usage
}

// UsageAfterDeletions returns the nodes that are there and not on their way out, which the minima bound.
func (s *State) UsageAfterDeletions() *quota.Usage {
	usage := &quota.Usage{Limits: s.Policy.Limits}
	for _, node := range s.Nodes {
		if !node.ToBeDeleted && node.State != plan.Deleting {
			usage.Add(node.Size(), 1)
		}
	}
	return usage
}

// AboveMinimum returns how many more nodes can go without taking the group below its minimum. Machines
// that are not nodes do not count towards that: they may never be.
func (g *NodeGroup) AboveMinimum() int {
	return min(g.Target-g.instanceDeletions, g.Counts.Registered-g.Counts.Deleting) - g.toBeDeleted - g.Min
}

// Declared returns what the group's configuration alone says about its next node.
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
		if _, ok := s.Unneeded[node.Object.Name]; ok {
			unneeded = append(unneeded, node)
		} else if node.Fit.Empty() {
			empty = append(empty, node)
		} else {
			used = append(used, node)
		}
	}
	return slices.Concat(used, empty, unneeded)
}

// forgetMissingGroups is patient, because discovery finds no group at all while Azure is unreachable.
func (s *State) forgetMissingGroups(saved *checkpoint.Checkpoint) {
	now := s.Clock.Now
	for _, group := range saved.NodeGroups {
		group.Missing = cmp.Or(group.Missing, now)
	}
	for _, group := range s.NodeGroups {
		group.Memory.Missing = time.Time{}
	}
	maps.DeleteFunc(saved.NodeGroups, func(_ string, g *checkpoint.NodeGroup) bool {
		return !g.Missing.IsZero() && now.Sub(g.Missing) > 3*time.Hour
	})
}

// IsStuck reports whether the pod has been terminating for so long that nothing waits for it.
func (s *State) IsStuck(pod *cluster.Pod) bool {
	return pod.DeletionTimestamp != nil && s.Clock.Passed(pod.StuckAt())
}
