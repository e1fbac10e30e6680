package cluster

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// Pod returns the trimmed form of pod, which it does not modify.
func (t *Trimmer) Pod(pod *corev1.Pod) *Pod {
	t.mu.Lock()
	defer t.mu.Unlock()

	trimmed := &Pod{}
	trimmed.Status = resizeStatus(pod)
	trimmed.Shape = t.shape(schedulingSpec(pod), trimmed.Status)
	trimmed.Spec = trimmed.Shape.spec
	trimmed.Spec.NodeName = intern(pod.Spec.NodeName)
	trimmed.Spec.Volumes = schedulingVolumes(pod.Spec.Volumes)
	trimmed.Spec.ResourceClaims, trimmed.Status.ResourceClaimStatuses = pod.Spec.ResourceClaims, pod.Status.ResourceClaimStatuses
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		trimmed.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: extended.ResourceClaimName}
	}
	trimmed.ObjectMeta = metav1.ObjectMeta{
		Name:              pod.Name,
		Namespace:         intern(pod.Namespace),
		UID:               pod.UID,
		CreationTimestamp: pod.CreationTimestamp,
		DeletionTimestamp: pod.DeletionTimestamp,
	}
	t.share(&trimmed.ObjectMeta, metav1.GetControllerOfNoCopy(pod), pod.Labels, withPreferences(keepKeys(pod.Annotations, isPodAnnotation), &pod.Spec))
	if trimmed.UID == "" {
		// Hand-written manifests have none, and the scheduler tells pods apart by it.
		trimmed.UID = types.UID(pod.Namespace + "/" + pod.Name)
	}
	if _, counts := pod.Annotations[wellknown.DoNotDisrupt]; counts {
		trimmed.Status.StartTime = pod.Status.StartTime
	}
	keepPodGroup(&pod.Spec, &trimmed.Spec)
	if pod.Spec.NodeName == "" {
		if t.KeepWhole {
			trimmed.Whole = pod
		}
		trimmed.Status.NominatedNodeName = pod.Status.NominatedNodeName
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled {
				trimmed.Status.Conditions = append(trimmed.Status.Conditions, corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason})
			}
		}
	} else {
		keepUnreadyStatus(&pod.Status, &trimmed.Status)
	}
	return trimmed
}

// keepUnreadyStatus keeps the status that lets a bound pod be evicted despite its PodDisruptionBudget. It adds
// nothing to a healthy pod.
func keepUnreadyStatus(in, out *corev1.PodStatus) {
	if in.Phase == corev1.PodPending {
		out.Phase = corev1.PodPending
	}
	if slices.ContainsFunc(in.Conditions, isUnreadyCondition) {
		out.Conditions = append(out.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
	}
}

func isPodAnnotation(key string) bool {
	return strings.HasPrefix(key, wellknown.AnnotationPrefix) || key == corev1.MirrorPodAnnotationKey || key == configSourceAnnotation || key == autoscaling.ConsumeAnnotation ||
		key == wellknown.DoNotDisrupt || key == preferencesAnnotation
}

// schedulingSpec keeps what the filters and the drain read. Preferences never rule a node
// out, so they go too.
func schedulingSpec(pod *corev1.Pod) corev1.PodSpec {
	in := &pod.Spec
	spec := corev1.PodSpec{
		Containers:                    schedulingContainers(in.Containers, in.HostNetwork),
		InitContainers:                schedulingContainers(in.InitContainers, in.HostNetwork),
		NodeSelector:                  in.NodeSelector,
		Affinity:                      requiredAffinity(pod),
		Tolerations:                   in.Tolerations,
		SchedulerName:                 in.SchedulerName,
		Priority:                      in.Priority,
		PriorityClassName:             in.PriorityClassName,
		PreemptionPolicy:              in.PreemptionPolicy,
		Overhead:                      in.Overhead,
		Resources:                     in.Resources,
		SchedulingGates:               in.SchedulingGates,
		HostNetwork:                   in.HostNetwork,
		HostUsers:                     in.HostUsers,
		TerminationGracePeriodSeconds: in.TerminationGracePeriodSeconds,
	}
	for i := range in.EphemeralContainers {
		// A running pod's replacement has no ephemeral containers.
		if mounts := schedulingMounts(in.EphemeralContainers[i].VolumeMounts); len(mounts) > 0 && in.NodeName == "" {
			spec.EphemeralContainers = append(spec.EphemeralContainers,
				corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon{VolumeMounts: mounts}})
		}
	}
	for _, constraint := range in.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != corev1.ScheduleAnyway {
			constraint.WhenUnsatisfiable = corev1.DoNotSchedule
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, constraint)
		}
	}
	return spec
}

