package scaledown

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// recoverDeletions deals with nodes that carry the deletion taint although no deletion is running. One of
// ours is taken up again, since Azure may already be deleting the instance and the node must not
// be opened to pods on a stale read. Anything else is undone.
func (p *planner) recoverDeletions() {
	for _, node := range p.state.Nodes {
		// Until a deallocated node is seen to be down, only the taint keeps the scheduler from using it.
		if node.LeftoverTaint && (!node.Off() || !node.Running()) {
			p.result.Untaint = append(p.result.Untaint, node.Object.Name)
		}
		if _, running := p.input.Deleting[node.Object.Name]; running || !node.ToBeDeleted || node.Group == nil || node.Group.Err != nil || node.State == plan.Deleting {
			continue
		}
		began, failure := cluster.TaintTime(node.Object, wellknown.ToBeDeletedTaint), node.Group.DeleteFailure
		deletion := p.deletionOf(node, !p.drains.IsDraining(node))
		isItsInstance := func(id string) bool { return cloud.Key(id) == cloud.Key(deletion.ProviderID) }
		switch {
		case failure != nil && !failure.At.Before(began) && slices.ContainsFunc(failure.ProviderIDs, isItsInstance):
			if _, known := p.saved.Failed[deletion.Node]; !known {
				p.saved.RecordDeletionFailed(deletion.Node, deletion.Group, false, p.state.Clock.Now)
				p.journal.Warn(why.ScaleDownFailed, "Azure failed to delete node %s: %s", deletion.Node, failure.Err)
			}
			p.result.Untaint = append(p.result.Untaint, deletion.Node)
		case node.Object.Annotations[wellknown.DeletionAnnotation] == "", node.Instance.Created.After(began.Add(time.Second)), !p.saved.Failed[deletion.Node].Before(began):
			p.result.Untaint = append(p.result.Untaint, deletion.Node)
		default:
			deletion.Resumed = true
			p.result.NodeDeletions = append(p.result.NodeDeletions, deletion)
		}
	}
}

func (p *planner) deletionOf(node *clusterstate.Node, empty bool) plan.NodeDeletion {
	return DeletionOf(p.snapshot, node, empty, p.input.Requested[cloud.Key(node.Instance.ProviderID)])
}

// DeletionOf returns the deletion of a node in a node group.
func DeletionOf(snapshot *fit.Snapshot, node *clusterstate.Node, empty, requested bool) plan.NodeDeletion {
	return plan.NodeDeletion{
		Node: node.Object.Name, Group: node.Group.ID, ProviderID: node.Instance.ProviderID, VMID: node.Instance.VMID,
		Empty: empty, Unready: node.State != plan.Ready, NotReady: !node.Running(), Requested: requested,
		DeviceDrivers: snapshot.Devices().Layout(node.Object.Name).Drivers(),
		// A node that a restart did not mend would be started for every scale-up, and fail it.
		Deallocate: node.Group.Deallocates && !requested && !node.FailedToRestart(),
	}
}

// startDeletions starts the deletions whose time has come, as far as there are slots.
func (p *planner) startDeletions(unneeded []*candidate) {
	policy := &p.state.Policy.ScaleDown
	if !policy.DelaysPerGroup {
		p.result.Cooldown = p.cooldown("")
	}
	slots, drainSlots := policy.MaxParallelism, policy.MaxDrainParallelism
	take := func(deletion plan.NodeDeletion) {
		if slots--; !deletion.Empty {
			drainSlots--
		}
	}
	for _, deletion := range p.input.Deleting {
		take(deletion)
	}
	for _, deletion := range p.result.NodeDeletions {
		take(deletion)
	}
	for _, c := range unneeded {
		inVain := p.addedInVain(c)
		if c.outcome.Reason = p.waitsFor(c); inVain != nil {
			c.outcome.Reason = nil
		}
		switch {
		case c.outcome.Reason != nil:
		case slots <= 0:
			c.outcome.Reason = why.Because(why.Parallelism, "it waits for other removals").WithFix("raise --max-scale-down-parallelism")
		case drainSlots <= 0 && !c.pods.Empty():
			c.outcome.Reason = why.Because(why.Parallelism, "it waits for other drains").WithFix("raise --max-drain-parallelism")
		default:
			deletion := p.deletionOf(c.Node, c.pods.Empty())
			for _, m := range c.moves {
				if m.to != nil {
					deletion.Destinations = lo.Assign(deletion.Destinations, map[types.UID]string{m.pod: m.to.Name()})
				}
			}
			p.result.NodeDeletions = append(p.result.NodeDeletions, deletion)
			if take(deletion); inVain != nil {
				inVain.Nodes--
			}
		}
	}
}

// addedInVain returns the increase that the node is to be given back from, without any timer or delay, or nil.
func (p *planner) addedInVain(c *candidate) *checkpoint.RequestIncrease {
	if !c.pods.Empty() || c.Group.Err != nil || p.input.Batching {
		return nil
	}
	return lo.FindOrElse(p.input.GiveBack, nil, func(increase *checkpoint.RequestIncrease) bool {
		return increase.Group == c.Group.ID && increase.Nodes > 0 && c.Arrived.After(increase.After)
	})
}

// SoftTaints steers new pods away from unneeded nodes, and from those that are leaving for another reason. Removing a taint
// comes first, because a wrong one does harm and a missing one does not.
func (r *Result) SoftTaints(state *clusterstate.State, leaving []string) (add, remove []string) {
	limit := state.Policy.ScaleDown.MaxSoftTaints
	for i, node := range state.Nodes {
		if node.Group == nil || node.Group.LeftAlone() || node.ToBeDeleted || node.LeftoverTaint || node.State == plan.Deleting || r.Nodes[i].Reason == outOfTime {
			continue
		}
		outcome := r.Nodes[i]
		tainted, wanted := cluster.FindTaint(node.Object, wellknown.DeletionCandidateTaint) != nil, (outcome.Unneeded() || slices.Contains(leaving, outcome.Name)) && limit > 0
		if tainted && !wanted {
			remove = append(remove, outcome.Name)
		} else if wanted && !tainted && outcome.Reason != nil {
			add = append(add, outcome.Name)
		}
	}
	if limit > 0 {
		remove = remove[:min(len(remove), limit)]
		add = add[:min(len(add), limit-len(remove))]
	}
	return add, remove
}
