package localstorage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// unpublishedBackoff is how long a group is passed over after its new nodes failed to publish a pool.
const unpublishedBackoff = 30 * time.Minute

// NodeGroup is what this package needs to know of a node group.
type NodeGroup struct {
	ID, VMSize string
	// Tags and Labels are those of a new node.
	Tags, Labels map[string]string
	NVMeBytes    int64
	// Nodes are the group's nodes of the current VM size, newest first.
	Nodes []*corev1.Node
}

// TemplateCapacity is the local storage that a new node of a group will have.
type TemplateCapacity struct {
	space *space
	// proven is set while space is larger than the newest node had, and is what that node had.
	proven *space
	// unpublished holds the pools and static classes that new nodes failed to publish, and until
	// when that rules the group out. After that, one node at a time is tried.
	unpublished map[string]time.Time
	// trying is set while a young node may yet publish.
	trying bool
}

// NoCapacity is the offer of a group without local storage.
var NoCapacity = &TemplateCapacity{space: &space{}}

// TemplateCapacity works out what the group's new nodes bring, and learns from those that it has.
func (a *Allocator) TemplateCapacity(group NodeGroup) *TemplateCapacity {
	if len(a.classes) == 0 {
		return NoCapacity
	}
	declared := a.declared(group)
	saved := a.savedFor(group, declared)
	a.learn(group, saved)

	// Later sources outrank earlier ones.
	sizes := map[Pool]int64{}
	if size := estimate(declared.estimated, group.NVMeBytes); declared.estimated != "" && size > 0 {
		sizes[declared.estimated] = size
	}
	fromObjects := a.fromCapacityObjects(group)
	expected := expectedSizes(declared, sizes, fromObjects, saved.Pools, saved.LargestPools)
	maps.Copy(sizes, fromObjects)
	maps.Copy(sizes, saved.Pools)
	maps.Copy(sizes, declared.sizes)
	a.correct(group, saved, sizes)

	template := &TemplateCapacity{space: declared.spaceOf(sizes, saved.Disks)}
	a.watchPublication(group, saved, template, sizes)
	a.retry(group, saved, template, declared.spaceOf(expected, saved.LargestDisks))
	for _, node := range group.Nodes {
		a.templates[node.Name] = template
	}
	return template
}

// spaceOf returns the space of a node with these pools and learned static volumes. It deletes
// from sizes the pools that such a node does not have in their own right.
func (d *declaration) spaceOf(sizes map[Pool]int64, disks []checkpoint.Disk) *space {
	maps.DeleteFunc(sizes, func(pool Pool, size int64) bool { return size == 0 || d.same[pool] != "" })
	s := newSpace(sizes)
	for alias, pool := range d.same {
		if slots, ok := s.routes[pool]; ok {
			s.routes[alias] = slots
		}
	}
	for _, disk := range expectedDisks(d, disks) {
		s.disks = append(s.disks, &staticVolume{Disk: disk})
	}
	return s
}

func (a *Allocator) savedFor(group NodeGroup, declared *declaration) *checkpoint.NodeGroupStorage {
	saved := a.saved.Groups[group.ID]
	declaration := cluster.Digest([]byte(declared.String()))
	switch {
	case saved == nil:
		// Nodes that may still publish were added under this declaration, for all we know.
		saved = &checkpoint.NodeGroupStorage{Since: a.clock.Now.Add(-a.policy.PublishTimeout)}
	case group.VMSize != "" && !strings.EqualFold(saved.VMSize, group.VMSize):
		saved = &checkpoint.NodeGroupStorage{Since: a.clock.Now.Truncate(time.Second)}
	case saved.Declaration != declaration:
		saved.Since, saved.Corrected, saved.Unpublished, saved.Shortfall = a.clock.Now.Truncate(time.Second), nil, nil, nil
	}
	saved.VMSize, saved.Declaration = group.VMSize, declaration
	set(&a.saved.Groups, group.ID, saved)
	return saved
}

// learn takes each pool's size from the newest node that has it. A full node comes last: its
// free space is cut off at 0, so its total can be too high.
func (a *Allocator) learn(group NodeGroup, saved *checkpoint.NodeGroupStorage) {
	found, certain := map[Pool]bool{}, map[Pool]bool{}
	var disks []checkpoint.Disk
	for _, node := range group.Nodes {
		published := a.published(node)
		for pool, total := range a.totals(node, published) {
			if published[pool] > 0 && total > saved.LargestPools[pool] {
				set(&saved.LargestPools, pool, total)
			}
			if total > 0 && !certain[pool] && (!found[pool] || published[pool] > 0) {
				set(&saved.Pools, pool, total)
				found[pool], certain[pool] = true, published[pool] > 0
			}
		}
		own := a.provisionedDisks(node)
		if disks == nil && own != nil {
			disks, saved.Disks = own, own
		}
		if bytesOfDisks(own) > bytesOfDisks(saved.LargestDisks) {
			saved.LargestDisks = own
		}
	}
	if bytesOfDisks(saved.Disks) >= bytesOfDisks(saved.LargestDisks) {
		saved.LargestDisks = saved.Disks
	}
}

