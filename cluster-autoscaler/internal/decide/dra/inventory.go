package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Inventory indexes the view's slices and claims. It lasts from one decision to the next, so that each pays only
// for what has changed.
type Inventory struct {
	view *cluster.View

	slicesOf map[poolID][]*resourcev1.ResourceSlice
	pools    map[poolID]*pool
	// stale holds the pools whose slices or taint rules have changed since they were built.
	stale   map[poolID]bool
	layouts map[string]*Layout
	// shared are the complete pools that are not local, in order.
	shared []*pool
	rules  []*cluster.DeviceTaintRule
	// mapped holds the class that meets requests for each extended resource. Nil means out of date.
	mapped map[corev1.ResourceName]*resourcev1.DeviceClass

	claims map[cluster.Key]*claim
	// held has the devices that claims hold, and pinned the allocations that only one node can use.
	held   map[poolID][]holding
	pinned map[string][]*allocation
	// madeFrom has, for each ResourceClaimTemplate, the claims that pods have got from it.
	madeFrom map[cluster.Key]map[string]bool
}

// claim is a ResourceClaim of the view.
type claim struct {
	object *resourcev1.ResourceClaim
	// allocation is nil while the claim is not allocated. A decision can replace it until it ends.
	allocation *allocation
	spec       *claimSpec
}

// NewInventory returns the inventory of what the view holds. Update must see every later change to it.
func NewInventory(view *cluster.View) *Inventory {
	v := &Inventory{
		view: view, slicesOf: map[poolID][]*resourcev1.ResourceSlice{}, pools: map[poolID]*pool{}, stale: map[poolID]bool{}, layouts: map[string]*Layout{},
		claims: map[cluster.Key]*claim{}, held: map[poolID][]holding{}, pinned: map[string][]*allocation{}, madeFrom: map[cluster.Key]map[string]bool{},
		rules: view.DeviceTaintRules.Sorted(),
	}
	for _, object := range slices.Concat(view.Objects(cluster.ResourceSlices), view.Objects(cluster.ResourceClaims)) {
		v.Update(nil, object)
	}
	return v
}

// Update applies one change of the view. It must not be called during a decision.
func (v *Inventory) Update(before, after metav1.Object) {
	switch cmp.Or(after, before).(type) {
	case *resourcev1.ResourceSlice:
		if slice, ok := before.(*resourcev1.ResourceSlice); ok {
			id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
			v.slicesOf[id], v.stale[id] = lo.Without(v.slicesOf[id], slice), true
		}
		if slice, ok := after.(*resourcev1.ResourceSlice); ok {
			id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
			v.slicesOf[id], v.stale[id] = append(v.slicesOf[id], slice), true
		}
	case *cluster.DeviceTaintRule:
		v.rules = v.view.DeviceTaintRules.Sorted()
		for id := range v.slicesOf {
			v.stale[id] = true
		}
	case *resourcev1.DeviceClass:
		v.mapped = nil
	case *resourcev1.ResourceClaim:
		if before != nil {
			v.removeClaim(cluster.KeyOf(before))
		}
		if object, ok := after.(*resourcev1.ResourceClaim); ok {
			v.addClaim(object)
		}
	case *cluster.Pod:
		if pod, ok := before.(*cluster.Pod); ok {
			v.indexTemplates(pod, false)
		}
		if pod, ok := after.(*cluster.Pod); ok {
			v.indexTemplates(pod, true)
		}
	}
}

func (v *Inventory) addClaim(object *resourcev1.ResourceClaim) {
	c := &claim{object: object, spec: newClaimSpec(&object.Spec)}
	v.claims[cluster.KeyOf(object)] = c
	if object.Status.Allocation == nil {
		return
	}
	c.allocation = allocationOf(object)
	for _, h := range c.allocation.devices {
		v.held[h.pool] = append(v.held[h.pool], h)
	}
	if node := c.allocation.node; node != "" {
		v.pinned[node] = append(v.pinned[node], c.allocation)
	}
}

func (v *Inventory) removeClaim(key cluster.Key) {
	a := v.claims[key].allocation
	if delete(v.claims, key); a == nil {
		return
	}
	for _, h := range a.devices {
		deleteFrom(v.held, h.pool, func(other holding) bool { return other.by == a })
	}
	deleteFrom(v.pinned, a.node, func(other *allocation) bool { return other == a })
}

