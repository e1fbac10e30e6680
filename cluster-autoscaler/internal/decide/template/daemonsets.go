package template

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// DaemonSetPods returns the pods that one of the template's nodes will run before any other.
func (t *Template) DaemonSetPods(node *corev1.Node) (pods []*cluster.Pod) {
	b := t.builder
	b.indexDaemonSets()
	sampled := map[cluster.Key]*cluster.Pod{}
	if t.sample != nil {
		sample := b.Snapshot.Node(t.sample.Name)
		running := append(slices.Collect(sample.Pods), sample.Expendable...)
		slices.SortFunc(running, fit.ComparePods)
		for _, pod := range running {
			source := pod.Source
			if source.DeletionTimestamp != nil || source.Spec.NodeName == "" {
				continue
			}
			if set, ok := DaemonSetOf(source); ok {
				sampled[set] = source
			} else if source.IsDaemonSetPod() {
				pods = append(pods, source)
			}
		}
	}
	for _, set := range b.daemonSets {
		pod, key := set.Pod, cluster.KeyOf(set)
		matches, _ := nodeaffinity.GetRequiredNodeAffinity(&pod.Pod).Match(node)
		if set.DeletionTimestamp != nil || !matches || !fit.Tolerates(pod.Spec.Tolerations, node.Spec.Taints) {
			continue
		}
		critical := pod.Spec.PriorityClassName == "system-node-critical" && pod.CanPreempt()
		switch {
		case sampled[key] != nil:
			// Admission may have changed the requests that the DaemonSet asks for.
			pods = append(pods, sampled[key])
		case t.sample == nil, b.withPendingPod[key], critical, b.Policy.Nodes.ForceDaemonSets:
			pods = append(pods, pod)
		}
	}
	if len(t.mirrorPodRequests) > 0 {
		pods = append(pods, new(cluster.Trimmer).Pod(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "static-pods", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: ""}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: t.mirrorPodRequests}}}},
		}))
	}
	return pods
}

// DaemonSetOf returns the DaemonSet that controls the pod, if one does.
func DaemonSetOf(pod *cluster.Pod) (cluster.Key, bool) {
	if owner := pod.Controller(); owner != nil && owner.Kind == "DaemonSet" {
		return cluster.Key{Namespace: pod.Namespace, Name: owner.Name}, true
	}
	return cluster.Key{}, false
}

func (b *Builder) indexDaemonSets() {
	if b.withPendingPod != nil {
		return
	}
	b.daemonSets, b.withPendingPod = b.View.DaemonSets.Sorted(), map[cluster.Key]bool{}
	for _, pod := range b.View.Unscheduled {
		if set, ok := DaemonSetOf(pod); ok {
			b.withPendingPod[set] = true
		}
	}
}
