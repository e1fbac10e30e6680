package localstorage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// nodeStorage is the free local storage of one node.
type nodeStorage struct {
	// slotsByPool gives the indexes into free that a claim on each pool is subtracted from. Aliases of a pool
	// share one slot, and an ambiguous default pool has several.
	slotsByPool map[Pool][]int
	free        []int64
	disks       []*staticVolume
}

// newNodeStorage gives each pool a slot. TopoLVM publishes its default pool twice and does not say
// under which name, so the default is every named pool of equal size.
func newNodeStorage(sizes map[Pool]int64) *nodeStorage {
	s := &nodeStorage{slotsByPool: make(map[Pool][]int, len(sizes))}
	pools := slices.Sorted(maps.Keys(sizes))
	defaults, others := lo.FilterReject(pools, func(pool Pool, _ int) bool { return isDefault(pool) })
	for _, pool := range others {
		s.addPool(pool, sizes[pool])
	}
	for _, pool := range defaults {
		for _, named := range pools {
			if named != pool && driverOf(named) == driverOf(pool) && driverOf(pool) != azureNVMe && sizes[named] == sizes[pool] {
				s.slotsByPool[pool] = append(s.slotsByPool[pool], s.slotsByPool[named]...)
			}
		}
		if s.slotsByPool[pool] == nil {
			s.addPool(pool, sizes[pool])
		}
	}
	return s
}

func (s *nodeStorage) addPool(pool Pool, size int64) {
	s.slotsByPool[pool] = []int{len(s.free)}
	s.free = append(s.free, size)
}

// freeIn returns the free bytes of a pool, and whether the node has it.
func (s *nodeStorage) freeIn(pool Pool) (int64, bool) {
	slots := s.slotsByPool[pool]
	free := unlimited
	for _, slot := range slots {
		free = min(free, s.free[slot])
	}
	return max(free, 0), len(slots) > 0
}

func (s *nodeStorage) subtract(pool Pool, bytes int64) {
	for _, slot := range s.slotsByPool[pool] {
		s.free[slot] -= bytes
	}
}

// clone returns a copy for another node like this one. slotsByPool is shared.
func (s *nodeStorage) clone() *nodeStorage {
	disks := lo.Map(s.disks, func(disk *staticVolume, _ int) *staticVolume { return new(*disk) })
	return &nodeStorage{slotsByPool: s.slotsByPool, free: slices.Clone(s.free), disks: disks}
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

// preBoundTo returns the claim in the volume's claimRef, if any.
func (d *staticVolume) preBoundTo() (cluster.Key, bool) {
	if d.volume == nil || d.volume.Spec.ClaimRef == nil {
		return cluster.Key{}, false
	}
	return cluster.Key{Namespace: d.volume.Spec.ClaimRef.Namespace, Name: d.volume.Spec.ClaimRef.Name}, true
}

func (d *staticVolume) matches(c *claim, node *corev1.Node, preBound bool) bool {
	if d.taken || d.Class != c.class.Name || d.Bytes < c.bytes || d.Mode != "" && d.Mode != volumeMode(c.spec.VolumeMode) {
		return false
	}
	if d.volume != nil && volumehelper.CheckNodeAffinity(d.volume, node.Labels) != nil {
		return false
	}
	if owner, ok := d.preBoundTo(); ok || preBound {
		return owner == c.key
	}
	unsupported := func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(d.Access, mode) }
	if len(d.Access) > 0 && slices.ContainsFunc(c.spec.AccessModes, unsupported) {
		return false
	}
	if c.spec.Selector == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(c.spec.Selector)
	return err == nil && selector.Matches(labels.Set(d.Labels))
}

func (s *nodeStorage) String() string {
	var parts []string
	for _, pool := range slices.Sorted(maps.Keys(s.slotsByPool)) {
		free, _ := s.freeIn(pool)
		parts = append(parts, fmt.Sprintf("%s in pool %s", formatBytes(free), pool))
	}
	for _, disk := range s.disks {
		parts = append(parts, fmt.Sprintf("a %s volume of class %s", formatBytes(disk.Bytes), disk.Class))
	}
	return cmp.Or(strings.Join(parts, ", "), "no local storage")
}

// fits reports whether there is enough storage for the request.
func (s *nodeStorage) fits(request *Request) bool {
	left := s.clone()
	for _, c := range request.claims {
		if c.class.static() {
			i := slices.IndexFunc(left.disks, func(d *staticVolume) bool { return d.Class == c.class.Name && d.Bytes >= c.bytes })
			if i < 0 {
				return false
			}
			left.disks = slices.Delete(left.disks, i, i+1)
		} else if free, ok := left.freeIn(c.class.pool); !ok || free < c.bytes {
			return false
		}
		left.subtract(c.class.pool, c.bytes)
	}
	return true
}
