package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The types of condition.
const (
	ConditionReady    = "Ready"
	ConditionRemoving = "Removing"
)

// The reasons of a NodeGroup's Ready condition.
const (
	ReasonHealthy       = "Healthy"
	ReasonInvalidBounds = "InvalidBounds"
	ReasonBackoff       = "Backoff"
	ReasonUnhealthy     = "Unhealthy"
	ReasonNotFound      = "NotFound"
)

// Reasons of a false Removing condition. The others are those of `cluster-autoscaler explain node`.
const (
	ReasonNotRequested = "NotRequested"
	ReasonNoNode       = "NoNode"
	ReasonNoVMID       = "NoVMID"
)

// NodeGroup shows a scale set, or one size of a VMs pool. The autoscaler creates it. Deleting it
// deletes no machine.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Min,type=integer,JSONPath=`.status.minSize`
// +kubebuilder:printcolumn:name=Target,type=integer,JSONPath=`.status.targetSize`
// +kubebuilder:printcolumn:name=Max,type=integer,JSONPath=`.status.maxSize`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.readyNodes`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NodeGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NodeGroupSpec `json:"spec"`
	// +optional
	Status NodeGroupStatus `json:"status,omitzero"`
}

// NodeGroupSpec narrows the bounds that flags or tags give. A value that would widen them is ignored.
type NodeGroupSpec struct {
	// A higher minimum. It adds nodes only with --enforce-node-group-min-size.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinSize *int32 `json:"minSize,omitempty"`
	// A lower maximum. It stops growth, and deletes nothing.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxSize *int32 `json:"maxSize,omitempty"`
}

// NodeGroupStatus is the group as the last decision found it.
type NodeGroupStatus struct {
	// The ID of the scale set or agent pool.
	// +optional
	AzureID string `json:"azureID,omitempty"`
	// The minimum in force.
	// +optional
	MinSize int32 `json:"minSize"`
	// The maximum in force.
	// +optional
	MaxSize int32 `json:"maxSize"`
	// How many machines Azure has or is creating.
	// +optional
	TargetSize int32 `json:"targetSize"`
	// How many of their nodes are ready.
	// +optional
	ReadyNodes int32 `json:"readyNodes"`
	// The generation that the last decision used.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The last generation under which the group was ready.
	// +optional
	LastReadyGeneration int64 `json:"lastReadyGeneration,omitempty"`
	// Ready is false with the reason InvalidBounds, Backoff, Unhealthy or NotFound.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeGroupList is a list of NodeGroups.
//
// +kubebuilder:object:root=true
type NodeGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeGroup `json:"items"`
}

// NodeGroupInstance shows one machine, from before its node registers. The autoscaler creates it.
// Deleting it does not delete the machine.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Group,type=string,JSONPath=`.status.group`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Zone,type=string,JSONPath=`.status.zone`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=ProviderID,type=string,JSONPath=`.status.providerID`,priority=1
type NodeGroupInstance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NodeGroupInstanceSpec `json:"spec"`
	// +optional
	Status NodeGroupInstanceStatus `json:"status,omitzero"`
}

// NodeGroupInstanceSpec is what a user asks for one machine.
type NodeGroupInstanceSpec struct {
	// Drain the node and delete the machine of status.vmID, however busy it is. Every safety check
	// of scale-down still holds.
	// +optional
	Remove bool `json:"remove,omitempty"`
}

// Phase is where a machine is in its life.
//
// +kubebuilder:validation:Enum=Creating;Starting;Ready;NotReady;Draining;Deleting;Failed
type Phase string

// The phases.
const (
	Creating Phase = "Creating"
	Starting Phase = "Starting"
	Ready    Phase = "Ready"
	NotReady Phase = "NotReady"
	Draining Phase = "Draining"
	Deleting Phase = "Deleting"
	Failed   Phase = "Failed"
)

// NodeGroupInstanceStatus is the machine as the last decision found it.
type NodeGroupInstanceStatus struct {
	// The name of its NodeGroup.
	// +optional
	Group string `json:"group,omitempty"`
	// The provider ID of its node.
	// +optional
	ProviderID string `json:"providerID,omitempty"`
	// Azure's unique ID, which tells it from a later machine of the same name.
	// +optional
	VMID string `json:"vmID,omitempty"`
	// The name of its node, once that has registered.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// Its availability zone, if it is in one.
	// +optional
	Zone string `json:"zone,omitempty"`
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// The generation that the last decision used.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Ready, and Removing, which says what blocks a requested removal while it is false.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeGroupInstanceList is a list of NodeGroupInstances.
//
// +kubebuilder:object:root=true
type NodeGroupInstanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeGroupInstance `json:"items"`
}
