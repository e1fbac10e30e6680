package localstorage

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
)

// A node that has less than expected is believed for initialRetry. Each further one that agrees
// doubles that, up to maxRetry.
const (
	initialRetry = time.Hour
	maxRetry     = 24 * time.Hour
)

// retry raises the offer to what was expected, once the shortfall has been believed for long
// enough and a pod waits that only this would hold. Otherwise a group that is too small for
// every waiting pod would never get the node that could prove it wrong.
func (a *Allocator) retry(group NodeGroup, saved *checkpoint.NodeGroupStorage, template *TemplateCapacity, expected *space) {
	if expected.String() == template.space.String() {
		saved.Shortfall = nil
		return
	}
	var created time.Time
	if i := slices.IndexFunc(group.Nodes, a.sampled); i >= 0 {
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
		if request := a.Request(pod); request.NeedsSpace() && request.NoScaleUp == nil && !template.space.holds(request) && expected.holds(request) {
			template.proven, template.space = template.space, expected
			template.trying = template.trying || len(group.Nodes) > 0 && !a.sampled(group.Nodes[0]) && a.young(group.Nodes[0])
			return
		}
	}
}

// sampled reports whether the node has shown how much storage it has.
func (a *Allocator) sampled(node *corev1.Node) bool {
	return a.saved.Totals[node.Name] != nil || len(a.provisionedDisks(node)) > 0
}

// expectedSizes returns the most that each pool is said, or has been seen, to have. What the
// group declares is not exceeded.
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

// holds reports whether the space is large enough for the demand.
func (s *space) holds(request *Request) bool {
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
		left.take(c.class.pool, c.bytes)
	}
	return true
}

func bytesOfDisks(disks []checkpoint.Disk) (total int64) {
	for _, disk := range disks {
		total += disk.Bytes
	}
	return total
}
