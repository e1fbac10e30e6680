// Package plan is the result of one decision: what to do, and why each pod and node is left as it
// is. Its JSON form is what `plan -o json` prints.
package plan

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// Version is the version of a plan's JSON form.
const Version = 1

// Plan is one decision, with a reason for every pod without a node and for every node. It is
// never modified once made.
type Plan struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// ValidUntil is when a timer next runs out, after which the same input may give another plan.
	ValidUntil time.Time `json:"validUntil,omitzero"`
	// NotSafeToAutoscale says why nothing is scaled, and Cooldown why no node is removed.
	NotSafeToAutoscale *why.Reason `json:"halted,omitempty"`
	Cooldown           *why.Reason `json:"cooldown,omitempty"`

	ScaleUp           []Increase         `json:"scaleUp"`
	UnneededNodes     []string           `json:"unneededNodes"`
	NodeDeletions     []NodeDeletion     `json:"removals"`
	InstanceDeletions []InstanceDeletion `json:"strays,omitempty"`
	// Untaint names the nodes that carry the ToBeDeleted taint for a deletion that will not happen.
	Untaint []string `json:"undo,omitempty"`
	// AddSoftTaint and RemoveSoftTaint name the nodes that get and lose the DeletionCandidate taint.
	AddSoftTaint    []string `json:"mark,omitempty"`
	RemoveSoftTaint []string `json:"unmark,omitempty"`

	Counts     NodeCounts        `json:"counts"`
	NodeGroups []NodeGroupStatus `json:"groups"`
	// Pods has an entry for each pod without a node, and Nodes one for each node, in order of name.
	Pods  []*PodOutcome  `json:"pods"`
	Nodes []*NodeOutcome `json:"nodes"`

	ProvisioningRequests []RequestOutcome `json:"provisioningRequests,omitempty"`
	CapacityBuffers      []*BufferOutcome `json:"capacityBuffers,omitempty"`
	CapacityQuotas       []QuotaOutcome   `json:"capacityQuotas,omitempty"`
	InjectedPods         InjectedPods     `json:"injectedPods,omitzero"`

	// Cost is nil if no node group has a price, and Replacements if consolidation is off.
	Cost              *Cost              `json:"cost,omitempty"`
	Replacements      []Replacement      `json:"replacements,omitzero"`
	ReplacementEvents []ReplacementEvent `json:"-"`

	FailedScaleUps []FailedScaleUp `json:"failures,omitempty"`
	Notices        []why.Notice    `json:"notices,omitempty"`
	Panics         []why.Panic     `json:"panics,omitempty"`
	// PriorityNotices concern the priority expander's ConfigMap.
	PriorityNotices []why.Notice `json:"priorityNotices,omitempty"`
	// Dissimilar says, for pairs of node groups that were not balanced, in what they differ.
	Dissimilar []string `json:"dissimilar,omitempty"`
	// Limits holds the codes of the cluster-wide maxima that have kept a pod waiting.
	Limits map[string]bool `json:"limits,omitempty"`

	// TimeLimitsReached names the flags whose limits have cut the decision short.
	TimeLimitsReached []string `json:"timeLimitsReached,omitempty"`
	// Cores and MemoryBytes sum the nodes that are not being deleted.
	Cores, MemoryBytes int64   `json:"-"`
	Phases             []Phase `json:"-"`
	// ExpanderRequest is set if the decision cannot be made without the gRPC expander. The plan is then empty.
	ExpanderRequest *ExpanderRequest `json:"-"`
	// DeviceMismatches counts ready nodes.
	DeviceMismatches map[DeviceMismatch]int `json:"-"`
}

// InjectedPods counts the pods that controllers have yet to create and that have no room: those that ask for nodes,
// and those beyond the limit.
type InjectedPods struct {
	Kept    int `json:"kept"`
	Skipped int `json:"skipped"`
}

// Phase is how long one part of deciding took.
type Phase struct {
	Name     string
	Duration time.Duration
}

// HasActions reports whether carrying the plan out changes anything.
func (p *Plan) HasActions() bool {
	return len(p.ScaleUp)+len(p.NodeDeletions)+len(p.InstanceDeletions)+len(p.Untaint)+len(p.AddSoftTaint)+len(p.RemoveSoftTaint)+len(p.ReplacementEvents) > 0
}

// NodeGroup returns the status of the node group with that ID, or nil.
func (p *Plan) NodeGroup(id string) *NodeGroupStatus {
	for i := range p.NodeGroups {
		if p.NodeGroups[i].ID == id {
			return &p.NodeGroups[i]
		}
	}
	return nil
}
