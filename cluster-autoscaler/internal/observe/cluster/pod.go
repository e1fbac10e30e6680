package cluster

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// Pod is a trimmed pod. Its maps and slices are shared with its replicas: never modify them.
type Pod struct {
	corev1.Pod
	Shape *Shape `json:"-"`
	// Whole is the pod as it was before trimming, if it has no node and the Trimmer was told to keep it.
	Whole *corev1.Pod `json:"-"`
}

// Shape is what replicas have in common: a pod's trimmed spec without its node, volumes and resource claims.
type Shape struct {
	// ID is equal for equal shapes, also across restarts.
	ID       string
	Requests corev1.ResourceList
	MilliCPU int64
	Memory   int64
	// Amounts are the requests above 0, in order of name.
	Amounts []Amount
	// Resizing is set while the kubelet holds other amounts than the spec asks for.
	Resizing bool

	spec corev1.PodSpec
}

// Amount is a quantity of a resource as the scheduler counts it, CPU in millicores.
type Amount struct {
	Resource corev1.ResourceName
	Value    int64
}

// AmountsOf returns those above 0, in order of name.
func AmountsOf(list corev1.ResourceList) []Amount {
	return lo.FilterMap(slices.Sorted(maps.Keys(list)), func(name corev1.ResourceName, _ int) (Amount, bool) {
		quantity := list[name]
		return Amount{name, lo.Ternary(name == corev1.ResourceCPU, quantity.MilliValue(), quantity.Value())}, quantity.Sign() > 0
	})
}

// Key returns the pod's namespace and name.
func (p *Pod) Key() Key { return Key{Namespace: p.Namespace, Name: p.Name} }

// Controller returns the pod's controller, or nil.
func (p *Pod) Controller() *metav1.OwnerReference { return metav1.GetControllerOfNoCopy(&p.Pod) }

// Controller names the controller of pods. Its zero value stands for none.
type Controller struct {
	Kind string
	Key
}

// ControllerKey names the pod's controller.
func (p *Pod) ControllerKey() Controller {
	if owner := p.Controller(); owner != nil {
		return Controller{owner.Kind, Key{Namespace: p.Namespace, Name: owner.Name}}
	}
	return Controller{}
}

// IsDaemonSetPod reports whether the pod is a DaemonSet's, or is annotated to be treated as one.
func (p *Pod) IsDaemonSetPod() bool {
	owner := p.Controller()
	return owner != nil && owner.Kind == "DaemonSet" || p.Annotations[wellknown.DaemonSetPod] == "true"
}

// configSourceAnnotation is the annotation in which the kubelet says where it got a pod from.
const configSourceAnnotation = "kubernetes.io/config.source"

// IsMirror reports whether the pod is the mirror of a static pod, which the kubelet runs from a file.
func (p *Pod) IsMirror() bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	source, hasSource := p.Annotations[configSourceAnnotation]
	return mirror || hasSource && source != "api"
}

// BelongsToNode reports whether the pod comes and goes with its node, as DaemonSet and mirror pods do.
func (p *Pod) BelongsToNode() bool { return p.IsDaemonSetPod() || p.IsMirror() }

// Priority returns the pod's priority, which is 0 if it has none.
func (p *Pod) Priority() int32 { return ptr.Deref(p.Spec.Priority, 0) }

// IsExpendable reports whether the pod's priority is below the cutoff, so that it neither adds nor keeps a node.
func (p *Pod) IsExpendable(cutoff int) bool {
	return p.Spec.Priority != nil && int(*p.Spec.Priority) < cutoff
}

// CanPreempt reports whether the scheduler may preempt pods of lower priority for this one.
func (p *Pod) CanPreempt() bool {
	return ptr.Deref(p.Spec.PreemptionPolicy, "") != corev1.PreemptNever
}

// IsUnready reports whether a bound pod is known not to be ready.
func (p *Pod) IsUnready() bool { return slices.ContainsFunc(p.Status.Conditions, isUnreadyCondition) }

func isUnreadyCondition(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
}

// DoNotDisrupt reads Karpenter's annotation. It is true for ever, or else gives the time from the pod's start for which it holds.
func (p *Pod) DoNotDisrupt() (forever bool, until time.Time) {
	text := p.Annotations[wellknown.DoNotDisrupt]
	if length, err := time.ParseDuration(text); err == nil {
		return false, ptr.Deref(p.Status.StartTime, p.CreationTimestamp).Add(length)
	}
	return strings.EqualFold(text, "true"), time.Time{}
}

// IsReady reports whether the pod runs, is ready, and is not being deleted.
func (p *Pod) IsReady() bool {
	return p.Spec.NodeName != "" && p.DeletionTimestamp == nil && p.Status.Phase != corev1.PodPending && !p.IsUnready()
}

// IsSafeToEvict reports whether the pod is annotated to be evicted whatever it is.
func (p *Pod) IsSafeToEvict() bool { return p.Annotations[wellknown.SafeToEvict] == "true" }

// GraceSeconds returns the pod's own termination grace period.
func (p *Pod) GraceSeconds() int64 {
	return ptr.Deref(p.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

// StuckAt returns when a terminating pod counts as stuck, and is no longer waited for.
func (p *Pod) StuckAt() time.Time {
	return p.DeletionTimestamp.Add(time.Duration(p.GraceSeconds())*time.Second + 30*time.Second)
}

// Workload names what the pod belongs to, such as "ReplicaSet shop/web-6d4f".
func (p *Pod) Workload() string {
	if owner := p.Controller(); owner != nil {
		return owner.Kind + " " + p.Namespace + "/" + owner.Name
	}
	return "Pod " + p.Key().String()
}

// ClaimOf returns the claim behind one of the pod's volumes, if there is one.
func (p *Pod) ClaimOf(volume *corev1.Volume) (Key, bool) {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return Key{Namespace: p.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, true
	case volume.Ephemeral != nil:
		return Key{Namespace: p.Namespace, Name: p.Name + "-" + volume.Name}, true
	}
	return Key{}, false
}

// Finished reports whether the pod has succeeded or failed. Views leave such pods out.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
