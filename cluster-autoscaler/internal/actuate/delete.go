package actuate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cluster"
	"tideline.internal/cluster-autoscaler/internal/health"
	"tideline.internal/cluster-autoscaler/internal/scaledown"
)

const (
	// maxCohortWait is how long an empty node waits for the others that were tainted with it.
	maxCohortWait = 15 * time.Second
	// maxBusyWait is how long a delete is retried while Azure is busy or throttling.
	maxBusyWait = 5 * time.Minute
	busyRetry   = 5 * time.Second
)

// batcher gathers one group's deletes into few calls: Azure allows a scale set only a few
// writes a minute, and a pool only one at a time.
type batcher struct {
	actuator *Actuator
	group    string
	// expected counts the removals of empty nodes that have yet to get here.
	expected atomic.Int32
	// turn is held by the removal that makes the call for all.
	turn chan struct{}

	mu      sync.Mutex
	waiting []*request
}

type request struct {
	removal scaledown.Removal
	result  chan error
}

func (a *Actuator) batcherOf(group string) *batcher {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.batches == nil {
		a.batches = map[string]*batcher{}
	}
	if a.batches[group] == nil {
		a.batches[group] = &batcher{actuator: a, group: group, turn: make(chan struct{}, 1)}
	}
	return a.batches[group]
}

func (b *batcher) expect(soon bool) (arrived func()) {
	if !soon {
		return func() {}
	}
	b.expected.Add(1)
	return sync.OnceFunc(func() { b.expected.Add(-1) })
}

func (b *batcher) delete(ctx context.Context, removal scaledown.Removal, arrived func()) error {
	own := &request{removal, make(chan error, 1)}
	b.mu.Lock()
	b.waiting = append(b.waiting, own)
	b.mu.Unlock()
	arrived()

	select {
	case err := <-own.result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case b.turn <- struct{}{}:
	}
	defer func() { <-b.turn }()
	if len(own.result) > 0 {
		return <-own.result
	}
	end := time.Now().Add(maxCohortWait)
	sleep(ctx, b.actuator.Drain.BatchInterval)
	for b.expected.Load() > 0 && time.Now().Before(end) && sleep(ctx, 100*time.Millisecond) {
		continue
	}
	b.mu.Lock()
	requests := b.waiting
	b.waiting = nil
	b.mu.Unlock()
	b.send(ctx, requests)
	return <-own.result
}

// send answers every request. Each attempt checks each node once more, so that as little time as
// possible lies between the last look and the delete.
func (b *batcher) send(ctx context.Context, requests []*request) {
	a := b.actuator
	var err error
	for end := time.Now().Add(maxBusyWait); ; {
		var ids []string
		requests = slices.DeleteFunc(requests, func(r *request) bool {
			if err := a.lastLook(ctx, r.removal); err != nil {
				r.result <- err
				return true
			}
			ids = append(ids, r.removal.ProviderID)
			return false
		})
		if len(requests) == 0 {
			return
		}
		err = a.Cloud.Delete(ctx, b.group, ids)
		refusal, _ := errors.AsType[*cloud.Error](err)
		if refusal == nil || refusal.Class != cloud.Conflict && refusal.Class != cloud.Throttled {
			break
		}
		if pause := max(refusal.RetryAfter, busyRetry); time.Until(end) < pause || !sleep(ctx, pause) {
			break
		}
	}
	if cloud.ClassOf(err) == cloud.Unreachable {
		err = fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	} else if err != nil {
		err = fmt.Errorf("delete the machine: %w", err)
	}
	for _, r := range requests {
		r.result <- err
	}
}

func (a *Actuator) lastLook(ctx context.Context, removal scaledown.Removal) error {
	node, err := a.Client.CoreV1().Nodes().Get(ctx, removal.Node, metav1.GetOptions{})
	switch {
	case err != nil:
		return fmt.Errorf("read the node: %w", err)
	case cluster.FindTaint(node, cluster.DeletionTaint) == nil:
		return errors.New("someone has taken the taint off the node")
	case node.Annotations[cluster.ScaleDownDisabled] == "true":
		return errors.New("the node has been annotated " + cluster.ScaleDownDisabled)
	}
	pods, err := a.podsOn(ctx, removal.Node)
	if err != nil {
		return err
	}
	if _, stop := a.Recheck(removal, scaledown.BeforeDeletion, pods); stop != nil {
		return errors.New(stop.Message)
	}
	return ctx.Err()
}

// Discard deletes machines that have no node, and returns what went wrong, by group. They get no
// drain, so the API server is asked first: a stalled watch would make every new node look absent.
func (a *Actuator) Discard(ctx context.Context, strays []health.Stray) map[string]error {
	known := map[string]bool{}
	listErr := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return a.Client.CoreV1().Nodes().List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		node := object.(*corev1.Node)
		// The name counts too, in case the provider ID is missing or in a form that we do not know.
		known[cloud.Key(node.Spec.ProviderID)], known[strings.ToLower(node.Name)] = true, true
		return nil
	})
	delete(known, "")

	failures := map[string]error{}
	for len(strays) > 0 {
		group := strays[0].Group
		var batch []health.Stray
		var ids []string
		for ; len(strays) > 0 && strays[0].Group == group; strays = strays[1:] {
			if instance := strays[0].Instance; known[cloud.Key(instance.ProviderID)] || known[instance.Hostname] {
				failures[group] = fmt.Errorf("machine %s has a node after all", instance.Name)
			} else {
				batch, ids = append(batch, strays[0]), append(ids, instance.ProviderID)
			}
		}
		err := listErr
		if err == nil && len(ids) > 0 {
			err = a.Cloud.Delete(ctx, group, ids)
		}
		if a.Report.Discarded(ctx, batch, err); err != nil {
			failures[group] = err
		}
	}
	return failures
}
