package lease_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/actuate/lease"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// leader holds the Lease from time 0, and renews it every 2 s.
type leader struct {
	*lease.Lease
	client *fake.Clientset
	stop   context.CancelFunc
	result chan error
	// down fails its requests, and paused makes them hang without regard to any deadline.
	down, paused atomic.Bool
	// conflicting refuses its updates, as a real server does once someone else has made one.
	conflicting atomic.Bool
	resume      chan struct{}
}

type pausable struct {
	resourcelock.Interface
	*leader
}

func (p pausable) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := p.Interface.Update(ctx, record)
	if p.paused.Load() {
		<-p.resume
	}
	return err
}

func whileLeading(t *testing.T, test func(*leader)) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{client: fake.NewSimpleClientset(), result: make(chan error, 1), resume: make(chan struct{})}
		l.client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return l.down.Load() || l.conflicting.Load() && action.GetVerb() == "update", nil, errors.New("refused")
		})
		lock := &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: "ns", Name: "lease"}, Client: l.client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: "us"},
		}
		l.Lease = lease.New(pausable{lock, l}, options.Election{LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second})
		require.Error(t, l.Check(), "it is not held yet")
		var ctx context.Context
		ctx, l.stop = context.WithCancel(klog.NewContext(t.Context(), klog.Logger{}))
		go func() { l.result <- l.Lead(ctx, func(ctx context.Context) error { <-ctx.Done(); return nil }) }()
		time.Sleep(time.Minute + time.Second)
		require.NoError(t, l.Check())
		test(l)
	})
}

func (l *leader) holder(t *testing.T) string {
	object, err := l.client.CoordinationV1().Leases("ns").Get(context.Background(), "lease", metav1.GetOptions{})
	require.NoError(t, err)
	return *object.Spec.HolderIdentity
}

func TestAPausedLeaderMayNotWriteAndNeverLeadsAgain(t *testing.T) {
	whileLeading(t, func(l *leader) {
		l.paused.Store(true)
		time.Sleep(time.Minute)
		close(l.resume)
		synctest.Wait()
		require.Error(t, l.Check(), "the answer to the last renewal is a minute old")
		require.ErrorIs(t, <-l.result, lease.ErrLost)
		require.ErrorIs(t, l.Check(), lease.ErrLost)
	})
}

func TestWritesStopAtTheRenewDeadline(t *testing.T) {
	whileLeading(t, func(l *leader) {
		l.down.Store(true)
		time.Sleep(8 * time.Second)
		require.NoError(t, l.Check())
		time.Sleep(1500 * time.Millisecond)
		require.Error(t, l.Check())
		require.ErrorIs(t, <-l.result, lease.ErrLost)
	})
}

func TestWritesStopAsSoonAsAnotherHolderIsSeen(t *testing.T) {
	whileLeading(t, func(l *leader) {
		leases := l.client.CoordinationV1().Leases("ns")
		object, err := leases.Get(t.Context(), "lease", metav1.GetOptions{})
		require.NoError(t, err)
		object.Spec.HolderIdentity = new("another")
		_, err = leases.Update(t.Context(), object, metav1.UpdateOptions{})
		require.NoError(t, err)
		l.conflicting.Store(true)
		time.Sleep(2 * time.Second)
		require.ErrorIs(t, l.Check(), lease.ErrLost)
		require.ErrorIs(t, <-l.result, lease.ErrLost)
		require.Equal(t, "another", l.holder(t))
	})
}

type accepting struct{}

func (accepting) RoundTrip(*http.Request) (*http.Response, error) { return &http.Response{}, nil }

func TestOnlyReadsPassTheFenceOnceTheLeaseIsReleased(t *testing.T) {
	whileLeading(t, func(l *leader) {
		send := func(method string) error {
			_, err := l.Fence(accepting{}).RoundTrip(httptest.NewRequest(method, "/", nil))
			return err
		}
		require.NoError(t, send(http.MethodPost))
		l.stop()
		require.NoError(t, <-l.result)
		require.Empty(t, l.holder(t))
		require.NoError(t, send(http.MethodGet))
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			require.Error(t, send(method))
		}
	})
}
