package report

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/cache"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/history"
	"tideline.internal/cluster-autoscaler/internal/report/render"
	"tideline.internal/cluster-autoscaler/internal/report/verdict"
)

// Record is what a reporter keeps for questions. It is safe for concurrent use.
type Record struct {
	// Plan is the latest one, or nil before the first.
	Plan    atomic.Pointer[plan.Plan]
	History history.Log
	// Verdict is nil except in a dry run.
	Verdict *verdict.Comparer

	// causes holds, by node, why the latest plan that deletes it does so.
	causes *cache.Expiring
}

// causeLifetime is far more than a node waits for its taint.
const causeLifetime = time.Hour

func newRecord(opts *options.Options) *Record {
	record := &Record{causes: cache.NewExpiring()}
	if opts.Loop.DryRun {
		record.Verdict = verdict.New(opts.Loop.ScanInterval, opts.Policy.ScaleUp.Expanders)
	}
	return record
}

func (r *Record) decided(ctx context.Context, decision *plan.Plan) {
	if r.Plan.Store(decision); r.Verdict != nil {
		return
	}
	for _, deletion := range decision.NodeDeletions {
		r.causes.Set(deletion.Node, render.DeletionCause(decision, deletion), causeLifetime)
	}
	for _, failure := range decision.FailedScaleUps {
		action := answer.Action{Time: decision.Time, Kind: answer.ScaleUp, Group: failure.Group, Cause: "an earlier scale-up was to bring " + render.Count(failure.Nodes, "node")}
		r.History.End(ctx, action, fmt.Errorf("%s: %s", failure.Code, failure.Message))
	}
	for _, notice := range decision.Notices {
		// The plan gives the node back to the scheduler, and only its notice says why.
		name, found := lo.Find(decision.Untaint, func(name string) bool { return strings.Contains(notice.Message, " "+name+":") })
		if notice.Reason == why.ScaleDownFailed && found {
			group := lo.FindOrElse(decision.Nodes, &plan.NodeOutcome{}, func(node *plan.NodeOutcome) bool { return node.Name == name }).Group
			action := answer.Action{Time: decision.Time, Kind: answer.RemoveNode, Group: group, Nodes: []string{name}, Cause: "its removal had begun earlier"}
			r.History.End(ctx, action, errors.New(notice.Message))
		}
	}
	for _, event := range decision.ReplacementEvents {
		action := answer.Action{Time: decision.Time, Kind: answer.ReplaceNodes, Nodes: event.Remove}
		action.Cause = fmt.Sprintf("with %s, the cluster costs %s an hour less", render.Added(event.Add), render.Money(event.SavesPerHour, lo.FromPtr(decision.Cost).Currency))
		if event.Reason == why.ReplacementStarted {
			r.History.Begin(action, false)
		} else {
			r.History.End(ctx, action, lo.Ternary(event.Reason == why.ReplacementFailed, errors.New(event.Cause), nil))
		}
	}
}

func (r *Record) increase(ctx context.Context, decision *plan.Plan, increase plan.Increase, outcome cloud.Outcome) {
	action := answer.Action{Time: decision.Time, Kind: answer.ScaleUp, Group: increase.Group, From: increase.From, To: increase.To, Cause: render.IncreaseCause(decision, increase)}
	var err error
	if outcome.Err != nil {
		err = outcome.Err
		if outcome.Added > 0 {
			err = fmt.Errorf("only %d of the nodes were added: %w", outcome.Added, err)
		}
	}
	r.History.End(ctx, action, err)
}

func (r *Record) removal(deletion plan.NodeDeletion) answer.Action {
	stored, _ := r.causes.Get(deletion.Node)
	cause, _ := stored.(string)
	kind := lo.Ternary(deletion.Deallocate, answer.DeallocateNode, answer.RemoveNode)
	return answer.Action{Time: time.Now(), Kind: kind, Group: deletion.Group, Nodes: []string{deletion.Node}, Cause: cause}
}

var instanceCauses = map[plan.DeletionCause]string{
	plan.Unregistered: "it did not become a node in time", plan.FailedToStart: "Azure failed to create it", plan.Evicted: "Azure had evicted or stopped it",
}

func (r *Record) instanceDeletion(ctx context.Context, deletion plan.InstanceDeletion, err error) {
	cause := instanceCauses[deletion.Cause]
	if deletion.Instance.Err != nil {
		cause += ": " + deletion.Instance.Err.Error()
	}
	name := lo.CoalesceOrEmpty(deletion.Instance.Hostname, deletion.Instance.Name)
	r.History.End(ctx, answer.Action{Time: time.Now(), Kind: answer.DeleteInstance, Group: deletion.Group, Nodes: []string{name}, Cause: cause}, err)
}
