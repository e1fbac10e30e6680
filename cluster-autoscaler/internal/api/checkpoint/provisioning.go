package checkpoint

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ProvisioningRequest is what is known of one request beyond what its status shows.
type ProvisioningRequest struct {
	// Conditions have been decided on, and the watch has not shown them yet.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Failures counts the attempts that have found no capacity.
	Failures int `json:"failures,omitempty"`
	// WaitingSince is set while the request holds room on instances that Azure has yet to create.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	// ScaleUps counts those that it has triggered since then.
	ScaleUps int `json:"scaleUps,omitempty"`
	// Increases are the nodes that were added for it. Unless it is waiting, they are to be given back.
	Increases []RequestIncrease `json:"increases,omitempty"`
}

// RequestIncrease is nodes that one node group has added for a request.
type RequestIncrease struct {
	Group string    `json:"group"`
	Nodes int       `json:"nodes"`
	At    time.Time `json:"at"`
	// After is when the node group's newest node had arrived by then, by the API server's clock.
	After time.Time `json:"after,omitzero"`
}

func (r ProvisioningRequest) clone() *ProvisioningRequest {
	r.Conditions, r.Increases = slices.Clone(r.Conditions), slices.Clone(r.Increases)
	return &r
}
