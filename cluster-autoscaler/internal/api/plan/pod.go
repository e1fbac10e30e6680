package plan

import (
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// PodStatus is what becomes of a pod without a node.
type PodStatus string

// The statuses of a pod.
const (
	// FitsExisting and FitsUpcoming pods need nothing new.
	FitsExisting    PodStatus = "FitsExisting"
	FitsUpcoming    PodStatus = "FitsUpcoming"
	TriggersScaleUp PodStatus = "TriggersScaleUp"
	// NotTriggerScaleUp pods ask for a node, and no node group can give them one.
	NotTriggerScaleUp PodStatus = "Unhelped"
	// NotConsidered pods do not ask for a node, or not yet.
	NotConsidered PodStatus = "NotAsking"
	// Scheduled pods have a node. Only `explain` reports them.
	Scheduled PodStatus = "Scheduled"
)

// PodOutcome explains one pod.
type PodOutcome struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Workload  string    `json:"workload"`
	Status    PodStatus `json:"status"`
	Node      string    `json:"node,omitempty"`
	Group     string    `json:"group,omitempty"`
	// NewNode is equal for pods that the plan puts on the same new node.
	NewNode int `json:"newNode,omitempty"`
	// Reason concerns the pod itself, and Groups says what stops each node group.
	Reason *why.Reason   `json:"reason,omitempty"`
	Groups []GroupReason `json:"groups,omitempty"`
	// Claims are the local volumes' claims and the resource claims that those reasons speak of.
	Claims []string `json:"claims,omitempty"`

	Source *cluster.Pod `json:"-"`
	// Unschedulable is set if the scheduler has said so, and Unprocessed if it is bypassed.
	Unschedulable bool `json:"-"`
	Unprocessed   bool `json:"-"`
}

// GroupReason is why one node group does not help a pod.
type GroupReason struct {
	Group string `json:"group"`
	// Suits is set if a new node of the node group could hold the pod, were it allowed to scale up.
	Suits bool `json:"suits"`
	*why.Reason
}
