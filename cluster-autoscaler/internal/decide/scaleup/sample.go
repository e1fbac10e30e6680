package scaleup

import (
	"math"
	"math/bits"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/decide/expander"
)

// Packing all pods once for each node group takes the one number times the other. So where both are large, a sample of the pods
// ranks the node groups, and only the best few get a full estimate.
const (
	sampleSize      = 200
	leastToSample   = 3 * sampleSize
	shortlistLength = 3
)

// sampleIfMany returns the outdated options in the order in which to estimate them. Those with a sampled estimate come last, best first.
func (s *solver) sampleIfMany(options []*expander.Option, outdated map[*expander.Option]outdatedOption) []*expander.Option {
	options = lo.Filter(options, func(o *expander.Option, _ int) bool { return lo.HasKey(outdated, o) })
	large := lo.Filter(options, func(o *expander.Option, _ int) bool { return outdated[o].pods >= leastToSample })
	// The gRPC expander is told the very pods that each node group would take.
	if s.expanders.UsesServer() || len(lo.UniqBy(large, func(o *expander.Option) estimateKey { return outdated[o].key })) <= shortlistLength {
		return options
	}
	for _, o := range large {
		s.guardNodeGroup(outdated[o].group, func() { o.Estimate = s.sampledEstimate(outdated[o].group, outdated[o].pods) })
	}
	sampled, others := lo.FilterReject(options, func(o *expander.Option, _ int) bool { return o.Sampled })
	s.expanders.Rank(sampled)
	return append(others, sampled...)
}

// sampleKey lets a sample stand for the node groups that differ only in their domains, until most of its pods have been placed.
type sampleKey struct {
	like               *nodeGroup
	log4Pods, maxNodes int
}

// sample is how some of a node group's pods have packed.
type sample struct {
	// nodes has the last one only in part. used is as usedBy returns it.
	nodes, used float64
	pods        int
	// priority is the highest of all the pods, and oldest their earliest creation.
	priority int32
	oldest   time.Time
}

// sampledEstimate returns the zero value if the node group takes none of the sample, which says nothing about the other pods.
func (s *solver) sampledEstimate(g *nodeGroup, pods int) expander.Estimate {
	key := sampleKey{g.likeInAnyDomain, bits.Len(uint(pods/leastToSample*2)) / 2, min(s.headroom(g), sampleSize)}
	if s.samples[key].nodes == 0 {
		s.samples[key] = s.packSample(g, pods)
	}
	packed := s.samples[key]
	if packed.nodes == 0 {
		return expander.Estimate{}
	}
	times := min(float64(pods)/sampleSize, float64(s.headroom(g))/packed.nodes)
	nodes := math.Ceil(times * packed.nodes)
	return expander.Estimate{
		Nodes: int(nodes), Pods: int(math.Round(times * float64(packed.pods))), Waste: 2 - times*packed.used/nodes,
		PodPriority: packed.priority, PodCreated: packed.oldest, Sampled: true,
	}
}

// packSample takes pods at even steps from the order of packing, so that each size has its share.
func (s *solver) packSample(g *nodeGroup, pods int) sample {
	packed := sample{priority: math.MinInt32, oldest: s.placement.State.Clock.Now}
	var parts []*equivalenceGroup
	passed := 0
	for _, eq := range g.equivalenceGroups {
		if eq.done() {
			continue
		}
		packed.priority, packed.oldest = max(packed.priority, eq.priority), lo.Earliest(packed.oldest, eq.oldest)
		taken := passed * sampleSize / pods
		if passed += len(eq.pods) - eq.next; passed*sampleSize/pods > taken {
			part := *eq
			part.pods = eq.pods[:eq.next+passed*sampleSize/pods-taken]
			parts = append(parts, &part)
		}
	}
	before := s.savepoint()
	defer s.rollback(before)
	s.newPacker([]*nodeGroup{g}, nil).pack(parts)
	if added := s.newNodes[before.newNodes:]; len(added) > 0 {
		// The other pods would fill the last node. Counting all of it would speak against large sizes.
		placed, last := s.placed[before.placed:], added[len(added)-1].fit
		onLast := float64(lo.CountBy(placed, func(pod placedPod) bool { return pod.node == last }))
		cpuShare, memoryShare := last.RequestedShares(0, 0)
		packed.nodes = float64(len(added)-1) + max(cpuShare, memoryShare, onLast/(onLast+float64(last.Free(corev1.ResourcePods))))
		packed.pods, packed.used = len(placed), g.usedBy(placed)
	}
	return packed
}
