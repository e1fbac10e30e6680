package scaleup

import (
	"slices"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// explainUnplaced says, for the pods that get no node, what stops each node group.
func (s *solver) explainUnplaced() {
	for _, eq := range s.equivalenceGroups {
		if eq.next == len(eq.pods) {
			continue
		}
		unplaced := Unplaced{Pods: eq.pods[eq.next:], Status: plan.NotTriggerScaleUp}
		for _, g := range s.nodeGroups {
			s.guardPods(eq, func() { unplaced.Groups = append(unplaced.Groups, s.explain(eq, g)) })
		}
		if unplaced.Reason = eq.skipped; len(s.nodeGroups) == 0 {
			unplaced.Reason = why.Because(why.NoGroups, "there are no node groups").WithFix("check --nodes and --node-group-auto-discovery")
		}
		// This limit only puts the pods off until the next decision.
		if i := slices.IndexFunc(unplaced.Groups, func(r plan.GroupReason) bool { return r.Code == why.MaxNodesPerScaleUp }); i >= 0 {
			unplaced.Status, unplaced.Reason = plan.NotConsidered, unplaced.Groups[i].Reason
		}
		s.proposal.Unplaced = append(s.proposal.Unplaced, unplaced)
	}
}

func (s *solver) explain(eq *equivalenceGroup, g *nodeGroup) plan.GroupReason {
	if !g.usable {
		return plan.GroupReason{Group: g.ID, Reason: g.blocked}
	}
	if reason := eq.unsuited[g]; reason != nil {
		return plan.GroupReason{Group: g.ID, Reason: reason}
	}
	pod := eq.pods[eq.next].Pod
	var rejected *fit.FilterStatus
	for _, zone := range g.Zones {
		if !eq.suits[zone] {
			continue
		}
		if rejected = s.placement.CheckNewNode(pod, zone); rejected == nil {
			break
		}
	}
	switch {
	case rejected != nil:
		return plan.GroupReason{Group: g.ID, Reason: reasonOf(rejected)}
	case s.headroom(g) > 0 && s.awaitsSingleNode(eq, g) != nil:
		return plan.GroupReason{Group: g.ID, Suits: true, Reason: s.awaitsSingleNode(eq, g)}
	case s.headroom(g) > 0 && g.LocalStorage.OneNodeAtATime(pod.LocalVolumes):
		return plan.GroupReason{Group: g.ID, Suits: true, Reason: s.snapshot.Storage().CheckTemplate(pod.LocalVolumes, g.LocalStorage, g.Zones[0].Template, true)}
	}
	return plan.GroupReason{Group: g.ID, Suits: true, Reason: s.whyNoHeadroom(g)}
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
		return why.Because(why.ExpanderRefused, "not chosen by the gRPC expander").WithFix("see why the server at --grpc-expander-url returns no option")
	}
	return why.Because(why.MaxNodesPerScaleUp, "max nodes per scale-up reached").WithFix("wait for the next loop iteration, or raise --max-nodes-per-scaleup")
}
