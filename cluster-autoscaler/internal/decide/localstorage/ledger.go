package localstorage

import (
	"maps"
	"slices"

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

// Allocator is the free local storage of every node, real or simulated, during one decision.
type Allocator struct {
	view    *cluster.View
	policy  policy.LocalStorage
	saved   *checkpoint.LocalStorage
	clock   *deadline.Clock
	journal *journal.Journal

	classes      map[string]*class
	defaultClass string
	// These are by the name under which volumes and capacity objects know a node.
	volumesAt    map[string][]*corev1.PersistentVolume
	inFlightAt   map[string][]*corev1.PersistentVolumeClaim
	capacitiesAt map[string][]*storagev1.CSIStorageCapacity
	// nodesByLabel is by key, then value. It is filled as keys are asked for.
	nodesByLabel map[string]map[string][]string
	// templateCapacities are hand-made capacity objects that describe new nodes.
	templateCapacities []*storagev1.CSIStorageCapacity
	// disks are the free static volumes by name, and roaming those that no one node holds.
	disks    map[string]*staticVolume
	unpinned []*staticVolume
	// reserved are the claims for which a static volume has been set aside.
	reserved map[cluster.Key]bool

	templates map[string]*TemplateCapacity
	spaces    map[string]*space
	surplus   map[*corev1.PersistentVolumeClaim]bool
	// sharedClaimNodes are the nodes of the shared claims that this decision has placed.
	sharedClaimNodes map[cluster.Key]string
}

// NewAllocator indexes the view. It updates memory as it learns.
func NewAllocator(view *cluster.View, policy policy.LocalStorage, saved *checkpoint.LocalStorage, clock *deadline.Clock, journal *journal.Journal) *Allocator {
	a := &Allocator{
		view: view, policy: policy, saved: saved, clock: clock, journal: journal,
		classes: localClasses(view), defaultClass: DefaultClass(view),
		volumesAt: map[string][]*corev1.PersistentVolume{}, inFlightAt: map[string][]*corev1.PersistentVolumeClaim{},
		capacitiesAt: map[string][]*storagev1.CSIStorageCapacity{}, disks: map[string]*staticVolume{}, reserved: map[cluster.Key]bool{},
		templates: map[string]*TemplateCapacity{}, spaces: map[string]*space{}, sharedClaimNodes: map[cluster.Key]string{},
		surplus: map[*corev1.PersistentVolumeClaim]bool{},
	}
	a.indexVolumes()
	if len(a.classes) > 0 {
		a.indexClaims()
		a.indexCapacities()
	}
	maps.DeleteFunc(saved.Totals, func(node string, _ map[Pool]int64) bool { return view.Nodes.Named(node) == nil })
	return a
}

// AddTemplateNode gives a simulated node the space that its group offers.
func (a *Allocator) AddTemplateNode(node string, template *TemplateCapacity) {
	if len(a.classes) == 0 {
		return
	}
	a.spaces[node] = template.space.clone()
}

// Allocation undoes a charge.
type Allocation struct {
	request *Request
	space   *space
	disks   []*staticVolume
	// allocated has a bit for each claim that was charged.
	allocated uint64
}

// The scheduler's own words, so that events read alike whichever plugin refused.
const (
	noSpace    = "node(s) did not have enough free storage"
	noVolume   = "node(s) didn't find available persistent volumes to bind"
	otherNode  = "node(s) had volume node affinity conflict"
	tooComplex = "pod has more than 64 local volumes"
)

// Check returns why the demand does not fit the node, or "".
func (a *Allocator) Check(request *Request, node *corev1.Node) string {
	allocation, rejected := a.Allocate(request, node)
	a.Release(allocation)
	return rejected
}

// Allocate takes the demand from the node's space. If it does not fit, it takes nothing and says why.
func (a *Allocator) Allocate(request *Request, node *corev1.Node) (Allocation, string) {
	switch {
	case !request.NeedsSpace():
		return Allocation{}, ""
	case len(request.claims) > 64:
		return Allocation{}, tooComplex
	case request.node != "" && request.node != node.Name:
		return Allocation{}, otherNode
	}
	allocation := Allocation{request: request, space: a.spaceOf(node)}
	for i := range request.claims {
		if rejected := a.allocateClaim(&allocation, i, node); rejected != "" {
			a.Release(allocation)
			return Allocation{}, rejected
		}
	}
	return allocation, ""
}

func (a *Allocator) allocateClaim(allocation *Allocation, i int, node *corev1.Node) string {
	c, space := &allocation.request.claims[i], allocation.space
	if c.inFlight {
		return ""
	}
	if c.shared {
		if home, placed := a.sharedClaimNodes[c.key]; placed {
			if home != node.Name {
				return otherNode
			}
			return ""
		}
	}
	if c.class.static() {
		disk := a.smallestDisk(c, node, space)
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
		if !allows(c.class.AllowedTopologies, node) {
			return noVolume
		}
		if free, ok := space.freeIn(c.class.pool); !ok || free < c.bytes {
			return noSpace
		}
		space.take(c.class.pool, c.bytes)
	}
	if c.shared {
		a.sharedClaimNodes[c.key] = node.Name
	}
	allocation.allocated |= 1 << i
	return ""
}

// Release undoes a charge.
func (a *Allocator) Release(allocation Allocation) {
	if allocation.request == nil {
		return
	}
	for _, disk := range allocation.disks {
		disk.taken = false
	}
	for i := range allocation.request.claims {
		if c := &allocation.request.claims[i]; allocation.allocated&(1<<i) != 0 {
			allocation.space.take(c.class.pool, -c.bytes)
			if c.shared {
				delete(a.sharedClaimNodes, c.key)
			}
		}
	}
}

func (a *Allocator) smallestDisk(c *claim, node *corev1.Node, space *space) (best *staticVolume) {
	for _, disks := range [][]*staticVolume{space.disks, a.unpinned} {
		for _, disk := range disks {
			if (best == nil || disk.Bytes < best.Bytes) && disk.suits(c, node, a.reserved[c.key]) {
				best = disk
			}
		}
	}
	return best
}

func allows(terms []corev1.TopologySelectorTerm, node *corev1.Node) bool {
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.TopologySelectorTerm) bool {
		for _, need := range term.MatchLabelExpressions {
			if value, ok := node.Labels[need.Key]; !ok || !slices.Contains(need.Values, value) {
				return false
			}
		}
		return len(term.MatchLabelExpressions) > 0
	})
}

