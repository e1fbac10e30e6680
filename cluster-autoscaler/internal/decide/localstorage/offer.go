package localstorage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// refusalTime is how long a group is passed over after its new nodes failed to publish a pool.
const refusalTime = 30 * time.Minute

// Group is what this package needs to know of a node group.
type Group struct {
	ID, VMSize string
	// Tags and Labels are those of a new node.
	Tags, Labels map[string]string
	NVMeBytes    int64
	// Nodes are the group's nodes of the current VM size, newest first.
	Nodes []*corev1.Node
}

// Offer is the local storage that a new node of a group will have.
type Offer struct {
	space *space
	// proven is set while space is larger than the newest node had, and is what that node had.
	proven *space
	// refused holds the pools and static classes that new nodes failed to publish, and until
	// when that rules the group out. After that, one node at a time is tried.
	refused map[string]time.Time
	// trying is set while a young node may yet publish.
	trying bool
}

// NoOffer is the offer of a group without local storage.
var NoOffer = &Offer{space: &space{}}

// Offer works out what the group's new nodes bring, and learns from those that it has.
func (l *Ledger) Offer(group Group) *Offer {
	if len(l.classes) == 0 {
		return NoOffer
	}
	declared := l.declared(group)
	memory := l.remember(group, declared)
	l.learn(group, memory)

	// Later sources outrank earlier ones.
	sizes := map[Pool]int64{}
	if size := estimate(declared.estimated, group.NVMeBytes); declared.estimated != "" && size > 0 {
		sizes[declared.estimated] = size
	}
	handMade := l.handMade(group)
	expected := expectedSizes(declared, sizes, handMade, memory.Pools, memory.LargestPools)
	maps.Copy(sizes, handMade)
	maps.Copy(sizes, memory.Pools)
	maps.Copy(sizes, declared.sizes)
	l.correct(group, memory, sizes)

	offer := &Offer{space: declared.spaceOf(sizes, memory.Disks)}
	l.watchPublication(group, memory, offer, sizes)
	l.retry(group, memory, offer, declared.spaceOf(expected, memory.LargestDisks))
	for _, node := range group.Nodes {
		l.offers[node.Name] = offer
	}
	return offer
}

// spaceOf returns the space of a node with these pools and learned static volumes. It deletes
// from sizes the pools that such a node does not have in their own right.
func (d *declaration) spaceOf(sizes map[Pool]int64, disks []*Disk) *space {
	maps.DeleteFunc(sizes, func(pool Pool, size int64) bool { return size == 0 || d.same[pool] != "" })
	s := newSpace(sizes)
	for alias, pool := range d.same {
		if slots, ok := s.routes[pool]; ok {
			s.routes[alias] = slots
		}
	}
	s.disks = promisedDisks(d, disks)
	return s
}

func (l *Ledger) remember(group Group, declared *declaration) *GroupMemory {
	memory := l.memory.Groups[group.ID]
	declaration := cluster.Digest([]byte(declared.String()))
	switch {
	case memory == nil:
		// Nodes that may still publish were added under this declaration, for all we know.
		memory = &GroupMemory{Since: l.clock.Now.Add(-l.policy.PublishTimeout)}
	case group.VMSize != "" && !strings.EqualFold(memory.VMSize, group.VMSize):
		memory = &GroupMemory{Since: l.clock.Now.Truncate(time.Second)}
	case memory.Declaration != declaration:
		memory.Since, memory.Corrected, memory.Unpublished, memory.Shortfall = l.clock.Now.Truncate(time.Second), nil, nil, nil
	}
	memory.VMSize, memory.Declaration = group.VMSize, declaration
	set(&l.memory.Groups, group.ID, memory)
	return memory
}

// learn takes each pool's size from the newest node that has it. A full node comes last: its
// free space is cut off at 0, so its total can be too high.
func (l *Ledger) learn(group Group, memory *GroupMemory) {
	found, certain := map[Pool]bool{}, map[Pool]bool{}
	var disks []*Disk
	for _, node := range group.Nodes {
		published := l.published(node)
		for pool, total := range l.totals(node, published) {
			if published[pool] > 0 && total > memory.LargestPools[pool] {
				set(&memory.LargestPools, pool, total)
			}
			if total > 0 && !certain[pool] && (!found[pool] || published[pool] > 0) {
				set(&memory.Pools, pool, total)
				found[pool], certain[pool] = true, published[pool] > 0
			}
		}
		own := l.provisionedDisks(node)
		if disks == nil && own != nil {
			disks, memory.Disks = own, own
		}
		if bytesOfDisks(own) > bytesOfDisks(memory.LargestDisks) {
			memory.LargestDisks = own
		}
	}
	if bytesOfDisks(memory.Disks) >= bytesOfDisks(memory.LargestDisks) {
		memory.LargestDisks = memory.Disks
	}
}

