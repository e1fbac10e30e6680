package azure

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	writeTimeout     = time.Minute
	pollTimeout      = 30 * time.Second
	operationTimeout = time.Hour
	// Azure refills an operation's bucket by one poll every four seconds.
	slowestPoll = 4 * time.Second
	// longestPollHint caps the Retry-After of a poll that was answered, which is only advice.
	longestPollHint = 10 * time.Second
)

// asWriter runs write with the resource to itself, and shows the result in Groups.
func (p *Provider) asWriter(ctx context.Context, r *armResource, write func(context.Context) *cloud.Error) *cloud.Error {
	return p.asWriterWithin(ctx, r, writeTimeout, write)
}

// asWriterWithin is asWriter with a time-out for the wait for its turn and for each request. A
// group that Azure is known to list slowly gets longer, or it could never be written.
func (p *Provider) asWriterWithin(ctx context.Context, r *armResource, step time.Duration, write func(context.Context) *cloud.Error) *cloud.Error {
	p.locked(func() { step = max(step, 2*r.listTook) })
	ctx, cancel := context.WithTimeout(policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1, TryTimeout: step}), writeTimeout)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(ctx, step)
	defer stopWaiting()
	if err := acquire(waiting, r.turn); err != nil {
		return err
	}
	defer func() { <-r.turn }()
	p.locked(func() { r.writing = true })
	defer p.update(func() {
		r.writing = false
		p.touch(r)
	})
	return write(ctx)
}

// touch throws away the reads of the resource that are under way. The caller holds mu.
func (p *Provider) touch(r *armResource) {
	p.tick++
	r.touched = p.tick
}

// readFresh is a writer's read of the size and the members.
func (p *Provider) readFresh(ctx context.Context, r *armResource) *cloud.Error {
	now := p.deps.Clock.Now()
	if err := p.readSize(ctx, r, now, true); err != nil {
		return err
	}
	return p.readMembers(ctx, []*armResource{r}, now, true)
}

// doubt sets a resource aside after a write with no answer, until it has been read again.
func (p *Provider) doubt(r *armResource, cause *cloud.Error) {
	p.locked(func() {
		r.doubt = errorf(cloud.Unreachable, "the size is unknown after a write that got no clear answer: %v", cause)
		r.sizeRead.wanted, r.membersRead.wanted, r.lastChange = true, true, p.deps.Clock.Now()
		r.watchUntil = r.lastChange.Add(settleTime)
	})
}

// operation is a write that Azure has accepted.
type operation struct {
	// name tells its polls from those of others, whose throttling is not its own.
	name string
	// etag is the resource's new one, if the answer gave it.
	etag string
	hint time.Duration
	// poll asks once. failure is set if the operation has ended badly, and err if the poll has.
	poll func(context.Context) (done bool, failure, err error)
}

// begin sends a write.
func begin[T any](ctx context.Context, c *client, kind call, resource string, send func(context.Context, *sdkClients) (*runtime.Poller[T], error)) (*operation, *cloud.Error) {
	var poller *runtime.Poller[T]
	var answer *http.Response
	if err := c.do(ctx, kind, resource, func(ctx context.Context, sdk *sdkClients) (err error) {
		poller, err = send(policy.WithCaptureResponse(ctx, &answer), sdk)
		return err
	}); err != nil {
		return nil, err
	}
	accepted := progressOf(answer)
	op := &operation{
		name: answer.Header.Get("Azure-AsyncOperation"),
		etag: cmp.Or(accepted.ETag, accepted.Properties.ETag, answer.Header.Get("ETag")),
		hint: retryAfter(answer, c.deps.Clock.Now()),
	}
	op.poll = func(ctx context.Context) (done bool, failure, err error) {
		answer, err := poller.Poll(ctx)
		if err != nil {
			return false, nil, err
		}
		op.hint = retryAfter(answer, c.deps.Clock.Now())
		// After a success the SDK would fetch the resource, a call that can fail by itself.
		if poller.Done() && !strings.EqualFold(progressOf(answer).Status, "Succeeded") {
			_, failure = poller.Result(ctx)
		}
		return poller.Done(), failure, nil
	}
	return op, nil
}

type progress struct {
	Status, ETag string
	Properties   struct{ ETag string }
}

func progressOf(answer *http.Response) (p progress) {
	// Many answers have no body.
	_ = runtime.UnmarshalAsJSON(answer, &p)
	return p
}

// await polls until the operation ends, and returns its failure. If the end cannot be seen it
// returns nil too: the lists then tell what happened.
func (p *Provider) await(ctx context.Context, op *operation) *cloud.Error {
	if op == nil {
		return nil
	}
	clock := p.deps.Clock
	deadline := clock.Now().Add(operationTimeout)
	for wait, refusals := time.Second, 0; clock.Now().Before(deadline); wait = min(wait+time.Second, slowestPoll) {
		timer := clock.NewTimer(max(wait, min(op.hint, longestPollHint)))
		select {
		case <-ctx.Done():
			timer.Stop()
			return nil
		case <-timer.C():
		}
		var done bool
		var failure error
		err := p.client.do(ctx, pollOperation, op.name, func(ctx context.Context, _ *sdkClients) (err error) {
			ctx, cancel := context.WithTimeout(ctx, pollTimeout)
			defer cancel()
			done, failure, err = op.poll(ctx)
			return err
		})
		switch {
		case failure != nil:
			return classify(failure, clock.Now())
		case done:
			return nil
		case err != nil && err.Class != cloud.Throttled && err.Class != cloud.Unreachable:
			if refusals++; refusals == 3 {
				klog.FromContext(ctx).Error(err, "Cannot follow an Azure operation; relying on the lists of VMs")
				return nil
			}
		}
	}
	return nil
}

// follow runs wait in the background, then record with mu held, and has the resource read
// again. The caller holds mu.
func (p *Provider) follow(ctx context.Context, r *armResource, wait func(context.Context) *cloud.Error, record func(failure *cloud.Error, now time.Time)) {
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
			record(failure, now)
			r.operations--
			r.quietSince, r.lastChange = now, now
			r.membersRead.wanted, p.listOf(r).wanted = true, true
			p.touch(r)
		})
		p.signal()
	})
}
