package template

import (
	"maps"
	"regexp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// predictedLabels completes the labels of the configuration with those that the whole cluster shares.
func (b *Builder) predictedLabels(declared *corev1.Node) map[string]string {
	labels := lo.Assign(declared.Labels)
	if !lo.HasKey(labels, wellknown.AKSClusterLabel) || len(b.anyAKSNodesLabels()) == 0 {
		return labels
	}
	maps.Copy(labels, lo.PickByKeys(b.aksLabels, wellknown.AKSClusterWideLabels))
	if !lo.HasKey(b.aksLabels, wellknown.AKSSubnetLabels[0]) {
		return lo.OmitByKeys(labels, wellknown.AKSSubnetLabels)
	}
	return labels
}

// anyAKSNodesLabels takes the newest Linux node, since the cluster's network can have been changed.
func (b *Builder) anyAKSNodesLabels() map[string]string {
	if b.aksLabels == nil {
		newest := &corev1.Node{}
		for _, node := range b.Snapshot.Nodes() {
			object := node.Object
			if !object.CreationTimestamp.Before(&newest.CreationTimestamp) && lo.HasKey(object.Labels, wellknown.AKSClusterLabel) && object.Labels[corev1.LabelOSStable] != "windows" {
				newest = object
			}
		}
		b.aksLabels = lo.CoalesceMapOrEmpty(newest.Labels)
	}
	return b.aksLabels
}

// otherAKSLabels are those that AKS sets without its prefix.
var otherAKSLabels = []string{"accelerator", "storagetier", corev1.LabelWindowsBuild}

// sizeLabels differ between the nodes of an instance mix.
var sizeLabels = []string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, wellknown.AKSPrefix + "sku-cpu", wellknown.AKSPrefix + "sku-memory"}

// imageLabel changes every few weeks, with no effect on anything else that nodes have shown.
const imageLabel = wellknown.AKSPrefix + "node-image-version"

// repairTaints match the keys with which AKS and other tools keep pods off a node that they are mending or retiring.
var repairTaints = regexp.MustCompile(`(?i)remediat|quarantin|kured|reboot|draino|maintenance|terminat|disrupt`)
