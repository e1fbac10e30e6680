package watch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Start feeds the queue from the API server until ctx ends. It returns once every kind has been listed or, if
// optional, has proved unavailable. The only ConfigMap that it watches is the priority expander's, in namespace.
//
// It uses bare reflectors: an informer would keep a second index of every object.
func Start(ctx context.Context, clients kubernetes.Interface, kinds []*cluster.Kind, namespace string, queue *cluster.Queue) error {
	if !slices.Contains(kinds, cluster.ResourceSlices) {
		queue.Unreadable(cluster.ResourceSlices)
	}
	var stores []*queueStore
	for _, kind := range kinds {
		scope, selector := metav1.NamespaceAll, fields.Everything()
		switch kind {
		case cluster.Pods:
			selector = fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")
		case cluster.ConfigMaps:
			scope, selector = namespace, fields.OneTermEqualSelector("metadata.name", wellknown.PriorityConfigMap)
		}
		store := &queueStore{kind: kind, queue: queue, listed: make(chan struct{})}
		stores = append(stores, store)
		source := cache.NewListWatchFromClient(restClient(clients, kind), kind.Resource, scope, selector)
		if kind.Optional {
			source.ListWithContextFunc = store.retryWhileUnavailable(source.ListWithContextFunc)
		}
		reflector := cache.NewReflectorWithOptions(source, kind.New(), store, cache.ReflectorOptions{Name: kind.Resource})
		go reflector.RunWithContext(ctx)
	}
	for _, store := range stores {
		select {
		case <-store.listed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// queueStore is the reflector's side of a cluster.Queue.
type queueStore struct {
	kind   *cluster.Kind
	queue  *cluster.Queue
	once   sync.Once
	listed chan struct{}
}

// unavailableRetryInterval is how often an unavailable optional kind is listed again.
const unavailableRetryInterval = time.Minute

// retryWhileUnavailable marks the kind unreadable while the API server forbids it or does not serve it. It hides
// those errors from the reflector, which would log them for ever.
func (s *queueStore) retryWhileUnavailable(list cache.ListWithContextFunc) cache.ListWithContextFunc {
	return func(ctx context.Context, options metav1.ListOptions) (objects runtime.Object, err error) {
		var reportOnce sync.Once
		stopped := wait.PollUntilContextCancel(ctx, unavailableRetryInterval, true, func(ctx context.Context) (bool, error) {
			if objects, err = list(ctx, options); !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
				return true, nil
			}
			reportOnce.Do(func() {
				klog.FromContext(ctx).Error(err, "An optional resource cannot be listed; decisions do without it", "resource", s.kind.Resource)
				s.queue.Unreadable(s.kind)
				s.once.Do(func() { close(s.listed) })
			})
			return false, nil
		})
		return objects, cmp.Or(stopped, err)
	}
}

func (s *queueStore) Add(object any) error {
	s.queue.Put(object.(metav1.Object))
	return nil
}

func (s *queueStore) Update(object any) error { return s.Add(object) }

func (s *queueStore) Delete(object any) error {
	s.queue.Remove(object.(metav1.Object))
	return nil
}

func (s *queueStore) Replace(objects []any, _ string) error {
	s.queue.Replace(s.kind, objects)
	s.once.Do(func() { close(s.listed) })
	return nil
}

func (s *queueStore) Resync() error { return nil }

// Transformer trims a streamed list as it arrives, so that whole objects never pile up.
func (s *queueStore) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return cmp.Or[any](s.queue.Trim(object), object), nil }
}

func restClient(clients kubernetes.Interface, kind *cluster.Kind) rest.Interface {
	switch kind.Group {
	case "policy":
		return clients.PolicyV1().RESTClient()
	case "apps":
		return clients.AppsV1().RESTClient()
	case "batch":
		return clients.BatchV1().RESTClient()
	case resourcev1.GroupName:
		return clients.ResourceV1().RESTClient()
	case storagev1.GroupName:
		return clients.StorageV1().RESTClient()
	}
	return clients.CoreV1().RESTClient()
}

// Kinds returns the kinds that decisions under these settings read. Services matter only if the
// scheduler has default spread constraints.
func Kinds(opts *options.Options, defaultSpread bool) []*cluster.Kind {
	return slices.DeleteFunc(slices.Clone(cluster.Kinds), func(kind *cluster.Kind) bool {
		return kind == cluster.Services && !defaultSpread ||
			kind == cluster.ConfigMaps && !slices.Contains(opts.Policy.ScaleUp.Expanders, "priority")
	})
}
