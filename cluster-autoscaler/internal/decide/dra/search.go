package dra

import (
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// Scope is all that the scheduler is shown when it looks for one pod's devices on one node. It walks all of it,
// so showing it the whole cluster would make packing quadratic.
type Scope struct {
	Node *corev1.Node
	// Pod names Claims, none of which is allocated.
	Pod    *corev1.Pod
	Claims []*resourcev1.ResourceClaim
	Slices []*resourcev1.ResourceSlice
	// Held are the devices of the slices that other claims hold.
	Held []resourcev1.DeviceRequestAllocationResult
}

// Found is the result of a search. At most one of its fields is set.
type Found struct {
	// Allocations has one entry for each claim, and then one for the pod's extended resources if they need devices.
	Allocations []*resourcev1.AllocationResult
	TooLong     bool
	// Err is from a selector that could not be evaluated, or a claim that can never be allocated.
	Err error
}

// MaxSearchSteps bounds a search, which tries every order of the devices before it fails.
const MaxSearchSteps = 100_000

func (a *Allocator) search(r *Request, node *corev1.Node) *verdict {
	found := a.config.Search(a.newScope(r, node))
	switch {
	case found.TooLong:
		return &verdict{refusal: refusal(why.DeviceSearchTooLong, "no devices were found in %d steps", MaxSearchSteps).WithFix("use fewer requests, each with a count")}
	case found.Err != nil:
		return &verdict{refusal: refusal(why.DeviceClaimInvalid, "%v", found.Err).WithFix("correct the claim or its class")}
	case len(found.Allocations) == 0:
		return doNotFit
	}
	v := &verdict{}
	for _, result := range found.Allocations {
		pinnedTo, selector := reachOf(result)
		c := foundClaim{pinned: pinnedTo != "", selector: selector}
		for _, h := range allocationOf(&resourcev1.ResourceClaim{Status: resourcev1.ResourceClaimStatus{Allocation: result}}).devices {
			c.devices = append(c.devices, foundDevice{h, slices.IndexFunc(a.scope, func(p *pool) bool { return p.id == h.pool })})
		}
		v.claims = append(v.claims, c)
	}
	return v
}

func (a *Allocator) newScope(r *Request, node *corev1.Node) *Scope {
	scope := &Scope{Node: node, Pod: new(r.pod.Pod)}
	scope.Pod.Spec.NodeName, scope.Pod.Spec.ResourceClaims, scope.Pod.Status = "", nil, corev1.PodStatus{}
	for i, c := range r.claims {
		if c.shared != nil && c.shared.allocation.active() {
			continue
		}
		// Other pods get the same answer, so it must not hold this one's names.
		name := strconv.Itoa(i + 1)
		meta := metav1.ObjectMeta{Namespace: r.pod.Namespace, Name: name, UID: types.UID(name)}
		scope.Claims = append(scope.Claims, &resourcev1.ResourceClaim{ObjectMeta: meta, Spec: *c.spec.ResourceClaimSpec})
		scope.Pod.Spec.ResourceClaims = append(scope.Pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: name, ResourceClaimName: &name})
	}
	pools := a.scope
	if a.config.Plain {
		elsewhere := lo.Reject(slices.Collect(maps.Values(a.pools)), func(p *pool, _ int) bool { return p.isLocal() && p.nodes[0] == node.Name })
		pools = lo.Union(pools, elsewhere)
	}
	for _, p := range pools {
		scope.Slices = append(scope.Slices, p.objects()...)
		for i, h := range a.held[p.id] {
			if h.by.active() {
				scope.Held = append(scope.Held, resourcev1.DeviceRequestAllocationResult{
					Driver: p.id.driver, Pool: p.id.name, Device: h.device, ConsumedCapacity: h.consumed, ShareID: lo.Ternary(h.share, new(types.UID(strconv.Itoa(i))), nil),
				})
			}
		}
	}
	return scope
}
