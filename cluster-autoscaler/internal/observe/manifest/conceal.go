package manifest

import (
	"crypto/sha256"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// Conceal readies a change for another process. It drops ConfigMaps, and replaces variables and commands by digests, which
// still tell two templates apart. Secrets were never read.
func (c *Change) Conceal(salt string) {
	c.Objects = slices.DeleteFunc(c.Objects, func(object metav1.Object) bool {
		return kindOf(object) == "ConfigMap" && object.GetName() != wellknown.PriorityConfigMap
	})
	digest := func(text *string) {
		if *text != "" {
			*text = fmt.Sprintf("%.8x", sha256.Sum256([]byte(salt+*text)))
		}
	}
	for _, object := range slices.Concat(c.Objects, c.Existing) {
		object.SetManagedFields(nil)
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		spec := podSpecOf(object)
		// These copies share their lists with the object.
		for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
			for i := range container.Env {
				digest(&container.Env[i].Value)
			}
			for _, words := range [][]string{container.Command, container.Args} {
				for i := range words {
					digest(&words[i])
				}
			}
		}
	}
}

func podSpecOf(object metav1.Object) corev1.PodSpec {
	switch o := object.(type) {
	case *corev1.Pod:
		return o.Spec
	case *corev1.PodTemplate:
		return o.Template.Spec
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			return o.Spec.Template.Spec
		}
	case *appsv1.Deployment:
		return o.Spec.Template.Spec
	case *appsv1.ReplicaSet:
		return o.Spec.Template.Spec
	case *appsv1.StatefulSet:
		return o.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return o.Spec.Template.Spec
	case *batchv1.Job:
		return o.Spec.Template.Spec
	case *batchv1.CronJob:
		return o.Spec.JobTemplate.Spec.Template.Spec
	}
	return corev1.PodSpec{}
}
