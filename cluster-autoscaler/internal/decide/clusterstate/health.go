// Package clusterstate joins Azure's instances with Kubernetes' nodes, and judges both: which nodes
// work, which are on their way, which never will be, and which groups should be left alone.
package clusterstate

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// World is what every part of one decision works on.
type World struct {
	View     *cluster.View
	Snapshot *fit.Snapshot
	Ledger   *localstorage.Ledger
	Policy   policy.Policy
	Clock    *deadline.Clock
	Journal  *why.Journal
	// Unneeded holds the nodes that the last decision found unneeded.
	Unneeded map[string]time.Time

	// Assess fills in the rest.

	// Nodes and Groups are in order of name.
	Nodes  []*Node
	Groups []*Group
	Counts Counts
	// Halted says why the cluster is in no state to be scaled, if it is not.
	Halted *why.Reason
	// Failures are the scale-ups that have been found to have failed since the last decision.
	Failures []Failure
	// Strays are the machines to delete that never became nodes, or have stopped being ones.
	Strays []Stray
}

// Group is a node group with all that is known of it.
type Group struct {
	cloud.NodeGroup
	// Nodes come newest first.
	Nodes []*Node
	// Template is nil if the group's next node is unknown.
	Template *template.Template
	Offer    *localstorage.Offer
	// Upcoming has an entry for each machine on its way that is not a node yet: its zone, or ""
	// if that is still unknown.
	Upcoming []string
	Counts   Counts
	Healthy  bool
	// Blocked says why the group cannot grow now, whatever its size.
	Blocked *why.Reason
	Memory  *GroupMemory
	// Unwritten is set by the one decision that gives up on an increase that got no answer.
	Unwritten bool

	unregistered []*cloud.Instance
	// givenUp are those of them that will not become nodes.
	givenUp []Stray
	// missing counts those of them that we did not see being created, and that may be running pods.
	missing int
	// overdue counts the machines that are paid for and have not come in time.
	overdue int
	// Leaving counts the nodes being removed, and Discarded the strays, that Target includes.
	Leaving, Discarded int
}

// Counts is how many nodes are in each state.
type Counts struct {
	Registered       int `json:"registered"`
	Ready            int `json:"ready"`
	Starting         int `json:"starting"`
	Unready          int `json:"unready"`
	ResourceUnready  int `json:"resourceUnready"`
	Suspended        int `json:"suspended"`
	Deleting         int `json:"deleting"`
	Unregistered     int `json:"unregistered"`
	LongUnregistered int `json:"longUnregistered"`
}

// Assess judges the nodes and groups, and updates memory. Removing names the nodes whose
// removal is under way, which may not show their taint yet.
func (w *World) Assess(groups []cloud.NodeGroup, removing map[string]bool, memory *Memory) {
	w.Groups = make([]*Group, len(groups))
	for i := range groups {
		w.Groups[i] = &Group{NodeGroup: groups[i], Memory: memory.of(groups[i].ID), Offer: localstorage.NoOffer, Healthy: true}
	}
	memory.forgetOthers(w.Groups, w.Clock.Now)
	w.Nodes = make([]*Node, 0, len(w.View.Nodes))
	for _, node := range w.Snapshot.Nodes() {
		object := node.Object
		w.Nodes = append(w.Nodes, &Node{Object: object, Fit: node, Leaving: removing[object.Name] || cluster.FindTaint(object, wellknown.ToBeDeletedTaint) != nil})
	}
	w.match()
	w.findDRAGPUs()
	for _, node := range w.Nodes {
		node.State = w.stateOf(node)
	}

	builder := &template.Builder{View: w.View, Snapshot: w.Snapshot, Policy: w.Policy, Clock: w.Clock}
	for _, group := range w.Groups {
		if reason := w.Journal.Guard("group", group.ID, func() { w.assessGroup(group, builder) }); reason != nil {
			group.Blocked, group.Template, group.Upcoming, group.givenUp = reason, nil, nil, nil
			group.Err = &cloud.Error{Class: cloud.Other, Code: reason.Code, Message: reason.Message}
		}
		w.Counts.Unregistered += group.Counts.Unregistered
		w.Counts.LongUnregistered += group.Counts.LongUnregistered
	}
	for _, node := range w.Nodes {
		w.Counts.add(node)
	}
	w.Halted = w.halt()
	w.chooseStrays()
}

func (w *World) assessGroup(group *Group, builder *template.Builder) {
	slices.SortStableFunc(group.Nodes, func(a, b *Node) int {
		return b.Object.CreationTimestamp.Compare(a.Object.CreationTimestamp.Time)
	})
	var members []template.Member
	for _, node := range group.Nodes {
		if node.State != Deleting && template.OfSize(node.Object, &group.NodeGroup) {
			members = append(members, template.Member{Node: node.Object, Working: node.State == Ready && !node.Leaving})
		}
	}
	var noTemplate *why.Reason
	group.Template, noTemplate = builder.Build(&group.NodeGroup, members, &group.Memory.Template)
	if group.Template != nil {
		w.offerStorage(group, members)
		for _, node := range group.Nodes {
			w.holdToPromise(node, group.Template, builder)
		}
	}
	for _, node := range group.Nodes {
		group.Counts.add(node)
		if node.Leaving && node.State != Deleting {
			group.Leaving++
		}
	}
	w.trackMachines(group)

	shortfall := group.Counts.Unready + group.overdue - group.Counts.LongUnregistered
	group.Healthy = !w.tooManyUnready(shortfall, group.Counts.Registered)
	group.Blocked = cmp.Or(w.blocked(group), noTemplate)
}

