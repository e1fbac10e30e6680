package nodegroupapi

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const writeTimeout = 30 * time.Second

// change brings one object up to date. It writes against the version that the decision read, so
// an edit in between makes it fail, and the next iteration answers the edit.
type change struct {
	name  string
	apply func(context.Context) error
}

// write follows the loop iterations until ctx ends.
func (a *API) write(ctx context.Context) {
	// shown is the last iteration that needed no change.
	shown := &iteration{}
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case it := <-a.published:
			if it.plan == shown.plan && it.discovered == shown.discovered && same(it.groups, shown.groups) && same(it.instances, shown.instances) {
				continue
			}
			changes := slices.Concat(a.groupChanges(it), a.instanceChanges(it))
			if len(changes) == 0 {
				shown = it
			}
			err := a.apply(ctx, changes)
			if err != nil && !failing && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Could not update the node group resources; scaling is not affected")
			}
			failing = err != nil
		}
	}
}

func same[T comparable](a, b map[string]T) bool { return (a == nil) == (b == nil) && maps.Equal(a, b) }

func (a *API) apply(ctx context.Context, changes []change) (failure error) {
	for _, c := range changes {
		attempt, cancel := context.WithTimeout(ctx, writeTimeout)
		err := c.apply(attempt)
		cancel()
		// These three mean that the watch has news on its way.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			// Only an invalid object says nothing about the next.
			if failure = fmt.Errorf("%s: %w", c.name, err); !apierrors.IsInvalid(err) {
				break
			}
		}
		// Filling a large cluster takes minutes, during which an edit should still get its answer.
		if err == nil && len(a.published) > 0 {
			break
		}
	}
	return failure
}

func (a *API) groupChanges(it *iteration) (changes []change) {
	if it.groups == nil {
		return nil
	}
	client, managed := a.config.Groups, map[string]*cloud.NodeGroup{}
	for i := range it.cloud {
		managed[objectName(it.cloud[i].ID)] = &it.cloud[i]
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(managed)), maps.Keys(it.groups))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		object, group := it.groups[name], managed[name]
		gone := group == nil || isGone(group)
		switch {
		case group == nil && !it.discovered, gone && object == nil:
		case gone && object.Spec == v1alpha1.NodeGroupSpec{}:
			changes = append(changes, change{name, func(ctx context.Context) error { return client.Delete(ctx, name, unchanged(object)) }})
		case object == nil || !reflect.DeepEqual(object.Status, groupStatus(object, group, it.plan)):
			changes = append(changes, change{name, func(ctx context.Context) (err error) {
				if object == nil {
					if object, err = client.Create(ctx, &v1alpha1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
						return err
					}
				}
				updated := object.DeepCopy()
				updated.Status = groupStatus(object, group, it.plan)
				_, err = client.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
				return err
			}})
		}
	}
	return changes
}

// instanceChanges puts the answers to removal requests first.
func (a *API) instanceChanges(it *iteration) []change {
	if it.instances == nil {
		return nil
	}
	nodes := make(map[string]*plan.NodeOutcome, len(it.plan.Nodes))
	for _, node := range it.plan.Nodes {
		if node.ProviderID != "" {
			nodes[cloud.Key(node.ProviderID)] = node
		}
	}
	var answers, others []change
	left := maps.Clone(it.instances)
	for _, vm := range instancesOf(it.cloud) {
		object, node := left[vm.name], nodes[cloud.Key(vm.ProviderID)]
		delete(left, vm.name)
		if object != nil && reflect.DeepEqual(object.Status, instanceStatus(object, vm, node)) {
			continue
		}
		c := change{vm.name, func(ctx context.Context) error { return a.writeInstance(ctx, object, vm, node) }}
		if object != nil && object.Spec.Remove {
			answers = append(answers, c)
		} else {
			others = append(others, c)
		}
	}

	known, unread := map[string]bool{}, map[string]bool{}
	for i, group := range it.cloud {
		name := objectName(group.ID)
		known[name], unread[name] = true, group.Err != nil && !isGone(&it.cloud[i])
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if group := left[name].Status.Group; !unread[group] && (known[group] || it.discovered) {
			others = append(others, change{name, func(ctx context.Context) error { return a.config.Instances.Delete(ctx, name, unchanged(left[name])) }})
		}
	}
	return append(answers, others...)
}

// writeInstance creates, replaces or updates an instance's object, which may be nil.
func (a *API) writeInstance(ctx context.Context, object *v1alpha1.NodeGroupInstance, vm instance, node *plan.NodeOutcome) (err error) {
	client := a.config.Instances
	// A request must not pass to an instance that its author never saw. That goes for an object that
	// was created with one too, as a GitOps tool would do over and over.
	if object != nil && object.Status.VMID != vm.VMID && (object.Status.VMID != "" || object.Spec.Remove) {
		if err := client.Delete(ctx, vm.name, unchanged(object)); err != nil {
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

func unchanged(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}