func (a *Allocator) indexVolumes() {
	for _, pv := range a.view.Volumes {
		class := a.classes[volumehelper.GetPersistentVolumeClass(pv)]
		for _, node := range a.holdersOf(pv) {
			a.volumesAt[node] = append(a.volumesAt[node], pv)
		}
		if class == nil || !class.static() || pv.DeletionTimestamp != nil {
			continue
		}
		disk := &staticVolume{Disk: diskOf(pv), volume: pv}
		if owner, ok := disk.reservedFor(); ok {
			if pvc := a.view.Claims[owner]; pvc == nil || pvc.Spec.VolumeName != "" || !volumehelper.IsVolumeBoundToClaim(pv, pvc) {
				continue
			}
			a.reserved[owner] = true
		} else if pv.Status.Phase != corev1.VolumeAvailable {
			continue
		}
		a.disks[pv.Name] = disk
		if len(nodesOf(pv)) == 0 {
			a.unpinned = append(a.unpinned, disk)
		}
	}
	for _, volumes := range a.volumesAt {
		slices.SortFunc(volumes, byName)
	}
	slices.SortFunc(a.unpinned, func(a, b *staticVolume) int { return byName(a.volume, b.volume) })
}

func (a *Allocator) indexClaims() {
	for _, pvc := range a.view.Claims {
		if pvc.Spec.VolumeName != "" {
			continue
		}
		if node := pvc.Annotations[wellknown.SelectedNode]; node != "" && a.classOf(pvc) != nil {
			a.inFlightAt[node] = append(a.inFlightAt[node], pvc)
		}
	}
	for _, claims := range a.inFlightAt {
		slices.SortFunc(claims, byName)
	}
}

func (a *Allocator) indexCapacities() {
	for _, capacity := range a.view.StorageCapacities {
		if a.classes[capacity.StorageClassName] == nil || capacity.NodeTopology == nil || capacity.Capacity == nil {
			continue
		}
		if node := capacity.NodeTopology.MatchLabels["topology."+azureNVMe+"/node"]; node != "" {
			a.capacitiesAt[node] = append(a.capacitiesAt[node], capacity)
		} else if selectsTemplates(capacity.NodeTopology) {
			a.templateCapacities = append(a.templateCapacities, capacity)
		}
	}
	slices.SortFunc(a.templateCapacities, byName)
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
