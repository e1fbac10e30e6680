// Package autoscaling holds the kinds of the API group autoscaling.x-k8s.io, as far as we read and write them.
// One type serves all versions of a kind.
package autoscaling

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Group is the API group.
const Group = "autoscaling.x-k8s.io"

// ProvisioningRequest asks for room for a set of pods that do not exist yet.
type ProvisioningRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ProvisioningClassName string            `json:"provisioningClassName"`
		PodSets               []PodSet          `json:"podSets"`
		Parameters            map[string]string `json:"parameters,omitempty"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

// PodSet is a number of equal pods.
type PodSet struct {
	PodTemplateRef Reference `json:"podTemplateRef"`
	Count          int32     `json:"count"`
}

// Reference names an object of the same namespace.
type Reference struct {
	Name string `json:"name"`
}

// The classes of request.
const (
	CheckCapacityClass = "check-capacity." + Group
	AtomicScaleUpClass = "best-effort-atomic-scale-up." + Group
)

// The parameters of a request of CheckCapacityClass.
const (
	NoRetryParameter           = "noRetry"
	ProcessorInstanceParameter = "processorInstance"
)

// The conditions of a request. Accepted is its own reason.
const (
	Accepted       = "Accepted"
	Provisioned    = "Provisioned"
	Failed         = "Failed"
	BookingExpired = "BookingExpired"
)

// The reasons of those conditions.
const (
	CapacityIsFound                = "CapacityIsFound"
	CapacityIsProvisioned          = "CapacityIsProvisioned"
	CapacityIsNotFound             = "CapacityIsNotFound"
	FailedToCheckCapacity          = "FailedToCheckCapacity"
	FailedToCreatePods             = "FailedToCreatePods"
	FailedToBookCapacity           = "FailedToBookCapacity"
	Expired                        = "Expired"
	CapacityReservationTimeExpired = "CapacityReservationTimeExpired"
	CapacityBookingConsumed        = "CapacityBookingConsumed"
)

// ConsumeAnnotation names, on a pod, the request that has made room for it. The other is its older spelling.
const (
	ConsumeAnnotation       = Group + "/consume-provisioning-request"
	LegacyConsumeAnnotation = "cluster-autoscaler.kubernetes.io/consume-provisioning-request"
)

// ClassAnnotation goes with ConsumeAnnotation, and names the request's class.
const ClassAnnotation = Group + "/provisioning-class-name"

// MaxPlaceholders bounds the pods of one request or buffer, which every decision has to place.
const MaxPlaceholders = 50_000
