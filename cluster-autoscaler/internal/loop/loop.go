// Package loop runs the iterations: observe, decide, act, report. It owns the checkpoint.
package loop

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/actuate"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
	"tideline.internal/cluster-autoscaler/internal/report/healthcheck"
)

// NodeGroupAPI is the optional custom resources. Neither method may wait for the API server.
type NodeGroupAPI interface {
	// Adjust narrows the node groups' bounds, and returns the keys of the provider IDs of the instances
	// that someone has asked to delete. It must not modify its argument, and is called concurrently.
	Adjust(groups []cloud.NodeGroup) ([]cloud.NodeGroup, map[string]bool)
	// Publish is given each iteration's plan, which is the same one while nothing changes, and the
	// groups before Adjust.
	Publish(groups []cloud.NodeGroup, decision *plan.Plan)
}

// Config is what a Loop works with.
type Config struct {
	Options *options.Options
	Cluster *decide.Cluster
	Queue   *cluster.Queue
	Cloud   cloud.Provider
	Client  kubernetes.Interface
	// Unlimited and SoftTaints are as in actuate.Config. Without the second, Client is used.
	Unlimited, SoftTaints kubernetes.Interface
	Report                *report.Reporter
	Liveness              *healthcheck.Liveness
	// The rest is optional. Statuses is given each iteration's plan, and must not wait for the API server.
	Statuses     interface{ Publish(*plan.Plan) }
	Expander     decide.AskExpander
	NodeGroupAPI NodeGroupAPI
	Snapshots    *debugsnapshot.Requests
}

// Loop scales one cluster.
type Loop struct {
	Config
	actuator *actuate.Actuator

	// mu guards Cluster and the two fields below, which the actuator uses between iterations.
	mu         sync.Mutex
	checkpoint *checkpoint.Checkpoint
	cache      decide.Cache

	plan *plan.Plan
	// published and explained are when the status and the pods' events were last written.
	published, explained time.Time
	publisher            publisher
}

// New returns a loop. The queue must already hold the whole cluster.
func New(config Config) *Loop {
	l := &Loop{Config: config, checkpoint: &checkpoint.Checkpoint{}, cache: decide.Cache{Expander: config.Expander}, publisher: publisher{report: config.Report}}
	l.actuator = actuate.New(actuate.Config{
		Client: config.Client, Unlimited: config.Unlimited, SoftTaints: cmp.Or(config.SoftTaints, config.Client), Cloud: config.Cloud, Report: config.Report,
		Drain: config.Options.Drain, NodePolicy: &config.Options.Policy.Nodes, State: sharedState{l},
	})
	return l
}

// Run iterates until ctx ends, and returns when nothing that it started writes any more.
// Node deletions are left as they are: the next leader finishes or undoes them.
func (l *Loop) Run(ctx context.Context) {
	defer l.publisher.running.Wait()
	defer l.actuator.Wait()
	l.Liveness.Awaiting("the status ConfigMap")
	l.restoreCheckpoint(ctx)
	for ctx.Err() == nil {
		start := time.Now()
		l.Liveness.Active()
		l.Report.Metrics.Began("main")
		again, err := l.runOnce(ctx)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Loop iteration failed")
			l.Report.Metrics.Failed("cloudProviderError")
		} else {
			l.Liveness.Succeeded()
			l.Report.Metrics.Began("mainSuccessful")
		}
		took := time.Since(start)
		l.Report.Metrics.Took("main", took)
		l.awaitNextIteration(ctx, again, took)
		l.Report.Metrics.Took("loopWait", time.Since(start)-took)
	}
}

