// Package v1alpha1 holds the NodeGroup and NodeGroupInstance resources. `make crds` generates
// their definitions and deep copies from it.
//
// +kubebuilder:object:generate=true
// +groupName=tideline.internal
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// GroupVersion is the API group and version of both resources.
var GroupVersion = schema.GroupVersion{Group: wellknown.Domain, Version: "v1alpha1"}

// The resources' names in URLs and RBAC rules.
const (
	NodeGroups         = "nodegroups"
	NodeGroupInstances = "nodegroupinstances"
)

// NewScheme returns a scheme that knows both resources.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(GroupVersion, &NodeGroup{}, &NodeGroupList{}, &NodeGroupInstance{}, &NodeGroupInstanceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return scheme
}
