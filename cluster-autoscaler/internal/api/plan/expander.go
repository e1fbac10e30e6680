package plan

import (
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// ExpanderRequest is a choice among node groups that is left to the gRPC expander.
type ExpanderRequest struct {
	Options []ExpanderOption
	// Templates has the template node of every node group, by ID.
	Templates map[string]*corev1.Node
}

// ExpanderOption is what one node group would do.
type ExpanderOption struct {
	NodeGroup string
	Nodes     int
	Pods      []*cluster.Pod
}

// ExpanderResponse is the node groups that the server has left in the running.
type ExpanderResponse struct {
	NodeGroups []string `json:"groups"`
	// Failed is set if there was no answer. The decision then asks no more.
	Failed bool `json:"failed,omitempty"`
}
