package scaleup

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
)

// solver holds all that one call of Solve changes, besides the snapshot.
type solver struct {
	placement *placement.Placement
	snapshot  *fit.Snapshot
	policy    *policy.ScaleUp
	expanders expander.Chain
	server    *expander.Server
	// refused is set once the server has chosen no node group.
	refused bool
	// timeLimit is that of the whole scale-up, and nodeGroupTime what one packing may take.
	timeLimit     *deadline.TimeLimit
	nodeGroupTime time.Duration
	// outOfTime is set once a time limit has ended the choosing.
	outOfTime bool
	random    *rand.Rand
	proposal  *Proposal

	nodeGroups        []*nodeGroup
	byID              map[string]*nodeGroup
	equivalenceGroups []*equivalenceGroup

	samples map[sampleKey]expander.Estimate

	// newNodes begins with those that have been committed. addedIn and usage count them too.
	newNodes []newNode
	addedIn  map[*placement.Zone]int
	usage    *quota.Usage
	// coreQuotas counts them too.
	coreQuotas quota.CoreQuotas
	placed     []placedPod
	// destinations are the placement's, and the new nodes of the node groups chosen so far.
	destinations fit.NodeList

	// The rest is for the price expander. tiers counts those that it has met, and inexact is set once the model may have misled it.
	searchSteps, tiers int
	inexact            bool
}

// searchSteps bounds the search for a mix, at a few tenths of a second.
const searchSteps = 20_000_000

// nodeGroup is a node group while solving.
type nodeGroup struct {
	*placement.NodeGroup
	// usable is set if the node group's nodes can be simulated. blocked says why it cannot scale up.
	usable  bool
	blocked *why.Reason
	size    quota.Size
	// equivalenceGroups are those that its template node can hold, in binpacking order. They have suitedPods pods.
	equivalenceGroups []*equivalenceGroup
	suitedPods        int

	added int
	// deallocated counts the VMs that a scale-up starts first, which hold their quota already.
	deallocated int
	// tier is the one in which the earlier expanders have left it to the price expander, counted from 1.
	tier int
	// capped is set once its scale-up, shared with the similar groups, is as large as allowed.
	capped bool
	// like is the first node group whose new nodes take just the same pods. likeInAnyDomain is the first that would, but for the
	// pods' spread and affinity.
	like, likeInAnyDomain *nodeGroup
	// estimateKey names what its last estimate was made from, and nodeKey what its nodes can hold.
	estimateKey estimateKey
	nodeKey     string
	// shortlistedWith is its last full estimate, which stands for as long as the sample shortlistedFor does.
	shortlistedFor  sampleKey
	shortlistedWith expander.Estimate
}

type newNode struct {
	fit   *fit.Node
	group *nodeGroup
	zone  *placement.Zone
}

type placedPod struct {
	pod  *demand.Pod
	of   *equivalenceGroup
	node *fit.Node
}

func newSolver(p *placement.Placement) *solver {
	s := &solver{
		placement: p, snapshot: p.Snapshot, policy: &p.State.Policy.ScaleUp, usage: p.State.UsageWithUpcoming(),
		proposal: &Proposal{Skipped: map[*placement.NodeGroup]*why.Reason{}, Limits: map[string]bool{}},
		// The seed makes a decision repeatable.
		random: rand.New(rand.NewPCG(uint64(p.State.Clock.Now.UnixNano()), 0)),
		byID:   map[string]*nodeGroup{}, addedIn: map[*placement.Zone]int{}, coreQuotas: quota.CoreQuotas{}, searchSteps: searchSteps,
		samples: map[sampleKey]expander.Estimate{},
	}
	for _, group := range p.NodeGroups {
		g := &nodeGroup{NodeGroup: group, usable: len(group.Zones) > 0, blocked: cmp.Or(group.Skipped, group.Blocked)}
		if g.usable {
			g.size = g.NodeSize()
		}
		if g.Deallocates && len(g.Quotas) > 0 {
			g.deallocated = max(lo.CountBy(g.Instances, func(i cloud.Instance) bool { return i.State == cloud.Deallocated })-len(g.NotWorthStarting()), 0)
		}
		s.nodeGroups, s.byID[g.ID] = append(s.nodeGroups, g), g
	}
	for _, node := range p.Destinations.Nodes() {
		s.destinations.Add(node)
	}
	for _, node := range p.Upcoming {
		if node.New {
			s.addNode(node.Zone, node.Fit)
		}
	}
	return s
}

// isOutOfTime is never true before a pod has been placed, so that every decision gets somewhere.
func (s *solver) isOutOfTime() bool {
	s.outOfTime = s.outOfTime || len(s.placed) > 0 && s.timeLimit.Reached()
	return s.outOfTime
}