// provisionedDisks returns the static volumes that a new node like this one would get too.
func (a *Allocator) provisionedDisks(node *corev1.Node) (disks []checkpoint.Disk) {
	for _, pv := range a.volumesOn(node) {
		if strings.HasPrefix(pv.Annotations["pv.kubernetes.io/provisioned-by"], "local-volume-provisioner-") {
			disks = append(disks, diskOf(pv))
		}
	}
	slices.SortStableFunc(disks, compareDisks)
	return disks
}

// correct lowers the sizes that the newest node added under them did not live up to.
func (a *Allocator) correct(group NodeGroup, saved *checkpoint.NodeGroupStorage, sizes map[Pool]int64) {
	for _, pool := range slices.Sorted(maps.Keys(sizes)) {
		for _, node := range group.Nodes {
			total, ok := a.saved.Totals[node.Name][pool]
			if !ok || node.CreationTimestamp.Time.Before(saved.Since) {
				continue
			}
			if total >= sizes[pool] {
				delete(saved.Corrected, pool)
			} else if known, ok := saved.Corrected[pool]; !ok || known != total {
				set(&saved.Corrected, pool, total)
				a.journal.Warn(why.LocalCapacityCorrected, "group %s promises %s in pool %s, but its new node %s has %s; using that",
					group.ID, formatBytes(sizes[pool]), pool, node.Name, formatBytes(total))
			}
			break
		}
		if total, ok := saved.Corrected[pool]; ok {
			sizes[pool] = min(sizes[pool], total)
		}
	}
}

func expectedDisks(declared *declaration, learned []checkpoint.Disk) []checkpoint.Disk {
	isDataDogs := func(d checkpoint.Disk) bool { return d.Class == dataDogStaticClass }
	switch {
	case declared.static && declared.staticBytes > 0:
		return append(slices.DeleteFunc(slices.Clone(learned), isDataDogs), checkpoint.Disk{Class: dataDogStaticClass, Bytes: declared.staticBytes})
	case declared.static && !slices.ContainsFunc(learned, isDataDogs):
		return append(slices.Clone(learned), checkpoint.Disk{Class: dataDogStaticClass, Bytes: huge})
	}
	return learned
}

