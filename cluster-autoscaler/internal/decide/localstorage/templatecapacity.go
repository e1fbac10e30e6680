package localstorage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// unpublishedBackoff is how long a node group is skipped after its new nodes failed to publish a pool.
const unpublishedBackoff = 30 * time.Minute

// NodeGroup is what this package needs to know of a node group.
type NodeGroup struct {
	ID, VMSize string
	// Tags and Labels are those of a new node.
	Tags, Labels map[string]string
	NVMeBytes    int64
	// Nodes are the node group's nodes of the current VM size, newest first.
	Nodes []*corev1.Node
}

// TemplateCapacity is the local storage that a new node of a node group will have.
type TemplateCapacity struct {
	storage *nodeStorage
	// observed is what the newest node really had. It is set only while retryExpectedSize has raised storage above
	// it.
	observed *nodeStorage
	// unpublished maps the pools and static classes that new nodes failed to publish to the end of their backoff.
	// After that, one node at a time is tried.
	unpublished map[string]time.Time
	// awaitingPublish is set while a new node still has time to publish.
	awaitingPublish bool
}

// NoCapacity is the capacity of a node group without local storage.
var NoCapacity = &TemplateCapacity{storage: &nodeStorage{}}

// TemplateCapacity predicts the local storage of the node group's new nodes, and learns from its current ones.
func (a *Allocator) TemplateCapacity(group NodeGroup) *TemplateCapacity {
	if len(a.classes) == 0 {
		return NoCapacity
	}
	declared := a.declarationOf(group)
	saved := a.savedFor(group, declared)
	a.learn(group, saved)

	// Later sources outrank earlier ones.
	sizes := map[Pool]int64{}
	if size := estimate(declared.estimated, group.NVMeBytes); declared.estimated != "" && size > 0 {
		sizes[declared.estimated] = size
	}
	fromObjects := a.fromCapacityObjects(group)
	expected := expectedSizes(declared, sizes, fromObjects, saved.Pools, saved.LargestPools)
	sizes = lo.Assign(sizes, fromObjects, saved.Pools, declared.sizes)
	a.correctSizes(group, saved, sizes)

	template := &TemplateCapacity{storage: declared.newNodeStorage(sizes, saved.Disks)}
	a.checkPublished(group, saved, template, sizes)
	a.retryExpectedSize(group, saved, template, declared.newNodeStorage(expected, saved.LargestDisks))
	for _, node := range group.Nodes {
		a.templates[node.Name] = template
	}
	return template
}

// newNodeStorage returns the storage of a node with these pools and learned static volumes. It deletes empty pools
// and aliases from sizes.
func (d *declaration) newNodeStorage(sizes map[Pool]int64, disks []checkpoint.Disk) *nodeStorage {
	maps.DeleteFunc(sizes, func(pool Pool, size int64) bool { return size == 0 || d.aliases[pool] != "" })
	s := newNodeStorage(sizes)
	for alias, pool := range d.aliases {
		if slots, ok := s.slotsByPool[pool]; ok {
			s.slotsByPool[alias] = slots
		}
	}
	for _, disk := range expectedDisks(d, disks) {
		s.disks = append(s.disks, &staticVolume{Disk: disk})
	}
	return s
}

func (a *Allocator) savedFor(group NodeGroup, declared *declaration) *checkpoint.NodeGroupStorage {
	saved := a.saved.Groups[group.ID]
	declaration := cluster.Digest(fmt.Append(nil, declared.sizes, declared.estimated, declared.aliases, declared.static, declared.staticBytes))
	switch {
	case saved == nil:
		// Assume that the nodes that may still publish were created under this declaration.
		saved = &checkpoint.NodeGroupStorage{Since: a.clock.Now.Add(-a.policy.PublishTimeout)}
	case group.VMSize != "" && !strings.EqualFold(saved.VMSize, group.VMSize):
		saved = &checkpoint.NodeGroupStorage{Since: a.clock.Now.Truncate(time.Second)}
	case saved.Declaration != declaration:
		saved.Since, saved.Corrected, saved.Unpublished, saved.Shortfall = a.clock.Now.Truncate(time.Second), nil, nil, nil
	}
	saved.VMSize, saved.Declaration = group.VMSize, declaration
	setKey(&a.saved.Groups, group.ID, saved)
	return saved
}

