package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const dumpCommand = "kubectl get -A -o json nodes,pods,namespaces,pdb,ds,rs,sts,rc,jobs,pvc,pv,sc,csinodes,csidrivers,csistoragecapacities,volumeattachments,resourceslices > cluster.json"

func (s *session) readFiles(ctx context.Context) error {
	switch {
	case len(s.clusterFiles) == 0:
		return errors.New("--azure needs --cluster too. Save the cluster with:\n  " + dumpCommand)
	case len(s.azureFiles) == 0:
		return errors.New("--cluster needs --azure too. Save Azure's side with:\n  az vmss list -g NODE_RESOURCE_GROUP > vmss.json\n" +
			"  az vm list-skus -l LOCATION --resource-type virtualMachines --all > skus.json\n" +
			"  az aks nodepool list -g RESOURCE_GROUP --cluster-name CLUSTER > pools.json   # for VMs pools")
	}
	if err := s.newCluster(ctx); err != nil {
		return err
	}
	if err := s.readAzureFiles(); err != nil {
		return err
	}
	err := s.readManifests("--cluster", s.clusterFiles, func(object metav1.Object, skipped manifest.Skipped) error {
		switch o := object.(type) {
		case *appsv1.Deployment:
			skipped["Deployment"]++
		case *corev1.ConfigMap:
			if o.Namespace != s.opts.Kube.Namespace {
				return nil
			} else if o.Name == s.opts.Report.StatusName {
				s.loadCheckpoint(o)
			}
		case *corev1.Pod:
			// A pod without a UID has never met a scheduler: someone wrote it by hand.
			if o.UID == "" && o.Spec.NodeName == "" && len(o.Status.Conditions) == 0 && !cluster.Finished(o) {
				manifest.MarkUnschedulable(o)
			}
		}
		s.queue.Put(object)
		return nil
	})
	if err != nil {
		return err
	}
	s.cluster.Apply(s.queue.Take())
	s.fillGaps()
	for i := range s.input.Groups {
		s.listMachines(&s.input.Groups[i])
	}
	return nil
}

func (s *session) readAzureFiles() error {
	var documents []offline.Document
	for _, name := range s.azureFiles {
		text, err := textfile.Read(name, offline.DocumentLimit)
		if err != nil {
			return fmt.Errorf("--azure: %w", err)
		}
		documents = append(documents, offline.Document{Name: name, Data: text})
	}
	groups, warnings, err := azure.FromDocuments(s.opts.Cloud, documents)
	for _, warning := range warnings {
		s.warn("%s", warning)
	}
	s.input.Groups = slices.Clone(groups)
	return err
}

func (s *session) readManifests(flag string, files []string, each func(metav1.Object, manifest.Skipped) error) error {
	for _, name := range files {
		skipped := manifest.Skipped{}
		if err := manifest.Read(name, skipped, func(object metav1.Object) error { return each(object, skipped) }); err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(skipped)) {
			counts = append(counts, fmt.Sprintf("%d %s", skipped[kind], kind))
		}
		if len(counts) > 0 {
			s.warn("%s: skipped %s, which no decision reads", name, strings.Join(counts, ", "))
		}
	}
	return nil
}

// fillGaps says which kinds the files lack. Controllers that were left out are assumed to exist,
// or else each of their pods would keep its node.
func (s *session) fillGaps() {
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
			assumed = &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: withoutNode(pod.Spec)},
			}}
		default:
			continue
		}
		lacks(strings.ToLower(owner.Kind)+"s", "they are inferred from their pods")
		s.queue.Put(assumed)
	}
	s.cluster.Apply(s.queue.Take())
}

func withoutNode(spec corev1.PodSpec) corev1.PodSpec {
	spec.NodeName = ""
	return spec
}

// listMachines takes a group's machines from its nodes, if the files do not list them.
func (s *session) listMachines(group *cloud.NodeGroup) {
	if !group.InstancesUnknown {
		return
	}
	pool, size, _ := strings.Cut(group.ID, "/")
	for _, node := range s.cluster.View.Nodes.Sorted() {
		id := cloud.Key(node.Spec.ProviderID)
		var member bool
		switch name := strings.ToLower(group.ID); group.Kind {
		case cloud.VMsPool:
			member = (strings.EqualFold(node.Labels["kubernetes.azure.com/agentpool"], pool) || strings.EqualFold(node.Labels["agentpool"], pool)) &&
				strings.EqualFold(node.Labels[corev1.LabelInstanceTypeStable], size)
		case cloud.FlexibleScaleSet:
			suffix, ok := strings.CutPrefix(path.Base(id), name+"_")
			member = ok && !strings.Contains(suffix, "_")
		default:
			member = strings.Contains(id, "/virtualmachinescalesets/"+name+"/") && (group.AzureID == "" || strings.Contains(id, cloud.Key(group.AzureID)))
		}
		if member && id != "" {
			group.Instances = append(group.Instances, cloud.Instance{
				ProviderID: node.Spec.ProviderID, Name: path.Base(node.Spec.ProviderID), Zone: node.Labels[corev1.LabelTopologyZone], State: cloud.Running,
			})
		}
	}
	if missing := group.Target - len(group.Instances); missing > 0 {
		s.warn("group %s has %d machines without a node in the files; they are taken to be booting", group.ID, missing)
	}
}

// add applies the manifests of --add. Classes go first, since claims take their default from them.
func (s *session) add() error {
	whatIf := &manifest.WhatIf{View: s.cluster.View, Put: s.queue.Put, Warn: s.warn}
	for _, classes := range []bool{true, false} {
		err := s.readManifests("--add", s.addFiles, func(object metav1.Object, _ manifest.Skipped) error {
			if _, isClass := object.(*storagev1.StorageClass); isClass != classes {
				return nil
			}
			return whatIf.Apply(object)
		})
		if err != nil {
			return err
		}
		s.cluster.Apply(s.queue.Take())
	}
	return nil
}
