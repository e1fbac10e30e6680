package arm

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"k8s.io/klog/v2"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	pollTimeout      = 30 * time.Second
	operationTimeout = time.Hour
	// Azure refills an operation's bucket by one poll every four seconds.
	slowestPoll = 4 * time.Second
	// longestPollHint caps the Retry-After with which Compute answers a poll. Each of its operations has
	// a bucket of its own, so that is only advice. AKS's is obeyed, as its operations share one.
	longestPollHint = 10 * time.Second
	// PollDelay bounds how long after its end an operation of Compute is seen to have ended.
	PollDelay = longestPollHint + slowestPoll
)

// Operation is a write that Azure has accepted.
type Operation struct {
	// name tells its polls from those of others, whose throttling is not its own.
	name string
	call Call
	// ETag is the resource's new one, if the answer gave it.
	ETag string
	// Listed, if set, says what other reads have shown of it. It is then polled only if they have not, and once a minute.
	Listed func() Progress
	hint   time.Duration
	// poll asks once. failure is set if the operation has ended badly, and err if the poll has.
	poll func(context.Context) (done bool, failure, err error)
}

// Progress is how far an operation has come.
type Progress int

// An operation that has failed is Unknown, since only a poll tells why.
const (
	Unknown Progress = iota
	UnderWay
	Succeeded
)

// Begin sends a write.
func Begin[T any](ctx context.Context, c *Client, kind Call, resource string, send func(context.Context, *SDK) (*runtime.Poller[T], error)) (*Operation, *cloud.Error) {
	var poller *runtime.Poller[T]
	var answer *http.Response
	if err := c.Do(ctx, kind, resource, func(ctx context.Context, sdk *SDK) (err error) {
		poller, err = send(policy.WithCaptureResponse(ctx, &answer), sdk)
		return err
	}); err != nil {
		return nil, err
	}
	accepted := bodyOf(answer)
	op := &Operation{
		call: lo.Ternary(kind.client == ResizePool.client, pollPoolOperation, pollOperation),
		name: answer.Header.Get("Azure-AsyncOperation"),
		ETag: cmp.Or(accepted.ETag, accepted.Properties.ETag, answer.Header.Get("ETag")),
		hint: retryAfter(answer, c.Clock.Now()),
	}
	op.poll = func(ctx context.Context) (done bool, failure, err error) {
		answer, err := poller.Poll(ctx)
		if err != nil {
			return false, nil, err
		}
		op.hint = retryAfter(answer, c.Clock.Now())
		// After a success the SDK would fetch the resource, a call that can fail by itself.
		if poller.Done() && !strings.EqualFold(bodyOf(answer).Status, "Succeeded") {
			_, failure = poller.Result(ctx)
		}
		return poller.Done(), failure, nil
	}
	return op, nil
}

type answerBody struct {
	Status, ETag string
	Properties   struct{ ETag string }
}

func bodyOf(answer *http.Response) (p answerBody) {
	// Many answers have no body.
	_ = runtime.UnmarshalAsJSON(answer, &p)
	return p
}

// Await polls until the operation ends, and returns its failure. If the end cannot be seen it
// returns nil too: the lists then tell what happened.
func (c *Client) Await(ctx context.Context, op *Operation) *cloud.Error {
	if op == nil {
		return nil
	}
	clock := c.Clock
	deadline := clock.Now().Add(operationTimeout)
	for wait, refusals := time.Second, 0; clock.Now().Before(deadline); wait = min(wait+time.Second, slowestPoll) {
		if !c.awaitPoll(ctx, op, max(wait, lo.Ternary(op.call == pollPoolOperation, op.hint, min(op.hint, longestPollHint)))) {
			return nil
		}
		var done bool
		var failure error
		err := c.Do(ctx, op.call, op.name, func(ctx context.Context, _ *SDK) (err error) {
			ctx, cancel := context.WithTimeout(ctx, pollTimeout)
			defer cancel()
			done, failure, err = op.poll(ctx)
			return err
		})
		switch {
		case failure != nil:
			classified, _ := classify(failure, clock.Now())
			return classified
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

// awaitPoll waits for at least that long, and then for as long as a poll would tell nothing new. It reports whether to poll.
func (c *Client) awaitPoll(ctx context.Context, op *Operation, wait time.Duration) bool {
	for began := c.Clock.Now(); ; wait = time.Second {
		timer := c.Clock.NewTimer(wait)
		select {
		case <-ctx.Done():
			timer.Stop()
			return false
		case <-timer.C():
		}
		if op.Listed == nil || c.Clock.Since(began) >= time.Minute {
			return true
		}
		if progress := op.Listed(); progress != UnderWay {
			return progress == Unknown
		}
	}
}