// provisionedDisks returns the static volumes that a new node like this one would get too.
func (l *Ledger) provisionedDisks(node *corev1.Node) (disks []*Disk) {
	for _, pv := range l.volumesOn(node) {
		if strings.HasPrefix(pv.Annotations["pv.kubernetes.io/provisioned-by"], "local-volume-provisioner-") {
			disk := diskOf(pv)
			disk.volume = nil
			disks = append(disks, disk)
		}
	}
	slices.SortStableFunc(disks, compareDisks)
	return disks
}

// correct lowers the sizes that the newest node added under them did not live up to.
func (l *Ledger) correct(group Group, memory *GroupMemory, sizes map[Pool]int64) {
	for _, pool := range slices.Sorted(maps.Keys(sizes)) {
		for _, node := range group.Nodes {
			total, ok := l.memory.Totals[node.Name][pool]
			if !ok || node.CreationTimestamp.Time.Before(memory.Since) {
				continue
			}
			if total >= sizes[pool] {
				delete(memory.Corrected, pool)
			} else if known, ok := memory.Corrected[pool]; !ok || known != total {
				set(&memory.Corrected, pool, total)
				l.journal.Warn("LocalCapacityCorrected", "group %s promises %s in pool %s, but its new node %s has %s; using that",
					group.ID, formatBytes(sizes[pool]), pool, node.Name, formatBytes(total))
			}
			break
		}
		if total, ok := memory.Corrected[pool]; ok {
			sizes[pool] = min(sizes[pool], total)
		}
	}
}

func promisedDisks(declared *declaration, learned []*Disk) []*Disk {
	isDataDogs := func(d *Disk) bool { return d.Class == dataDogStaticClass }
	switch {
	case declared.static && declared.staticBytes > 0:
		return append(slices.DeleteFunc(slices.Clone(learned), isDataDogs), &Disk{Class: dataDogStaticClass, Bytes: declared.staticBytes})
	case declared.static && !slices.ContainsFunc(learned, isDataDogs):
		return append(slices.Clone(learned), &Disk{Class: dataDogStaticClass, Bytes: huge})
	}
	return learned
}