// learn takes each pool's size from the newest node that has it. A full node comes last: its
// free space is cut off at 0, so its total can be too high.
func (a *Allocator) learn(group NodeGroup, saved *checkpoint.NodeGroupStorage) {
	found, certain := map[Pool]bool{}, map[Pool]bool{}
	var disks []checkpoint.Disk
	for _, node := range group.Nodes {
		published := a.publishedFree(node)
		for pool, total := range a.totals(node, published) {
			if published[pool] > 0 && total > saved.LargestPools[pool] {
				setKey(&saved.LargestPools, pool, total)
			}
			if total > 0 && !certain[pool] && (!found[pool] || published[pool] > 0) {
				setKey(&saved.Pools, pool, total)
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
	slices.SortStableFunc(disks, func(a, b checkpoint.Disk) int {
		return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Bytes, b.Bytes))
	})
	return disks
}

// correctSizes lowers each size to what the newest node created under the current declaration really has.
func (a *Allocator) correctSizes(group NodeGroup, saved *checkpoint.NodeGroupStorage, sizes map[Pool]int64) {
	for _, pool := range slices.Sorted(maps.Keys(sizes)) {
		for _, node := range group.Nodes {
			total, ok := a.saved.Totals[node.Name][pool]
			if !ok || node.CreationTimestamp.Time.Before(saved.Since) {
				continue
			}
			if total >= sizes[pool] {
				delete(saved.Corrected, pool)
			} else if known, ok := saved.Corrected[pool]; !ok || known != total {
				setKey(&saved.Corrected, pool, total)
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
	isDataDogDisk := func(d checkpoint.Disk) bool { return d.Class == dataDogStaticClass }
	switch {
	case declared.static && declared.staticBytes > 0:
		return append(slices.DeleteFunc(slices.Clone(learned), isDataDogDisk), checkpoint.Disk{Class: dataDogStaticClass, Bytes: declared.staticBytes})
	case declared.static && !slices.ContainsFunc(learned, isDataDogDisk):
		return append(slices.Clone(learned), checkpoint.Disk{Class: dataDogStaticClass, Bytes: unlimited})
	}
	return learned
}

// checkPublished records the pools and static classes that new nodes fail to publish in time.
func (a *Allocator) checkPublished(group NodeGroup, saved *checkpoint.NodeGroupStorage, template *TemplateCapacity, sizes map[Pool]int64) {
	check := func(name string, publishes func(*corev1.Node) bool) {
		failed, known := saved.Unpublished[name]
		var unpublishedOn *corev1.Node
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
			case a.withinPublishTimeout(node):
				template.awaitingPublish = true
			case created.After(failed):
				failed, known, unpublishedOn = created, true, node
			}
		}
		if unpublishedOn != nil {
			setKey(&saved.Unpublished, name, failed)
			a.journal.Warn(why.LocalStorageNotPublished, "group %s promises %s, but its node %s did not publish it within %s", group.ID, name, unpublishedOn.Name, a.policy.PublishTimeout)
		}
		if known {
			setKey(&template.unpublished, name, failed.Add(a.policy.PublishTimeout+unpublishedBackoff))
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(sizes)) {
		check(string(pool), func(node *corev1.Node) bool { _, ok := a.publishedFree(node)[pool]; return ok })
	}
	for _, disk := range template.storage.disks {
		check(disk.Class, func(node *corev1.Node) bool { return a.hasDiskOf(node, disk.Class) })
	}
}

// String is equal for capacities that fit the same claims.
func (t *TemplateCapacity) String() string { return t.storage.String() }

// When a node has less storage than expected, the template keeps the lower size for initialRetry. Each further
// such node doubles that time, up to maxRetry.
const (
	initialRetry = time.Hour
	maxRetry     = 24 * time.Hour
)

// retryExpectedSize raises the template back to the expected size once that time is up, if a pending pod needs it.
// Otherwise a node group that looks too small for every pod would never get a node that could show it is not.
func (a *Allocator) retryExpectedSize(group NodeGroup, saved *checkpoint.NodeGroupStorage, template *TemplateCapacity, expected *nodeStorage) {
	if expected.String() == template.storage.String() {
		saved.Shortfall = nil
		return
	}
	created := lo.FindOrElse(group.Nodes, &corev1.Node{}, a.hasReported).CreationTimestamp.Time
	if last := saved.Shortfall; last == nil || created.After(last.Created) {
		length := initialRetry
		if last != nil {
			length = min(2*last.Length, maxRetry)
		}
		saved.Shortfall = &checkpoint.Shortfall{Created: created, Until: a.clock.Now.Add(length), Length: length}
	}
	if !a.clock.Passed(saved.Shortfall.Until) {
		return
	}
	for _, pod := range a.view.Unscheduled {
		if request := a.Request(pod); request.NeedsSpace() && request.NoScaleUp == nil && !template.storage.fits(request) && expected.fits(request) {
			template.observed, template.storage = template.storage, expected
			template.awaitingPublish = template.awaitingPublish || len(group.Nodes) > 0 && !a.hasReported(group.Nodes[0]) && a.withinPublishTimeout(group.Nodes[0])
			return
		}
	}
}

// hasReported reports whether we know how much storage the node has.
func (a *Allocator) hasReported(node *corev1.Node) bool {
	return a.saved.Totals[node.Name] != nil || len(a.provisionedDisks(node)) > 0
}

// expectedSizes returns the largest size that any source gives each pool. A size that the node group declares
// overrides them.
func expectedSizes(declared *declaration, sources ...map[Pool]int64) map[Pool]int64 {
	sizes := map[Pool]int64{}
	for _, source := range sources {
		for pool, size := range source {
			sizes[pool] = max(sizes[pool], size)
		}
	}
	maps.Copy(sizes, declared.sizes)
	return sizes
}

func bytesOfDisks(disks []checkpoint.Disk) int64 {
	return lo.SumBy(disks, func(disk checkpoint.Disk) int64 { return disk.Bytes })
}
