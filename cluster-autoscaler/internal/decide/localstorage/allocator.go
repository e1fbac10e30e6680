package localstorage

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Allocator tracks the free local storage of every node, real or simulated, during one decision.
type Allocator struct {
	view    *cluster.View
	policy  policy.LocalStorage
	saved   *checkpoint.LocalStorage
	clock   *deadline.Clock
	journal *journal.Journal

	classes      map[string]*localClass
	defaultClass string
	// These are keyed by the name that volumes and capacity objects use for a node.
	volumesByNode      map[string][]*corev1.PersistentVolume
	provisioningByNode map[string][]*corev1.PersistentVolumeClaim
	capacitiesByNode   map[string][]*storagev1.CSIStorageCapacity
	// nodesByLabel is keyed by label key, then value, and filled on demand.
	nodesByLabel map[string]map[string][]string
	// templateCapacities are hand-made capacity objects that describe new nodes.
	templateCapacities []*storagev1.CSIStorageCapacity
	// disks are the available static volumes by name. unpinned are those that are not tied to a node.
	disks    map[string]*staticVolume
	unpinned []*staticVolume
	// preBound are the claims that a static volume names in its claimRef.
	preBound map[cluster.Key]bool

	templates     map[string]*TemplateCapacity
	restarted     map[string]time.Time
	storageByNode map[string]*nodeStorage
	overbooked    map[*corev1.PersistentVolumeClaim]bool
	// sharedClaimNodes are the nodes of the shared claims that this decision has placed.
	sharedClaimNodes map[cluster.Key]string
}

// NewAllocator indexes the view. The allocator writes what it learns to saved.
func NewAllocator(view *cluster.View, policy policy.LocalStorage, saved *checkpoint.LocalStorage, clock *deadline.Clock, journal *journal.Journal) *Allocator {
	a := &Allocator{
		view: view, policy: policy, saved: saved, clock: clock, journal: journal,
		classes: localClasses(view), defaultClass: view.DefaultStorageClass(),
		volumesByNode: map[string][]*corev1.PersistentVolume{}, provisioningByNode: map[string][]*corev1.PersistentVolumeClaim{},
		capacitiesByNode: map[string][]*storagev1.CSIStorageCapacity{}, disks: map[string]*staticVolume{}, preBound: map[cluster.Key]bool{},
		templates: map[string]*TemplateCapacity{}, storageByNode: map[string]*nodeStorage{}, sharedClaimNodes: map[cluster.Key]string{},
		overbooked: map[*corev1.PersistentVolumeClaim]bool{},
	}
	a.indexVolumes()
	if len(a.classes) > 0 {
		a.indexClaims()
		a.indexCapacities()
	}
	maps.DeleteFunc(saved.Totals, func(node string, _ map[Pool]int64) bool { return view.Nodes.Named(node) == nil })
	maps.DeleteFunc(saved.SmallerSince, func(node string, _ time.Time) bool { return saved.Totals[node] == nil })
	return a
}

// AddTemplateNode gives a simulated node the capacity of its node group's template.
func (a *Allocator) AddTemplateNode(node string, template *TemplateCapacity) {
	if len(a.classes) > 0 {
		a.storageByNode[node] = template.storage.clone()
	}
}

// Allocation records what Allocate took, so that Release can give it back.
type Allocation struct {
	request *Request
	storage *nodeStorage
	disks   []*staticVolume
	// allocated has a bit for each claim that took storage.
	allocated uint64
}

// These are kube-scheduler's own messages, so that events read alike whichever plugin rejected the pod.
const (
	noSpace              = "node(s) did not have enough free storage"
	noVolume             = "node(s) didn't find available persistent volumes to bind"
	nodeAffinityConflict = "node(s) had volume node affinity conflict"
	tooManyClaims        = "pod has more than 64 local volumes"
)

// Check returns why the request does not fit the node, or "".
func (a *Allocator) Check(request *Request, node *corev1.Node) string {
	allocation, rejected := a.Allocate(request, node)
	a.Release(allocation)
	return rejected
}

// Allocate takes the request from the node's free storage. If it does not fit, it takes nothing and says why.
func (a *Allocator) Allocate(request *Request, node *corev1.Node) (Allocation, string) {
	switch {
	case !request.NeedsSpace():
		return Allocation{}, ""
	case len(request.claims) > 64:
		return Allocation{}, tooManyClaims
	case request.node != "" && request.node != node.Name:
		return Allocation{}, nodeAffinityConflict
	}
	allocation := Allocation{request: request, storage: a.storageOf(node)}
	for i := range request.claims {
		if rejected := a.allocateClaim(&allocation, i, node); rejected != "" {
			a.Release(allocation)
			return Allocation{}, rejected
		}
	}
	return allocation, ""
}

