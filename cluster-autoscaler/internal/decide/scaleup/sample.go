package scaleup

import (
	"math"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// Packing all pods once for each node group takes the one number times the other. So where both are large, a sample of the pods
// ranks the node groups, and only the best few get a full estimate.
const (
	// maxPodsToPack is for all full estimates of one choice together. Below it, time matters less than a slightly better choice.
	maxPodsToPack   = 50_000
	sampleSize      = 200
	shortlistLength = 3
	// leastSampleNodes makes the sample larger for a node group with little headroom, since that is scaled down with the pods.
	leastSampleNodes = 5
	// sampleRenewals is how often a sample is taken as the pods are placed. The largest go first, so the rest keep changing.
	sampleRenewals = 8
)

// sampleIfMany returns the outdated options in the order in which to estimate them. Those with a sampled estimate come last, best first.
func (s *solver) sampleIfMany(options []*expander.Option, outdated map[*expander.Option]outdatedOption) []*expander.Option {
	options = lo.Filter(options, func(o *expander.Option, _ int) bool { return lo.HasKey(outdated, o) })
	large := lo.Filter(options, func(o *expander.Option, _ int) bool { return outdated[o].pods > sampleSize })
	unlike := lo.UniqBy(large, func(o *expander.Option) estimateKey { return outdated[o].key })
	isSmall := len(s.samples) == 0 && lo.SumBy(unlike, func(o *expander.Option) int { return outdated[o].pods }) <= maxPodsToPack
	// The gRPC expander is told the very pods that each node group would take.
	if isSmall || len(unlike) <= shortlistLength || s.expanders.UsesServer() {
		return options
	}
	for _, o := range large {
		s.guardNodeGroup(outdated[o].group, func() { o.Estimate = s.sampledEstimate(outdated[o]) })
	}
	sampled, others := lo.FilterReject(options, func(o *expander.Option, _ int) bool { return o.Sampled })
	s.expanders.Rank(sampled)
	return append(others, sampled...)
}

// sampleKey lets a sample stand for the node groups that differ only in their domains.
type sampleKey struct {
	like              *nodeGroup
	renewal, headroom int
	priority          int32
}

func (s *solver) sampleKeyOf(o outdatedOption) sampleKey {
	g := o.group
	return sampleKey{g.likeInAnyDomain, sampleRenewals * o.pods / (g.suitedPods + 1), min(s.headroom(g), g.suitedPods), o.key.priority}
}

// sampledEstimate returns the zero value if the node group takes none of the sample, which says nothing about the other pods.
func (s *solver) sampledEstimate(o outdatedOption) expander.Estimate {
	key := s.sampleKeyOf(o)
	if e := o.group.shortlistedWith; o.group.shortlistedFor == key {
		e.Sampled = true
		return e
	}
	if !s.samples[key].Sampled {
		s.samples[key] = s.packSample(o.group, o.pods)
	}
	return s.samples[key]
}

// packSample packs a share of the pods onto that share of the node group's headroom.
func (s *solver) packSample(g *nodeGroup, pods int) expander.Estimate {
	headroom := min(s.headroom(g), pods)
	maxNodes := min(max(headroom*sampleSize/pods, leastSampleNodes), headroom)
	size := pods * maxNodes / headroom
	parts, e := s.sampleOf(g, size, pods)

	before := s.savepoint()
	defer s.rollback(before)
	k := s.newPacker([]*nodeGroup{g}, nil)
	k.budget = min(k.budget, maxNodes)
	k.pack(parts)
	placed, added := s.placed[before.placed:], s.newNodes[before.newNodes:]
	if len(added) == 0 {
		return expander.Estimate{}
	}
	nodes, times := float64(headroom), float64(headroom)/float64(len(added))
	if len(added) < maxNodes || len(placed) == size {
		// The other pods would fill the last node. Counting all of it would speak against large sizes.
		times = float64(pods) / float64(size)
		nodes = math.Ceil(times * (float64(len(added)-1) + usedShare(added[len(added)-1].fit, placed)))
	}
	e.Nodes, e.Pods, e.Waste = int(nodes), int(math.Round(times*float64(len(placed)))), 2-times*g.usedBy(placed)/nodes
	return e
}

// sampleOf takes pods at even steps from the order of packing, so that each size has its share. The estimate has the priority and
// the age of all the pods.
func (s *solver) sampleOf(g *nodeGroup, size, pods int) (parts []*equivalenceGroup, e expander.Estimate) {
	e = expander.Estimate{PodPriority: math.MinInt32, PodCreated: s.placement.State.Clock.Now, Sampled: true}
	passed := 0
	for _, eq := range g.equivalenceGroups {
		if eq.done() {
			continue
		}
		e.PodPriority, e.PodCreated = max(e.PodPriority, eq.priority), lo.Earliest(e.PodCreated, eq.oldest)
		taken := passed * size / pods
		if passed += len(eq.pods) - eq.next; passed*size/pods > taken {
			part := *eq
			part.pods = eq.pods[:eq.next+passed*size/pods-taken]
			parts = append(parts, &part)
		}
	}
	return parts, e
}

// usedShare returns how full the node is of CPU, of memory or of pods, whichever is most.
func usedShare(node *fit.Node, placed []placedPod) float64 {
	pods := float64(lo.CountBy(placed, func(pod placedPod) bool { return pod.node == node }))
	cpuShare, memoryShare := node.RequestedShares(0, 0)
	return max(cpuShare, memoryShare, pods/(pods+float64(node.Free(corev1.ResourcePods))))
}
