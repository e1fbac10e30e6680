package actuate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	// maxBatchWait is how long an empty node waits for the others that were tainted with it.
	maxBatchWait = 15 * time.Second
	// maxBusyWait is how long a delete is retried while Azure is busy or throttling.
	maxBusyWait = 5 * time.Minute
)

// batcher gathers one node group's deletes into few calls: Azure allows a scale set only a few
// writes a minute, and a pool only one at a time.
type batcher struct {
	actuator *Actuator
	batchKey
	// expected counts the deletions of empty nodes that have yet to get here.
	expected atomic.Int32
	// turn is held by the deletion that makes the call for all.
	turn chan struct{}

	mu      sync.Mutex
	waiting []*request
}

// batchKey is what the deletions of one call have in common.
type batchKey struct {
	group      string
	deallocate bool
}

type request struct {
	deletion plan.NodeDeletion
	result   chan error
}

func (a *Actuator) batcherOf(deletion plan.NodeDeletion) *batcher {
	key := batchKey{deletion.Group, deletion.Deallocate}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.batchers[key] == nil {
		a.batchers[key] = &batcher{actuator: a, batchKey: key, turn: make(chan struct{}, 1)}
	}
	return a.batchers[key]
}

func (b *batcher) expect(soon bool) (arrived func()) {
	if !soon {
		return func() {}
	}
	b.expected.Add(1)
	return sync.OnceFunc(func() { b.expected.Add(-1) })
}

func (b *batcher) delete(ctx context.Context, deletion plan.NodeDeletion, arrived func()) error {
	own := &request{deletion, make(chan error, 1)}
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
	end := time.Now().Add(maxBatchWait)
	sleep(ctx, b.actuator.Drain.BatchInterval)
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Until(end), true, func(context.Context) (bool, error) {
		return b.expected.Load() == 0, nil
	})
	b.mu.Lock()
	requests := b.waiting
	b.waiting = nil
	b.mu.Unlock()
	b.send(ctx, requests)
	return <-own.result
}

// send answers every request. Each attempt makes the final check anew.
func (b *batcher) send(ctx context.Context, requests []*request) {
	a := b.actuator
	var err error
	for end := time.Now().Add(maxBusyWait); ; {
		var ids []string
		deletions := map[string]plan.NodeDeletion{}
		for _, r := range requests {
			ids, deletions[cloud.Key(r.deletion.ProviderID)] = append(ids, r.deletion.ProviderID), r.deletion
		}
		var kept map[string]error
		kept, err = a.deleteChecked(ctx, b.batchKey, ids, func(ctx context.Context, keys []string) map[string]error {
			return a.finalCheck(ctx, lo.Map(keys, func(key string, _ int) plan.NodeDeletion { return deletions[key] }))
		})
		requests = slices.DeleteFunc(requests, func(r *request) bool {
			objection := kept[cloud.Key(r.deletion.ProviderID)]
			if objection != nil {
				r.result <- objection
			}
			return objection != nil
		})
		if len(requests) == 0 || !cloud.AwaitRetry(ctx, err, end) {
			break
		}
	}
	if cloud.ClassOf(err) == cloud.Unreachable {
		err = fmt.Errorf("%w: %w", errUnconfirmed, err)
	} else if err != nil {
		err = fmt.Errorf("%s the instance: %w", lo.Ternary(b.deallocate, "deallocate", "delete"), err)
	}
	for _, r := range requests {
		r.result <- err
	}
}

// deleteChecked deletes the instances that check has nothing against at the last moment, and
// returns what it had against the others. Both go by the keys of the provider IDs.
func (a *Actuator) deleteChecked(ctx context.Context, batch batchKey, ids []string, check func(context.Context, []string) map[string]error) (map[string]error, error) {
	// The provider may check again in the background, after this has returned.
	var mu sync.Mutex
	kept := map[string]error{}
	send := lo.Ternary(batch.deallocate, a.Cloud.DeallocateInstances, a.Cloud.DeleteInstances)
	err := send(ctx, batch.group, ids, func(ctx context.Context, ids []string) []string {
		objections := check(ctx, lo.Map(ids, func(id string, _ int) string { return cloud.Key(id) }))
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(kept, objections)
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return objections[cloud.Key(id)] != nil })
	})
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(kept), err
}
