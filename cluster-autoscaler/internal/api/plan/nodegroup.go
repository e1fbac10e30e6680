package plan

import (
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// NodeGroupStatus is a node group as the decision found it.
type NodeGroupStatus struct {
	ID       string     `json:"id"`
	Kind     cloud.Kind `json:"kind,omitempty"`
	VMSize   string     `json:"vmSize,omitempty"`
	Min      int        `json:"min"`
	Max      int        `json:"max"`
	Target   int        `json:"target"`
	Upcoming int        `json:"upcoming"`
	Unneeded int        `json:"unneeded"`
	Counts   NodeCounts `json:"counts"`
	Healthy  bool       `json:"healthy"`
	// Blocked says why the node group cannot scale up, whatever its size.
	Blocked *why.Reason        `json:"blocked,omitempty"`
	Err     *cloud.Error       `json:"error,omitempty"`
	Backoff checkpoint.Backoff `json:"backoff,omitzero"`
	// Deallocates and Busy are as in cloud.NodeGroup.
	Deallocates bool   `json:"deallocates,omitempty"`
	Busy        string `json:"busy,omitempty"`
	// Price and Quotas are as in cloud.NodeGroup. CostPerHour is that of its VMs, and Unstable says why they are unlikely to last.
	Price       *cloud.Price      `json:"price,omitempty"`
	CostPerHour cloud.Money       `json:"costPerHour,omitempty"`
	Unstable    *why.Reason       `json:"unstable,omitempty"`
	Quotas      []cloud.CoreQuota `json:"quotas,omitempty"`
	// TemplateDifferences are between what the configuration predicts and the node group's newest node.
	TemplateDifferences []TemplateDifference `json:"templateDifferences,omitempty"`

	// Template is the node group's next node, if that is known.
	Template *corev1.Node `json:"-"`
	// DeviceDrivers are the DRA drivers that it has pools of.
	DeviceDrivers []string `json:"deviceDrivers,omitempty"`
}

// DeviceMismatch is a way in which a node's pools of one DRA driver differ from its template's.
type DeviceMismatch struct {
	Driver string
	// Kind is "missing", "extra" or "mismatch".
	Kind string
}

// TemplateDifference is one label, taint or allocatable resource in which a node is not as predicted.
type TemplateDifference struct {
	Node string `json:"node"`
	// Kind is "label", "taint" or "resource".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Predicted and Actual are its values, or Absent.
	Predicted string `json:"predicted"`
	Actual    string `json:"actual"`
}

// Absent stands for the value of a label, taint or resource that is not there.
const Absent = "(absent)"

// NodeCounts is how many nodes are in each state.
type NodeCounts struct {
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

// Increase is one node group's scale-up.
type Increase struct {
	Group string `json:"group"`
	From  int    `json:"from"`
	To    int    `json:"to"`
	Max   int    `json:"max"`
	// Pods is how many pending pods the new nodes are for; none if they only make up the minimum.
	Pods int `json:"pods"`
	// IfStored is how many of the new nodes are added only once the checkpoint is stored, since it says how to give them back.
	IfStored int `json:"ifStored,omitempty"`
	// Unusable is as in cloud.Increase.
	Unusable []string `json:"unusable,omitempty"`
}

// FailedScaleUp is a scale-up that did not give its nodes.
type FailedScaleUp struct {
	Group string `json:"group"`
	// Event is the reason of the event that reports it, and Metric that of the metric.
	Event   string `json:"event"`
	Metric  string `json:"metric"`
	Code    string `json:"code"`
	Message string `json:"message"`
	Nodes   int    `json:"nodes"`
}

// DeletionCause is why an instance is deleted without ever having been drained.
type DeletionCause string

// The causes for which such an instance is deleted.
const (
	Unregistered  DeletionCause = "Unregistered"
	FailedToStart DeletionCause = "Failed"
	Evicted       DeletionCause = "Evicted"
)

// InstanceDeletion is an instance without a node that is to be deleted.
type InstanceDeletion struct {
	Group    string         `json:"group"`
	Instance cloud.Instance `json:"instance"`
	Cause    DeletionCause  `json:"cause"`
}

// Request returns the increase as the cloud takes it.
func (i Increase) Request() cloud.Increase {
	return cloud.Increase{NodeGroupID: i.Group, From: i.From, To: i.To, Unusable: i.Unusable}
}
