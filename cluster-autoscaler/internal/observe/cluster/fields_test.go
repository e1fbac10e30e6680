package cluster_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// review says what trimming does with each field of a struct. It may name fields that an older
// Kubernetes minor lacks.
type review struct {
	// kept fields come through whole, and dropped ones not at all.
	kept, dropped string
	// selected maps keep some of their keys.
	selected string
	// inner fields are structs, or lists of them, with a review of their own.
	inner map[string]review
}

func metaReview(kept, dropped string) review {
	return review{
		kept: "Name Namespace UID CreationTimestamp DeletionTimestamp Labels " + kept, selected: "Annotations",
		dropped: "GenerateName SelfLink ResourceVersion Generation DeletionGracePeriodSeconds Finalizers ManagedFields " + dropped,
	}
}

const containerRuntime = `Image Command Args WorkingDir EnvFrom Env ResizePolicy VolumeDevices LivenessProbe ReadinessProbe StartupProbe
	Lifecycle TerminationMessagePath TerminationMessagePolicy ImagePullPolicy SecurityContext Stdin StdinOnce TTY `

var (
	mountReview     = review{kept: "BindMountOptions", dropped: "Name ReadOnly RecursiveReadOnly MountPath SubPath MountPropagation SubPathExpr"}
	containerReview = review{kept: "Name Ports RestartPolicy RestartPolicyRules", dropped: containerRuntime, inner: map[string]review{
		"Resources": {kept: "Requests", dropped: "Limits Claims"}, "VolumeMounts": mountReview,
	}}
	affinityReview        = review{kept: "RequiredDuringSchedulingIgnoredDuringExecution", dropped: "PreferredDuringSchedulingIgnoredDuringExecution"}
	containerStatusReview = review{
		kept:    "Name AllocatedResources Resources",
		dropped: "State LastTerminationState Ready RestartCount Image ImageID ContainerID Started VolumeMounts User AllocatedResourcesStatus StopSignal",
	}
	volumeReview = review{kept: "Name", inner: map[string]review{"VolumeSource": {
		kept: "HostPath EmptyDir ISCSI PersistentVolumeClaim RBD AzureDisk",
		// Filters do read the disks of other clouds, which no node on Azure can attach.
		dropped: `GCEPersistentDisk AWSElasticBlockStore Cinder VsphereVolume PortworxVolume GitRepo Secret NFS Glusterfs FlexVolume CephFS
			Flocker DownwardAPI FC AzureFile ConfigMap Quobyte PhotonPersistentDisk Projected ScaleIO StorageOS CSI Image`,
		inner: map[string]review{"Ephemeral": {inner: map[string]review{"VolumeClaimTemplate": {kept: "Spec", dropped: "ObjectMeta"}}}},
	}}}
)

var podReview = review{dropped: "TypeMeta", inner: map[string]review{
	"ObjectMeta": metaReview("OwnerReferences", ""),
	"Spec": {
		kept: `TerminationGracePeriodSeconds NodeSelector NodeName HostNetwork SchedulerName Tolerations PriorityClassName Priority
			PreemptionPolicy Overhead TopologySpreadConstraints HostUsers SchedulingGates ResourceClaims Resources SchedulingGroup`,
		// WorkloadRef is an alpha field that only Kubernetes 1.35 has.
		dropped: `RestartPolicy ActiveDeadlineSeconds DNSPolicy ServiceAccountName DeprecatedServiceAccount AutomountServiceAccountToken HostPID
			HostIPC ShareProcessNamespace SecurityContext ImagePullSecrets Hostname Subdomain HostAliases DNSConfig ReadinessGates RuntimeClassName
			EnableServiceLinks SetHostnameAsFQDN OS HostnameOverride WorkloadRef EvictionResponders`,
		inner: map[string]review{
			"Volumes": volumeReview, "Containers": containerReview, "InitContainers": containerReview,
			"EphemeralContainers": {dropped: "TargetContainerName", inner: map[string]review{"EphemeralContainerCommon": {
				dropped: containerRuntime + "Name Ports Resources RestartPolicy RestartPolicyRules", inner: map[string]review{"VolumeMounts": mountReview},
			}}},
			"Affinity": {inner: map[string]review{"NodeAffinity": affinityReview, "PodAffinity": affinityReview, "PodAntiAffinity": affinityReview}},
		},
	},
	"Status": {
		kept: "Phase NominatedNodeName AllocatedResources Resources ResourceClaimStatuses",
		// Claims on a node's CPU and memory are behind a feature gate that is off.
		dropped: `ObservedGeneration Message Reason HostIP HostIPs PodIP PodIPs StartTime QOSClass EphemeralContainerStatuses Resize VolumeHealth
			NodeAllocatableResourceClaimStatuses`,
		inner: map[string]review{
			"ExtendedResourceClaimStatus": {kept: "ResourceClaimName", dropped: "RequestMappings"},
			"Conditions":                  {kept: "Type Status Reason", dropped: "ObservedGeneration LastProbeTime LastTransitionTime Message"},
			"ContainerStatuses":           containerStatusReview, "InitContainerStatuses": containerStatusReview,
		},
	},
}}

