package localstorage

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// publishLag is how long after a new volume a node's published free space may still be stale.
const publishLag = time.Minute

func byName[T metav1.Object](a, b T) int {
	return cluster.CompareKeys(cluster.KeyOf(a), cluster.KeyOf(b))
}

func (a *Allocator) volumesOn(node *corev1.Node) []*corev1.PersistentVolume {
	volumes := a.volumesAt[node.Name]
	if hostname := node.Labels[corev1.LabelHostname]; hostname != node.Name && len(a.volumesAt[hostname]) > 0 {
		return slices.Concat(volumes, a.volumesAt[hostname])
	}
	return volumes
}

// published returns the free bytes that the node reports for each pool.
func (a *Allocator) published(node *corev1.Node) map[Pool]int64 {
	free := map[Pool]int64{}
	for key, value := range node.Annotations {
		if pool, ok := parsePool(key); ok {
			if bytes, err := strconv.ParseUint(value, 10, 56); err == nil {
				free[pool] = int64(bytes)
			}
		}
	}
	for _, capacity := range a.capacitiesAt[node.Name] {
		// The driver reports 0 before its volume group exists.
		if bytes := bytesOf(*capacity.Capacity); bytes > 0 || len(a.volumesOn(node)) > 0 {
			pool := a.classes[capacity.StorageClassName].pool
			if other, ok := free[pool]; !ok || bytes < other {
				free[pool] = bytes
			}
		}
	}
	return free
}

// poolOfVolume returns the pool that a provisioned volume lives in, or "" for a static one.
func (a *Allocator) poolOfVolume(pv *corev1.PersistentVolume) Pool {
	if class := a.classes[volumehelper.GetPersistentVolumeClass(pv)]; class != nil {
		return class.pool
	}
	if pv.Spec.CSI != nil {
		return poolOf(pv.Spec.CSI.Driver, "")
	}
	return ""
}

// takeVolumes charges the node's volumes to a space, sign times. One that is not bound yet is
// left to its claim.
func (a *Allocator) takeVolumes(s *space, node *corev1.Node, sign int64) {
	for _, pv := range a.volumesOn(node) {
		if !slices.ContainsFunc(a.inFlightAt[node.Name], func(pvc *corev1.PersistentVolumeClaim) bool { return volumehelper.IsVolumeBoundToClaim(pv, pvc) }) {
			s.take(a.poolOfVolume(pv), sign*roundUp(bytesOf(pv.Spec.Capacity[corev1.ResourceStorage])))
		}
	}
}

// totals returns the size of each of the node's pools: what is free plus what its volumes
// take. While volumes come or go the two disagree, and the last sample stands.
func (a *Allocator) totals(node *corev1.Node, published map[Pool]int64) map[Pool]int64 {
	last := a.saved.Totals[node.Name]
	if len(published) == 0 || len(a.inFlightAt[node.Name]) > 0 {
		return last
	}
	for _, pv := range a.volumesOn(node) {
		deleting := pv.DeletionTimestamp != nil ||
			pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		if deleting || last != nil && !a.clock.Elapsed(pv.CreationTimestamp.Time, publishLag) {
			return last
		}
	}
	s := newSpace(published)
	a.takeVolumes(s, node, -1)
	totals := make(map[Pool]int64, len(published))
	for pool := range published {
		totals[pool], _ = s.freeIn(pool)
	}
	if a.saved.Totals == nil {
		a.saved.Totals = map[string]map[Pool]int64{}
	}
	a.saved.Totals[node.Name] = totals
	return totals
}

func (a *Allocator) spaceOf(node *corev1.Node) *space {
	s, ok := a.spaces[node.Name]
	if !ok {
		s = a.liveSpace(node)
		a.spaces[node.Name] = s
	}
	return s
}

func (a *Allocator) liveSpace(node *corev1.Node) *space {
	published := a.published(node)
	s, template := newSpace(published), a.templates[node.Name]
	reported := slices.Clone(s.free)
	a.reconcile(s, node, a.totals(node, published), template)
	for _, pv := range a.volumesOn(node) {
		if disk := a.disks[pv.Name]; disk != nil {
			s.disks = append(s.disks, disk)
		}
	}
	if template != nil && a.young(node) {
		a.addUnpublished(s, node, template)
	}
	a.takeClaimsInFlight(s, node)
	for slot, free := range reported {
		s.free[slot] = min(s.free[slot], free)
	}
	return s
}

