package sandbox

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// TagPrefix starts the scale set tags that describe a new node, as in TagPrefix + "label_team".
const TagPrefix = "k8s.io_cluster-autoscaler_node-template_"

// PodEdit changes a pod template.
type PodEdit func(*corev1.PodTemplateSpec)

// PodTemplate returns a one-container pod with the label app=NAME that requests the given CPU.
func PodTemplate(name, cpu string, edits ...PodEdit) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Image: "example.invalid/app",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("128Mi"),
			}},
		}}},
	}
	for _, edit := range edits {
		edit(&template)
	}
	return template
}

// OnNodesWith adds a node selector.
func OnNodesWith(key, value string) PodEdit {
	return func(template *corev1.PodTemplateSpec) {
		if template.Spec.NodeSelector == nil {
			template.Spec.NodeSelector = map[string]string{}
		}
		template.Spec.NodeSelector[key] = value
	}
}

// OnePerNode keeps the workload's pods apart by required anti-affinity.
func OnePerNode(template *corev1.PodTemplateSpec) {
	template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: metav1.SetAsLabelSelector(template.Labels),
		}},
	}}
}

// SpreadOverZones requires the workload's pods to be even across zones.
func SpreadOverZones(template *corev1.PodTemplateSpec) {
	template.Spec.TopologySpreadConstraints = append(template.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: metav1.SetAsLabelSelector(template.Labels),
	})
}

// WithEphemeralClaim adds a generic ephemeral volume.
func WithEphemeralClaim(class, size string) PodEdit {
	return func(template *corev1.PodTemplateSpec) {
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{
			Name: fmt.Sprintf("scratch%d", len(template.Spec.Volumes)),
			VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
				VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{
					StorageClassName: &class,
					AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
				}},
			}},
		})
	}
}

// Deploy creates a Deployment of PodTemplate's pods in the default namespace.
func (s *Sandbox) Deploy(ctx context.Context, name string, replicas int, cpu string, edits ...PodEdit) error {
	template := PodTemplate(name, cpu, edits...)
	return errorOf(s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: ptr.To(int32(replicas)), Selector: metav1.SetAsLabelSelector(template.Labels), Template: template},
	}, metav1.CreateOptions{}))
}

// Scale sets the replicas of such a Deployment.
func (s *Sandbox) Scale(ctx context.Context, name string, replicas int) error {
	return errorOf(s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(ctx, name, types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{}))
}

// Pods returns the pods of the default namespace that have the label app=NAME.
func (s *Sandbox) Pods(ctx context.Context, name string) ([]corev1.Pod, error) {
	list, err := s.Client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "app=" + name})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// CheckRunning returns nil if the workload has exactly so many pods, all of them running.
func (s *Sandbox) CheckRunning(ctx context.Context, name string, want int) error {
	pods, err := s.Pods(ctx, name)
	all := len(pods)
	running := len(slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	}))
	if err == nil && (running != want || all != want) {
		err = fmt.Errorf("%s has %d pods, %d of them running; want %d", name, all, running, want)
	}
	return err
}

// CheckNodes returns nil if the cluster has exactly so many Nodes.
func (s *Sandbox) CheckNodes(ctx context.Context, want int) error {
	list, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err == nil && len(list.Items) != want {
		err = fmt.Errorf("there are %d nodes; want %d", len(list.Items), want)
	}
	return err
}
