package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// NodeState is where a node is in its life.
type NodeState string

// The states of a node.
const (
	Ready NodeState = "Ready"
	// Starting is a young node that is not ready yet. It counts as what it will become.
	Starting NodeState = "Starting"
	Unready  NodeState = "Unready"
	// Suspended is a node whose instance was stopped on purpose, which says nothing about health.
	Suspended NodeState = "Suspended"
	Deleting  NodeState = "Deleting"
)

// NodeOutcome explains one node.
type NodeOutcome struct {
	Name  string `json:"name"`
	Group string `json:"group,omitempty"`
	// ProviderID is that of the node's instance, as the cloud lists it.
	ProviderID  string    `json:"providerID,omitempty"`
	State       NodeState `json:"state"`
	Utilization float64   `json:"utilization"`
	// UnneededSince is set if the node can go. Empty then says that no pod has to move.
	UnneededSince time.Time `json:"unneededSince,omitzero"`
	Empty         bool      `json:"empty,omitempty"`
	// Reason is what keeps the node. It is nil only if its deletion starts now.
	Reason *why.Reason `json:"reason,omitempty"`
	// NotReplaced says why consolidation keeps it too, if this decision has searched.
	NotReplaced *why.Reason `json:"notReplaced,omitempty"`
	// Underutilized is set if its utilization alone would let scale-down remove it.
	Underutilized bool `json:"-"`

	Object *corev1.Node `json:"-"`
}

// Unneeded reports whether the node can go, now or once its timers have run.
func (n *NodeOutcome) Unneeded() bool { return !n.UnneededSince.IsZero() }

// NodeDeletion is a node to taint, drain and delete.
type NodeDeletion struct {
	Node       string `json:"node"`
	Group      string `json:"group"`
	ProviderID string `json:"providerID"`
	VMID       string `json:"vmID,omitempty"`
	Empty      bool   `json:"empty"`
	Unready    bool   `json:"unready,omitempty"`
	// NotReady is set if its Ready condition is the cause.
	NotReady bool `json:"-"`
	// Deallocate is set if the instance is to be stopped and kept. A Requested one is always deleted.
	Deallocate bool `json:"deallocate,omitempty"`
	Requested  bool `json:"requested,omitempty"`
	// Resumed is set if an earlier leader began the deletion.
	Resumed bool `json:"resumed,omitempty"`
	// Destinations names the node on which each of its pods has found room.
	Destinations map[types.UID]string `json:"-"`
	// Replacement is the ID of the one that it is part of, if any. Its drain then waits for the deletions of the nodes in After.
	Replacement string   `json:"replacement,omitempty"`
	After       []string `json:"after,omitempty"`
	// DeviceDrivers are the DRA drivers that have pools on the node.
	DeviceDrivers []string `json:"-"`
}

// Drained is a node whose instance is about to be deleted, with the pods that it still has.
type Drained struct {
	NodeDeletion
	Pods []*cluster.Pod
}
