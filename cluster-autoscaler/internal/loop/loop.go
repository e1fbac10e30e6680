// Package loop runs the passes: observe, decide, act.
package loop

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/actuate"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
)

// NodeGroupAPI is the optional custom resources. Neither method may wait for the API server.
type NodeGroupAPI interface {
	// Adjust narrows the groups' bounds, and returns the keys of the provider IDs of the machines
	// that someone wants removed. It must not modify its argument, and is called concurrently.
	Adjust(groups []cloud.NodeGroup) ([]cloud.NodeGroup, map[string]bool)
	// Publish is given each pass's plan, which is the same one while nothing changes, and the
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
	// Unlimited is a client without a rate limit, for the last look at nodes.
	Unlimited kubernetes.Interface
	Report    *report.Reporter
	Liveness  *report.Liveness
	// NodeGroupAPI and Dumps are optional.
	NodeGroupAPI NodeGroupAPI
	Snapshots    *debugsnapshot.Requests
}

// Loop scales one cluster.
type Loop struct {
	Config
	actuator *actuate.Actuator
	// background holds the increases, the removals and the soft tainting, which no pass waits for.
	background sync.WaitGroup
	marking    sync.Mutex
	// discarding holds the groups whose machines without a node are being deleted.
	discarding sync.Map
	// ended signals that background work has ended.
	ended chan struct{}

	// mu guards the Decider and running, which removals use to check themselves again.
	mu         sync.Mutex
	checkpoint *checkpoint.Checkpoint
	cache      decide.Cache
	running    map[string]plan.NodeDeletion
	// growing holds the scale sets and pools whose increase Azure has not answered. mu guards it too.
	growing map[string]bool

	plan *plan.Plan
	// published and explained are when the status and the pods' events were last written.
	published, explained time.Time
}

// New returns a loop. The queue must already hold the whole cluster.
func New(config Config) *Loop {
	l := &Loop{Config: config, checkpoint: &checkpoint.Checkpoint{}, running: map[string]plan.NodeDeletion{}, growing: map[string]bool{}, ended: make(chan struct{}, 1)}
	l.actuator = &actuate.Actuator{
		Client: config.Client, Unlimited: config.Unlimited, Cloud: config.Cloud, Drain: config.Options.Drain, Report: config.Report, Rechecker: latest{l},
	}
	return l
}

// Run makes passes until ctx ends, and returns when nothing that it started writes any more.
// Removals are left as they are: the next leader finishes or undoes them.
func (l *Loop) Run(ctx context.Context) {
	defer l.background.Wait()
	l.Liveness.Awaiting("the status ConfigMap")
	l.restoreCheckpoint(ctx)
	for ctx.Err() == nil {
		start := time.Now()
		l.Liveness.Active()
		l.Report.Metrics.Began("main")
		again, err := l.runOnce(ctx)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Pass failed")
			l.Report.Metrics.Failed("cloudProviderError")
		} else {
			l.Liveness.Succeeded()
			l.Report.Metrics.Began("mainSuccessful")
		}
		took := time.Since(start)
		l.Report.Metrics.Took("main", took)
		l.wait(ctx, again, took)
		l.Report.Metrics.Took("loopWait", time.Since(start)-took)
	}
}

// restoreCheckpoint takes over the last leader's timers. It insists on an answer, since deciding without
// them could buy again or cut a delay short.
func (l *Loop) restoreCheckpoint(ctx context.Context) {
	logger := klog.FromContext(ctx)
	for l.Options.Report.WriteStatus && ctx.Err() == nil {
		object, err := report.FetchStatus(ctx, l.Client, l.Options)
		if err != nil {
			logger.Error(err, "Could not read the status ConfigMap; trying again")
			l.pause(ctx, time.Second)
			continue
		}
		if memory, err := checkpoint.Load(object, time.Now()); err != nil {
			logger.Error(err, "Timers start over")
		} else if memory != nil {
			l.remember(func(m *checkpoint.Checkpoint) { *m = *memory })
		}
		if err := l.Report.WriteStatus(ctx, nil, nil); err != nil {
			logger.Error(err, "Could not write the status")
		}
		return
	}
}

