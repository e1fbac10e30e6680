package dra

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// allocation is the devices of one claim.
type allocation struct {
	// object is nil for an allocation that a decision has made, and pod is then its first consumer.
	object *resourcev1.ResourceClaim
	pod    *cluster.Pod

	devices []holding
	// node is set if only that node can use the devices. Otherwise selector, if any, says which can.
	node     string
	selector *corev1.NodeSelector
	// consumers falls as a decision takes pods off their nodes. At 0 the devices are free.
	consumers int
}

// holding is one device of an allocation. Admin access holds nothing.
type holding struct {
	by     *allocation
	pool   poolID
	device string
	// share is set if other claims can hold the device too, and consumed is then this one's part.
	share    bool
	consumed map[resourcev1.QualifiedName]resource.Quantity
}

func allocationOf(object *resourcev1.ResourceClaim) *allocation {
	// A claim that is reserved for nobody holds its devices until its controller takes them back.
	a := &allocation{object: object, consumers: max(len(object.Status.ReservedFor), 1)}
	a.node, a.selector = reachOf(object.Status.Allocation)
	for _, result := range object.Status.Allocation.Devices.Results {
		if !lo.FromPtr(result.AdminAccess) {
			a.devices = append(a.devices, holding{a, poolID{result.Driver, result.Pool}, result.Device, result.ShareID != nil, result.ConsumedCapacity})
		}
	}
	return a
}

// reachOf returns the one node to which the allocation is pinned, or else its selector.
func reachOf(result *resourcev1.AllocationResult) (node string, _ *corev1.NodeSelector) {
	if terms := lo.FromPtr(result.NodeSelector).NodeSelectorTerms; len(terms) == 1 {
		for _, field := range terms[0].MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0], nil
			}
		}
	}
	return "", result.NodeSelector
}

func (a *allocation) active() bool { return a != nil && a.consumers > 0 }

func (a *allocation) reaches(node *corev1.Node) bool {
	if a.selector == nil {
		return a.node == "" || a.node == node.Name
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(a.selector).Match(node)
	return matches
}

// reservedFor reports whether the cluster counts the pod among the claim's consumers.
func (a *allocation) reservedFor(pod *cluster.Pod) bool {
	if a.object == nil {
		return false
	}
	consumers := a.object.Status.ReservedFor
	return len(consumers) == 0 && isOwnedBy(a.object, pod) ||
		slices.ContainsFunc(consumers, func(consumer resourcev1.ResourceClaimConsumerReference) bool { return refersTo(consumer, pod) })
}

// refersTo goes by name where a hand-written object has no UID.
func refersTo(consumer resourcev1.ResourceClaimConsumerReference, pod *cluster.Pod) bool {
	return consumer.Resource == "pods" && consumer.Name == pod.Name && (consumer.UID == "" || consumer.UID == pod.UID)
}

func isOwnedBy(object *resourcev1.ResourceClaim, pod *cluster.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && owner.Name == pod.Name && (owner.UID == "" || owner.UID == pod.UID)
}