func (a *Allocator) allocateClaim(allocation *Allocation, i int, node *corev1.Node) string {
	c, storage := &allocation.request.claims[i], allocation.storage
	if c.provisioning {
		return ""
	}
	if c.shared {
		if placedOn, placed := a.sharedClaimNodes[c.key]; placed {
			return lo.Ternary(placedOn == node.Name, "", nodeAffinityConflict)
		}
	}
	if c.class.static() {
		disk := a.smallestStaticVolume(c, node, storage)
		if disk == nil {
			return noVolume
		}
		disk.taken = true
		allocation.disks = append(allocation.disks, disk)
		if slices.Contains(a.unpinned, disk) && c.shared {
			// Other pods of the claim can reach this volume from elsewhere too.
			disk.taken = false
			return ""
		}
	} else {
		if !matchesTopologies(c.class.AllowedTopologies, node) {
			return noVolume
		}
		if free, ok := storage.freeIn(c.class.pool); !ok || free < c.bytes {
			return noSpace
		}
		storage.subtract(c.class.pool, c.bytes)
	}
	if c.shared {
		a.sharedClaimNodes[c.key] = node.Name
	}
	allocation.allocated |= 1 << i
	return ""
}

// Release undoes Allocate.
func (a *Allocator) Release(allocation Allocation) {
	if allocation.request == nil {
		return
	}
	for _, disk := range allocation.disks {
		disk.taken = false
	}
	for i := range allocation.request.claims {
		if c := &allocation.request.claims[i]; allocation.allocated&(1<<i) != 0 {
			allocation.storage.subtract(c.class.pool, -c.bytes)
			if c.shared {
				delete(a.sharedClaimNodes, c.key)
			}
		}
	}
}

func (a *Allocator) smallestStaticVolume(c *claim, node *corev1.Node, storage *nodeStorage) (best *staticVolume) {
	for _, disks := range [][]*staticVolume{storage.disks, a.unpinned} {
		for _, disk := range disks {
			if (best == nil || disk.Bytes < best.Bytes) && disk.matches(c, node, a.preBound[c.key]) {
				best = disk
			}
		}
	}
	return best
}

func matchesTopologies(terms []corev1.TopologySelectorTerm, node *corev1.Node) bool {
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.TopologySelectorTerm) bool {
		for _, requirement := range term.MatchLabelExpressions {
			if value, ok := node.Labels[requirement.Key]; !ok || !slices.Contains(requirement.Values, value) {
				return false
			}
		}
		return len(term.MatchLabelExpressions) > 0
	})
}

func (a *Allocator) indexVolumes() {
	for _, pv := range a.view.Volumes {
		class := a.classes[volumehelper.GetPersistentVolumeClass(pv)]
		for _, node := range a.nodesWithData(pv) {
			a.volumesByNode[node] = append(a.volumesByNode[node], pv)
		}
		if class == nil || !class.static() || pv.DeletionTimestamp != nil {
			continue
		}
		disk := &staticVolume{Disk: diskOf(pv), volume: pv}
		if owner, ok := disk.preBoundTo(); ok {
			if pvc := a.view.Claims[owner]; pvc == nil || pvc.Spec.VolumeName != "" || !volumehelper.IsVolumeBoundToClaim(pv, pvc) {
				continue
			}
			a.preBound[owner] = true
		} else if pv.Status.Phase != corev1.VolumeAvailable {
			continue
		}
		a.disks[pv.Name] = disk
		if len(pinnedNodes(pv)) == 0 {
			a.unpinned = append(a.unpinned, disk)
		}
	}
	for _, volumes := range a.volumesByNode {
		slices.SortFunc(volumes, byName)
	}
	slices.SortFunc(a.unpinned, func(a, b *staticVolume) int { return byName(a.volume, b.volume) })
}

func (a *Allocator) indexClaims() {
	for _, pvc := range a.view.Claims {
		if node := pvc.Annotations[wellknown.SelectedNode]; node != "" && pvc.Spec.VolumeName == "" && a.classOf(pvc) != nil {
			a.provisioningByNode[node] = append(a.provisioningByNode[node], pvc)
		}
	}
	for _, claims := range a.provisioningByNode {
		slices.SortFunc(claims, byName)
	}
}

func (a *Allocator) indexCapacities() {
	for _, capacity := range a.view.StorageCapacities {
		if a.classes[capacity.StorageClassName] == nil || capacity.NodeTopology == nil || capacity.Capacity == nil {
			continue
		}
		if node := capacity.NodeTopology.MatchLabels["topology."+azureNVMe+"/node"]; node != "" {
			a.capacitiesByNode[node] = append(a.capacitiesByNode[node], capacity)
		} else if selectsTemplates(capacity.NodeTopology) {
			a.templateCapacities = append(a.templateCapacities, capacity)
		}
	}
	slices.SortFunc(a.templateCapacities, byName)
}

func setKey[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
