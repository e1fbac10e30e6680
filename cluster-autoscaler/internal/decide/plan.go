package decide

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
)

// PlanVersion is the version of a plan's JSON form.
const PlanVersion = 1

// Plan is one decision, with a reason for every pod without a node and for every node. It is
// never modified once made.
type Plan struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// ValidUntil is when a timer next runs out.
	ValidUntil time.Time `json:"validUntil,omitzero"`
	// NotSafeToAutoscale says why nothing is scaled, and Cooldown why no node is removed.
	NotSafeToAutoscale *why.Reason `json:"halted,omitempty"`
	Cooldown           *why.Reason `json:"cooldown,omitempty"`

	ScaleUp           []scaleup.Increase              `json:"scaleUp"`
	UnneededNodes     []string                        `json:"unneededNodes"`
	NodeDeletions     []scaledown.NodeDeletion        `json:"removals"`
	InstanceDeletions []clusterstate.InstanceDeletion `json:"strays,omitempty"`
	Untaint           []string                        `json:"undo,omitempty"`
	AddSoftTaint      []string                        `json:"mark,omitempty"`
	RemoveSoftTaint   []string                        `json:"unmark,omitempty"`

	Counts     clusterstate.NodeCounts  `json:"counts"`
	NodeGroups []NodeGroupStatus        `json:"groups"`
	Pods       []*scaleup.PodOutcome    `json:"pods"`
	Nodes      []*scaledown.NodeOutcome `json:"nodes"`

	FailedScaleUps  []clusterstate.FailedScaleUp `json:"failures,omitempty"`
	Notices         []why.Notice                 `json:"notices,omitempty"`
	Panics          []why.Panic                  `json:"panics,omitempty"`
	PriorityNotices []why.Notice                 `json:"priorityNotices,omitempty"`
	Dissimilar      []string                     `json:"dissimilar,omitempty"`
	// Limits holds the codes of the cluster-wide maxima that have kept a pod waiting.
	Limits map[string]bool `json:"limits,omitempty"`

	// Objects holds the Node object of each of Nodes.
	Objects []*corev1.Node `json:"-"`
	Phases  []Phase        `json:"-"`
}

// Phase is how long one part of deciding took.
type Phase struct {
	Name     string
	Duration time.Duration
}

// NodeGroupStatus is a group as the decision found it.
type NodeGroupStatus struct {
	ID       string                  `json:"id"`
	Kind     cloud.Kind              `json:"kind,omitempty"`
	VMSize   string                  `json:"vmSize,omitempty"`
	Min      int                     `json:"min"`
	Max      int                     `json:"max"`
	Target   int                     `json:"target"`
	Upcoming int                     `json:"upcoming"`
	Unneeded int                     `json:"unneeded"`
	Counts   clusterstate.NodeCounts `json:"counts"`
	Healthy  bool                    `json:"healthy"`
	// Blocked says why the group cannot grow, whatever its size.
	Blocked *why.Reason          `json:"blocked,omitempty"`
	Err     *cloud.Error         `json:"error,omitempty"`
	Backoff clusterstate.Backoff `json:"backoff,omitzero"`

	// Template is the group's next node, if that is known.
	Template *corev1.Node `json:"-"`
}

// HasActions reports whether carrying the plan out changes anything.
func (p *Plan) HasActions() bool {
	return len(p.ScaleUp)+len(p.NodeDeletions)+len(p.InstanceDeletions)+len(p.Untaint)+len(p.AddSoftTaint)+len(p.RemoveSoftTaint) > 0
}

// NodeGroup returns the status of the group with that ID, or nil.
func (p *Plan) NodeGroup(id string) *NodeGroupStatus {
	for i := range p.NodeGroups {
		if p.NodeGroups[i].ID == id {
			return &p.NodeGroups[i]
		}
	}
	return nil
}

func (p *Plan) fill(world *clusterstate.State, up scaleup.Plan, down scaledown.Plan) {
	p.ValidUntil, p.NotSafeToAutoscale, p.Cooldown = world.Clock.Next(), world.NotSafeToAutoscale, down.Cooldown
	p.Counts, p.InstanceDeletions, p.FailedScaleUps, p.Notices, p.Panics = world.Counts, world.InstanceDeletions, world.FailedScaleUps, world.Journal.Notices, world.Journal.Panics
	p.ScaleUp, p.Pods, p.Limits = orEmpty(up.Increases), orEmpty(up.Pods), up.Limits
	p.PriorityNotices, p.Dissimilar = up.PriorityNotices, up.Dissimilar
	p.NodeDeletions, p.Nodes, p.Untaint, p.AddSoftTaint, p.RemoveSoftTaint = orEmpty(down.Removals), orEmpty(down.Nodes), down.Undo, down.Mark, down.Unmark

	p.UnneededNodes, p.NodeGroups = []string{}, []NodeGroupStatus{}
	unneeded := map[string]int{}
	for i, node := range p.Nodes {
		p.Objects = append(p.Objects, world.Nodes[i].Object)
		if node.Unneeded() {
			p.UnneededNodes = append(p.UnneededNodes, node.Name)
			unneeded[node.Group]++
		}
	}
	for _, g := range world.NodeGroups {
		status := NodeGroupStatus{
			ID: g.ID, Kind: g.Kind, VMSize: g.VMSize, Min: g.Min, Max: g.Max, Target: g.Target,
			Upcoming: len(g.Upcoming) + g.Counts.Starting, Unneeded: unneeded[g.ID], Counts: g.Counts, Healthy: g.Healthy,
			Blocked: g.Blocked, Err: g.Err, Backoff: g.Memory.Backoff,
		}
		if g.Template != nil {
			status.Template = g.Template.Nodes[0]
		}
		p.NodeGroups = append(p.NodeGroups, status)
	}
}

// orEmpty keeps null out of the JSON form, so that scripts need not test for it.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
