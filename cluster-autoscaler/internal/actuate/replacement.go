package actuate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// viewPoll is for waits that ask nothing of the API server.
const viewPoll = 500 * time.Millisecond

// awaitTurn holds a tainted node of a replacement back until those before it have been dealt with. It reports whether to go on.
func (a *Actuator) awaitTurn(ctx context.Context, deletion plan.NodeDeletion) bool {
	for {
		deleting := a.Deleting()
		if !slices.ContainsFunc(deletion.After, func(node string) bool { return lo.HasKey(deleting, node) }) {
			return ctx.Err() == nil
		}
		if !sleep(ctx, viewPoll) {
			return false
		}
	}
}

// recheck returns the node's pods, and those of them to evict. A node of a replacement waits for a PodDisruptionBudget,
// since the node before it has usually just spent that.
func (a *Actuator) recheck(ctx context.Context, deletion plan.NodeDeletion) (pods, evict []*cluster.Pod, err error) {
	for deadline := time.Now().Add(a.Drain.MaxEvictionTime); ; {
		if pods, err = a.podsOn(ctx, deletion.Node); err != nil {
			return nil, nil, err
		}
		evict, stop := a.State.Recheck(deletion, pods)
		switch {
		case stop == nil:
			return pods, evict, nil
		case deletion.Replacement == "" || stop.Code != why.BlockedByDisruptionBudget || time.Now().After(deadline):
			return nil, nil, aborted{stop}
		case !sleep(ctx, evictionRetry):
			return nil, nil, ctx.Err()
		}
	}
}

// evictUnlessLast waits, as if under a PodDisruptionBudget, while the pod is the last ready one of its controller.
func (a *Actuator) evictUnlessLast(ctx context.Context, pod *cluster.Pod, graceCap int, deadline time.Time) error {
	for !a.reserveEviction(pod) {
		if time.Now().After(deadline) || !sleep(ctx, viewPoll) {
			return fmt.Errorf("it is the last ready pod of %s", pod.Workload())
		}
	}
	err := a.evict(ctx, pod, graceCap)
	// After any other error, the pod may have been evicted.
	if apierrors.IsTooManyRequests(err) {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.evicted, pod.UID)
	}
	return err
}

// reserveEviction counts the pod as gone, unless its controller would have no ready pod left. The watch shows an eviction too
// late for the next one to go by.
func (a *Actuator) reserveEviction(pod *cluster.Pod) bool {
	ready := a.State.ReadyReplicas(pod)
	a.mu.Lock()
	defer a.mu.Unlock()
	if pod.IsReady() && pod.Controller() != nil && !pod.IsSafeToEvict() &&
		!slices.ContainsFunc(ready, func(uid types.UID) bool { return uid != pod.UID && !lo.HasKey(a.evicted, uid) }) {
		return false
	}
	maps.DeleteFunc(a.evicted, func(_ types.UID, at time.Time) bool { return time.Since(at) > watchLag })
	a.evicted[pod.UID] = time.Now()
	return true
}

// watchLag is far more than the watch takes to show an eviction.
const watchLag = 10 * time.Minute
