package dra

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Config configures an Allocator.
type Config struct {
	// Enabled is false if a flag or the scheduler's profile says that claims are not to be simulated.
	Enabled bool
	// ExtendedResources is set if the scheduler meets requests for extended resources from devices.
	ExtendedResources bool
	// Plain shows the scheduler the whole cluster in every check, and reuses no answer.
	Plain  bool
	Search func(*Scope) Found
}

// Allocator allocates devices during one decision. Rollback(0) leaves the inventory as it was.
type Allocator struct {
	*Inventory
	config Config
	// Unavailable says why claims cannot be simulated, if they cannot.
	Unavailable *why.Reason

	// expected has the nodes that stand in with pools of their template.
	expected map[string]*expectation
	placed   map[placement][]*allocation
	undoLog  []func()

	templates map[cluster.Key]*claimSpec
	verdicts  map[string]*verdict
	// classSelectsUUID is set if any class tells devices apart by their UUID.
	classSelectsUUID bool
	// These are scratch space.
	key   []byte
	scope []*pool
	marks []byte
}

// expectation is the pools of a node that has yet to publish some.
type expectation struct {
	pools     []*pool
	signature string
}

type placement struct {
	request *Request
	node    string
}

// NewAllocator begins a decision.
func NewAllocator(inventory *Inventory, config Config) *Allocator {
	inventory.refresh()
	a := &Allocator{
		Inventory: inventory, config: config,
		expected: map[string]*expectation{}, placed: map[placement][]*allocation{}, templates: map[cluster.Key]*claimSpec{}, verdicts: map[string]*verdict{},
	}
	const notSimulated = "it has resource claims, which are not simulated"
	for _, kind := range []*cluster.Kind{cluster.DeviceClasses, cluster.ResourceClaims, cluster.ResourceSlices} {
		if a.view.Unreadable[kind] {
			a.Unavailable = why.Because(why.ResourceClaims, "%s, because %s cannot be read", notSimulated, kind.Resource).
				WithFix("allow list and watch on resourceslices, resourceclaims and deviceclasses of %s", resourcev1.GroupName)
		}
	}
	if !config.Enabled {
		a.Unavailable = why.Because(why.ResourceClaims, notSimulated).
			WithFix("set --enable-dynamic-resource-allocation, and keep the plugin DynamicResources in --scheduler-config-file")
	}
	for _, class := range a.view.DeviceClasses {
		a.classSelectsUUID = a.classSelectsUUID || selectsUUID(class.Spec.Selectors)
	}
	return a
}

// ClassOf returns the class whose devices meet requests for the extended resource, or nil.
func (a *Allocator) ClassOf(name corev1.ResourceName) *resourcev1.DeviceClass {
	if !a.config.ExtendedResources || a.Unavailable != nil {
		return nil
	}
	return a.mapped[name]
}

// Expect gives the node its template's pools for each driver that has not published a complete one there, and
// returns those drivers.
func (a *Allocator) Expect(node string, template *Layout) (awaited []string) {
	published := a.layouts[node]
	if awaited = slices.DeleteFunc(template.Drivers(), published.Has); len(awaited) == 0 {
		return nil
	}
	isAwaited := func(p *pool, _ int) bool { return slices.Contains(awaited, p.id.driver) }
	a.expected[node] = &expectation{
		pools:     append(lo.Reject(published.all(), isAwaited), lo.Filter(template.on(node), isAwaited)...),
		signature: published.Signature() + "+" + template.Signature(),
	}
	return awaited
}

// Allocate gives the request its devices on the node, if they fit.
func (a *Allocator) Allocate(r *Request, node *corev1.Node) {
	if r == nil {
		return
	}
	v, scope := a.check(r, node)
	if v.refusal != nil {
		return
	}
	var allocations []*allocation
	found := v.claims
	for _, c := range r.claims {
		if c.shared != nil && c.shared.allocation.active() {
			if existing := c.shared.allocation; !existing.reservedFor(r.pod) || r.pod.Spec.NodeName != "" {
				allocations = append(allocations, existing)
				a.count(existing, 1)
			}
			continue
		}
		made := a.hold(found[0], r.pod, node.Name, scope)
		if allocations, found = append(allocations, made), found[1:]; c.shared != nil {
			previous := c.shared.allocation
			c.shared.allocation = made
			a.undoLog = append(a.undoLog, func() { c.shared.allocation = previous })
		}
	}
	// What is left is the claim for extended resources.
	for _, extended := range found {
		allocations = append(allocations, a.hold(extended, r.pod, node.Name, scope))
	}
	key := placement{r, node.Name}
	previous := a.placed[key]
	a.placed[key] = allocations
	a.undoLog = append(a.undoLog, func() { a.placed[key] = previous })
}

func (a *Allocator) hold(found foundClaim, pod *cluster.Pod, node string, scope []*pool) *allocation {
	made := &allocation{pod: pod, node: lo.Ternary(found.pinned, node, ""), selector: found.selector, consumers: 1}
	for _, device := range found.devices {
		h := device.holding
		h.by, h.pool = made, scope[device.position].id
		made.devices, a.held[h.pool] = append(made.devices, h), append(a.held[h.pool], h)
	}
	a.undoLog = append(a.undoLog, func() {
		for _, h := range made.devices {
			deleteFrom(a.held, h.pool, func(other holding) bool { return other.by == made })
		}
	})
	return made
}

func (a *Allocator) count(of *allocation, delta int) {
	of.consumers += delta
	a.undoLog = append(a.undoLog, func() { of.consumers -= delta })
}

// Count adds delta to the consumers of the claims of a pod that is on the node. r is nil for a pod that the
// scheduler has put there.
func (a *Allocator) Count(pod *cluster.Pod, r *Request, node string, delta int) {
	if r != nil {
		for _, of := range a.placed[placement{r, node}] {
			a.count(of, delta)
		}
	} else if pod.HasResourceClaims() && pod.Spec.NodeName == node {
		for _, c := range a.claimsOf(pod) {
			if c != nil && c.allocation != nil && c.allocation.reservedFor(pod) {
				a.count(c.allocation, delta)
			}
		}
	}
}

// claimsOf returns the pod's claims, with nil for one that does not exist.
func (a *Allocator) claimsOf(pod *cluster.Pod) (claims []*claim) {
	for i := range pod.Spec.ResourceClaims {
		if name, awaited := pod.ResourceClaimName(&pod.Spec.ResourceClaims[i]); name != "" || awaited {
			if c := a.claims[cluster.Key{Namespace: pod.Namespace, Name: name}]; !slices.Contains(claims, c) {
				claims = append(claims, c)
			}
		}
	}
	if pod.Status.ExtendedResourceClaimStatus != nil {
		claims = append(claims, a.extendedClaim(pod))
	}
	return claims
}

// Savepoint returns the position that Rollback can return to.
func (a *Allocator) Savepoint() int { return len(a.undoLog) }

// Rollback undoes everything since the savepoint.
func (a *Allocator) Rollback(savepoint int) {
	for _, undo := range slices.Backward(a.undoLog[savepoint:]) {
		undo()
	}
	a.undoLog = a.undoLog[:savepoint]
}
