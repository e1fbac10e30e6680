package azure

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

const writeTimeout = time.Minute

// asWriter runs write with the resource to itself, and shows the result in NodeGroups. step bounds
// the wait for the lock and each request. A node group that Azure is known to list slowly gets
// longer, or it could never be written.
func (p *Provider) asWriter(ctx context.Context, r *armResource, step time.Duration, write func(context.Context) *cloud.Error) *cloud.Error {
	p.locked(func() { step = max(step, 2*r.listTook) })
	ctx, cancel := context.WithTimeout(policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1, TryTimeout: step}), writeTimeout)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(ctx, step)
	defer stopWaiting()
	select {
	case r.writeLock <- struct{}{}:
	case <-waiting.Done():
		return arm.Errorf(cloud.Conflict, "gave up waiting for an earlier call to Azure: %v", waiting.Err())
	}
	defer func() { <-r.writeLock }()
	p.locked(func() { r.writing = true })
	defer p.update(func() { r.writing, r.writeTick = false, p.nextTick() })
	return write(ctx)
}

// readFresh is a writer's read of the size and the instances.
func (p *Provider) readFresh(ctx context.Context, r *armResource) *cloud.Error {
	now := p.deps.Clock.Now()
	if err := p.readSize(ctx, r, now, true); err != nil {
		return err
	}
	return p.readInstances(ctx, []*armResource{r}, now, true)
}

// markUnconfirmed sets a resource aside after a write with no answer, until it has been read again.
func (p *Provider) markUnconfirmed(r *armResource, cause *cloud.Error) {
	p.locked(func() {
		r.unconfirmedWrite = arm.Errorf(cloud.Unreachable, "the size is unknown after a write that got no clear answer: %v", cause)
		r.sizeRead.wanted, r.instancesRead.wanted, r.lastChange = true, true, p.deps.Clock.Now()
		r.watchUntil = r.lastChange.Add(settleTime)
	})
}

// trackOperation runs wait in the background, then record with mu held, and has the resource read
// again. The caller holds mu.
func (p *Provider) trackOperation(ctx context.Context, r *armResource, wait func(context.Context) *cloud.Error, record func(failure *cloud.Error, now time.Time)) {
	r.operations++
	r.lastChange = p.deps.Clock.Now()
	p.spawn(ctx, func(ctx context.Context) {
		failure := wait(ctx)
		if ctx.Err() != nil {
			return
		}
		if failure != nil {
			klog.FromContext(ctx).Error(failure, "An Azure operation failed", "resource", r.name, "class", failure.Class)
		}
		p.update(func() {
			now := p.deps.Clock.Now()
			listed := failure == nil && r.hasAllItsVMs()
			record(failure, now)
			r.operations--
			r.quietSince, r.lastChange = now, now
			r.instancesRead.wanted, r.list.read.wanted = r.instancesRead.wanted || !listed, r.list.read.wanted || !listed
			r.writeTick = p.nextTick()
		})
		p.signal()
	})
}

func errNotManaged(nodeGroupID string) *cloud.Error {
	return arm.Errorf(cloud.NotFound, "%s is not a managed group", nodeGroupID)
}
