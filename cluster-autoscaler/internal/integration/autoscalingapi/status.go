package autoscalingapi

import (
	"context"
	"encoding/json"
	"path"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Object is one of the kinds of package autoscaling.
type Object interface {
	metav1.Object
	GroupVersionKind() schema.GroupVersionKind
}

// resourceOf returns the object's resource, in the version in which it was read.
func resourceOf(client dynamic.Interface, object Object) dynamic.ResourceInterface {
	return client.Resource(object.GroupVersionKind().GroupVersion().WithResource(cluster.KindOf(object).Resource)).Namespace(object.GetNamespace())
}

// UpdateStatus reads the object afresh, and writes what change does to it, if anything. Fields that we do not know
// stay as they are. An object that has gone or has been replaced is left alone.
func UpdateStatus[T Object](ctx context.Context, client dynamic.Interface, known T, change func(T)) error {
	resource, kind := resourceOf(client, known), cluster.KindOf(known)
	return utilerrors.FilterOut(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		fresh, err := resource.Get(ctx, known.GetName(), metav1.GetOptions{})
		if err != nil || fresh.GetUID() != known.GetUID() {
			return err
		}
		typed := kind.New().(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fresh.Object, typed); err != nil {
			return err
		}
		// These were all JSON a moment ago.
		whole, _ := fresh.MarshalJSON()
		before, _ := json.Marshal(typed)
		change(typed)
		after, _ := json.Marshal(typed)
		patch, err := jsonpatch.CreateMergePatch(before, after)
		switch {
		case err != nil || string(patch) == "{}":
			return err
		// The roles that people have allow patch for a quota, and update for the others.
		case kind == cluster.CapacityQuotas:
			_, err = resource.Patch(ctx, known.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			return err
		}
		if whole, err = jsonpatch.MergePatch(whole, patch); err == nil {
			err = fresh.UnmarshalJSON(whole)
		}
		if err == nil {
			_, err = resource.UpdateStatus(ctx, fresh, metav1.UpdateOptions{})
		}
		return err
	}), apierrors.IsNotFound)
}

func describe(object Object) string { return path.Join(object.GetNamespace(), object.GetName()) }
