package scaleup

import (
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// explainer says, for the pods that get no node, what stops each node group.
type explainer struct {
	*solver
	// shared holds the explanations that depend on nothing but the match.
	shared     map[*match][]plan.GroupReason
	noHeadroom map[*nodeGroup]*why.Reason
}

func (s *solver) explainUnplaced() {
	e := explainer{s, map[*match][]plan.GroupReason{}, map[*nodeGroup]*why.Reason{}}
	var unplaced []*equivalenceGroup
	for _, eq := range s.equivalenceGroups {
		switch {
		case eq.next == len(eq.pods):
		case s.outOfTime && slices.ContainsFunc(s.nodeGroups, func(g *nodeGroup) bool { return eq.suitsAnyZone(g) && s.headroom(g) > 0 }):
			s.proposal.Deferred = append(s.proposal.Deferred, eq.pods[eq.next:]...)
		default:
			unplaced, s.proposal.Unplaced = append(unplaced, eq), append(s.proposal.Unplaced, e.explainPods(eq))
		}
	}
	s.addFacts(unplaced)
}

func (e explainer) explainPods(eq *equivalenceGroup) Unplaced {
	unplaced := Unplaced{Pods: eq.pods[eq.next:], Status: plan.NotTriggerScaleUp}
	e.guardPods(eq, func() { unplaced.Groups = e.explainGroups(eq) })
	if unplaced.Reason = eq.skipped; len(e.nodeGroups) == 0 {
		unplaced.Reason = why.Because(why.NoGroups, "there are no node groups").WithFix("check --nodes and --node-group-auto-discovery")
	}
	// This limit only puts the pods off until the next decision.
	if i := slices.IndexFunc(unplaced.Groups, func(r plan.GroupReason) bool { return r.Suits && r.Code == why.MaxNodesPerScaleUp }); i >= 0 {
		unplaced.Status, unplaced.Reason = plan.NotConsidered, unplaced.Groups[i].Reason
	}
	return unplaced
}

func (e explainer) explainGroups(eq *equivalenceGroup) []plan.GroupReason {
	shareable := len(eq.domainKeys) == 0 && !eq.Class.SharesClaims() && eq.Restrictions == nil
	if reasons, known := e.shared[eq.match]; known && shareable {
		return reasons
	}
	rejections := map[*nodeGroup]*why.Reason{}
	reasons := lo.Map(e.nodeGroups, func(g *nodeGroup, _ int) plan.GroupReason {
		if reason := lo.Ternary(g.usable, eq.unsuited[g], g.blocked); reason != nil || !g.usable {
			return plan.GroupReason{Group: g.ID, Reason: reason}
		}
		if !lo.HasKey(rejections, g.like) {
			rejections[g.like] = e.checkNewNodes(eq, g)
		}
		if reason := rejections[g.like]; reason != nil {
			return plan.GroupReason{Group: g.ID, Reason: reason}
		}
		return plan.GroupReason{Group: g.ID, Suits: true, Reason: e.whyNoNode(eq, g)}
	})
	if shareable {
		e.shared[eq.match] = reasons
	}
	return reasons
}

// checkNewNodes says why other pods keep these off a new node in every zone that suits them, or returns nil.
func (s *solver) checkNewNodes(eq *equivalenceGroup, g *nodeGroup) (reason *why.Reason) {
	for _, zone := range g.Zones {
		if !eq.suits[zone] {
			continue
		}
		rejected := s.placement.CheckNewNode(eq.pods[eq.next].Pod, zone)
		if rejected == nil {
			return nil
		}
		reason = reasonOf(rejected)
	}
	return reason
}

// whyNoNode is for a node group whose new node could hold the pods.
func (e explainer) whyNoNode(eq *equivalenceGroup, g *nodeGroup) *why.Reason {
	volumes := eq.pods[eq.next].LocalVolumes
	switch {
	case e.awaitsSingleNode(eq, g) != nil && e.headroom(g) > 0:
		return e.awaitsSingleNode(eq, g)
	case g.LocalStorage.OneNodeAtATime(volumes) && e.headroom(g) > 0:
		return e.snapshot.Storage().CheckTemplate(volumes, g.LocalStorage, g.Zones[0].Template, true)
	case e.noHeadroom[g] == nil:
		e.noHeadroom[g] = e.whyNoHeadroom(g)
	}
	return e.noHeadroom[g]
}

func (s *solver) whyNoHeadroom(g *nodeGroup) *why.Reason {
	if g.blocked != nil {
		return g.blocked
	}
	if g.added >= g.BelowMaximum() {
		return why.Because(why.MaxSize, "max node group size reached").WithFix("raise the maximum of %d", g.Max)
	}
	if headroom, limit := s.sharedHeadroom(g); headroom == 0 {
		s.proposal.Limits[limit.Key()] = true
		return limit.Reached()
	}
	if s.refused && s.headroom(g) > 0 {
		return why.Because(why.ExpanderRefused, "not chosen by the gRPC expander").
			WithFix("make the server at --grpc-expander-url return an option, or take grpc out of --expander")
	}
	return why.Because(why.MaxNodesPerScaleUp, "max nodes per scale-up reached").WithFix("wait for the next loop iteration, or raise --max-nodes-per-scaleup")
}
