package localstorage

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
)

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
	var created time.Time
	if i := slices.IndexFunc(group.Nodes, a.hasReported); i >= 0 {
		created = group.Nodes[i].CreationTimestamp.Time
	}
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

func bytesOfDisks(disks []checkpoint.Disk) (total int64) {
	for _, disk := range disks {
		total += disk.Bytes
	}
	return total
}
