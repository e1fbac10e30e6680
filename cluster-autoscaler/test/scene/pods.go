package scene

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
)

// Short names for the two topology keys.
const (
	Host = corev1.LabelHostname
	Zone = corev1.LabelTopologyZone
)

// PodOption changes a pod that is being built.
type PodOption func(*corev1.Pod)

// NewPod returns an unschedulable pod of 100m CPU that belongs to the ReplicaSet app.
func NewPod(app, name string, created time.Time, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(created),
			Labels:          map[string]string{"app": app},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app, UID: types.UID(app), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}},
	}
	manifest.MarkUnschedulable(pod)
	CPU("100m")(pod)
	for _, option := range options {
		option(pod)
	}
	return pod
}

// Request sets the pod's request for a resource.
func Request(name corev1.ResourceName, amount string) PodOption {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(amount) }
}

// CPU sets the pod's CPU request.
func CPU(amount string) PodOption { return Request(corev1.ResourceCPU, amount) }

// On binds the pod to a node.
func On(node string) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.NodeName, p.Status = node, corev1.PodStatus{Phase: corev1.PodRunning, ResourceClaimStatuses: p.Status.ResourceClaimStatuses}
	}
}

// In puts the pod in a namespace.
func In(namespace string) PodOption { return func(p *corev1.Pod) { p.Namespace = namespace } }

// Created sets when the pod was made.
func Created(t time.Time) PodOption {
	return func(p *corev1.Pod) { p.CreationTimestamp = metav1.NewTime(t) }
}

// Terminating marks the pod as deleted at that time.
func Terminating(t time.Time) PodOption {
	return func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(t)) }
}

// Annotated adds an annotation.
func Annotated(key, value string) PodOption {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

// OwnedBy changes the kind of the pod's controller. With "" it has none.
func OwnedBy(kind string) PodOption {
	return func(p *corev1.Pod) {
		if p.OwnerReferences[0].Kind = kind; kind == "" {
			p.OwnerReferences = nil
		}
	}
}

// Priority sets the pod's priority.
func Priority(priority int32) PodOption { return func(p *corev1.Pod) { p.Spec.Priority = &priority } }

// NeverPreempts forbids the pod to preempt others.
func NeverPreempts(p *corev1.Pod) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) }

// Selects requires a node label.
func Selects(key, value string) PodOption {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{key: value} }
}

// Tolerates tolerates a taint.
func Tolerates(key string) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// HostPort asks for a port of the node.
func HostPort(port int32) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port}}
	}
}

// App selects the pods of an app.
func App(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func affinity(p *corev1.Pod) *corev1.Affinity {
	if p.Spec.Affinity == nil {
		p.Spec.Affinity = &corev1.Affinity{}
	}
	return p.Spec.Affinity
}

// Avoids keeps the pod out of each domain that has a pod of the app.
func Avoids(app, key string) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).PodAntiAffinity = &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: App(app), TopologyKey: key}},
		}
	}
}

// Follows keeps the pod in a domain that has a pod of the app.
func Follows(app, key string) PodOption {
	return func(p *corev1.Pod) {
		affinity(p).PodAffinity = &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: App(app), TopologyKey: key}},
		}
	}
}

// Spreads spreads the pod's app over the domains of a key, with a skew of 1.
func Spreads(key string, changes ...func(*corev1.TopologySpreadConstraint)) PodOption {
	return func(p *corev1.Pod) {
		constraint := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: App(p.Labels["app"])}
		for _, change := range changes {
			change(&constraint)
		}
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, constraint)
	}
}

// HonoursTaints makes a spread constraint leave out the nodes that the pod does not tolerate.
func HonoursTaints(c *corev1.TopologySpreadConstraint) {
	c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
}

// Mounts adds a volume, named v0, v1 and so on.
func Mounts(source corev1.VolumeSource) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("v", len(p.Spec.Volumes)), VolumeSource: source})
	}
}

// ClaimSpec asks for a volume of a class.
func ClaimSpec(class, size string) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
	}
}

// Ephemeral adds an ephemeral volume.
func Ephemeral(class, size string) PodOption {
	return Mounts(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: ClaimSpec(class, size)},
	}})
}

// Uses mounts a claim by name.
func Uses(claim string) PodOption {
	return Mounts(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
}
