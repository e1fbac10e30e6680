package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const dumpCommand = "kubectl get -A -o json nodes,pods,namespaces,pdb,ds,deploy,rs,sts,rc,jobs,hpa,priorityclasses,pvc,pv,sc,csinodes,csidrivers,csistoragecapacities,volumeattachments,resourceslices,resourceclaims,deviceclasses > cluster.json"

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
	concerns := s.change.Concerns()
	err := s.readClusterFiles(func(object metav1.Object) {
		if concerns(object) {
			s.change.Existing = append(s.change.Existing, object)
		}
		switch o := object.(type) {
		case *corev1.ConfigMap:
			if o.Namespace != s.opts.Kube.Namespace {
				return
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
		documents = append(documents, offline.Document{Name: textfile.Name(name), Data: text})
	}
	groups, warnings, err := azure.FromDocuments(s.opts.Cloud, documents)
	for _, warning := range warnings {
		s.warn("%s", warning)
	}
	s.input.Groups = slices.Clone(groups)
	return err
}

func (s *session) readClusterFiles(each func(metav1.Object)) error {
	for _, name := range s.clusterFiles {
		skipped := manifest.Skipped{}
		err := manifest.Read(name, skipped, func(object metav1.Object) error {
			each(object)
			return nil
		})
		if err != nil {
			return fmt.Errorf("--cluster: %w", err)
		}
		if note := skipped.Note(name); note != "" {
			s.warn("%s", note)
		}
	}
	return nil
}

// findFiles replaces the directories by their files.
func (s *session) findFiles() (err error) {
	if lo.Count(slices.Concat(s.clusterFiles, s.azureFiles, s.addFiles, []string{s.snapshotFile}), textfile.Stdin) > 1 {
		return errors.New("standard input can be read only once; give - to one flag")
	}
	for _, given := range []lo.Entry[string, *[]string]{{Key: "--cluster", Value: &s.clusterFiles}, {Key: "--azure", Value: &s.azureFiles}, {Key: "--add", Value: &s.addFiles}} {
		if *given.Value, err = textfile.Expand(*given.Value, true); err != nil {
			return fmt.Errorf("%s: %w", given.Key, err)
		}
	}
	return nil
}