// runOnce reports whether the next iteration should follow at once. Its error is a fault of all of Azure,
// after which it has still decided what it could.
func (l *Loop) runOnce(ctx context.Context) (again bool, err error) {
	start := time.Now()
	if err = l.Cloud.Refresh(ctx); err != nil {
		err = fmt.Errorf("read from Azure: %w", err)
	}
	l.Report.Metrics.Took("cloudProviderRefresh", time.Since(start))
	if ctx.Err() != nil {
		return false, ctx.Err()
	}

	l.Report.Metrics.Began("autoscaling", "scaleUp", "scaleDown")
	decision, fresh, priorityConfig := l.decide()
	if l.plan = decision; fresh {
		l.Report.Decided(ctx, decision, priorityConfig)
	}
	if l.Options.Loop.DryRun {
		l.Report.DryRun(ctx, decision)
		for _, increase := range decision.ScaleUp {
			l.update(func(c *checkpoint.Checkpoint) { c.ScaleUp.CancelAttempts(increase.Group, decision.Time) })
		}
		if len(decision.ReplacementEvents) > 0 {
			l.update(func(c *checkpoint.Checkpoint) { c.Consolidation.Started, c.Consolidation.Evicted = nil, nil })
		}
		return false, err
	}

	l.actuator.Apply(ctx, decision)
	if l.Statuses != nil {
		l.Statuses.Publish(decision)
	}
	if fresh || l.Options.Report.DuplicateEvents || time.Since(l.explained) >= time.Minute {
		l.Report.NotTriggerScaleUp(decision)
		l.explained = time.Now()
	}
	again = len(decision.ScaleUp) > 0
	acted := again || len(decision.NodeDeletions)+len(decision.FailedScaleUps)+len(decision.ReplacementEvents) > 0
	if acted || time.Since(l.published) >= l.publishInterval() || l.Report.Record.History.Unsaved() && !l.publisher.inDoubt() {
		l.publish(ctx)
	}
	return again, err
}

func (l *Loop) decide() (decision *plan.Plan, fresh bool, priorityConfig *corev1.ConfigMap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	input, groups := l.observe()
	now := time.Now()
	if request := l.Snapshots.Take(); request != nil {
		request <- debugsnapshot.Of(l.Cluster, input, l.checkpoint, now)
	}
	decision, l.checkpoint, fresh = l.cache.Decide(l.Cluster, input, l.checkpoint, now)
	if fresh {
		l.Cloud.WatchPower(l.Cluster.View.SilentInstances())
		l.Cloud.WatchNodes(lo.FilterMap(decision.Nodes, func(node *plan.NodeOutcome, _ int) (string, bool) {
			return node.Object.Spec.ProviderID, node.Group == ""
		}))
	}
	if decision.Limits[why.CoreQuota] {
		l.Cloud.WatchQuota()
	}
	if l.NodeGroupAPI != nil {
		l.NodeGroupAPI.Publish(groups, decision)
	}
	return decision, fresh, l.Cluster.View.ConfigMaps[cluster.Key{Namespace: l.Options.Kube.Namespace, Name: wellknown.PriorityConfigMap}]
}

// observe brings the view up to date, and returns the node groups also as Azure has them. The caller holds mu.
func (l *Loop) observe() (input decide.Input, groups []cloud.NodeGroup) {
	// In the other order, a deletion could end in between and look abandoned.
	input.Deleting = l.actuator.Deleting()
	groups = l.Cloud.NodeGroups()
	l.Cluster.Apply(l.Queue.Take())
	if input.Groups = groups; l.NodeGroupAPI != nil {
		input.Groups, input.Requested = l.NodeGroupAPI.Adjust(groups)
	}
	return input, groups
}

// minPause keeps a stream of pending pods from turning into a stream of iterations.
const minPause = 250 * time.Millisecond

// awaitNextIteration returns after the scan interval or, with frequent loops, as soon as there is news.
func (l *Loop) awaitNextIteration(ctx context.Context, again bool, lastIteration time.Duration) {
	interval := l.publishInterval()
	var podPending, cloudChanged, actuatorChanged <-chan struct{}
	if l.Options.Loop.Frequent {
		if again {
			interval = 0
		} else if l.plan != nil && !l.plan.ValidUntil.IsZero() {
			interval = min(interval, time.Until(l.plan.ValidUntil))
		}
		pause := min(max(minPause, min(lastIteration, time.Second)), l.Options.Loop.ScanInterval)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		interval -= pause
		podPending, cloudChanged, actuatorChanged = l.Queue.PodPending(), l.Cloud.Changed(), l.actuator.Changed()
	}
	select {
	case <-time.After(interval):
	case <-podPending:
	case <-cloudChanged:
	case <-actuatorChanged:
	case <-l.Snapshots.Waiting():
	case <-ctx.Done():
	}
}
