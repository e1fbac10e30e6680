package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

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
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Input is what a State is built from.
type Input struct {
	View       *cluster.View
	Policy     policy.Policy
	Clock      *deadline.Clock
	NodeGroups []cloud.NodeGroup
	// Deleting are the deletions under way, whose nodes may not show their taint yet.
	Deleting map[string]plan.NodeDeletion
}

// builder is the only code that writes to a State.
type builder struct {
	*State
	snapshot  *fit.Snapshot
	saved     *checkpoint.Checkpoint
	journal   *journal.Journal
	templates *template.Builder
}

// Build judges the nodes and the node groups. It records what it learns of them in saved.
func Build(input Input, snapshot *fit.Snapshot, saved *checkpoint.Checkpoint, journal *journal.Journal) *State {
	s := &State{View: input.View, Policy: input.Policy, Clock: input.Clock, unneeded: saved.ScaleDown.Unneeded}
	b := &builder{s, snapshot, saved, journal, &template.Builder{View: s.View, Snapshot: snapshot, Policy: s.Policy, Clock: s.Clock}}
	for _, group := range input.NodeGroups {
		s.NodeGroups = append(s.NodeGroups, &NodeGroup{NodeGroup: group, saved: saved.NodeGroup(group.ID), LocalStorage: localstorage.NoCapacity, Healthy: true})
	}
	b.forgetMissingGroups()
	s.Nodes = make([]*Node, 0, len(s.View.Nodes))
	for _, node := range snapshot.Nodes() {
		_, deleting := input.Deleting[node.Name()]
		created := node.Object.CreationTimestamp.Time
		s.Nodes = append(s.Nodes, &Node{
			Object: node.Object, Fit: node, Arrived: created, StartingUntil: created.Add(s.Policy.Nodes.MaxStartupTime),
			ToBeDeleted: deleting || cluster.FindTaint(node.Object, wellknown.ToBeDeletedTaint) != nil,
		})
	}
	b.matchInstances()
	for _, group := range s.NodeGroups {
		b.trackRestarts(group, input.Deleting)
	}
	b.findDRAGPUs()
	for _, node := range s.Nodes {
		node.State, node.size = b.stateOf(node), sizeOf(node.Object, node.Group, node.draGPUs)
	}
	for _, group := range s.NodeGroups {
		if reason := journal.Guard("group", group.ID, func() { b.buildNodeGroup(group) }); reason != nil {
			group.Blocked, group.Template, group.UpcomingZones, group.deletable = reason, nil, nil, nil
			group.Err = &cloud.Error{Class: cloud.Other, Code: reason.Code, Message: reason.Message}
		}
		group.Backoff = group.saved.Backoff
		b.trackPrice(group)
		s.Counts.Unregistered += group.Counts.Unregistered
		s.Counts.LongUnregistered += group.Counts.LongUnregistered
	}
	for _, node := range s.Nodes {
		count(&s.Counts, node)
	}
	s.NotSafeToAutoscale = b.checkSafeToAutoscale()
	b.chooseInstanceDeletions()
	return s
}

// forgetMissingGroups is patient, because discovery finds no node group at all while Azure is unreachable.
func (b *builder) forgetMissingGroups() {
	now := b.Clock.Now
	for _, group := range b.saved.NodeGroups {
		group.Missing = cmp.Or(group.Missing, now)
	}
	for _, group := range b.NodeGroups {
		group.saved.Missing = time.Time{}
	}
	maps.DeleteFunc(b.saved.NodeGroups, func(_ string, g *checkpoint.NodeGroup) bool {
		return !g.Missing.IsZero() && now.Sub(g.Missing) > 3*time.Hour
	})
}

func (b *builder) buildNodeGroup(group *NodeGroup) {
	slices.SortStableFunc(group.Nodes, func(x, y *Node) int {
		return y.Object.CreationTimestamp.Compare(x.Object.CreationTimestamp.Time)
	})
	var nodes []template.Node
	for _, node := range group.Nodes {
		if node.State != plan.Deleting && !node.Off() && template.OfSize(node.Object, &group.NodeGroup) {
			nodes = append(nodes, template.Node{Node: node.Object, Working: node.State == plan.Ready && !node.ToBeDeleted})
		}
	}
	if group.Deallocates {
		// A started VM is of the configuration that it was created from, so the templates keep the order above.
		slices.SortStableFunc(group.Nodes, func(x, y *Node) int { return y.Arrived.Compare(x.Arrived) })
	}
	var noTemplate *why.Reason
	group.Template, noTemplate = b.templates.Build(&group.NodeGroup, nodes, &group.saved.Template)
	if group.Template != nil {
		b.learnLocalStorage(group, nodes)
		for _, node := range group.Nodes {
			b.treatAsUpcoming(node, group.Template)
		}
		if len(group.saved.Template.AwaitedDrivers) > 0 {
			b.trackAwaitedDrivers(group)
		}
		if len(b.View.ResourceSlices) > 0 || group.Template.Devices != nil {
			b.compareDevices(group)
		}
	}
	for _, node := range group.Nodes {
		count(&group.Counts, node)
		switch {
		case node.State == plan.Deleting:
		case node.Off():
			group.offNodes++
		case node.ToBeDeleted:
			group.toBeDeleted++
		}
	}
	group.stopped = lo.CountBy(group.Instances, func(instance cloud.Instance) bool { return instance.State == cloud.Stopped })
	group.failedUnregistered = lo.CountBy(group.unregistered, failedWhileOff)
	b.trackInstances(group)

	shortfall := group.Counts.Unready + group.neverCame()
	group.Healthy = !b.tooManyUnready(shortfall, group.Counts.Registered-group.offNodes)
	group.Blocked = cmp.Or(b.blocked(group), noTemplate)
}

func (b *builder) learnLocalStorage(group *NodeGroup, nodes []template.Node) {
	storage := localstorage.NodeGroup{
		ID: group.ID, VMSize: group.VMSize, NVMeBytes: group.Declared().NVMeBytes,
		Tags: group.Declared().LocalStorage, Labels: group.Template.Nodes[0].Labels,
		Nodes: lo.Map(nodes, func(node template.Node, _ int) *corev1.Node { return node.Node }),
	}
	group.LocalStorage = b.snapshot.Storage().TemplateCapacity(storage)
	for _, node := range group.Nodes {
		if node.Restarted {
			b.snapshot.Storage().Restarted(node.Object.Name, node.Arrived)
		}
	}
}