// runOnce reports whether the next one should follow at once. Its error is a fault of all of Azure,
// after which it has still decided what it could.
func (l *Loop) runOnce(ctx context.Context) (again bool, err error) {
	metrics, start := l.Report.Metrics, time.Now()
	if err = l.Cloud.Refresh(ctx); err != nil {
		err = fmt.Errorf("read from Azure: %w", err)
	}
	metrics.Took("cloudProviderRefresh", time.Since(start))
	if ctx.Err() != nil {
		return false, ctx.Err()
	}

	metrics.Began("autoscaling", "scaleUp", "scaleDown")
	decision, fresh, priorityConfig := l.decide()
	if l.plan = decision; fresh {
		l.Report.Decided(ctx, decision, priorityConfig)
	}
	if l.Options.Loop.DryRun {
		l.pretend(ctx, decision)
		return false, err
	}

	l.act(ctx, decision)
	if fresh || l.Options.Report.DuplicateEvents || time.Since(l.explained) >= time.Minute {
		l.Report.NotTriggerScaleUp(decision)
		l.explained = time.Now()
	}
	again = len(decision.ScaleUp) > 0
	if again || len(decision.NodeDeletions)+len(decision.FailedScaleUps) > 0 || time.Since(l.published) >= l.Options.Loop.ScanInterval {
		l.publish(ctx)
	}
	return again, err
}

func (l *Loop) decide() (decision *plan.Plan, fresh bool, priorityConfig *corev1.ConfigMap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Read under the lock, or a removal could end in between and look abandoned.
	groups := l.Cloud.NodeGroups()
	input, now := l.observe(groups), time.Now()
	if request := l.Snapshots.Take(); request != nil {
		request <- debugsnapshot.Of(l.Cluster, input, l.checkpoint, now)
	}
	decision, l.checkpoint, fresh = l.cache.Decide(l.Cluster, input, l.checkpoint, now)
	if l.NodeGroupAPI != nil {
		l.NodeGroupAPI.Publish(groups, decision)
	}
	return decision, fresh, l.Cluster.View.ConfigMaps[cluster.Key{Namespace: l.Options.Kube.Namespace, Name: wellknown.PriorityConfigMap}]
}

// observe brings the view up to date. The caller holds mu.
func (l *Loop) observe(groups []cloud.NodeGroup) decide.Input {
	l.Cluster.Apply(l.Queue.Take())
	input := decide.Input{Groups: groups, Deleting: maps.Clone(l.running)}
	if l.NodeGroupAPI != nil {
		input.Groups, input.Requested = l.NodeGroupAPI.Adjust(groups)
	}
	return input
}

func (l *Loop) remember(change func(*checkpoint.Checkpoint)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record(change)
}

func (l *Loop) publish(ctx context.Context) {
	if !l.Options.Report.WriteStatus {
		return
	}
	l.mu.Lock()
	memory := l.checkpoint
	l.mu.Unlock()
	if err := l.Report.WriteStatus(ctx, l.plan, memory); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not write the status")
		l.Report.Metrics.Failed("apiCallError")
	}
	l.published = time.Now()
}

// minPause keeps a stream of pending pods from turning into a stream of passes.
const minPause = 250 * time.Millisecond

// wait returns after the scan interval or, with frequent loops, as soon as there is news.
func (l *Loop) wait(ctx context.Context, again bool, lastIteration time.Duration) {
	interval := l.Options.Loop.ScanInterval
	var podWaiting, operationEnded, removalEnded <-chan struct{}
	if l.Options.Loop.Frequent {
		if again {
			interval = 0
		} else if l.plan != nil && !l.plan.ValidUntil.IsZero() {
			interval = min(interval, time.Until(l.plan.ValidUntil))
		}
		pause := min(max(minPause, min(lastIteration, time.Second)), l.Options.Loop.ScanInterval)
		l.pause(ctx, pause)
		interval -= pause
		podWaiting, operationEnded, removalEnded = l.Queue.PodPending(), l.Cloud.Changed(), l.ended
	}
	timer := time.NewTimer(interval)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-podWaiting:
	case <-operationEnded:
	case <-removalEnded:
	case <-l.Snapshots.Waiting():
	case <-ctx.Done():
	}
}

func (l *Loop) pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// record is remember for a caller that holds mu.
func (l *Loop) record(change func(*checkpoint.Checkpoint)) {
	l.checkpoint = l.checkpoint.Clone()
	change(l.checkpoint)
}
