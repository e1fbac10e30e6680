package cluster

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// Trim returns the form in which a view holds the object, or nil if it holds no such object.
// Trimmed objects have no resource version and no heartbeat, so an update that changes nothing
// of interest compares equal. Trimming twice changes nothing.
func (t *Trimmer) Trim(object any) metav1.Object {
	switch o := object.(type) {
	case *Pod, *DaemonSet, *PodTemplate:
		return o.(metav1.Object)
	case *corev1.Pod:
		if Finished(o) {
			return nil
		}
		return t.Pod(o)
	case *corev1.Node:
		return trimNode(o)
	case *appsv1.DaemonSet:
		return t.daemonSet(o)
	case *appsv1.ReplicaSet:
		return &appsv1.ReplicaSet{ObjectMeta: trimMeta(o), Spec: appsv1.ReplicaSetSpec{Replicas: o.Spec.Replicas, Selector: o.Spec.Selector}}
	case *appsv1.StatefulSet:
		return &appsv1.StatefulSet{ObjectMeta: trimMeta(o), Spec: appsv1.StatefulSetSpec{
			Replicas: o.Spec.Replicas, Selector: o.Spec.Selector, PodManagementPolicy: o.Spec.PodManagementPolicy,
		}}
	case *corev1.ReplicationController:
		return &corev1.ReplicationController{ObjectMeta: trimMeta(o), Spec: corev1.ReplicationControllerSpec{Replicas: o.Spec.Replicas, Selector: o.Spec.Selector}}
	case *batchv1.Job:
		return trimJob(o)
	case *corev1.PodTemplate:
		return t.podTemplate(o)
	case *autoscaling.ProvisioningRequest:
		return &autoscaling.ProvisioningRequest{TypeMeta: o.TypeMeta, ObjectMeta: statusMeta(o), Spec: o.Spec, Status: o.Status}
	case *autoscaling.CapacityBuffer:
		return &autoscaling.CapacityBuffer{TypeMeta: o.TypeMeta, ObjectMeta: statusMeta(o), Spec: o.Spec, Status: o.Status}
	case *autoscaling.CapacityQuota:
		return &autoscaling.CapacityQuota{TypeMeta: o.TypeMeta, ObjectMeta: statusMeta(o), Spec: o.Spec, Status: o.Status}
	case *PodGroup:
		return &PodGroup{ObjectMeta: trimMeta(o), Spec: o.Spec}
	case *corev1.Service:
		return &corev1.Service{ObjectMeta: trimMeta(o), Spec: corev1.ServiceSpec{Selector: o.Spec.Selector}}
	case *corev1.Namespace:
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.Name, Labels: o.Labels}}
	case *corev1.ConfigMap:
		if o.Name != wellknown.PriorityConfigMap {
			return nil
		}
		return &corev1.ConfigMap{ObjectMeta: trimMeta(o), Data: keepKeys(o.Data, func(key string) bool { return key == "priorities" })}
	case *policyv1.PodDisruptionBudget:
		return trimPDB(o)
	case *resourcev1.ResourceSlice:
		return trimResourceSlice(o)
	case *resourcev1.ResourceClaim:
		return trimResourceClaim(o)
	case *resourcev1.DeviceClass:
		return trimDeviceClass(o)
	case *DeviceTaintRule:
		return &DeviceTaintRule{ObjectMeta: trimMeta(o), Spec: o.Spec}
	case *corev1.PersistentVolumeClaim:
		meta := storageMeta(o)
		meta.OwnerReferences = o.OwnerReferences
		return &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: o.Spec, Status: corev1.PersistentVolumeClaimStatus{Phase: o.Status.Phase}}
	case *corev1.PersistentVolume:
		volume := &corev1.PersistentVolume{ObjectMeta: storageMeta(o), Spec: o.Spec, Status: corev1.PersistentVolumeStatus{Phase: o.Status.Phase}}
		volume.Labels = internMap(o.Labels)
		// Mount options and driver attributes can hold credentials.
		volume.Spec.MountOptions = nil
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: o.Spec.Local, HostPath: o.Spec.HostPath, AzureDisk: o.Spec.AzureDisk}
		if csi := o.Spec.CSI; csi != nil {
			volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{
				Driver: intern(csi.Driver), VolumeHandle: csi.VolumeHandle, VolumeAttributes: keepKeys(csi.VolumeAttributes, NamesNode),
			}
		}
		return volume
	case *storagev1.StorageClass:
		return &storagev1.StorageClass{
			ObjectMeta: storageMeta(o), Provisioner: o.Provisioner, VolumeBindingMode: o.VolumeBindingMode, AllowedTopologies: o.AllowedTopologies,
			Parameters: keepKeys(o.Parameters, func(key string) bool {
				return strings.HasSuffix(key, "/device-class") || key == "csi.storage.k8s.io/fstype" || key == "volumeGroup"
			}),
		}
	case *storagev1.CSINode:
		return &storagev1.CSINode{ObjectMeta: storageMeta(o), Spec: o.Spec}
	case *storagev1.CSIDriver:
		return &storagev1.CSIDriver{ObjectMeta: trimMeta(o), Spec: o.Spec}
	case *storagev1.CSIStorageCapacity:
		return &storagev1.CSIStorageCapacity{
			ObjectMeta: trimMeta(o), NodeTopology: o.NodeTopology, StorageClassName: o.StorageClassName,
			Capacity: o.Capacity, MaximumVolumeSize: o.MaximumVolumeSize,
		}
	case *storagev1.VolumeAttachment:
		return &storagev1.VolumeAttachment{ObjectMeta: trimMeta(o), Spec: storagev1.VolumeAttachmentSpec{
			Attacher: o.Spec.Attacher, NodeName: o.Spec.NodeName,
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: o.Spec.Source.PersistentVolumeName},
		}}
	}
	return nil
}

