package localstorage

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// space is the free local storage of one node.
type space struct {
	// routes gives the slots of free that a claim on each pool is charged to. Several pools
	// can be one slot, and an ambiguous default pool is several.
	routes map[Pool][]int
	free   []int64
	disks  []*staticVolume
}

// newSpace gives each pool a slot. TopoLVM publishes its default pool twice and does not say
// under which name, so the default is every named pool of equal size.
func newSpace(sizes map[Pool]int64) *space {
	s := &space{routes: make(map[Pool][]int, len(sizes))}
	pools := slices.Sorted(maps.Keys(sizes))
	for _, pool := range pools {
		if !isDefault(pool) {
			s.addPool(pool, sizes[pool])
		}
	}
	for _, pool := range pools {
		if !isDefault(pool) {
			continue
		}
		for _, named := range pools {
			if named != pool && driverOf(named) == driverOf(pool) && driverOf(pool) != azureNVMe && sizes[named] == sizes[pool] {
				s.routes[pool] = append(s.routes[pool], s.routes[named]...)
			}
		}
		if s.routes[pool] == nil {
			s.addPool(pool, sizes[pool])
		}
	}
	return s
}

func (s *space) addPool(pool Pool, size int64) {
	s.routes[pool] = []int{len(s.free)}
	s.free = append(s.free, size)
}

// freeIn returns the free bytes of a pool, and whether the node has it.
func (s *space) freeIn(pool Pool) (int64, bool) {
	slots := s.routes[pool]
	free := huge
	for _, slot := range slots {
		free = min(free, s.free[slot])
	}
	return max(free, 0), len(slots) > 0
}

func (s *space) take(pool Pool, bytes int64) {
	for _, slot := range s.routes[pool] {
		s.free[slot] -= bytes
	}
}

// clone returns a space for another node like this one. Routes are shared.
func (s *space) clone() *space {
	c := &space{routes: s.routes, free: slices.Clone(s.free)}
	for _, disk := range s.disks {
		c.disks = append(c.disks, new(*disk))
	}
	return c
}

// staticVolume is a whole volume of a static class. volume is nil for one that a new node will bring.
type staticVolume struct {
	checkpoint.Disk
	volume *corev1.PersistentVolume
	taken  bool
}

func diskOf(pv *corev1.PersistentVolume) checkpoint.Disk {
	return checkpoint.Disk{
		Class: volumehelper.GetPersistentVolumeClass(pv), Bytes: bytesOf(pv.Spec.Capacity[corev1.ResourceStorage]),
		Mode: volumeMode(pv.Spec.VolumeMode), Access: pv.Spec.AccessModes, Labels: pv.Labels,
	}
}

// reservedFor returns the claim that the volume was set aside for, if any.
func (d *staticVolume) reservedFor() (cluster.Key, bool) {
	if d.volume == nil || d.volume.Spec.ClaimRef == nil {
		return cluster.Key{}, false
	}
	return cluster.Key{Namespace: d.volume.Spec.ClaimRef.Namespace, Name: d.volume.Spec.ClaimRef.Name}, true
}

func (d *staticVolume) suits(c *claim, node *corev1.Node, reserved bool) bool {
	if d.taken || d.Class != c.class.Name || d.Bytes < c.bytes || d.Mode != "" && d.Mode != volumeMode(c.spec.VolumeMode) {
		return false
	}
	if d.volume != nil && volumehelper.CheckNodeAffinity(d.volume, node.Labels) != nil {
		return false
	}
	if owner, ok := d.reservedFor(); ok || reserved {
		return owner == c.key
	}
	for _, mode := range c.spec.AccessModes {
		if len(d.Access) > 0 && !slices.Contains(d.Access, mode) {
			return false
		}
	}
	if c.spec.Selector == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(c.spec.Selector)
	return err == nil && selector.Matches(labels.Set(d.Labels))
}

func compareDisks(a, b checkpoint.Disk) int {
	return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Bytes, b.Bytes))
}