// schedulingContainers also applies the defaults that the API server gives a pod but not a
// pod template.
func schedulingContainers(containers []corev1.Container, hostNetwork bool) []corev1.Container {
	if len(containers) == 0 {
		return nil
	}
	kept := make([]corev1.Container, len(containers))
	for i := range containers {
		in, out := &containers[i], &kept[i]
		out.Name, out.RestartPolicy, out.RestartPolicyRules = in.Name, in.RestartPolicy, in.RestartPolicyRules
		out.Resources.Requests, out.VolumeMounts = in.Resources.Requests, schedulingMounts(in.VolumeMounts)
		for name := range in.Resources.Limits {
			if _, ok := in.Resources.Requests[name]; !ok {
				out.Resources.Requests = maps.Clone(in.Resources.Limits)
				maps.Copy(out.Resources.Requests, in.Resources.Requests)
				break
			}
		}
		for _, port := range in.Ports {
			if hostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				out.Ports = append(out.Ports, port)
			}
		}
	}
	return kept
}

// schedulingMounts keeps bind mount options, which only some nodes support. It names what it
// drops, because older Kubernetes minors have no such field.
func schedulingMounts(mounts []corev1.VolumeMount) (kept []corev1.VolumeMount) {
	for _, mount := range mounts {
		mount.Name, mount.MountPath, mount.SubPath, mount.SubPathExpr = "", "", "", ""
		mount.ReadOnly, mount.RecursiveReadOnly, mount.MountPropagation = false, nil, nil
		if mount.Size() > new(corev1.VolumeMount).Size() {
			kept = append(kept, mount)
		}
	}
	return kept
}

func requiredAffinity(pod *corev1.Pod) *corev1.Affinity {
	in := pod.Spec.Affinity
	if in == nil {
		return nil
	}
	var out corev1.Affinity
	// A running DaemonSet pod's affinity names its node, which would make each one a shape.
	owner := metav1.GetControllerOfNoCopy(pod)
	boundDaemonSetPod := pod.Spec.NodeName != "" && owner != nil && owner.Kind == "DaemonSet"
	if a := in.NodeAffinity; a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil && !boundDaemonSetPod {
		out.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: a.RequiredDuringSchedulingIgnoredDuringExecution}
	}
	if a := in.PodAffinity; a != nil && len(a.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		out.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: a.RequiredDuringSchedulingIgnoredDuringExecution}
	}
	if a := in.PodAntiAffinity; a != nil && len(a.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		out.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: a.RequiredDuringSchedulingIgnoredDuringExecution}
	}
	if out == (corev1.Affinity{}) {
		return nil
	}
	return &out
}

// schedulingVolumes keeps claims, node-local data and inline disks. It names what it keeps,
// since other sources can hold user data, such as mount options.
func schedulingVolumes(volumes []corev1.Volume) (kept []corev1.Volume) {
	for i := range volumes {
		in := &volumes[i].VolumeSource
		source := corev1.VolumeSource{
			PersistentVolumeClaim: in.PersistentVolumeClaim, HostPath: in.HostPath, EmptyDir: in.EmptyDir,
			AzureDisk: in.AzureDisk, ISCSI: in.ISCSI, RBD: in.RBD,
		}
		if in.Ephemeral != nil && in.Ephemeral.VolumeClaimTemplate != nil {
			source.Ephemeral = &corev1.EphemeralVolumeSource{
				VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: in.Ephemeral.VolumeClaimTemplate.Spec},
			}
		}
		if source != (corev1.VolumeSource{}) {
			kept = append(kept, corev1.Volume{Name: intern(volumes[i].Name), VolumeSource: source})
		}
	}
	return kept
}

// resizeStatus keeps the resources in the pod's status only while they differ from its spec.
func resizeStatus(pod *corev1.Pod) (status corev1.PodStatus) {
	in := &pod.Status
	allocated, actual := podLevelStatus(in)
	if !resized(pod.Spec.Containers, in.ContainerStatuses) && !resized(pod.Spec.InitContainers, in.InitContainerStatuses) &&
		(pod.Spec.Resources == nil || !differs(pod.Spec.Resources.Requests, allocated, actual)) {
		return status
	}
	keep := func(statuses []corev1.ContainerStatus) (kept []corev1.ContainerStatus) {
		for _, s := range statuses {
			kept = append(kept, corev1.ContainerStatus{Name: s.Name, AllocatedResources: s.AllocatedResources, Resources: s.Resources})
		}
		return kept
	}
	status.ContainerStatuses, status.InitContainerStatuses = keep(in.ContainerStatuses), keep(in.InitContainerStatuses)
	keepPodLevelStatus(in, &status)
	for _, c := range in.Conditions {
		if c.Type == corev1.PodResizePending {
			status.Conditions = append(status.Conditions, corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason})
		}
	}
	return status
}

func resized(containers []corev1.Container, statuses []corev1.ContainerStatus) bool {
	for i := range statuses {
		for j := range containers {
			if containers[j].Name == statuses[i].Name && differs(containers[j].Resources.Requests, statuses[i].AllocatedResources, statuses[i].Resources) {
				return true
			}
		}
	}
	return false
}

func differs(wanted, allocated corev1.ResourceList, actual *corev1.ResourceRequirements) bool {
	other := func(list corev1.ResourceList) bool {
		return list != nil && !maps.EqualFunc(wanted, list, resource.Quantity.Equal)
	}
	return other(allocated) || actual != nil && other(actual.Requests)
}