func deleteFrom[K comparable, V any](index map[K][]V, key K, matches func(V) bool) {
	if index[key] = slices.DeleteFunc(index[key], matches); len(index[key]) == 0 {
		delete(index, key)
	}
}

func (v *Inventory) indexTemplates(pod *cluster.Pod, exists bool) {
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		name, _ := pod.ResourceClaimName(entry)
		if entry.ResourceClaimTemplateName == nil || name == "" {
			continue
		}
		template := cluster.Key{Namespace: pod.Namespace, Name: *entry.ResourceClaimTemplateName}
		if v.madeFrom[template] == nil {
			v.madeFrom[template] = map[string]bool{}
		}
		if v.madeFrom[template][name] = true; !exists {
			delete(v.madeFrom[template], name)
		}
		if len(v.madeFrom[template]) == 0 {
			delete(v.madeFrom, template)
		}
	}
}

// refresh rebuilds what the changes have made stale.
func (v *Inventory) refresh() {
	sharedChanged := false
	for id := range v.stale {
		old := v.pools[id]
		if delete(v.pools, id); len(v.slicesOf[id]) == 0 {
			delete(v.slicesOf, id)
		} else {
			v.pools[id] = newPool(id, v.slicesOf[id], v.rules)
		}
		for _, p := range lo.Compact([]*pool{old, v.pools[id]}) {
			if !p.isLocal() {
				sharedChanged = true
				continue
			}
			node := p.nodes[0]
			pools := lo.Without(v.layouts[node].all(), old)
			if p != old {
				pools = append(pools, p)
			}
			if v.layouts[node] = newLayout(pools); len(pools) == 0 {
				delete(v.layouts, node)
			}
		}
	}
	if clear(v.stale); sharedChanged {
		v.shared = newLayout(slices.DeleteFunc(slices.Collect(maps.Values(v.pools)), func(p *pool) bool { return p.isLocal() || !p.complete })).all()
	}
	if v.mapped == nil {
		v.mapExtendedResources()
	}
}

// mapExtendedResources lets the newest class win a resource, and then the first by name.
func (v *Inventory) mapExtendedResources() {
	v.mapped = map[corev1.ResourceName]*resourcev1.DeviceClass{}
	for _, class := range v.view.DeviceClasses.Sorted() {
		v.mapped[corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name)] = class
		name := corev1.ResourceName(lo.FromPtr(class.Spec.ExtendedResourceName))
		if other := v.mapped[name]; name != "" && (other == nil || class.CreationTimestamp.After(other.CreationTimestamp.Time)) {
			v.mapped[name] = class
		}
	}
}

// Layout returns the local pools that the node's drivers have published.
func (v *Inventory) Layout(node string) *Layout { return v.layouts[node] }

// TemplateLayout returns the layout of a node that would publish these slices.
func (v *Inventory) TemplateLayout(specs []resourcev1.ResourceSliceSpec) *Layout {
	byPool := map[poolID][]*resourcev1.ResourceSlice{}
	for i, spec := range specs {
		id := poolID{spec.Driver, spec.Pool.Name}
		byPool[id] = append(byPool[id], &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%04d", i)}, Spec: spec})
	}
	// The pools' real names are not known yet.
	rules := lo.Filter(v.rules, func(rule *cluster.DeviceTaintRule, _ int) bool {
		return lo.FromPtr(rule.Spec.DeviceSelector).Pool == nil
	})
	return newLayout(lo.MapToSlice(byPool, func(id poolID, all []*resourcev1.ResourceSlice) *pool { return newPool(id, all, rules) }))
}

// GPUs counts the devices that GPU drivers offer on the node. While their slices are away, it counts those that
// claims hold.
func (v *Inventory) GPUs(node string) int {
	devices := v.layouts[node].Count(cluster.IsGPUDriver)
	for _, p := range v.shared {
		if cluster.IsGPUDriver(p.id.driver) && slices.Contains(p.nodes, node) {
			devices += max(len(p.devices)/len(p.nodes), 1)
		}
	}
	if devices > 0 {
		return devices
	}
	for _, a := range v.pinned[node] {
		devices += lo.CountBy(a.devices, func(h holding) bool { return cluster.IsGPUDriver(h.pool.driver) })
	}
	return devices
}
