package capacitybuffer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

// workload is one of Kubernetes' own kinds, whose template can be read where /scale shows no pod.
type workload struct {
	kind     string
	resource schema.GroupVersionResource
	// size is the field of its spec that has its number of pods.
	size string
}

var workloads = []workload{
	{"Deployment", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, "replicas"},
	{"ReplicaSet", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}, "replicas"},
	{"StatefulSet", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}, "replicas"},
	{"Job", schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, "parallelism"},
	{"ReplicationController", schema.GroupVersionResource{Version: "v1", Resource: "replicationcontrollers"}, "replicas"},
}

// shapeOf returns the buffer's pod, and the number that its percentage is of if there is one.
func (c *Controller) shapeOf(ctx context.Context, buffer *autoscaling.CapacityBuffer) (shape *corev1.PodTemplateSpec, base *int64, err error) {
	spec := &buffer.Spec
	if spec.PodTemplateRef == nil {
		if shape, base, err = c.shapeOfWorkload(ctx, buffer.Namespace, spec.ScalableRef); err != nil {
			err = fmt.Errorf("spec.scalableRef: %w", err)
		}
		return shape, base, err
	}
	if spec.ScalableRef != nil || spec.PodTemplateRef.Name == "" {
		return nil, nil, specError("spec.podTemplateRef needs a name, and excludes spec.scalableRef")
	}
	template, err := c.Clients.CoreV1().PodTemplates(buffer.Namespace).Get(ctx, spec.PodTemplateRef.Name, metav1.GetOptions{})
	if err == nil {
		shape, err = c.admit(ctx, buffer.Namespace, &template.Template)
	}
	if err != nil {
		err = fmt.Errorf("spec.podTemplateRef: %w", err)
	}
	return shape, nil, err
}

func (c *Controller) shapeOfWorkload(ctx context.Context, namespace string, ref *autoscaling.ScalableRef) (*corev1.PodTemplateSpec, *int64, error) {
	kind := schema.GroupKind{Group: lo.Ternary(ref.APIGroup == "core", "", ref.APIGroup), Kind: ref.Kind}
	known, builtIn := lo.Find(workloads, func(w workload) bool { return w.kind == kind.Kind && w.resource.Group == kind.Group })
	if builtIn {
		c.watch(ctx, known.resource)
	} else if mapping, err := c.mappingOf(kind); err != nil {
		return nil, nil, err
	} else {
		known.resource = mapping.Resource
	}
	shape, base, err := c.newestPod(ctx, namespace, known.resource, ref.Name)
	switch {
	case shape != nil || err != nil && (!builtIn || !isLasting(err)):
		return shape, base, err
	case !builtIn:
		return nil, nil, specError(ref.Kind + " " + ref.Name + " has no pod to take the shape from")
	}
	object, err := c.Dynamic.Resource(known.resource).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "template")
	size, _, _ := unstructured.NestedInt64(object.Object, "spec", known.size)
	shape = &corev1.PodTemplateSpec{}
	if err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, shape); err == nil {
		shape, err = c.admit(ctx, namespace, shape)
	}
	return shape, &size, err
}

func (c *Controller) mappingOf(kind schema.GroupKind) (*meta.RESTMapping, error) {
	mapping, err := c.Mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		// The kind may have been installed since the mapper last looked.
		c.Mapper.Reset()
		return c.Mapper.RESTMapping(kind)
	}
	return mapping, err
}

// newestPod reads a workload through /scale. It returns no shape if that shows no pod.
func (c *Controller) newestPod(ctx context.Context, namespace string, resource schema.GroupVersionResource, name string) (*corev1.PodTemplateSpec, *int64, error) {
	var scale *unstructured.Unstructured
	if err := c.denials.Try(ctx, "read "+resource.Resource+"/scale", func() (err error) {
		scale, err = c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{}, "scale")
		return err
	}); err != nil {
		return nil, nil, err
	}
	selector, _, _ := unstructured.NestedString(scale.Object, "status", "selector")
	replicas, _, _ := unstructured.NestedInt64(scale.Object, "status", "replicas")
	if selector == "" {
		return nil, nil, nil
	}
	pods, err := c.Clients.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: "0"})
	if err != nil || len(pods.Items) == 0 {
		return nil, nil, err
	}
	newest := slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return templateOf(newest.ObjectMeta, newest.Spec), &replicas, nil
}

// admit lets the API server default the pod, so that LimitRanges and webhooks apply.
func (c *Controller) admit(ctx context.Context, namespace string, template *corev1.PodTemplateSpec) (*corev1.PodTemplateSpec, error) {
	template = templateOf(template.ObjectMeta, template.Spec)
	if !c.Options.DryRunPods || c.isDenied("create", "pods") {
		return template, nil
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "capacity-buffer-", Labels: template.Labels, Annotations: template.Annotations}, Spec: template.Spec}
	admitted, err := c.Clients.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	// A ResourceQuota that is used up refuses it too, and that is no fault of the buffer.
	case apierrors.IsForbidden(err):
		return template, nil
	case err != nil:
		return nil, err
	}
	return templateOf(admitted.ObjectMeta, admitted.Spec), nil
}

// templateOf leaves out what belongs to one pod: its node, its token, and the mounts of a StatefulSet's claims.
func templateOf(metadata metav1.ObjectMeta, spec corev1.PodSpec) *corev1.PodTemplateSpec {
	spec = *spec.DeepCopy()
	spec.NodeName, spec.EphemeralContainers = "", nil
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, "kube-api-access-") })
	for _, container := range slices.Concat(lo.ToSlicePtr(spec.InitContainers), lo.ToSlicePtr(spec.Containers)) {
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		})
	}
	return &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: metadata.Labels, Annotations: metadata.Annotations}, Spec: spec}
}
