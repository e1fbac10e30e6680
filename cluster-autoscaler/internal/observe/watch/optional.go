package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// UnavailableRetryInterval is how often a kind that is forbidden or not served is tried again.
const UnavailableRetryInterval = 30 * time.Second

var errDenied = errors.New("the permission to list and watch it is missing")

// ErrNotServed is the error for a kind of which the API server has no version that we read.
var ErrNotServed = errors.New("the API server does not serve it")

// watchOptional watches a kind for as long as it is available, and says once that it is not.
func (s Source) watchOptional(ctx context.Context, store *queueStore) {
	logger, kind := klog.FromContext(ctx).WithValues("resource", store.kind.Resource), store.kind
	// The caller has reported the permissions that it knows to be missing.
	denied := slices.ContainsFunc(ReadPermissions([]*cluster.Kind{kind}, s.Namespace), func(p Permission) bool { return slices.Contains(s.Denied, p) })
	var reported string
	pause := wait.Backoff{Duration: time.Second, Factor: 2, Steps: 10, Cap: UnavailableRetryInterval}.DelayWithReset(clock.RealClock{}, 2*time.Minute)
	for ctx.Err() == nil {
		delay, err := pause(), s.listAndWatch(ctx, store, denied)
		switch notServed := errors.Is(err, ErrNotServed); {
		case err == nil || ctx.Err() != nil:
			denied, reported = false, ""
		case notServed || errors.Is(err, errDenied) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
			if delay = UnavailableRetryInterval; reported == err.Error() {
				break
			}
			if reported = err.Error(); notServed {
				store.queue.Replace(kind, nil)
			} else {
				store.queue.Unreadable(kind)
			}
			// Most clusters are too old for DeviceTaintRules.
			if !errors.Is(err, errDenied) && (!notServed || kind != cluster.DeviceTaintRules) {
				logger.Error(err, "An optional resource cannot be listed; decisions do without it until it can")
			}
			store.markListed()
		default:
			logger.Error(err, "Could not list a resource; trying again")
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

// listAndWatch asks before it lists a kind that was denied, so that the audit log does not fill with refusals.
func (s Source) listAndWatch(ctx context.Context, store *queueStore, denied bool) (err error) {
	kind := store.kind
	var resource schema.GroupVersionResource
	if len(kind.Versions) > 0 {
		if resource, err = Served(ctx, s.Clients, kind); err != nil {
			return err
		}
	}
	if denied {
		if missing, err := MissingPermissions(ctx, s.Clients, ReadPermissions([]*cluster.Kind{kind}, s.Namespace)); err != nil || len(missing) > 0 {
			return errDenied
		}
	}
	if len(kind.Versions) == 0 {
		return s.builtInReflector(store).ListAndWatchWithContext(ctx)
	}
	client := s.Dynamic.Resource(resource)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}
	converting := &convertingStore{store, klog.FromContext(ctx)}
	return cache.NewReflectorWithOptions(source, &unstructured.Unstructured{}, converting, cache.ReflectorOptions{Name: kind.Resource}).ListAndWatchWithContext(ctx)
}

// Served returns the first of the kind's versions that the API server has.
func Served(ctx context.Context, clients kubernetes.Interface, kind *cluster.Kind) (schema.GroupVersionResource, error) {
	for _, version := range kind.Versions {
		var list metav1.APIResourceList
		err := clients.Discovery().RESTClient().Get().AbsPath("/apis", kind.Group, version).Do(ctx).Into(&list)
		if err != nil && !apierrors.IsNotFound(err) {
			return schema.GroupVersionResource{}, err
		}
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == kind.Resource }) {
			return schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: kind.Resource}, nil
		}
	}
	return schema.GroupVersionResource{}, fmt.Errorf("%w: %s.%s is not installed in version %s", ErrNotServed, kind.Resource, kind.Group, strings.Join(kind.Versions, " or "))
}

// convertingStore gives unstructured objects their Go type. One that does not have it is left out, and harms no other.
type convertingStore struct {
	store  *queueStore
	logger klog.Logger
}

func (c *convertingStore) convert(object any) (_ metav1.Object, valid bool) {
	from, typed := object.(*unstructured.Unstructured), c.store.kind.New()
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, typed)
	if err != nil {
		c.logger.Error(err, "An object does not match its schema, and is left out", "kind", from.GetKind(), "object", klog.KObj(from))
		typed.SetNamespace(from.GetNamespace())
		typed.SetName(from.GetName())
	}
	return typed, err == nil
}

func (c *convertingStore) Add(object any) error {
	typed, valid := c.convert(object)
	if !valid {
		return c.store.Delete(typed)
	}
	return c.store.Add(typed)
}

func (c *convertingStore) Update(object any) error { return c.Add(object) }

func (c *convertingStore) Delete(object any) error {
	typed, _ := c.convert(object)
	return c.store.Delete(typed)
}

func (c *convertingStore) Replace(objects []any, version string) error {
	var converted []any
	for _, object := range objects {
		if typed, valid := c.convert(object); valid {
			converted = append(converted, typed)
		}
	}
	return c.store.Replace(converted, version)
}

func (c *convertingStore) Resync() error { return nil }
