package nodegroupapi

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const writeTimeout = 30 * time.Second

// change brings one object up to date. It writes against the version that the decision read, so an edit in between
// makes it fail, and the next iteration handles that edit.
type change struct {
	name  string
	apply func(context.Context) error
}

// write updates the objects after each loop iteration, until ctx ends.
func (a *API) write(ctx context.Context) {
	// upToDate is the last iteration that needed no change.
	upToDate := &iteration{}
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case it := <-a.published:
			if it.plan == upToDate.plan && it.discovered == upToDate.discovered && sameObjects(it.groups, upToDate.groups) && sameObjects(it.instances, upToDate.instances) {
				continue
			}
			changes := slices.Concat(a.nodeGroupChanges(it), a.instanceChanges(it))
			if len(changes) == 0 {
				upToDate = it
			}
			err := a.apply(ctx, changes)
			if err != nil && !failing && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Could not update the node group resources; scaling is not affected")
			}
			failing = err != nil
		}
	}
}

func sameObjects[T comparable](a, b map[string]T) bool {
	return (a == nil) == (b == nil) && maps.Equal(a, b)
}

func (a *API) apply(ctx context.Context, changes []change) (failure error) {
	for _, c := range changes {
		attempt, cancel := context.WithTimeout(ctx, writeTimeout)
		err := c.apply(attempt)
		cancel()
		// These three mean that the cache is behind, and the watch will catch it up.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			// Any other error than an invalid object is likely to hit the next write too.
			if failure = fmt.Errorf("%s: %w", c.name, err); !apierrors.IsInvalid(err) {
				break
			}
		}
		// Creating the objects of a large cluster takes minutes. Switch to the newer iteration, so that edits are
		// not kept waiting.
		if err == nil && len(a.published) > 0 {
			break
		}
	}
	return failure
}

func (a *API) nodeGroupChanges(it *iteration) (changes []change) {
	if it.groups == nil {
		return nil
	}
	client := a.config.Groups
	managed := lo.KeyBy(lo.ToSlicePtr(it.cloud), func(group *cloud.NodeGroup) string { return objectName(group.ID) })
	for _, name := range sets.List(sets.KeySet(managed).Union(sets.KeySet(it.groups))) {
		object, group := it.groups[name], managed[name]
		gone := group == nil || isGone(group)
		switch {
		case group == nil && !it.discovered, gone && object == nil:
		case gone && object.Spec == v1alpha1.NodeGroupSpec{}:
			changes = append(changes, change{name, func(ctx context.Context) error { return client.Delete(ctx, name, ifUnchanged(object)) }})
		case object == nil || !reflect.DeepEqual(object.Status, nodeGroupStatus(object, group, it.plan)):
			changes = append(changes, change{name, func(ctx context.Context) (err error) {
				if object == nil {
					if object, err = client.Create(ctx, &v1alpha1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
						return err
					}
				}
				updated := object.DeepCopy()
				updated.Status = nodeGroupStatus(object, group, it.plan)
				_, err = client.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
				return err
			}})
		}
	}
	return changes
}

// instanceChanges puts the objects with spec.remove first, since a user is waiting for their status.
func (a *API) instanceChanges(it *iteration) []change {
	if it.instances == nil {
		return nil
	}
	nodes := lo.KeyBy(it.plan.Nodes, func(node *plan.NodeOutcome) string { return cloud.Key(node.ProviderID) })
	delete(nodes, "")
	var requested, others []change
	leftover := maps.Clone(it.instances)
	for _, vm := range instancesOf(it.cloud) {
		object, node := leftover[vm.name], nodes[cloud.Key(vm.ProviderID)]
		delete(leftover, vm.name)
		if object != nil && reflect.DeepEqual(object.Status, instanceStatus(object, vm, node)) {
			continue
		}
		c := change{vm.name, func(ctx context.Context) error { return a.writeInstance(ctx, object, vm, node) }}
		if object != nil && object.Spec.Remove {
			requested = append(requested, c)
		} else {
			others = append(others, c)
		}
	}

	known, unread := map[string]bool{}, map[string]bool{}
	for i, group := range it.cloud {
		name := objectName(group.ID)
		known[name], unread[name] = true, group.Err != nil && !isGone(&it.cloud[i])
	}
	for _, name := range slices.Sorted(maps.Keys(leftover)) {
		if group := leftover[name].Status.Group; !unread[group] && (known[group] || it.discovered) {
			others = append(others, change{name, func(ctx context.Context) error {
				return a.config.Instances.Delete(ctx, name, ifUnchanged(leftover[name]))
			}})
		}
	}
	return append(requested, others...)
}

// writeInstance creates, replaces or updates an instance's object, which may be nil.
func (a *API) writeInstance(ctx context.Context, object *v1alpha1.NodeGroupInstance, vm instance, node *plan.NodeOutcome) (err error) {
	client := a.config.Instances
	// spec.remove must not carry over to an instance that its author never saw. The same goes for an object that
	// was created with it set, as a GitOps tool would do over and over.
	if object != nil && object.Status.VMID != vm.VMID && (object.Status.VMID != "" || object.Spec.Remove) {
		if err := client.Delete(ctx, vm.name, ifUnchanged(object)); err != nil {
			return err
		}
		object = nil
	}
	if object == nil {
		if object, err = client.Create(ctx, &v1alpha1.NodeGroupInstance{ObjectMeta: metav1.ObjectMeta{Name: vm.name}}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	updated := object.DeepCopy()
	updated.Status = instanceStatus(object, vm, node)
	_, err = client.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

func ifUnchanged(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}
