package actuate

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	// writeSpacing is how long a write has to itself before the next one starts.
	writeSpacing = 50 * time.Millisecond
	// storePatience is far more than a healthy API server takes to store the checkpoint. Pods wait no longer for that.
	storePatience = 500 * time.Millisecond
	// increaseTimeout leaves the pods of a write that hangs time to get another node group within 30 s.
	increaseTimeout = 15 * time.Second
)

// startScaleUps sends the plan's increases. Until Azure answers one, its nodes count as upcoming.
func (a *Actuator) startScaleUps(ctx context.Context, decision *plan.Plan) {
	if len(decision.ScaleUp) == 0 {
		return
	}
	parts := a.splitByResource(decision)
	if len(parts) == 0 {
		return
	}
	// What the nodes are for is stored first, so that a crash after the write cannot lose it.
	write := a.State.Persist(ctx)

	for _, resource := range slices.Sorted(maps.Keys(parts)) {
		answered := make(chan struct{})
		a.scalingUp.Store(resource, true)
		a.background.Go(func() {
			defer close(answered)
			if a.awaitStored(ctx, write, resource, parts[resource]) {
				a.scaleUp(ctx, resource, parts[resource])
			}
		})
		select {
		case <-answered:
		case <-time.After(writeSpacing):
		}
	}
}

// splitByResource gives each scale set or pool its part of the plan, and records those increases as
// sent. One whose resource still owes an answer is left to a later plan, which will know that answer.
func (a *Actuator) splitByResource(decision *plan.Plan) map[string]*plan.Plan {
	parts := map[string]*plan.Plan{}
	a.State.Update(func(c *checkpoint.Checkpoint) {
		for _, increase := range decision.ScaleUp {
			// The sizes of a VMs pool, named POOL/SIZE, share one write.
			resource, _, _ := strings.Cut(strings.ToLower(increase.Group), "/")
			if _, unanswered := a.scalingUp.Load(resource); unanswered {
				c.ScaleUp.CancelAttempts(increase.Group, decision.Time)
				continue
			}
			if parts[resource] == nil {
				parts[resource] = new(*decision)
				parts[resource].ScaleUp = nil
			}
			parts[resource].ScaleUp = append(parts[resource].ScaleUp, increase)
			c.RecordIncreaseSent(increase.Request(), decision.Time)
		}
	})
	return parts
}

// awaitStored reports whether any of the part is left to send. If the write does not succeed, it keeps only the nodes that are
// worth adding although a next leader would not know what they are for.
func (a *Actuator) awaitStored(ctx context.Context, write Write, resource string, part *plan.Plan) bool {
	waiting, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	needsStore := slices.ContainsFunc(part.ScaleUp, func(increase plan.Increase) bool { return increase.IfStored > 0 })
	if write.Stored(lo.Ternary(needsStore, ctx, waiting)) || !needsStore {
		return true
	}
	a.State.Update(func(c *checkpoint.Checkpoint) {
		for i := range part.ScaleUp {
			increase := &part.ScaleUp[i]
			increase.To -= increase.IfStored
			c.RecordIncreaseCut(increase.Request())
		}
		if part.ScaleUp = slices.DeleteFunc(part.ScaleUp, func(increase plan.Increase) bool { return increase.To == increase.From }); len(part.ScaleUp) == 0 {
			a.scalingUp.Delete(resource)
		}
	})
	return len(part.ScaleUp) > 0
}

func (a *Actuator) scaleUp(ctx context.Context, resource string, part *plan.Plan) {
	a.Report.ScaleUpStarted(part)
	increases := make([]cloud.Increase, len(part.ScaleUp))
	for i := range increases {
		increases[i] = part.ScaleUp[i].Request()
		increases[i].Timeout = increaseTimeout
	}
	outcomes := a.Cloud.IncreaseSize(ctx, increases)
	a.State.Update(func(c *checkpoint.Checkpoint) {
		a.scalingUp.Delete(resource)
		for i, increase := range increases {
			c.RecordIncreaseOutcome(increase, outcomes[i], part.Time, time.Now(), a.NodePolicy)
		}
	})
	a.Report.ScaleUpEnded(ctx, part, outcomes)
	a.signalChange()
}
