package plan

import (
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
)

// inferMissingKinds says which kinds the files lack. Controllers that were left out are assumed to exist,
// or else each of their pods would keep its node.
func (s *session) inferMissingKinds() {
	view := s.cluster.View
	lacks := func(resource, effect string) {
		s.warn("the files have no %s, so %s; save them with: kubectl get %s -A -o json", resource, effect, resource)
	}
	if len(view.Pods) == 0 && len(view.Nodes) > 0 {
		lacks("pods", "every node looks empty")
	}
	for _, node := range view.Nodes {
		if _, labelled := node.Labels[wellknown.GPULabel]; labelled && len(view.ResourceSlices)+len(cluster.GPUsIn(node.Status.Allocatable)) == 0 {
			lacks("resourceslices", "GPU nodes that advertise no GPU count as unready")
		}
	}
	for _, pod := range view.Pods.Sorted() {
		if pod.Spec.NodeName != "" && len(view.Nodes) == 0 {
			lacks("nodes", "running pods are left out")
		}
		if pod.HasResourceClaims() && len(view.ResourceClaims) == 0 {
			lacks("resourceclaims", "pods with resource claims get no node, and keep theirs")
		} else if pod.HasResourceClaims() && len(view.DeviceClasses) == 0 {
			lacks("deviceclasses", "no resource claim can be allocated")
		}
		for i := range pod.Spec.Volumes {
			if key, ok := pod.ClaimOf(&pod.Spec.Volumes[i]); !ok {
				continue
			} else if len(view.Claims) == 0 {
				lacks("persistentvolumeclaims", "pods with claims fit nowhere")
			} else if claim := view.Claims[key]; claim != nil && claim.Spec.VolumeName != "" && len(view.Volumes) == 0 {
				lacks("persistentvolumes", "pods with bound claims fit nowhere")
			} else if len(view.StorageClasses) == 0 {
				lacks("storageclasses", "unbound claims cannot be judged")
			}
		}
		owner := pod.Controller()
		if owner == nil || pod.Spec.NodeName == "" {
			continue
		}
		meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: owner.Name}
		var assumed metav1.Object
		switch {
		case owner.Kind == "ReplicaSet" && len(view.ReplicaSets) == 0:
			assumed = &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(manifest.MaxReplicas))}}
		case owner.Kind == "ReplicationController" && len(view.ReplicationControllers) == 0:
			assumed = &corev1.ReplicationController{ObjectMeta: meta, Spec: corev1.ReplicationControllerSpec{Replicas: new(int32(manifest.MaxReplicas))}}
		case owner.Kind == "StatefulSet" && len(view.StatefulSets) == 0:
			assumed = &appsv1.StatefulSet{ObjectMeta: meta}
		case owner.Kind == "Job" && len(view.Jobs) == 0:
			assumed = &batchv1.Job{ObjectMeta: meta}
		case owner.Kind == "DaemonSet" && len(view.DaemonSets) == 0:
			template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
			template.Spec.NodeName = ""
			assumed = &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Template: template}}
		default:
			continue
		}
		lacks(strings.ToLower(owner.Kind)+"s", "they are inferred from their pods")
		s.queue.Put(assumed)
	}
	s.cluster.Apply(s.queue.Take())
}

// inferInstances takes a node group's instances from its nodes, if the files do not list them.
func (s *session) inferInstances(group *cloud.NodeGroup) {
	if !group.InstancesUnknown {
		return
	}
	pool, size, _ := strings.Cut(group.ID, "/")
	for _, node := range s.cluster.View.Nodes.Sorted() {
		id := cloud.Key(node.Spec.ProviderID)
		var inGroup bool
		switch name := strings.ToLower(group.ID); group.Kind {
		case cloud.VMsPool:
			inGroup = (strings.EqualFold(node.Labels["kubernetes.azure.com/agentpool"], pool) || strings.EqualFold(node.Labels["agentpool"], pool)) &&
				strings.EqualFold(node.Labels[corev1.LabelInstanceTypeStable], size)
		case cloud.FlexibleScaleSet:
			suffix, ok := strings.CutPrefix(path.Base(id), name+"_")
			inGroup = ok && !strings.Contains(suffix, "_")
		default:
			inGroup = strings.Contains(id, "/virtualmachinescalesets/"+name+"/") && (group.AzureID == "" || strings.Contains(id, cloud.Key(group.AzureID)))
		}
		if inGroup && id != "" {
			group.Instances = append(group.Instances, cloud.Instance{
				ProviderID: node.Spec.ProviderID, Name: path.Base(node.Spec.ProviderID), Zone: node.Labels[corev1.LabelTopologyZone], State: cloud.Running,
			})
		}
	}
	if missing := group.Target - len(group.Instances); missing > 0 {
		s.warn("group %s has %d machines without a node in the files; they are taken to be booting", group.ID, missing)
	}
}

// inferPower takes from the nodes' taints which instances are shut down, if the files do not say. In a
// node group that deallocates, that is the likeliest cause of an unreachable node too.
func (s *session) inferPower(group *cloud.NodeGroup) {
	if !group.PowerUnknown {
		return
	}
	off := map[string]bool{}
	for _, node := range s.cluster.View.Nodes {
		off[cloud.Key(node.Spec.ProviderID)] = cluster.FindTaint(node, wellknown.ShutdownTaint) != nil || group.Deallocates && cluster.FindTaint(node, corev1.TaintNodeUnreachable) != nil
	}
	group.Instances = slices.Clone(group.Instances)
	for i := range group.Instances {
		switch instance := &group.Instances[i]; {
		case instance.State != cloud.Running || !off[cloud.Key(instance.ProviderID)]:
		case group.Deallocates:
			instance.State, group.Target = cloud.Deallocated, max(group.Target-1, 0)
		default:
			instance.State = cloud.Stopped
		}
	}
}
