package localstorage

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// publishLag is how long after a volume has come or gone a node's published free space may still be stale.
const publishLag = time.Minute

func byName[T metav1.Object](a, b T) int {
	return cluster.CompareKeys(cluster.KeyOf(a), cluster.KeyOf(b))
}

func (a *Allocator) volumesOn(node *corev1.Node) []*corev1.PersistentVolume {
	volumes := a.volumesByNode[node.Name]
	if hostname := node.Labels[corev1.LabelHostname]; hostname != node.Name && len(a.volumesByNode[hostname]) > 0 {
		return slices.Concat(volumes, a.volumesByNode[hostname])
	}
	return volumes
}

// publishedFree returns the free bytes that the storage driver reports for each pool of the node.
func (a *Allocator) publishedFree(node *corev1.Node) map[Pool]int64 {
	free := map[Pool]int64{}
	for key, value := range node.Annotations {
		if pool, ok := parsePool(key); ok {
			if bytes, err := strconv.ParseUint(value, 10, 56); err == nil {
				free[pool] = int64(bytes)
			}
		}
	}
	for _, capacity := range a.capacitiesByNode[node.Name] {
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

// subtractVolumes subtracts the node's volumes from s, or adds them if sign is -1. A volume that is not bound yet
// is counted through its claim instead.
func (a *Allocator) subtractVolumes(s *nodeStorage, node *corev1.Node, sign int64) {
	for _, pv := range a.volumesOn(node) {
		if !slices.ContainsFunc(a.provisioningByNode[node.Name], func(pvc *corev1.PersistentVolumeClaim) bool { return volumehelper.IsVolumeBoundToClaim(pv, pvc) }) {
			s.subtract(a.poolOfVolume(pv), sign*roundUp(bytesOf(pv.Spec.Capacity[corev1.ResourceStorage])))
		}
	}
}

// totals returns the size of each of the node's pools: free space plus its volumes. While volumes are being
// created or deleted those two disagree, so the last known totals are used.
func (a *Allocator) totals(node *corev1.Node, published map[Pool]int64) map[Pool]int64 {
	last := a.saved.Totals[node.Name]
	smallerSince := cmp.Or(a.saved.SmallerSince[node.Name], a.clock.Now)
	delete(a.saved.SmallerSince, node.Name)
	if len(published) == 0 || len(a.provisioningByNode[node.Name]) > 0 {
		return last
	}
	for _, pv := range a.volumesOn(node) {
		deleting := pv.DeletionTimestamp != nil ||
			pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		if deleting || last != nil && !a.clock.Elapsed(pv.CreationTimestamp.Time, publishLag) {
			return last
		}
	}
	s := newNodeStorage(published)
	a.subtractVolumes(s, node, -1)
	totals := make(map[Pool]int64, len(published))
	for pool := range published {
		totals[pool], _ = s.freeIn(pool)
	}
	// A volume is gone before the driver has published the space that it frees.
	if lo.SomeBy(lo.Keys(totals), func(pool Pool) bool { return totals[pool] < last[pool] }) && !a.clock.Elapsed(smallerSince, publishLag) {
		setKey(&a.saved.SmallerSince, node.Name, smallerSince)
		return last
	}
	setKey(&a.saved.Totals, node.Name, totals)
	return totals
}

func (a *Allocator) storageOf(node *corev1.Node) *nodeStorage {
	s, ok := a.storageByNode[node.Name]
	if !ok {
		s = a.liveNodeStorage(node)
		a.storageByNode[node.Name] = s
	}
	return s
}

func (a *Allocator) liveNodeStorage(node *corev1.Node) *nodeStorage {
	published := a.publishedFree(node)
	s, template := newNodeStorage(published), a.templates[node.Name]
	reported := slices.Clone(s.free)
	a.reconcile(s, node, a.totals(node, published), template)
	for _, pv := range a.volumesOn(node) {
		if disk := a.disks[pv.Name]; disk != nil {
			s.disks = append(s.disks, disk)
		}
	}
	if template != nil && a.withinPublishTimeout(node) {
		a.addUnpublished(s, node, template)
	}
	a.subtractProvisioningClaims(s, node)
	for slot, free := range reported {
		s.free[slot] = min(s.free[slot], free)
	}
	return s
}

// reconcile corrects the published free space to what is free before the claims that are being provisioned. The
// published figure may already include such a claim, or may still miss a bound volume. The pool's total size tells
// which: the node's own total, or else its node group's.
func (a *Allocator) reconcile(s *nodeStorage, node *corev1.Node, totals map[Pool]int64, template *TemplateCapacity) {
	hasTotals := totals != nil
	if !hasTotals && template != nil {
		for pool := range s.slotsByPool {
			if total, ok := cmp.Or(template.observed, template.storage).freeIn(pool); ok {
				setKey(&totals, pool, total)
			}
		}
	}
	expected := &nodeStorage{slotsByPool: s.slotsByPool, free: slices.Repeat([]int64{2 * unlimited}, len(s.free))}
	for pool, total := range totals {
		if slots := s.slotsByPool[pool]; len(slots) == 1 && (!isDefault(pool) || expected.free[slots[0]] > unlimited) {
			expected.free[slots[0]] = total
		}
	}
	a.subtractVolumes(expected, node, 1)
	released := s.clone()
	for _, pvc := range a.provisioningByNode[node.Name] {
		class := a.classOf(pvc)
		released.subtract(class.pool, -class.allocatedSize(&pvc.Spec))
	}
	for slot, free := range expected.free {
		// A node can have more than its node group's template says.
		if free <= unlimited && (hasTotals || free > s.free[slot]) {
			s.free[slot] = min(free, released.free[slot])
		}
	}
}

// subtractProvisioningClaims starts with the claims whose volume exists, and marks those that no longer fit.
func (a *Allocator) subtractProvisioningClaims(s *nodeStorage, node *corev1.Node) {
	for _, provisioned := range []bool{true, false} {
		for _, pvc := range a.provisioningByNode[node.Name] {
			class := a.classOf(pvc)
			switch free, known := s.freeIn(class.pool); {
			case a.hasVolume(node, pvc) != provisioned:
			case !provisioned && known && free < class.allocatedSize(&pvc.Spec):
				a.overbooked[pvc] = true
			default:
				s.subtract(class.pool, class.allocatedSize(&pvc.Spec))
			}
		}
	}
}

func (a *Allocator) classOf(pvc *corev1.PersistentVolumeClaim) *localClass {
	return a.classes[volumehelper.GetPersistentVolumeClaimClass(pvc)]
}

// isOverbooked reports whether a claim was sent to a node that has no space left for it. kube-scheduler does not
// add claims up, so it can send them all to one node. The provisioner then has the extra ones rescheduled.
func (a *Allocator) isOverbooked(pvc *corev1.PersistentVolumeClaim) bool {
	if node := a.view.Nodes.Named(pvc.Annotations[wellknown.SelectedNode]); node != nil {
		a.storageOf(node)
	}
	return a.overbooked[pvc]
}

// hasVolume reports whether the claim's volume exists, although the two are not bound yet.
func (a *Allocator) hasVolume(node *corev1.Node, pvc *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(a.volumesOn(node), func(pv *corev1.PersistentVolume) bool { return volumehelper.IsVolumeBoundToClaim(pv, pvc) })
}

func (a *Allocator) withinPublishTimeout(node *corev1.Node) bool {
	return !a.clock.Elapsed(cmp.Or(a.restarted[node.Name], node.CreationTimestamp.Time), a.policy.PublishTimeout)
}

// Restarted gives a node whose instance has been started again as long to publish as a new one.
func (a *Allocator) Restarted(node string, at time.Time) { setKey(&a.restarted, node, at) }

// addUnpublished gives a new node the template's pools and volumes that it has not published yet. Otherwise the
// pods that it was added for would trigger another scale-up.
func (a *Allocator) addUnpublished(s *nodeStorage, node *corev1.Node, template *TemplateCapacity) {
	expected := template.storage.clone()
	a.subtractVolumes(expected, node, 1)
	published := slices.Collect(maps.Keys(s.slotsByPool))
	base := len(s.free)
	s.free = append(s.free, expected.free...)
	for pool, slots := range expected.slotsByPool {
		// TopoLVM publishes all its pools at once.
		if slices.ContainsFunc(published, func(p Pool) bool { return p == pool || driverOf(p) == driverOf(pool) && driverOf(p) != azureNVMe }) {
			continue
		}
		for _, slot := range slots {
			s.slotsByPool[pool] = append(s.slotsByPool[pool], base+slot)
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
