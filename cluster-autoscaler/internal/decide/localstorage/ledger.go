package localstorage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Ledger is the free local storage of every node, real or simulated, during one decision.
type Ledger struct {
	view    *cluster.View
	policy  policy.LocalStorage
	memory  *Memory
	clock   *deadline.Clock
	journal *why.Journal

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
	disks   map[string]*Disk
	roaming []*Disk
	// reserved are the claims for which a static volume has been set aside.
	reserved map[cluster.Key]bool

	offers  map[string]*Offer
	spaces  map[string]*space
	surplus map[*corev1.PersistentVolumeClaim]bool
	// homes are the nodes of the shared claims that this decision has placed.
	homes map[cluster.Key]string
}

// NewLedger indexes the view. It updates memory as it learns.
func NewLedger(view *cluster.View, policy policy.LocalStorage, memory *Memory, clock *deadline.Clock, journal *why.Journal) *Ledger {
	l := &Ledger{
		view: view, policy: policy, memory: memory, clock: clock, journal: journal,
		classes: localClasses(view), defaultClass: DefaultClass(view),
		volumesAt: map[string][]*corev1.PersistentVolume{}, inFlightAt: map[string][]*corev1.PersistentVolumeClaim{},
		capacitiesAt: map[string][]*storagev1.CSIStorageCapacity{}, disks: map[string]*Disk{}, reserved: map[cluster.Key]bool{},
		offers: map[string]*Offer{}, spaces: map[string]*space{}, homes: map[cluster.Key]string{},
		surplus: map[*corev1.PersistentVolumeClaim]bool{},
	}
	l.indexVolumes()
	if len(l.classes) > 0 {
		l.indexClaims()
		l.indexCapacities()
	}
	memory.forgetNodes(view)
	return l
}

// Promise gives a simulated node the space that its group offers.
func (l *Ledger) Promise(node string, offer *Offer) {
	if len(l.classes) == 0 {
		return
	}
	l.spaces[node] = offer.space.clone()
}

// Receipt undoes a charge.
type Receipt struct {
	demand *Demand
	space  *space
	disks  []*Disk
	// paid has a bit for each claim that was charged.
	paid uint64
}

// The scheduler's own words, so that events read alike whichever plugin refused.
const (
	noSpace    = "node(s) did not have enough free storage"
	noVolume   = "node(s) didn't find available persistent volumes to bind"
	otherNode  = "node(s) had volume node affinity conflict"
	tooComplex = "pod has more than 64 local volumes"
)

// Check returns why the demand does not fit the node, or "".
func (l *Ledger) Check(demand *Demand, node *corev1.Node) string {
	receipt, refusal := l.Charge(demand, node)
	l.Refund(receipt)
	return refusal
}

// Charge takes the demand from the node's space. If it does not fit, it takes nothing and says why.
func (l *Ledger) Charge(demand *Demand, node *corev1.Node) (Receipt, string) {
	switch {
	case !demand.NeedsSpace():
		return Receipt{}, ""
	case len(demand.claims) > 64:
		return Receipt{}, tooComplex
	case demand.node != "" && demand.node != node.Name:
		return Receipt{}, otherNode
	}
	receipt := Receipt{demand: demand, space: l.spaceOf(node)}
	for i := range demand.claims {
		if refusal := l.chargeClaim(&receipt, i, node); refusal != "" {
			l.Refund(receipt)
			return Receipt{}, refusal
		}
	}
	return receipt, ""
}

func (l *Ledger) chargeClaim(receipt *Receipt, i int, node *corev1.Node) string {
	c, space := &receipt.demand.claims[i], receipt.space
	if c.charged {
		return ""
	}
	if c.shared {
		if home, placed := l.homes[c.key]; placed {
			if home != node.Name {
				return otherNode
			}
			return ""
		}
	}
	if c.class.static() {
		disk := l.smallestDisk(c, node, space)
		if disk == nil {
			return noVolume
		}
		disk.taken = true
		receipt.disks = append(receipt.disks, disk)
		if slices.Contains(l.roaming, disk) && c.shared {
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
		l.homes[c.key] = node.Name
	}
	receipt.paid |= 1 << i
	return ""
}

// Refund undoes a charge.
func (l *Ledger) Refund(receipt Receipt) {
	if receipt.demand == nil {
		return
	}
	for _, disk := range receipt.disks {
		disk.taken = false
	}
	for i := range receipt.demand.claims {
		if c := &receipt.demand.claims[i]; receipt.paid&(1<<i) != 0 {
			receipt.space.take(c.class.pool, -c.bytes)
			if c.shared {
				delete(l.homes, c.key)
			}
		}
	}
}

func (l *Ledger) smallestDisk(c *claim, node *corev1.Node, space *space) (best *Disk) {
	for _, disks := range [][]*Disk{space.disks, l.roaming} {
		for _, disk := range disks {
			if (best == nil || disk.Bytes < best.Bytes) && disk.suits(c, node, l.reserved[c.key]) {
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

func (l *Ledger) indexVolumes() {
	for _, pv := range l.view.Volumes {
		class := l.classes[volumehelper.GetPersistentVolumeClass(pv)]
		for _, node := range l.holdersOf(pv) {
			l.volumesAt[node] = append(l.volumesAt[node], pv)
		}
		if class == nil || !class.static() || pv.DeletionTimestamp != nil {
			continue
		}
		disk := diskOf(pv)
		if owner, ok := disk.reservedFor(); ok {
			if pvc := l.view.Claims[owner]; pvc == nil || pvc.Spec.VolumeName != "" || !volumehelper.IsVolumeBoundToClaim(pv, pvc) {
				continue
			}
			l.reserved[owner] = true
		} else if pv.Status.Phase != corev1.VolumeAvailable {
			continue
		}
		l.disks[pv.Name] = disk
		if len(nodesOf(pv)) == 0 {
			l.roaming = append(l.roaming, disk)
		}
	}
	for _, volumes := range l.volumesAt {
		slices.SortFunc(volumes, byName)
	}
	slices.SortFunc(l.roaming, func(a, b *Disk) int { return byName(a.volume, b.volume) })
}

func (l *Ledger) indexClaims() {
	for _, pvc := range l.view.Claims {
		if pvc.Spec.VolumeName != "" {
			continue
		}
		if node := pvc.Annotations[wellknown.SelectedNode]; node != "" && l.classOf(pvc) != nil {
			l.inFlightAt[node] = append(l.inFlightAt[node], pvc)
		}
	}
	for _, claims := range l.inFlightAt {
		slices.SortFunc(claims, byName)
	}
}

func (l *Ledger) indexCapacities() {
	for _, capacity := range l.view.Capacities {
		if l.classes[capacity.StorageClassName] == nil || capacity.NodeTopology == nil || capacity.Capacity == nil {
			continue
		}
		if node := capacity.NodeTopology.MatchLabels["topology."+azureNVMe+"/node"]; node != "" {
			l.capacitiesAt[node] = append(l.capacitiesAt[node], capacity)
		} else if selectsTemplates(capacity.NodeTopology) {
			l.templateCapacities = append(l.templateCapacities, capacity)
		}
	}
	slices.SortFunc(l.templateCapacities, byName)
}