var nodeReview = review{dropped: "TypeMeta", inner: map[string]review{
	"ObjectMeta": metaReview("", "OwnerReferences"),
	"Spec":       {kept: "ProviderID Unschedulable Taints", dropped: "PodCIDR PodCIDRs ConfigSource DoNotUseExternalID PodPreemptionPolicy"},
	"Status": {
		kept:    "Capacity Allocatable DeclaredFeatures",
		dropped: "Phase Addresses DaemonEndpoints NodeInfo Images VolumesInUse VolumesAttached Config RuntimeHandlers Features",
		inner:   map[string]review{"Conditions": {kept: "Type Status LastTransitionTime", dropped: "LastHeartbeatTime Reason Message"}},
	},
}}

// fill sets every field, and gives every list and map one entry.
func fill(v reflect.Value) {
	switch v.Interface().(type) {
	case resource.Quantity:
		v.Set(reflect.ValueOf(resource.MustParse("1")))
		return
	case metav1.Time:
		v.Set(reflect.ValueOf(metav1.Unix(1, 0)))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(field)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

// check compares the review with what came of the full value.
func (r review) check(t *testing.T, path string, full, trimmed reflect.Value) {
	if trimmed.IsZero() && full.Kind() != reflect.Struct {
		// A list is left out when nothing in it is kept.
		trimmed = reflect.Zero(full.Type().Elem())
	}
	first := func(v reflect.Value) reflect.Value {
		if v.Kind() == reflect.Slice {
			return v.Index(0)
		}
		return reflect.Indirect(v)
	}
	full, trimmed = first(full), first(trimmed)
	for field, before := range full.Fields() {
		after, path := trimmed.FieldByName(field.Name), path+"."+field.Name
		in := func(list string) bool { return slices.Contains(strings.Fields(list), field.Name) }
		switch inner, ok := r.inner[field.Name]; {
		case ok:
			inner.check(t, path, before, after)
		case in(r.kept):
			assert.Equal(t, before.Interface(), after.Interface(), "%s is listed as kept", path)
		case in(r.dropped):
			assert.Zero(t, after.Interface(), "%s is listed as dropped", path)
		case in(r.selected):
			assert.True(t, after.Len() > 0 && after.Len() < before.Len(), "%s is listed as keeping some keys", path)
		default:
			t.Errorf("%s is new. Find out whether a scheduler filter or the eviction API reads it, and list it as kept or dropped", path)
		}
	}
}

func TestEveryFieldOfAPodIsKeptOrDroppedOnPurpose(t *testing.T) {
	pod := &corev1.Pod{}
	fill(reflect.ValueOf(pod).Elem())
	// Some fields are kept only while the pod waits, resizes, or insists on a constraint.
	pod.Spec.NodeName, pod.Status.Conditions[0].Type = "", corev1.PodScheduled
	resized := pod.Spec.Resources
	if options.KubernetesMinor < 35 {
		resized = &pod.Spec.Containers[0].Resources
	}
	resized.Requests["x"] = resource.MustParse("2")
	pod.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable = corev1.DoNotSchedule
	pod.Status.Phase, pod.Annotations[wellknown.SafeToEvict] = corev1.PodPending, "true"
	// Preferences add an annotation of their own.
	pod.Annotations["example.com/dropped"] = "true"
	var trimmer cluster.Trimmer
	trimmed := trimmer.Pod(pod).Pod

	pod.Spec.NodeName = "n1"
	bound := trimmer.Pod(pod)
	trimmed.Spec.NodeName, trimmed.Status.Phase = bound.Spec.NodeName, bound.Status.Phase
	podReview.check(t, "Pod", reflect.ValueOf(*pod), reflect.ValueOf(trimmed))
}

func TestEveryFieldOfANodeIsKeptOrDroppedOnPurpose(t *testing.T) {
	node := &corev1.Node{}
	fill(reflect.ValueOf(node).Elem())
	node.Status.Conditions[0].Type, node.Annotations[wellknown.ScaleDownDisabled] = corev1.NodeReady, "true"
	nodeReview.check(t, "Node", reflect.ValueOf(node), reflect.ValueOf(new(cluster.Trimmer).Trim(node)))
}