// reconcile turns published free space into what is free before any claim in flight. The
// published figure may show such a claim already, or not yet show a volume that is bound. The
// pool's total tells which: the node's own, or failing that its group's.
func (a *Allocator) reconcile(s *space, node *corev1.Node, totals map[Pool]int64, template *TemplateCapacity) {
	sampled := totals != nil
	if !sampled && template != nil {
		for pool := range s.routes {
			if total, ok := cmp.Or(template.proven, template.space).freeIn(pool); ok {
				set(&totals, pool, total)
			}
		}
	}
	expected := &space{routes: s.routes, free: slices.Repeat([]int64{2 * huge}, len(s.free))}
	for pool, total := range totals {
		if slots := s.routes[pool]; len(slots) == 1 && (!isDefault(pool) || expected.free[slots[0]] > huge) {
			expected.free[slots[0]] = total
		}
	}
	a.takeVolumes(expected, node, 1)
	refunded := s.clone()
	for _, pvc := range a.inFlightAt[node.Name] {
		class := a.classOf(pvc)
		refunded.take(class.pool, -class.allocatedSize(&pvc.Spec))
	}
	for slot, free := range expected.free {
		// A node can be larger than its group's figure.
		if free <= huge && (sampled || free > s.free[slot]) {
			s.free[slot] = min(free, refunded.free[slot])
		}
	}
}

// takeClaimsInFlight charges first the claims that have got their volume.
func (a *Allocator) takeClaimsInFlight(s *space, node *corev1.Node) {
	for _, made := range []bool{true, false} {
		for _, pvc := range a.inFlightAt[node.Name] {
			class := a.classOf(pvc)
			switch free, known := s.freeIn(class.pool); {
			case a.hasVolume(node, pvc) != made:
			case !made && known && free < class.allocatedSize(&pvc.Spec):
				a.surplus[pvc] = true
			default:
				s.take(class.pool, class.allocatedSize(&pvc.Spec))
			}
		}
	}
}

func (a *Allocator) classOf(pvc *corev1.PersistentVolumeClaim) *class {
	return a.classes[volumehelper.GetPersistentVolumeClaimClass(pvc)]
}

// isSurplus reports whether a claim in flight is one more than its node can hold. The scheduler
// adds nothing up, so it can send all claims to one node; the provisioner then hands most back.
func (a *Allocator) isSurplus(pvc *corev1.PersistentVolumeClaim) bool {
	if node := a.view.Nodes.Named(pvc.Annotations[wellknown.SelectedNode]); node != nil {
		a.spaceOf(node)
	}
	return a.surplus[pvc]
}

// hasVolume reports whether the claim's volume exists, although the two are not bound yet.
func (a *Allocator) hasVolume(node *corev1.Node, pvc *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(a.volumesOn(node), func(pv *corev1.PersistentVolume) bool { return volumehelper.IsVolumeBoundToClaim(pv, pvc) })
}

func (a *Allocator) young(node *corev1.Node) bool {
	return !a.clock.Elapsed(node.CreationTimestamp.Time, a.policy.PublishTimeout)
}

// addUnpublished gives a young node what its group offers and it has not published yet. Without this,
// the pods that it was bought for would buy another.
func (a *Allocator) addUnpublished(s *space, node *corev1.Node, template *TemplateCapacity) {
	expected := template.space.clone()
	a.takeVolumes(expected, node, 1)
	published := slices.Collect(maps.Keys(s.routes))
	base := len(s.free)
	s.free = append(s.free, expected.free...)
	for pool, slots := range expected.routes {
		// TopoLVM publishes all its pools at once.
		if slices.ContainsFunc(published, func(p Pool) bool { return p == pool || driverOf(p) == driverOf(pool) && driverOf(p) != azureNVMe }) {
			continue
		}
		for _, slot := range slots {
			s.routes[pool] = append(s.routes[pool], base+slot)
		}
	}
	for _, disk := range expected.disks {
		if !a.hasDiskOf(node, disk.Class) {
			s.disks = append(s.disks, disk)
		}
	}
}

func (a *Allocator) hasDiskOf(node *corev1.Node, class string) bool {
	return slices.ContainsFunc(a.volumesOn(node), func(pv *corev1.PersistentVolume) bool {
		return volumehelper.GetPersistentVolumeClass(pv) == class
	})
}
