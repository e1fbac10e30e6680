package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// applyDeployment shows a rollout at the moment at which it needs the most room.
func (w *whatIf) applyDeployment(deployment *appsv1.Deployment) error {
	pods, template, wanted := w.owned[controllerOf(deployment)], deployment.Spec.Template.DeepCopy(), w.wanted(deployment, deployment.Spec.Replicas)
	if err := checkReplicas(template, wanted); err != nil {
		return err
	}
	// Spread constraints can count by this label, through matchLabelKeys.
	setHash := func(hash string) {
		template.Labels = lo.Assign(template.Labels, map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: cmp.Or(hash, "new")})
	}
	if len(pods) == 0 || !w.rollsOut(deployment, pods[0]) {
		setHash(lo.FromPtr(lo.FirstOrEmpty(pods)).Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		return w.scale(w.replicaSetOf(deployment, wanted-len(pods)), pods, template, wanted)
	}
	surge, unavailable, err := rolloutLimits(deployment.Spec.Strategy, wanted)
	if err != nil {
		return err
	}
	// That moment is the first step if the new pods are smaller, and otherwise the last.
	old, added := min(len(pods), surge), wanted
	if compareNeeds(&template.Spec, pods[0]) == lesserNeeds {
		old = min(len(pods), wanted-unavailable)
		added = min(wanted, wanted+surge-old)
	}
	w.Warn("Deployment %s rolls out; the plan is for its peak, with %d new pods beside %d old ones", cluster.KeyOf(deployment), added, old)
	w.remove(pods[old:])
	setHash("")
	return w.scale(w.replicaSetOf(deployment, added), nil, template, added)
}

// replicaSetOf adds the owner of a Deployment's new pods.
func (w *whatIf) replicaSetOf(deployment *appsv1.Deployment, pods int) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{ObjectMeta: deployment.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(max(pods, 0))), Selector: deployment.Spec.Selector}}
	w.Queue.Put(set)
	return set
}

func rolloutLimits(strategy appsv1.DeploymentStrategy, replicas int) (surge, unavailable int, err error) {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0, replicas, nil
	}
	limits, quarter := lo.FromPtr(strategy.RollingUpdate), new(intstr.FromString("25%"))
	if surge, err = intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxSurge, quarter), replicas, true); err == nil {
		unavailable, err = intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxUnavailable, quarter), replicas, false)
	}
	if err != nil || surge < 0 || unavailable < 0 {
		return 0, 0, fmt.Errorf("maxSurge and maxUnavailable must each be a number of pods or a percentage, such as %s", quarter)
	}
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	return min(surge, replicas), min(unavailable, replicas), nil
}

// rollsOut compares the template with the one in the cluster, or else with what a view keeps of a pod.
func (w *whatIf) rollsOut(deployment *appsv1.Deployment, pod *cluster.Pod) bool {
	template := &deployment.Spec.Template
	var current *corev1.PodTemplateSpec
	if existing := w.deployments[cluster.KeyOf(deployment)]; existing != nil {
		current = &existing.Spec.Template
	} else if set := w.replicaSets[pod.ControllerKey().Key]; set != nil && len(set.Spec.Template.Spec.Containers) > 0 {
		current = &set.Spec.Template
	}
	switch {
	case deployment.Spec.Paused:
		return false
	case current != nil:
		given, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
		stored, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(current)
		return !isPartOf(given, stored) || !equality.Semantic.DeepEqual(trimmed(&template.Spec).Spec, trimmed(&current.Spec).Spec)
	case compareNeeds(&template.Spec, pod) != sameNeeds:
		return true
	}
	w.Warn("Deployment %s asks for the same room as its %d pods, so they stay; to see the rollout of another change, such as an image, give the cluster's Deployments too",
		cluster.KeyOf(deployment), len(w.owned[controllerOf(deployment)]))
	return false
}

// isPartOf compares JSON values, of which the stored one also has the API server's defaults.
func isPartOf(given, stored any) bool {
	switch given := given.(type) {
	case nil:
		return true
	case map[string]any:
		stored, _ := stored.(map[string]any)
		return lo.EveryBy(lo.Keys(given), func(key string) bool { return isPartOf(given[key], stored[key]) })
	case []any:
		stored, _ := stored.([]any)
		return slices.EqualFunc(given, stored, isPartOf)
	}
	return given == stored
}

// trimmed leaves out the fields that the API server gives a default.
func trimmed(spec *corev1.PodSpec) *cluster.Pod {
	pod := new(cluster.Trimmer).Pod(&corev1.Pod{Spec: corev1.PodSpec{
		Containers: spec.Containers, InitContainers: spec.InitContainers, Resources: spec.Resources, PriorityClassName: spec.PriorityClassName,
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations, TopologySpreadConstraints: spec.TopologySpreadConstraints,
	}})
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			containers[i].Ports = nil
		}
	}
	return pod
}

// needs is how the room that a template asks for compares with a pod's.
type needs int

const (
	sameNeeds needs = iota
	lesserNeeds
	otherNeeds
)

// compareNeeds allows for what admission has added to the pod, such as sidecars and default requests.
func compareNeeds(spec *corev1.PodSpec, pod *cluster.Pod) (result needs) {
	next := trimmed(spec).Spec
	nodeAffinity := func(spec corev1.PodSpec) *corev1.NodeAffinity { return lo.FromPtr(spec.Affinity).NodeAffinity }
	if !maps.Equal(next.NodeSelector, pod.Spec.NodeSelector) || !equality.Semantic.DeepEqual(nodeAffinity(next), nodeAffinity(pod.Spec)) {
		return otherNeeds
	}
	running := lo.KeyBy(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) string { return c.Name })
	for _, container := range slices.Concat(next.Containers, next.InitContainers) {
		for name, request := range container.Resources.Requests {
			switch request.Cmp(running[container.Name].Resources.Requests[name]) {
			case 1:
				return otherNeeds
			case -1:
				result = lesserNeeds
			}
		}
	}
	return result
}