// watchPublication notices new nodes that never publish what the group promises.
func (a *Allocator) watchPublication(group NodeGroup, saved *checkpoint.NodeGroupStorage, template *TemplateCapacity, sizes map[Pool]int64) {
	watch := func(name string, publishes func(*corev1.Node) bool) {
		failed, known := saved.Unpublished[name]
		var silent *corev1.Node
		for _, node := range group.Nodes {
			created := node.CreationTimestamp.Time
			// Nodes this much older belong to an earlier scale-up, and prove nothing.
			if created.Before(saved.Since) || created.Before(failed.Add(-a.policy.PublishTimeout)) {
				break
			}
			switch {
			case publishes(node):
				delete(saved.Unpublished, name)
				return
			case a.young(node):
				template.trying = true
			case created.After(failed):
				failed, known, silent = created, true, node
			}
		}
		if silent != nil {
			set(&saved.Unpublished, name, failed)
			a.journal.Warn(why.LocalStorageNotPublished, "group %s promises %s, but its node %s did not publish it within %s", group.ID, name, silent.Name, a.policy.PublishTimeout)
		}
		if known {
			set(&template.unpublished, name, failed.Add(a.policy.PublishTimeout+unpublishedBackoff))
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(sizes)) {
		watch(string(pool), func(node *corev1.Node) bool { _, ok := a.published(node)[pool]; return ok })
	}
	for _, disk := range template.space.disks {
		watch(disk.Class, func(node *corev1.Node) bool { return a.hasDiskOf(node, disk.Class) })
	}
}

// backoffUntil reports whether the claim needs something that new nodes failed to publish.
func (t *TemplateCapacity) backoffUntil(c claim) (time.Time, bool) {
	for _, name := range slices.Sorted(maps.Keys(t.unpublished)) {
		slots := t.space.routes[Pool(name)]
		if c.class.static() && name == c.class.Name || len(slots) > 0 && slices.Equal(slots, t.space.routes[c.class.pool]) {
			return t.unpublished[name], true
		}
	}
	return time.Time{}, false
}

// OneNodeAtATime reports whether only one node at a time may be added for the demand, because the
// last ones did not publish what it needs, or had too little.
func (t *TemplateCapacity) OneNodeAtATime(request *Request) bool {
	return t.unproven(request) || len(t.unpublished) > 0 && request.NeedsSpace() &&
		slices.ContainsFunc(request.claims, func(c claim) bool { _, ok := t.backoffUntil(c); return ok })
}

func (t *TemplateCapacity) unproven(request *Request) bool {
	return t.proven != nil && request.NeedsSpace() && !t.proven.holds(request)
}

// CheckTemplate says why a new node of the group cannot hold the demand, or returns nil. The node
// must have been promised the offer, and have its DaemonSets charged. coming says whether the
// group already has a node on its way.
func (a *Allocator) CheckTemplate(request *Request, template *TemplateCapacity, node *corev1.Node, coming bool) *why.Reason {
	if !request.NeedsSpace() {
		return nil
	}
	for _, c := range request.claims {
		if until, ok := template.backoffUntil(c); ok {
			reason := why.Because(why.LocalStorageNotPublished, "%s: new nodes did not publish storage of class %s", why.LocalStorageNotPublished, c.class.Name).
				WithFix("check the storage driver on this group's nodes, or raise --local-storage-publish-timeout")
			if !a.clock.Passed(until) {
				return reason.WithUntil(until)
			}
			if coming || template.trying {
				return reason
			}
		}
	}
	if template.unproven(request) && (coming || template.trying) {
		return why.Because(why.LocalStorageTooSmall, "%s: the group's last node had only %s", why.LocalStorageTooSmall, template.proven).WithFix("wait for the one node that is being tried")
	}
	rejected := a.Check(request, node)
	if rejected == "" {
		return nil
	}
	space := a.spaceOf(node)
	for _, c := range request.claims {
		if reason := unknownCapacity(c, space); reason != nil {
			return reason
		}
	}
	return a.tooSmall(request, space, node)
}

func unknownCapacity(c claim, s *space) *why.Reason {
	if c.class.static() {
		if slices.ContainsFunc(s.disks, func(d *staticVolume) bool { return d.Class == c.class.Name }) {
			return nil
		}
		return why.Because(why.LocalCapacityUnknown, "%s: a new node is not known to bring a volume of class %s", why.LocalCapacityUnknown, c.class.Name).
			WithFix("keep one node in the group until its volumes have been seen, or label it %s=true", dataDogStatic)
	}
	if _, ok := s.freeIn(c.class.pool); ok {
		return nil
	}
	return why.Because(why.LocalCapacityUnknown, "%s: a new node is not known to have pool %s", why.LocalCapacityUnknown, c.class.pool).
		WithFix("set the tag %s, or the node label %s%s, to its size", tagOf(c.class.pool), capacityPrefix, c.class.pool)
}

func (a *Allocator) tooSmall(request *Request, s *space, node *corev1.Node) *why.Reason {
	const fix = "ask for less, or add a group with more local storage"
	for _, c := range request.claims {
		if c.class.static() {
			continue
		}
		if !allows(c.class.AllowedTopologies, node) {
			return nil // Not a matter of size; the filter's own words say it better.
		}
		total := request.sum(func(other claim) bool { return slices.Equal(s.routes[other.class.pool], s.routes[c.class.pool]) })
		if free, _ := s.freeIn(c.class.pool); total > free {
			return why.Because(why.LocalStorageTooSmall, "%s: the pod needs %s in pool %s, and a new node has %s", why.LocalStorageTooSmall, formatBytes(total), c.class.pool, formatBytes(free)).WithFix(fix)
		}
	}
	total := request.sum(func(claim) bool { return true })
	return why.Because(why.LocalStorageTooSmall, "%s: the pod needs %s, and a new node has %s", why.LocalStorageTooSmall, formatBytes(total), s).WithFix(fix)
}

// Share returns the largest part of any one pool of a new node that the demand takes.
func (t *TemplateCapacity) Share(request *Request) (share float64) {
	if !request.NeedsSpace() {
		return 0
	}
	used := t.space.clone()
	for _, c := range request.claims {
		if c.class.static() {
			share += 1 / float64(max(len(t.space.disks), 1))
		}
		used.take(c.class.pool, c.bytes)
	}
	for slot, size := range t.space.free {
		share = max(share, float64(size-used.free[slot])/float64(size))
	}
	return share
}

// String is equal for offers that hold the same claims.
func (t *TemplateCapacity) String() string { return t.space.String() }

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
