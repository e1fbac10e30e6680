package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

// RequestOutcome is what becomes of a ProvisioningRequest that we serve.
type RequestOutcome struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Conditions are all that it should have. Changed are those of them that it does not show yet.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Changed    []metav1.Condition `json:"-"`
	// MissingTemplate is set if the changes hold only if the API server confirms that this PodTemplate does not exist.
	MissingTemplate string `json:"missingTemplate,omitempty"`
	// Delete is set once the request has been over for a week.
	Delete bool `json:"delete,omitempty"`

	Source *autoscaling.ProvisioningRequest `json:"-"`
}

// BufferOutcome is what becomes of a CapacityBuffer's placeholders.
type BufferOutcome struct {
	Namespace    string           `json:"namespace"`
	Name         string           `json:"name"`
	Provisioning metav1.Condition `json:"provisioning"`
	// Ready counts the placeholders on nodes that are not upcoming.
	Ready int32 `json:"ready"`
	// Placeholders has one entry for each.
	Placeholders []*PodOutcome `json:"-"`

	Source *autoscaling.CapacityBuffer `json:"-"`
}

// QuotaOutcome is the status that a CapacityQuota should have.
type QuotaOutcome struct {
	Name   string                          `json:"name"`
	Status autoscaling.CapacityQuotaStatus `json:"status"`

	Source *autoscaling.CapacityQuota `json:"-"`
}
