package demand

import (
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// NewPlaceholder returns a pod that needs room although it does not exist. It is never evicted, and gets no event.
// workload says to people what it stands for.
func NewPlaceholder(snapshot *fit.Snapshot, source *cluster.Pod, workload string) *Pod {
	outcome := &plan.PodOutcome{Namespace: source.Namespace, Name: source.Name, Workload: workload, Status: plan.NotConsidered, Source: source}
	return &Pod{Pod: snapshot.Placeholder(source), Workload: WorkloadOf(source), Outcome: outcome}
}
