package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Watch feeds the queue from the API server until ctx ends, and returns once every kind has
// been listed or, if it is optional, refused. Only the priority ConfigMap in namespace is watched
// of all ConfigMaps.
//
// It uses bare reflectors: an informer would keep a second index of every object.
func Watch(ctx context.Context, clients kubernetes.Interface, kinds []*Kind, namespace string, queue *Queue) error {
	if !slices.Contains(kinds, Slices) {
		queue.Unreadable(Slices)
	}
	var stores []*queueStore
	for _, kind := range kinds {
		scope, selector := metav1.NamespaceAll, fields.Everything()
		switch kind {
		case Pods:
			selector = fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")
		case ConfigMaps:
			scope, selector = namespace, fields.OneTermEqualSelector("metadata.name", PriorityConfigMap)
		}
		store := &queueStore{kind: kind, queue: queue, listed: make(chan struct{})}
		stores = append(stores, store)
		source := cache.NewListWatchFromClient(kind.client(clients), kind.Resource, scope, selector)
		if kind.Optional {
			source.ListWithContextFunc = store.outlastingRefusal(source.ListWithContextFunc)
		}
		reflector := cache.NewReflectorWithOptions(source, kind.example, store, cache.ReflectorOptions{Name: kind.Resource})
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

// queueStore is the reflector's side of a Queue.
type queueStore struct {
	kind   *Kind
	queue  *Queue
	once   sync.Once
	listed chan struct{}
}

// refusedRetry is how often an optional kind is asked for while it is refused.
const refusedRetry = time.Minute

// outlastingRefusal does without the kind while the API server forbids it or does not serve it.
// The reflector never sees such an error, which it would log for ever.
func (s *queueStore) outlastingRefusal(list cache.ListWithContextFunc) cache.ListWithContextFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		for first := true; ; first = false {
			objects, err := list(ctx, options)
			if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
				return objects, err
			}
			if first {
				klog.FromContext(ctx).Error(err, "An optional resource cannot be listed; decisions do without it", "resource", s.kind.Resource)
				s.queue.Unreadable(s.kind)
				s.once.Do(func() { close(s.listed) })
			}
			select {
			case <-time.After(refusedRetry):
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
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
	return func(object any) (any, error) {
		if trimmed := s.queue.Trim(object); trimmed != nil {
			return trimmed, nil
		}
		return object, nil
	}
}
