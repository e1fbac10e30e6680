// Package scaleup works out which new nodes the pods need that fit nowhere else, over all node
// groups and zones at once. Solving changes nothing, so it can be asked many times; only Commit does.
package scaleup

import (
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
)

// Proposal is a scale-up that could be made.
type Proposal struct {
	// NewNodes has the node group and zone of each node to add.
	NewNodes []*placement.Zone
	Placed   []Placed
	Unplaced []Unplaced
	// Deferred are the pods that there was no time for.
	Deferred []*demand.Pod
	// Skipped holds the node groups on which solving panicked.
	Skipped map[*placement.NodeGroup]*why.Reason

	// These are as in plan.Plan.
	Limits          map[string]bool
	PriorityNotices []why.Notice
	Dissimilar      []string
	// Explaining is how long it took to try the unplaced pods on the node groups that could not scale up.
	Explaining time.Duration
}

// Placed is a pod with its place: Node, or if that is nil, the entry NewNode of NewNodes.
type Placed struct {
	Pod     *demand.Pod
	Node    *fit.Node
	NewNode int
}

// Unplaced is equivalent pods that get no node, and why. The fields are as in plan.PodOutcome.
type Unplaced struct {
	Pods   []*demand.Pod
	Status plan.PodStatus
	Reason *why.Reason
	Groups []plan.GroupReason
}

// TimeLimits cut a scale-up short. The zero value has none, which is for pods that must all get their nodes at once.
type TimeLimits struct {
	Total        *deadline.TimeLimit
	PerNodeGroup time.Duration
}

// Solve proposes new nodes for the pods, on top of those that have been committed.
func Solve(p *placement.Placement, pods []*demand.Pod, attempts *workloadbackoff.Tracker, server *expander.Server, limits TimeLimits) *Proposal {
	if len(pods) == 0 {
		return &Proposal{}
	}
	defer p.Snapshot.Rollback(p.Snapshot.Savepoint())
	s := newSolver(p)
	start := s.savepoint()
	s.server, s.equivalenceGroups = server, groupByEquivalence(pods)
	s.timeLimit, s.nodeGroupTime = limits.Total, limits.PerNodeGroup
	s.matchNodeGroups(attempts)
	s.readExpanders()
	s.choose()
	if late := s.lateZones(start); len(late) > 0 && !s.isOutOfTime() {
		s.rollback(start)
		s.openZones(late)
		s.choose()
	}
	// This is timed for the metrics. No decision reads the real clock.
	began := time.Now()
	s.explainUnplaced()
	s.proposal.Explaining = time.Since(began)
	return s.propose(start, false)
}

// SolveMinimum proposes the nodes that bring every node group up to its minimum size.
func SolveMinimum(p *placement.Placement) *Proposal {
	defer p.Snapshot.Rollback(p.Snapshot.Savepoint())
	s := newSolver(p)
	start := s.savepoint()
	for _, g := range s.nodeGroups {
		s.guardNodeGroup(g, func() {
			for g.Size()+g.added < g.Min && s.headroom(g) > 0 {
				zone := g.EmptiestZones(s.addedIn)[0]
				s.addNode(zone, p.Simulate(zone))
			}
		})
	}
	return s.propose(start, true)
}

// propose returns what has been added and placed since the start.
func (s *solver) propose(start savepoint, keepEmpty bool) *Proposal {
	used, index := map[*fit.Node]bool{}, map[*fit.Node]int{}
	for _, placed := range s.placed {
		used[placed.node] = true
	}
	for _, node := range s.newNodes[start.newNodes:] {
		if keepEmpty || used[node.fit] {
			index[node.fit], s.proposal.NewNodes = len(s.proposal.NewNodes), append(s.proposal.NewNodes, node.zone)
		}
	}
	for _, placed := range s.placed {
		if i, isNew := index[placed.node]; isNew {
			s.proposal.Placed = append(s.proposal.Placed, Placed{Pod: placed.pod, NewNode: i})
		} else {
			s.proposal.Placed = append(s.proposal.Placed, Placed{Pod: placed.pod, Node: placed.node})
		}
	}
	return s.proposal
}

// Commit makes the proposal part of the placement, which must not have changed since it was solved.
func (proposal *Proposal) Commit(p *placement.Placement) {
	nodes := lo.Map(proposal.NewNodes, func(zone *placement.Zone, _ int) *fit.Node { return p.AddNewNode(zone) })
	for _, placed := range proposal.Placed {
		if placed.Node == nil {
			placed.Node = nodes[placed.NewNode]
		}
		p.Place(placed.Pod, placed.Node)
	}
	for _, unplaced := range proposal.Unplaced {
		for _, pod := range unplaced.Pods {
			outcome := pod.Outcome
			outcome.Status, outcome.Reason, outcome.Groups, outcome.Claims = unplaced.Status, unplaced.Reason, unplaced.Groups, pod.Claims()
		}
	}
	for _, pod := range proposal.Deferred {
		pod.Defer()
	}
	for g, reason := range proposal.Skipped {
		g.Exclude(reason)
	}
}
