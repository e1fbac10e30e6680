package nodegroupapi

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// Object is one of the two kinds.
type Object interface {
	metav1.Object
	runtime.Object
}

// Resource is the part of a kind's client that is used.
type Resource[T Object, List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	UpdateStatus(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// objectCache watches one kind. Unlike an informer, it forgets the objects when the kind is missing or forbidden.
// After any other error it keeps them.
type objectCache[T Object, List runtime.Object] struct {
	cache.Store
	reflector *cache.Reflector
	readable  atomic.Bool
	unusable  func(error)
	// synced is closed after the first list, or once the kind has proved missing or forbidden.
	synced     chan struct{}
	markSynced func()
}

func newObjectCache[T Object, List runtime.Object](resource Resource[T, List], example T, unusable func(error)) *objectCache[T, List] {
	c := &objectCache[T, List]{Store: cache.NewStore(cache.MetaNamespaceKeyFunc), unusable: unusable, synced: make(chan struct{})}
	c.markSynced = sync.OnceFunc(func() { close(c.synced) })
	c.reflector = cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, options)
		},
		WatchFuncWithContext: resource.Watch,
	}, example, c, 0)
	return c
}

// Replace takes the result of a list from the reflector.
func (c *objectCache[T, List]) Replace(items []any, version string) error {
	err := c.Store.Replace(items, version)
	c.readable.Store(true)
	c.markSynced()
	return err
}

func (c *objectCache[T, List]) run(ctx context.Context) {
	pause := wait.Backoff{Duration: time.Second, Factor: 2, Steps: 10, Cap: 30 * time.Second}.DelayWithReset(clock.RealClock{}, 2*time.Minute)
	_ = pause.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		switch err := c.reflector.ListAndWatchWithContext(ctx); {
		case err == nil || ctx.Err() != nil:
		case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
			c.readable.Store(false)
			c.unusable(err)
			c.markSynced()
		default:
			klog.FromContext(ctx).V(1).Info("Cannot read the node group resources; keeping what was last seen", "err", err)
		}
		return false, nil
	})
}

// byName returns nil while the kind cannot be read.
func (c *objectCache[T, List]) byName() map[string]T {
	if !c.readable.Load() {
		return nil
	}
	return lo.SliceToMap(c.List(), func(item any) (string, T) { return item.(T).GetName(), item.(T) })
}
