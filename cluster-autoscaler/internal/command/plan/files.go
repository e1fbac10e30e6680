package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const dumpCommand = "kubectl get -A -o json nodes,pods,namespaces,pdb,ds,rs,sts,rc,jobs,pvc,pv,sc,csinodes,csidrivers,csistoragecapacities,volumeattachments,resourceslices,resourceclaims,deviceclasses > cluster.json"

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
		case *resourcev1.ResourceClaimTemplate:
			s.claimTemplates[cluster.KeyOf(o)] = o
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
	s.inferMissingKinds()
	for i := range s.input.Groups {
		s.inferInstances(&s.input.Groups[i])
		s.inferPower(&s.input.Groups[i])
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
		counts := lo.Map(slices.Sorted(maps.Keys(skipped)), func(kind string, _ int) string { return fmt.Sprintf("%d %s", skipped[kind], kind) })
		if len(counts) > 0 {
			s.warn("%s: skipped %s, which no decision reads", name, strings.Join(counts, ", "))
		}
	}
	return nil
}

// add applies the manifests of --add. Storage classes and claim templates go first, since claims are made from them.
func (s *session) add() error {
	whatIf := &manifest.WhatIf{View: s.cluster.View, Put: s.queue.Put, Warn: s.warn, ClaimTemplates: s.claimTemplates}
	for _, classes := range []bool{true, false} {
		err := s.readManifests("--add", s.addFiles, func(object metav1.Object, _ manifest.Skipped) error {
			if template, ok := object.(*resourcev1.ResourceClaimTemplate); ok {
				s.claimTemplates[cluster.KeyOf(template)] = template
			}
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
