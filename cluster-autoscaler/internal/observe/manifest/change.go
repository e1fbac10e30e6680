package manifest

import (
	"context"
	"encoding/json"
	"reflect"
	"strconv"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Change is manifests to try, as if they were applied.
type Change struct {
	Objects Objects `json:"objects"`
	// Existing are the cluster's own objects that bear on them, and that a view lacks or trims.
	Existing Objects `json:"existing"`
}

// ReadChange reads manifests, and refuses unknown keys. An object without a namespace gets the given one. As under
// kubectl apply, the last version of an object counts.
func ReadChange(paths []string, namespace string, warn func(format string, args ...any)) (*Change, error) {
	change, index := &Change{}, map[cluster.Controller]int{}
	for _, path := range paths {
		skipped := Skipped{}
		err := decoder{strict: true, namespace: namespace, skipped: skipped, each: func(object metav1.Object) error {
			if hook := object.GetAnnotations()["helm.sh/hook"]; hook == "test" || hook == "test-success" {
				skipped["of Helm's tests"]++
			} else if i, repeated := index[controllerOf(object)]; repeated && object.GetGenerateName() == "" {
				warn("%s %s is given twice, and the later one counts", kindOf(object), cluster.KeyOf(object))
				change.Objects[i] = object
			} else {
				if repeated {
					object.SetName(object.GetGenerateName() + strconv.Itoa(len(change.Objects)))
				}
				index[controllerOf(object)], change.Objects = len(change.Objects), append(change.Objects, object)
			}
			return nil
		}}.read(path)
		if err != nil {
			return nil, err
		}
		if note := skipped.Note(path); note != "" {
			warn("%s", note)
		}
	}
	return change, nil
}

func kindOf(object metav1.Object) string { return reflect.TypeOf(object).Elem().Name() }

func controllerOf(object metav1.Object) cluster.Controller {
	return cluster.Controller{Kind: kindOf(object), Key: cluster.KeyOf(object)}
}

// workloads returns what the change applies or, through an HPA, scales.
func (c *Change) workloads() (workloads []cluster.Controller) {
	for _, object := range c.Objects {
		if target, _, isHPA := boundsOf(object); isHPA {
			workloads = append(workloads, target)
		} else if kind := kindOf(object); lo.Contains([]string{"Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"}, kind) {
			workloads = append(workloads, controllerOf(object))
		}
	}
	return lo.Uniq(workloads)
}

// Concerns returns a function that says which of the cluster's objects belong in Existing.
func (c *Change) Concerns() func(metav1.Object) bool {
	workloads := lo.Keyify(c.workloads())
	return func(object metav1.Object) bool {
		switch o := object.(type) {
		case *schedulingv1.PriorityClass, *resourcev1.ResourceClaimTemplate:
			return true
		case *appsv1.Deployment:
			return lo.HasKey(workloads, controllerOf(o))
		case *appsv1.ReplicaSet:
			return lo.HasKey(workloads, deploymentOf(controllerOf(o)))
		}
		target, _, isHPA := boundsOf(object)
		return isHPA && lo.HasKey(workloads, target)
	}
}

// FetchExisting fills Existing from the API server, as far as the client may read.
func (c *Change) FetchExisting(ctx context.Context, client dynamic.Interface, warn func(format string, args ...any)) {
	if len(c.Objects) == 0 {
		return
	}
	concerns := c.Concerns()
	fetch := func(resource schema.GroupVersionResource, namespace string) {
		var text []byte
		list, err := client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			text, err = list.MarshalJSON()
		}
		if err == nil {
			err = Parse(text, Skipped{}, func(object metav1.Object) error {
				if concerns(object) {
					c.Existing = append(c.Existing, object)
				}
				return nil
			})
		}
		if err != nil {
			warn("the cluster's %s are left out: %v", resource.Resource, err)
		}
	}
	fetch(schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), "")
	for _, namespace := range lo.Uniq(lo.Map(c.workloads(), func(workload cluster.Controller, _ int) string { return workload.Namespace })) {
		fetch(appsv1.SchemeGroupVersion.WithResource("deployments"), namespace)
		fetch(autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers"), namespace)
	}
}

// Objects is a list of any kinds that a file can hold.
type Objects []metav1.Object

// MarshalJSON gives each object its kind, which those from a client or a typed List lack.
func (o Objects) MarshalJSON() ([]byte, error) {
	for _, object := range o {
		typed := object.(interface{ GetObjectKind() schema.ObjectKind }).GetObjectKind()
		typed.SetGroupVersionKind(typed.GroupVersionKind().GroupVersion().WithKind(kindOf(object)))
	}
	return json.Marshal(lo.CoalesceSliceOrEmpty([]metav1.Object(o)))
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *Objects) UnmarshalJSON(data []byte) error {
	return Parse(data, Skipped{}, func(object metav1.Object) error {
		*o = append(*o, object)
		return nil
	})
}