// trimJob keeps what says how many pods the Job wants. Of its conditions, those stay that mean that it is ending.
func trimJob(job *batchv1.Job) *batchv1.Job {
	trimmed := &batchv1.Job{
		ObjectMeta: trimMeta(job), Status: batchv1.JobStatus{Succeeded: job.Status.Succeeded},
		Spec: batchv1.JobSpec{Parallelism: job.Spec.Parallelism, Completions: job.Spec.Completions, Suspend: job.Spec.Suspend},
	}
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && c.Type != batchv1.JobSuspended {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, batchv1.JobCondition{Type: c.Type, Status: c.Status})
		}
	}
	return trimmed
}

// trimPDB keeps what the eviction API reads.
func trimPDB(pdb *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	trimmed := &policyv1.PodDisruptionBudget{
		ObjectMeta: trimMeta(pdb),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: pdb.Spec.Selector, UnhealthyPodEvictionPolicy: pdb.Spec.UnhealthyPodEvictionPolicy},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: pdb.Status.ObservedGeneration, DisruptionsAllowed: pdb.Status.DisruptionsAllowed,
			CurrentHealthy: pdb.Status.CurrentHealthy, DesiredHealthy: pdb.Status.DesiredHealthy,
		},
	}
	trimmed.Generation = pdb.Generation
	return trimmed
}

func trimMeta(o metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: o.GetName(), Namespace: intern(o.GetNamespace()), UID: o.GetUID(),
		CreationTimestamp: o.GetCreationTimestamp(), DeletionTimestamp: o.GetDeletionTimestamp(),
	}
}

func keepKeys(m map[string]string, keep func(string) bool) (kept map[string]string) {
	for key, value := range m {
		if keep(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// DaemonSet is a DaemonSet reduced to the pod that it would put on a new node.
type DaemonSet struct {
	appsv1.DaemonSet
	Pod *Pod `json:"-"`
}

func (t *Trimmer) daemonSet(set *appsv1.DaemonSet) *DaemonSet {
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Name, pod.Namespace = set.Name+"-template", set.Namespace
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	trimmed := &DaemonSet{DaemonSet: appsv1.DaemonSet{ObjectMeta: trimMeta(set)}, Pod: t.Pod(pod)}
	trimmed.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: trimmed.Pod.Labels}, Spec: trimmed.Pod.Spec}
	return trimmed
}

func storageMeta(o metav1.Object) metav1.ObjectMeta {
	meta := trimMeta(o)
	meta.Annotations = internMap(keepKeys(o.GetAnnotations(), func(key string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return key == wellknown.SafeToEvict || NamesNode(key) || strings.HasSuffix(domain, ".kubernetes.io") &&
			(strings.HasPrefix(domain, "volume.") || strings.HasPrefix(domain, "pv.") || strings.HasPrefix(domain, "storage"))
	}))
	return meta
}

var nodeSuffixes = []string{"node", "nodename", "node-name", "nodeid", "node-id", "hostname"}

// NamesNode reports whether a label, annotation or volume attribute is named like one whose value
// stands for one node. Each storage driver has a key of its own for that.
func NamesNode(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(nodeSuffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
}
