package loop

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/actuate"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/report/status"
)

// restoreCheckpoint takes over the last leader's timers. It insists on an answer, since deciding
// without them could scale up twice or cut a delay short.
func (l *Loop) restoreCheckpoint(ctx context.Context) {
	if !l.Options.Report.WriteStatus {
		return
	}
	logger := klog.FromContext(ctx)
	var stored *corev1.ConfigMap
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (_ bool, err error) {
		if stored, err = status.Fetch(ctx, l.Client, l.Options); err != nil {
			logger.Error(err, "Could not read the status ConfigMap; trying again")
		}
		return err == nil, nil
	})
	if err != nil {
		return
	}
	if restored, err := checkpoint.Load(stored, time.Now()); err != nil {
		logger.Error(err, "Timers start over")
	} else if restored != nil {
		l.update(func(c *checkpoint.Checkpoint) { *c = *restored })
	}
	// The ConfigMap's events need its UID, which is worth a short wait.
	waiting, cancel := context.WithTimeout(ctx, time.Second/2)
	defer cancel()
	l.publisher.publish(ctx, nil, nil).Stored(waiting)
}

// update replaces the checkpoint by a changed copy, since the old one may be being written out.
func (l *Loop) update(change func(*checkpoint.Checkpoint)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkpoint = l.checkpoint.Clone()
	change(l.checkpoint)
}

// publish starts a write of the status, and of the checkpoint with it.
func (l *Loop) publish(ctx context.Context) actuate.Write {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.published = time.Now()
	return l.publisher.publish(ctx, l.plan, l.checkpoint)
}

// publishRetry is short, since a next leader would know nothing of what the failed write held.
const publishRetry = 10 * time.Second

// publishInterval is the longest time between two writes of the status, and so between two iterations.
func (l *Loop) publishInterval() time.Duration {
	if l.publisher.inDoubt() {
		return min(l.Options.Loop.ScanInterval, publishRetry)
	}
	return l.Options.Loop.ScanInterval
}