// deferFrom leaves the equivalence groups from that one on to a later decision.
func (s *solver) deferFrom(first int) {
	for _, eq := range s.equivalenceGroups[first:] {
		s.proposal.Deferred = append(s.proposal.Deferred, eq.pods...)
	}
	s.equivalenceGroups = s.equivalenceGroups[:first]
}

// headroom returns how many more nodes the node group may get.
func (s *solver) headroom(g *nodeGroup) int {
	if g.blocked != nil || !g.usable || g.capped {
		return 0
	}
	headroom, _ := s.sharedHeadroom(g)
	if perScaleUp := s.policy.MaxNodesPerScaleUp; perScaleUp > 0 {
		headroom = min(headroom, perScaleUp-g.added)
	}
	return max(min(headroom, g.BelowMaximum()-g.added), 0)
}

// sharedBounds yields the limits that the node group's next node shares with those of other node groups.
func (s *solver) sharedBounds(g *nodeGroup, yield func(quota.Bound)) {
	if s.usage.Bounds(g.size, yield); g.added >= g.deallocated {
		s.coreQuotas.Bounds(g.Quotas, yield)
	}
}

// sharedHeadroom returns how many more nodes those limits allow, and the one that would be reached first.
func (s *solver) sharedHeadroom(g *nodeGroup) (headroom int, limit quota.Limit) {
	headroom = math.MaxInt32
	lower := func(bound quota.Bound, besides int) {
		if nodes := bound.Nodes() + besides; nodes < headroom {
			headroom, limit = nodes, bound.Limit
		}
	}
	s.usage.Bounds(g.size, func(bound quota.Bound) { lower(bound, 0) })
	s.coreQuotas.Bounds(g.Quotas, func(bound quota.Bound) { lower(bound, max(g.deallocated-g.added, 0)) })
	return headroom, limit
}

// price is 0 if it is unknown.
func (g *nodeGroup) price() cloud.Money { return lo.FromPtr(g.Price).PerHour }

func (g *nodeGroup) hasPodsLeft() bool {
	return slices.ContainsFunc(g.equivalenceGroups, func(eq *equivalenceGroup) bool { return !eq.done() })
}

// addNode counts a simulated node as part of the scale-up.
func (s *solver) addNode(zone *placement.Zone, node *fit.Node) {
	added := newNode{node, s.byID[zone.Group.ID], zone}
	s.newNodes = append(s.newNodes, added)
	s.count(added, 1)
}

func (s *solver) count(node newNode, n int) {
	g := node.group
	s.usage.Add(g.size, n)
	s.coreQuotas.Add(g.Quotas, max(g.added+n-g.deallocated, 0)-max(g.added-g.deallocated, 0))
	g.added += n
	s.addedIn[node.zone] += n
}

// zoneOf returns the zone of a new node, or nil for any other node.
func (s *solver) zoneOf(node *fit.Node) *placement.Zone {
	return lo.FindOrElse(s.newNodes, newNode{}, func(n newNode) bool { return n.fit == node }).zone
}

// placeNext puts the next of the equivalent pods on the node.
func (s *solver) placeNext(eq *equivalenceGroup, node *fit.Node) {
	pod := eq.pods[eq.next]
	s.snapshot.Place(pod.Pod, node)
	s.placed = append(s.placed, placedPod{pod, eq, node})
	eq.next++
}

// savepoint is a state of the solver to go back to.
type savepoint struct {
	snapshot                       fit.Savepoint
	placed, newNodes, destinations int
}

func (s *solver) savepoint() savepoint {
	return savepoint{s.snapshot.Savepoint(), len(s.placed), len(s.newNodes), len(s.destinations.Nodes())}
}

func (s *solver) rollback(to savepoint) {
	s.snapshot.Rollback(to.snapshot)
	for _, placed := range s.placed[to.placed:] {
		placed.of.next--
	}
	for _, node := range s.newNodes[to.newNodes:] {
		s.count(node, -1)
	}
	s.placed, s.newNodes = s.placed[:to.placed], s.newNodes[:to.newNodes]
	if to.destinations < len(s.destinations.Nodes()) {
		s.destinations.Truncate(to.destinations)
	}
}

// guardNodeGroup undoes the work and skips the node group if it panics.
func (s *solver) guardNodeGroup(g *nodeGroup, work func()) {
	before := s.savepoint()
	if reason := s.placement.Journal.Guard("group", g.ID, work); reason != nil {
		s.rollback(before)
		g.usable, g.blocked, g.equivalenceGroups, s.proposal.Skipped[g.NodeGroup] = false, reason, nil, reason
	}
}

// guardPods skips the equivalent pods if the work panics.
func (s *solver) guardPods(eq *equivalenceGroup, work func()) {
	if eq.skipped == nil {
		eq.skipped = s.placement.Journal.Guard("pod", eq.podName, work)
	}
}