// watchPublication notices new nodes that never publish what the group promises.
func (l *Ledger) watchPublication(group Group, memory *GroupMemory, offer *Offer, sizes map[Pool]int64) {
	watch := func(name string, publishes func(*corev1.Node) bool) {
		failed, known := memory.Unpublished[name]
		var culprit *corev1.Node
		for _, node := range group.Nodes {
			created := node.CreationTimestamp.Time
			// Nodes this much older belong to an earlier scale-up, and prove nothing.
			if created.Before(memory.Since) || created.Before(failed.Add(-l.policy.PublishTimeout)) {
				break
			}
			switch {
			case publishes(node):
				delete(memory.Unpublished, name)
				return
			case l.young(node):
				offer.trying = true
			case created.After(failed):
				failed, known, culprit = created, true, node
			}
		}
		if culprit != nil {
			set(&memory.Unpublished, name, failed)
			l.journal.Warn(NotPublished, "group %s promises %s, but its node %s did not publish it within %s", group.ID, name, culprit.Name, l.policy.PublishTimeout)
		}
		if known {
			set(&offer.refused, name, failed.Add(l.policy.PublishTimeout+refusalTime))
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(sizes)) {
		watch(string(pool), func(node *corev1.Node) bool { _, ok := l.published(node)[pool]; return ok })
	}
	for _, disk := range offer.space.disks {
		watch(disk.Class, func(node *corev1.Node) bool { return l.hasDiskOf(node, disk.Class) })
	}
}

// refusedUntil reports whether the claim needs something that new nodes failed to publish.
func (o *Offer) refusedUntil(c claim) (time.Time, bool) {
	for _, name := range slices.Sorted(maps.Keys(o.refused)) {
		slots := o.space.routes[Pool(name)]
		if c.class.static() && name == c.class.Name || len(slots) > 0 && slices.Equal(slots, o.space.routes[c.class.pool]) {
			return o.refused[name], true
		}
	}
	return time.Time{}, false
}

// OnTrial reports whether only one node at a time may be added for the demand, because the
// last ones did not publish what it needs, or had too little.
func (o *Offer) OnTrial(demand *Demand) bool {
	return o.unproven(demand) || len(o.refused) > 0 && demand.NeedsSpace() &&
		slices.ContainsFunc(demand.claims, func(c claim) bool { _, ok := o.refusedUntil(c); return ok })
}

func (o *Offer) unproven(demand *Demand) bool {
	return o.proven != nil && demand.NeedsSpace() && !o.proven.holds(demand)
}

// Refuse says why a new node of the group cannot hold the demand, or returns nil. The node
// must have been promised the offer, and have its DaemonSets charged. coming says whether the
// group already has a node on its way.
func (l *Ledger) Refuse(demand *Demand, offer *Offer, node *corev1.Node, coming bool) *why.Reason {
	if !demand.NeedsSpace() {
		return nil
	}
	for _, c := range demand.claims {
		if until, ok := offer.refusedUntil(c); ok {
			reason := why.Because(NotPublished, "%s: new nodes did not publish storage of class %s", NotPublished, c.class.Name).
				WithFix("check the storage driver on this group's nodes, or raise --local-storage-publish-timeout")
			if !l.clock.Passed(until) {
				return reason.WithUntil(until)
			}
			if coming || offer.trying {
				return reason
			}
		}
	}
	if offer.unproven(demand) && (coming || offer.trying) {
		return why.Because(TooSmall, "%s: the group's last node had only %s", TooSmall, offer.proven).WithFix("wait for the one node that is being tried")
	}
	refusal := l.Check(demand, node)
	if refusal == "" {
		return nil
	}
	space := l.spaceOf(node)
	for _, c := range demand.claims {
		if reason := unknownCapacity(c, space); reason != nil {
			return reason
		}
	}
	return l.tooSmall(demand, space, node)
}

func unknownCapacity(c claim, s *space) *why.Reason {
	if c.class.static() {
		if slices.ContainsFunc(s.disks, func(d *Disk) bool { return d.Class == c.class.Name }) {
			return nil
		}
		return why.Because(CapacityUnknown, "%s: a new node is not known to bring a volume of class %s", CapacityUnknown, c.class.Name).
			WithFix("keep one node in the group until its volumes have been seen, or label it %s=true", dataDogStatic)
	}
	if _, ok := s.freeIn(c.class.pool); ok {
		return nil
	}
	return why.Because(CapacityUnknown, "%s: a new node is not known to have pool %s", CapacityUnknown, c.class.pool).
		WithFix("set the tag %s, or the node label %s%s, to its size", c.class.pool.tag(), capacityPrefix, c.class.pool)
}

func (l *Ledger) tooSmall(demand *Demand, s *space, node *corev1.Node) *why.Reason {
	const fix = "ask for less, or add a group with more local storage"
	for _, c := range demand.claims {
		if c.class.static() {
			continue
		}
		if !allows(c.class.AllowedTopologies, node) {
			return nil // Not a matter of size; the filter's own words say it better.
		}
		total := demand.sum(func(other claim) bool { return slices.Equal(s.routes[other.class.pool], s.routes[c.class.pool]) })
		if free, _ := s.freeIn(c.class.pool); total > free {
			return why.Because(TooSmall, "%s: the pod needs %s in pool %s, and a new node has %s", TooSmall, formatBytes(total), c.class.pool, formatBytes(free)).WithFix(fix)
		}
	}
	total := demand.sum(func(claim) bool { return true })
	return why.Because(TooSmall, "%s: the pod needs %s, and a new node has %s", TooSmall, formatBytes(total), s).WithFix(fix)
}

// Share returns the largest part of any one pool of a new node that the demand takes.
func (o *Offer) Share(demand *Demand) (share float64) {
	if !demand.NeedsSpace() {
		return 0
	}
	used := o.space.clone()
	for _, c := range demand.claims {
		if c.class.static() {
			share += 1 / float64(max(len(o.space.disks), 1))
		}
		used.take(c.class.pool, c.bytes)
	}
	for slot, size := range o.space.free {
		share = max(share, float64(size-used.free[slot])/float64(size))
	}
	return share
}

// String is equal for offers that hold the same claims.
func (o *Offer) String() string { return o.space.String() }

func (s *space) String() string {
	var parts []string
	for _, pool := range slices.Sorted(maps.Keys(s.routes)) {
		free, _ := s.freeIn(pool)
		parts = append(parts, fmt.Sprintf("%s in pool %s", formatBytes(free), pool))
	}
	for _, disk := range s.disks {
		parts = append(parts, fmt.Sprintf("a %s volume of class %s", formatBytes(disk.Bytes), disk.Class))
	}
	if len(parts) == 0 {
		return "no local storage"
	}
	return strings.Join(parts, ", ")
}
