package nodegroupapi

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/gentype"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// rig is an API on a fake server, in a synctest bubble.
type rig struct {
	t         *testing.T
	api       *API
	server    clienttesting.Fake
	groups    *gentype.FakeClientWithList[*v1alpha1.NodeGroup, *v1alpha1.NodeGroupList]
	instances *gentype.FakeClientWithList[*v1alpha1.NodeGroupInstance, *v1alpha1.NodeGroupInstanceList]
	log       ktesting.Buffer
	watches   chan watch.Interface
	// failures holds the error for each verb that fails. Watches fail with lists.
	failures sync.Map

	cloud        []cloud.NodeGroup
	undiscovered bool
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	// The fake server cannot stream a list.
	featurestesting.SetFeatureDuringTest(t, features.WatchListClient, false)
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, watches: make(chan watch.Interface, 100)}
		r.cloud = []cloud.NodeGroup{{ID: "Web", Min: 1, Max: 10, Target: 1, Instances: []cloud.Instance{{ProviderID: "azure:///Web/0", Name: "0", VMID: "first"}}}}
		scheme, version := v1alpha1.NewScheme(), v1alpha1.GroupVersion
		tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
		r.server.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if err := r.failureOf(action.GetVerb()); err != nil {
				return true, nil, err
			}
			return clienttesting.ObjectReaction(tracker)(action)
		})
		r.server.AddWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
			if err := r.failureOf("list"); err != nil {
				return true, nil, err
			}
			watcher, err := tracker.Watch(action.GetResource(), "")
			r.watches <- watcher
			return true, watcher, err
		})
		r.groups = fakeClient[v1alpha1.NodeGroup](r, version.WithResource(v1alpha1.NodeGroups), version.WithKind("NodeGroup"),
			func(list *v1alpha1.NodeGroupList) *[]v1alpha1.NodeGroup { return &list.Items })
		r.instances = fakeClient[v1alpha1.NodeGroupInstance](r, version.WithResource(v1alpha1.NodeGroupInstances), version.WithKind("NodeGroupInstance"),
			func(list *v1alpha1.NodeGroupInstanceList) *[]v1alpha1.NodeGroupInstance { return &list.Items })
		test(t, r)
	})
}

func fakeClient[T, L any, PT interface {
	*T
	Object
}, PL interface {
	*L
	runtime.Object
}](r *rig, resource schema.GroupVersionResource, kind schema.GroupVersionKind, items func(PL) *[]T) *gentype.FakeClientWithList[PT, PL] {
	return gentype.NewFakeClientWithList(&r.server, "", resource, kind, func() PT { return new(T) }, func() PL { return new(L) },
		func(_, _ PL) {},
		func(list PL) (all []PT) {
			for _, item := range *items(list) {
				all = append(all, &item)
			}
			return all
		},
		func(list PL, all []PT) {
			for _, item := range all {
				*items(list) = append(*items(list), *item)
			}
		})
}

func (r *rig) start(readOnly bool) {
	logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
	r.log = logger.GetSink().(ktesting.Underlier).GetBuffer()
	r.api = Start(klog.NewContext(context.Background(), logger), Config{
		Groups: r.groups, Instances: r.instances, ReadOnly: readOnly, Discovered: func() bool { return !r.undiscovered },
	})
	r.t.Cleanup(r.api.Close)
}

// iterate plays one iteration of the loop, and lets the writer finish.
func (r *rig) iterate() ([]cloud.NodeGroup, map[string]bool) {
	synctest.Wait()
	adjusted, requested := r.api.Adjust(r.cloud)
	r.api.Publish(r.cloud, &plan.Plan{})
	synctest.Wait()
	return adjusted, requested
}

func (r *rig) maxInForce() int {
	adjusted, _ := r.iterate()
	return adjusted[0].Max
}

func (r *rig) failureOf(verb string) error {
	stored, _ := r.failures.Load(verb)
	err, _ := stored.(error)
	return err
}

// refuse makes a verb fail, and ends the watches so that the mirrors list again.
func (r *rig) refuse(verb string, err error) {
	r.failures.Store(verb, err)
	for len(r.watches) > 0 {
		(<-r.watches).Stop()
	}
	time.Sleep(5 * time.Minute)
	synctest.Wait()
}

func (r *rig) group() *v1alpha1.NodeGroup {
	object, err := r.groups.Get(r.t.Context(), "web", metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return object
}

func (r *rig) instance() *v1alpha1.NodeGroupInstance {
	object, err := r.instances.Get(r.t.Context(), "web-0", metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return object
}

func (r *rig) createGroup(maxSize int32) {
	_, err := r.groups.Create(r.t.Context(), &v1alpha1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: v1alpha1.NodeGroupSpec{MaxSize: &maxSize}}, metav1.CreateOptions{})
	require.NoError(r.t, err)
}

func (r *rig) writes() (count int) {
	for _, action := range r.server.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" && verb != "watch" {
			count++
		}
	}
	return count
}

func TestTheFirstDecisionHasTheBounds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.createGroup(3)
		r.start(false)
		adjusted, _ := r.api.Adjust(r.cloud)
		assert.Equal(t, 3, adjusted[0].Max)
		assert.Equal(t, 10, r.cloud[0].Max, "the provider's own groups")
	})
}

