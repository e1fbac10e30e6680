package plan

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// HoursPerMonth is Azure's own figure.
const HoursPerMonth = 730

// Cost is what the node groups' VMs cost for an hour. Disks, traffic and the nodes of no node group are left out.
type Cost struct {
	Currency string `json:"currency"`
	// After counts the scale-ups, the unneeded nodes and the replacements as done.
	Before cloud.Money `json:"beforePerHour"`
	After  cloud.Money `json:"afterPerHour"`
	// Unpriced are the node groups that have VMs or get some, and no price. The sums lack them.
	Unpriced []string `json:"unpriced,omitempty"`
	// Fetched is when the API listed the oldest of the prices.
	Fetched time.Time `json:"fetched,omitzero"`
	// Blockers are dearest first.
	Blockers []Blocker `json:"blockers,omitempty"`
}

// Blocker is one thing that keeps nodes whose pods would fit on the others.
type Blocker struct {
	Name    string      `json:"name"`
	Code    string      `json:"code"`
	Fix     string      `json:"fix,omitempty"`
	Nodes   []string    `json:"nodes"`
	PerHour cloud.Money `json:"perHour"`
}

// Replacement is some nodes to remove, and the cheaper ones that take their pods.
type Replacement struct {
	Remove []string `json:"remove"`
	// Add is by node group. It is empty if the pods fit on the nodes that stay.
	Add          map[string]int              `json:"add"`
	SavesPerHour cloud.Money                 `json:"savesPerHour"`
	Phase        checkpoint.ReplacementPhase `json:"phase"`
	// WaitsFor says why a planned one does not start now.
	WaitsFor *why.Reason `json:"waitsFor,omitempty"`
}

// ReplacementEvent is the start or the end of a replacement.
type ReplacementEvent struct {
	// Reason is that of the event.
	Reason string
	Replacement
	// Cause is set if it has failed.
	Cause string
}
