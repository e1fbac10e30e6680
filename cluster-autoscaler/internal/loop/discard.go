package loop

import (
	"context"
	"maps"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// startDiscards deletes machines that have no node. Each group has one call under way at most, and
// no pass waits for it.
func (l *Loop) startDiscards(ctx context.Context, strays []plan.InstanceDeletion) {
	byGroup := map[string][]plan.InstanceDeletion{}
	for _, stray := range strays {
		if _, busy := l.discarding.Load(stray.Group); !busy {
			byGroup[stray.Group] = append(byGroup[stray.Group], stray)
		}
	}
	if len(byGroup) == 0 {
		return
	}
	// The budget that they use is stored first, or each crash would renew it.
	l.publish(ctx)
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		l.discarding.Store(group, true)
		l.background.Go(func() {
			if !l.actuator.DeleteInstances(ctx, group, byGroup[group]) {
				l.remember(func(m *checkpoint.Checkpoint) { m.RecordInstanceDeletionFailed(group, time.Now()) })
			}
			l.discarding.Delete(group)
			l.wake()
		})
	}
}