func TestOnlyChangesAreWritten(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start(false)
		adjusted, requested := r.iterate()
		assert.Equal(t, r.cloud, adjusted)
		assert.Empty(t, requested)
		require.Equal(t, 4, r.writes(), "two objects, each with its status")
		time.Sleep(time.Hour)
		r.iterate()
		assert.Equal(t, 4, r.writes())

		r.cloud[0].Target = 2
		r.iterate()
		assert.Equal(t, 5, r.writes())
		assert.EqualValues(t, 2, r.group().Status.TargetSize)
	})
}

func TestReadOnlyHonoursAndWritesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.createGroup(3)
		r.server.ClearActions()
		r.start(true)
		assert.Equal(t, 3, r.maxInForce())
		assert.Zero(t, r.writes())
	})
}

func TestARequestBelongsToOneVM(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start(false)
		r.iterate()
		object := r.instance()
		object.Spec.Remove = true
		_, err := r.instances.Update(t.Context(), object, metav1.UpdateOptions{})
		require.NoError(t, err)
		_, requested := r.iterate()
		assert.Equal(t, map[string]bool{"azure:///web/0": true}, requested)

		r.cloud[0].Instances[0].VMID = "second"
		for range 2 {
			_, requested = r.iterate()
			assert.Empty(t, requested)
		}
		assert.Equal(t, "second", r.instance().Status.VMID)
		assert.False(t, r.instance().Spec.Remove)
	})
}

func TestAnObjectCreatedWithARequestRemovesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_, err := r.instances.Create(t.Context(), &v1alpha1.NodeGroupInstance{
			ObjectMeta: metav1.ObjectMeta{Name: "web-0"}, Spec: v1alpha1.NodeGroupInstanceSpec{Remove: true},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		r.start(false)
		for range 2 {
			_, requested := r.iterate()
			assert.Empty(t, requested)
		}
		assert.False(t, r.instance().Spec.Remove)
	})
}

func TestObjectsGoOnlyWithWhatTheyShow(t *testing.T) {
	for name, c := range map[string]struct {
		change          func(*rig)
		bounds          bool
		group, instance bool
		reason          string
	}{
		"the VM is gone":       {change: func(r *rig) { r.cloud[0].Instances = nil }, group: true, reason: v1alpha1.ReasonHealthy},
		"the group is gone":    {change: func(r *rig) { r.cloud[0].Err = &cloud.Error{Class: cloud.NotFound} }},
		"it lost its tags":     {change: func(r *rig) { r.cloud = nil }},
		"gone, with bounds":    {change: func(r *rig) { r.cloud = nil }, bounds: true, group: true, reason: v1alpha1.ReasonNotFound},
		"discovery has failed": {change: func(r *rig) { r.cloud, r.undiscovered = nil, true }, group: true, instance: true, reason: v1alpha1.ReasonHealthy},
		"Azure does not answer": {
			change: func(r *rig) { r.cloud[0].Err, r.cloud[0].Instances = &cloud.Error{Class: cloud.Throttled}, nil },
			group:  true, instance: true, reason: v1alpha1.ReasonUnhealthy,
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				if c.bounds {
					r.createGroup(3)
				}
				r.start(false)
				r.iterate()
				require.NotNil(t, r.instance())
				c.change(r)
				r.iterate()
				assert.Equal(t, c.instance, r.instance() != nil)
				if assert.Equal(t, c.group, r.group() != nil) && c.group {
					assert.Equal(t, c.reason, meta.FindStatusCondition(r.group().Status.Conditions, v1alpha1.ConditionReady).Reason)
				}
			})
		})
	}
}

func TestReadErrors(t *testing.T) {
	for name, failure := range map[string]error{
		"missing":   apierrors.NewNotFound(schema.GroupResource{}, ""),
		"forbidden": apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.createGroup(3)
				r.start(false)
				r.iterate()
				r.refuse("list", apierrors.NewServiceUnavailable("later"))
				assert.Equal(t, 3, r.maxInForce(), "after a passing error")

				r.server.ClearActions()
				r.refuse("list", failure)
				assert.Equal(t, 10, r.maxInForce())
				assert.Zero(t, r.writes())
				assert.Equal(t, 1, strings.Count(r.log.String(), "missing or forbidden"))

				r.refuse("list", nil)
				assert.Equal(t, 3, r.maxInForce(), "once they can be read again")
			})
		})
	}
}

func TestAServerThatNeverAnswersDoesNotHoldUpTheStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.failures.Store("list", apierrors.NewServiceUnavailable("never"))
		r.start(false)
		assert.Equal(t, 10, r.maxInForce())
	})
}

func TestFailedWritesAreLoggedOnceAndRetried(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.failures.Store("create", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")))
		r.start(false)
		for range 3 {
			r.iterate()
		}
		assert.Equal(t, 3, r.writes(), "one attempt for each iteration")
		assert.Equal(t, 1, strings.Count(r.log.String(), "Could not update"))
		r.failures.Delete("create")
		r.iterate()
		assert.NotNil(t, r.instance())
	})
}
