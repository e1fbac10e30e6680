package plan

import (
	"context"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
)

// Try is `plan --snapshot --add` within the running autoscaler. It decides on a copy of the cluster, and does not ask the gRPC expander.
func Try(ctx context.Context, snapshot *debugsnapshot.Snapshot, change *manifest.Change, maxPods int) (_ *plan.Plan, notes []string, err error) {
	s := &session{warned: map[string]bool{}, queue: cluster.NewQueue(), change: change, note: func(message string) { notes = append(notes, message) }}
	profile, err := fit.ParseProfile(snapshot.SchedulerConfig)
	if err == nil {
		err = s.replay(ctx, snapshot, profile)
	}
	if err != nil {
		return nil, nil, err
	}
	s.input.Immediate = true
	decision, err := s.decideChanged(nil, maxPods)
	return decision, notes, err
}
