package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

func (s *suite) createNamespace(ctx context.Context) error {
	// If Ctrl-C cut this call short, nobody would know whether the namespace is there.
	return errorOf(s.client.CoreV1().Namespaces().Create(context.WithoutCancel(ctx), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}))
}

func selectorOf(app string) *metav1.LabelSelector {
	return metav1.SetAsLabelSelector(map[string]string{"app": app})
}

// podTemplate fits a VM of any size, but only on a new node of the node group.
func (s *suite) podTemplate(app string) corev1.PodTemplateSpec {
	hostnames := lo.Map(s.before.nodes, func(node corev1.Node, _ int) string { return cmp.Or(node.Labels[corev1.LabelHostname], node.Name) })
	tolerations := []corev1.Toleration{{Key: reservedTaint, Operator: corev1.TolerationOpExists}}
	for _, node := range append(s.before.groupNodes(), *s.before.group.Template.Nodes[0]) {
		for _, taint := range node.Spec.Taints {
			if !slices.Contains(wellknown.ConditionTaints, taint.Key) {
				tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists})
			}
		}
	}
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selectorOf(app).MatchLabels},
		Spec: corev1.PodSpec{
			NodeSelector: s.before.selector(), Tolerations: lo.Uniq(tolerations), AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "pause", Image: s.image, Resources: corev1.ResourceRequirements{Requests: resources},
				// The cluster may enforce the restricted Pod Security Standard.
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), RunAsUser: new(int64(65535)), AllowPrivilegeEscalation: new(false),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
			Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: hostnames},
				}}},
			}}},
		},
	}
}

// deploy creates a Deployment of one pod.
func (s *suite) deploy(ctx context.Context, template corev1.PodTemplateSpec) error {
	app := template.Labels["app"]
	return errorOf(s.client.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app}, Spec: appsv1.DeploymentSpec{Selector: selectorOf(app), Template: template},
	}, metav1.CreateOptions{}))
}

func (s *suite) deleteWorkloads(ctx context.Context) error {
	return errors.Join(
		s.client.PolicyV1().PodDisruptionBudgets(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		s.client.AppsV1().Deployments(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// awaitPod waits until the workload has just one pod, and that is as wanted.
func (s *suite) awaitPod(ctx context.Context, app, state string, wanted func(corev1.Pod) bool) (pod corev1.Pod, err error) {
	err = s.await(ctx, "pod "+app+" to be "+state, func() error {
		pods, err := s.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		if len(pods.Items) != 1 {
			return fmt.Errorf("its Deployment has %d pods", len(pods.Items))
		}
		if pod = pods.Items[0]; !wanted(pod) {
			return fmt.Errorf("it is %s, on node %q", pod.Status.Phase, pod.Spec.NodeName)
		}
		return nil
	})
	return pod, err
}

func isRunning(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

func isUnschedulable(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

func (s *suite) awaitEvent(ctx context.Context, reason string, pod corev1.Pod) error {
	return s.await(ctx, "a "+reason+" event", func() error {
		events, err := s.client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + pod.Name})
		if err == nil && len(events.Items) == 0 {
			err = fmt.Errorf("pod %s has none", pod.Name)
		}
		return err
	})
}
