package cluster

import (
	"reflect"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

// Kind is one kind of object in a view.
type Kind struct {
	// Group and Resource name the kind to RBAC.
	Group, Resource string
	// Versions, best first, is set for a kind that client-go lacks. Any other is read in v1.
	Versions      []string
	ClusterScoped bool
	// Optional kinds only refine decisions, so we can run without permission to read them.
	Optional bool

	example metav1.Object
	table   func(*View) table
}

// The kinds that other code refers to by name.
var (
	Pods           = &Kind{Resource: "pods", example: &corev1.Pod{}, table: func(v *View) table { return &v.Pods }}
	Services       = &Kind{Resource: "services", example: &corev1.Service{}, table: func(v *View) table { return &v.Services }}
	ConfigMaps     = &Kind{Resource: "configmaps", Optional: true, example: &corev1.ConfigMap{}, table: func(v *View) table { return &v.ConfigMaps }}
	ResourceSlices = &Kind{
		Group: resourcev1.GroupName, Resource: "resourceslices", ClusterScoped: true, Optional: true,
		example: &resourcev1.ResourceSlice{}, table: func(v *View) table { return &v.ResourceSlices },
	}
	ResourceClaims = &Kind{
		Group: resourcev1.GroupName, Resource: "resourceclaims", Optional: true,
		example: &resourcev1.ResourceClaim{}, table: func(v *View) table { return &v.ResourceClaims },
	}
	DeviceClasses = &Kind{
		Group: resourcev1.GroupName, Resource: "deviceclasses", ClusterScoped: true, Optional: true,
		example: &resourcev1.DeviceClass{}, table: func(v *View) table { return &v.DeviceClasses },
	}
	DeviceTaintRules = &Kind{
		Group: resourcev1.GroupName, Resource: "devicetaintrules", Versions: []string{"v1", "v1beta2"}, ClusterScoped: true, Optional: true,
		example: &DeviceTaintRule{}, table: func(v *View) table { return &v.DeviceTaintRules },
	}
	PodTemplates         = &Kind{Resource: "podtemplates", Optional: true, example: &corev1.PodTemplate{}, table: func(v *View) table { return &v.PodTemplates }}
	ProvisioningRequests = &Kind{
		Group: autoscaling.Group, Resource: "provisioningrequests", Versions: []string{"v1", "v1beta1"}, Optional: true,
		example: &autoscaling.ProvisioningRequest{}, table: func(v *View) table { return &v.ProvisioningRequests },
	}
	CapacityBuffers = &Kind{
		Group: autoscaling.Group, Resource: "capacitybuffers", Versions: []string{"v1beta1", "v1alpha1"}, Optional: true,
		example: &autoscaling.CapacityBuffer{}, table: func(v *View) table { return &v.CapacityBuffers },
	}
	CapacityQuotas = &Kind{
		Group: autoscaling.Group, Resource: "capacityquotas", Versions: []string{"v1beta1", "v1alpha1"}, ClusterScoped: true, Optional: true,
		example: &autoscaling.CapacityQuota{}, table: func(v *View) table { return &v.CapacityQuotas },
	}
	PodGroups = &Kind{
		Group: "scheduling.k8s.io", Resource: "podgroups", Versions: []string{"v1beta1", "v1alpha2"}, Optional: true,
		example: &PodGroup{}, table: func(v *View) table { return &v.PodGroups },
	}
)

// Kinds lists every kind in a view.
var Kinds = []*Kind{
	{Resource: "nodes", ClusterScoped: true, example: &corev1.Node{}, table: func(v *View) table { return &v.Nodes }},
	Pods, Services, ConfigMaps, ResourceSlices, ResourceClaims, DeviceClasses, DeviceTaintRules,
	PodTemplates, ProvisioningRequests, CapacityBuffers, CapacityQuotas, PodGroups,
	{Resource: "namespaces", ClusterScoped: true, example: &corev1.Namespace{}, table: func(v *View) table { return &v.Namespaces }},
	{Resource: "replicationcontrollers", example: &corev1.ReplicationController{}, table: func(v *View) table { return &v.ReplicationControllers }},
	{Resource: "persistentvolumeclaims", example: &corev1.PersistentVolumeClaim{}, table: func(v *View) table { return &v.Claims }},
	{Resource: "persistentvolumes", ClusterScoped: true, example: &corev1.PersistentVolume{}, table: func(v *View) table { return &v.Volumes }},
	{Group: "policy", Resource: "poddisruptionbudgets", example: &policyv1.PodDisruptionBudget{}, table: func(v *View) table { return &v.PDBs }},
	{Group: "apps", Resource: "daemonsets", example: &appsv1.DaemonSet{}, table: func(v *View) table { return &v.DaemonSets }},
	{Group: "apps", Resource: "replicasets", example: &appsv1.ReplicaSet{}, table: func(v *View) table { return &v.ReplicaSets }},
	{Group: "apps", Resource: "statefulsets", example: &appsv1.StatefulSet{}, table: func(v *View) table { return &v.StatefulSets }},
	{Group: "batch", Resource: "jobs", example: &batchv1.Job{}, table: func(v *View) table { return &v.Jobs }},
	{Group: storagev1.GroupName, Resource: "storageclasses", ClusterScoped: true, example: &storagev1.StorageClass{}, table: func(v *View) table { return &v.StorageClasses }},
	{Group: storagev1.GroupName, Resource: "csinodes", ClusterScoped: true, example: &storagev1.CSINode{}, table: func(v *View) table { return &v.CSINodes }},
	{Group: storagev1.GroupName, Resource: "csidrivers", ClusterScoped: true, example: &storagev1.CSIDriver{}, table: func(v *View) table { return &v.CSIDrivers }},
	{Group: storagev1.GroupName, Resource: "csistoragecapacities", example: &storagev1.CSIStorageCapacity{}, table: func(v *View) table { return &v.StorageCapacities }},
	{Group: storagev1.GroupName, Resource: "volumeattachments", ClusterScoped: true, Optional: true, example: &storagev1.VolumeAttachment{}, table: func(v *View) table { return &v.Attachments }},
}

// Name returns the kind as manifests spell it, such as "Pod".
func (k *Kind) Name() string { return reflect.TypeOf(k.example).Elem().Name() }

// New returns an empty object of the kind.
func (k *Kind) New() metav1.Object {
	return reflect.New(reflect.TypeOf(k.example).Elem()).Interface().(metav1.Object)
}

var kindByType = func() map[reflect.Type]*Kind {
	kinds := lo.KeyBy(Kinds, func(kind *Kind) reflect.Type { return reflect.TypeOf(kind.example) })
	kinds[reflect.TypeFor[*Pod]()], kinds[reflect.TypeFor[*PodTemplate]()] = Pods, PodTemplates
	kinds[reflect.TypeFor[*DaemonSet]()] = kinds[reflect.TypeFor[*appsv1.DaemonSet]()]
	return kinds
}()

// KindOf returns the kind of an object, trimmed or not, or nil if views hold no such kind.
func KindOf(object any) *Kind { return kindByType[reflect.TypeOf(object)] }