func (w *World) offerStorage(group *Group, members []template.Member) {
	storage := localstorage.Group{
		ID: group.ID, VMSize: group.VMSize, NVMeBytes: group.NodeGroup.Template.NVMeBytes,
		Tags: group.NodeGroup.Template.LocalStorage, Labels: group.Template.Nodes[0].Labels,
	}
	for _, member := range members {
		storage.Nodes = append(storage.Nodes, member.Node)
	}
	group.Offer = w.Ledger.Offer(storage)
}

// The codes of the reasons that block a group.
const (
	GroupUnavailable = "GroupUnavailable"
	InBackoff        = "Backoff"
)

func (w *World) blocked(group *Group) *why.Reason {
	const notReady = "not ready for scale-up"
	backoff := &group.Memory.Backoff
	switch {
	case group.Err != nil:
		return why.Because(GroupUnavailable, notReady).WithFix("Azure says: %s", group.Err)
	case group.NodeGroup.Template.Unavailable != nil:
		return why.Because("SizeUnavailable", notReady).WithFix("%s", group.NodeGroup.Template.Unavailable.Message)
	case !w.Clock.Passed(backoff.Until):
		return why.Because(InBackoff, "in backoff after failed scale-up").WithUntil(backoff.Until).WithFix("it failed with %s: %s", backoff.Code, backoff.Message)
	case w.mustLetDeleteEnd(group):
		return why.Because("DeleteUnderWay", notReady).WithFix("a resize has cancelled one of its deletes, so it waits for the next to end")
	case !group.Healthy:
		return why.Because("GroupUnhealthy", notReady).WithFix("%d of its %d nodes are unready; repair or remove them", group.Counts.Unready, group.Counts.Registered)
	}
	return nil
}

// mustLetDeleteEnd breaks the cycle in which growing cancels a delete, whose machine then takes
// the place of the new one and is deleted again.
func (w *World) mustLetDeleteEnd(group *Group) bool {
	failure := group.DeleteFailure
	return failure != nil && failure.Err.Class == cloud.Preempted && !w.Clock.Elapsed(failure.At, w.Policy.Nodes.BackoffReset) &&
		slices.ContainsFunc(group.Instances, func(i cloud.Instance) bool { return i.State == cloud.Deleting })
}

func (w *World) tooManyUnready(unready, total int) bool {
	policy := &w.Policy.Nodes
	return unready > policy.OKUnreadyCount && float64(unready) > policy.MaxUnreadyPercentage/100*float64(total)
}

// The codes of the reasons that halt all scaling.
const (
	ClusterUnhealthy = "ClusterUnhealthy"
	ClusterEmpty     = "ClusterEmpty"
)

func (w *World) halt() *why.Reason {
	if w.tooManyUnready(w.surelyUnready(), w.Counts.Registered) {
		return why.Because(ClusterUnhealthy, "the cluster is unhealthy: %d of %d nodes are unready", w.Counts.Unready, w.Counts.Registered).
			WithFix("repair them, or raise --max-total-unready-percentage or --ok-total-unready-count")
	}
	if !w.Policy.Nodes.ScaleUpFromZero && !slices.ContainsFunc(w.Nodes, (*Node).Schedulable) {
		return why.Because(ClusterEmpty, "the cluster has no ready node").WithFix("set --scale-up-from-zero=true")
	}
	return nil
}

// Committed returns all that the cluster has or has been promised, which the maxima bound.
func (w *World) Committed() *quota.Usage {
	usage := &quota.Usage{Limits: w.Policy.Limits}
	for _, node := range w.Nodes {
		usage.Add(node.committedSize(), 1)
	}
	for _, group := range w.Groups {
		var size quota.Size
		if group.Template != nil {
			size = group.NodeSize()
		}
		// An overdue machine may still turn up.
		usage.Add(size, len(group.Upcoming)+group.overdue)
	}
	return usage
}

// Staying returns the nodes that are there and not on their way out, which the minima bound.
func (w *World) Staying() *quota.Usage {
	usage := &quota.Usage{Limits: w.Policy.Limits}
	for _, node := range w.Nodes {
		if !node.Leaving && node.State != Deleting {
			usage.Add(node.Size(), 1)
		}
	}
	return usage
}

// Spare returns how many more nodes can go without taking the group below its minimum. Machines
// that are not nodes do not count towards that: they may never be.
func (g *Group) Spare() int {
	return min(g.Target-g.Discarded, g.Counts.Registered-g.Counts.Deleting) - g.Leaving - g.Min
}

// Node returns the node of that name, or nil.
func (w *World) Node(name string) *Node {
	if i, found := slices.BinarySearchFunc(w.Nodes, name, func(n *Node, name string) int { return cmp.Compare(n.Object.Name, name) }); found {
		return w.Nodes[i]
	}
	return nil
}

// Preferred returns the nodes in the order in which to try pods on them. Those that could go come
// last: a pod that is only imagined there would start their timers again.
func (w *World) Preferred() []*Node {
	var used, vacant, unneeded []*Node
	for _, node := range w.Nodes {
		if _, ok := w.Unneeded[node.Object.Name]; ok {
			unneeded = append(unneeded, node)
		} else if node.Fit.Vacant() {
			vacant = append(vacant, node)
		} else {
			used = append(used, node)
		}
	}
	return slices.Concat(used, vacant, unneeded)
}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }
