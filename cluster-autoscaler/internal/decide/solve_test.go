package decide_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestSolvingChangesNothing(t *testing.T) {
	scaledUp := 0
	for seed := range uint64(100) {
		s := randomScene(t, seed)
		input := s.Observe()
		decide.UpToSolving(s.Decider.Cluster, input, s.Now, func(d *demand.Demand, p *placement.Placement, attempts *workloadbackoff.Tracker) {
			pods, _ := d.NeedingNodes(p.State, true)
			state := func() string {
				outcomes, err := json.Marshal(d.Outcomes)
				require.NoError(t, err)
				return fmt.Sprint(string(outcomes), p.Increases(), p.Reservations(), len(p.Snapshot.Nodes()))
			}
			before := state()
			first := scaleup.Solve(p, pods, attempts, nil, scaleup.TimeLimits{})
			require.Equal(t, before, state(), "seed %d", seed)

			scaleup.Solve(p, pods[:len(pods)/2], attempts, nil, scaleup.TimeLimits{})
			require.Equal(t, describe(first), describe(scaleup.Solve(p, pods, attempts, nil, scaleup.TimeLimits{})), "seed %d", seed)
			scaledUp += min(1, len(first.NewNodes))
		})
	}
	require.Greater(t, scaledUp, 30, "too few scenes need a node")
}

func describe(proposal *scaleup.Proposal) (lines []string) {
	for _, zone := range proposal.NewNodes {
		lines = append(lines, fmt.Sprintf("new node in %p", zone))
	}
	for _, placed := range proposal.Placed {
		lines = append(lines, fmt.Sprintf("%s on %p or new node %d", placed.Pod.Source.Name, placed.Node, placed.NewNode))
	}
	for _, unplaced := range proposal.Unplaced {
		lines = append(lines, fmt.Sprint(len(unplaced.Pods), unplaced.Status, unplaced.Reason, len(unplaced.Groups)))
	}
	return lines
}

func TestDemandThatIsNoPendingPodTakesTheSamePath(t *testing.T) {
	s := New(t)
	s.Group("pool", Cores(4)).Nodes(1)
	input := s.Observe()
	decide.UpToSolving(s.Decider.Cluster, input, s.Now, func(_ *demand.Demand, p *placement.Placement, attempts *workloadbackoff.Tracker) {
		var spare demand.Demand
		var trimmer cluster.Trimmer
		outcomes := make([]plan.PodOutcome, 3)
		for i := range outcomes {
			pod := trimmer.Pod(NewPod("spare", fmt.Sprint("spare-", i), s.Now, CPU("3")))
			spare.Add(p.Snapshot.Pending(pod), true, &outcomes[i])
		}
		p.FilterOutSchedulable(spare.Pods, nil)
		pods, _ := spare.NeedingNodes(p.State, true)
		scaleup.Solve(p, pods, attempts, nil, scaleup.TimeLimits{}).Commit(p)

		require.Equal(t, []plan.Increase{{Group: "pool", From: 1, To: 3, Max: input.Groups[0].Max, Pods: 2}}, p.Increases())
		require.Equal(t, plan.FitsExisting, outcomes[0].Status)
	})
}
