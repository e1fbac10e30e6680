package cluster

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// manualEditsAnnotation lists what kubectl set on a Node: label keys, and taintsEdited. It exists only on trimmed
// objects, in place of the managed fields.
const (
	manualEditsAnnotation = wellknown.Domain + "/hand-edits"
	taintsEdited          = "(taints)"
)

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: trimMeta(node),
		Spec:       corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
		Status:     corev1.NodeStatus{Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable},
	}
	SetDeclaredFeatures(trimmed, DeclaredFeatures(node))
	trimmed.Labels = internMap(node.Labels)
	trimmed.Annotations = keepKeys(node.Annotations, func(key string) bool {
		return strings.Contains(key, wellknown.AnnotationPrefix) || strings.HasPrefix(key, wellknown.Domain+"/") || strings.HasPrefix(key, "capacity.") ||
			key == wellknown.DoNotDisrupt
	})
	if edits := kubectlEdits(node.ManagedFields); len(edits) > 0 {
		metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, manualEditsAnnotation, strings.Join(edits, ","))
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady || c.Status == corev1.ConditionTrue {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions,
				corev1.NodeCondition{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime})
		}
	}
	return trimmed
}

// kubectlEdits finds what `kubectl label`, `taint`, `edit` and `patch` changed on a node.
func kubectlEdits(entries []metav1.ManagedFieldsEntry) (edits []string) {
	for _, entry := range entries {
		if !slices.Contains([]string{"kubectl-label", "kubectl-taint", "kubectl-edit", "kubectl-patch"}, entry.Manager) || entry.FieldsV1 == nil {
			continue
		}
		var fields struct {
			Metadata struct {
				Labels map[string]any `json:"f:labels"`
			} `json:"f:metadata"`
			Spec map[string]any `json:"f:spec"`
		}
		if raw, err := entry.FieldsV1.MarshalJSON(); err != nil || json.Unmarshal(raw, &fields) != nil {
			continue
		}
		for field := range fields.Metadata.Labels {
			if key, ok := strings.CutPrefix(field, "f:"); ok {
				edits = append(edits, key)
			}
		}
		if _, ok := fields.Spec["f:taints"]; ok {
			edits = append(edits, taintsEdited)
		}
	}
	slices.Sort(edits)
	return edits
}

// ManualEdits returns the labels that someone set on the node with kubectl, and whether they
// changed its taints too. A new node of the same group has none of this.
func ManualEdits(node *corev1.Node) (labels []string, taints bool) {
	if node.Annotations[manualEditsAnnotation] == "" {
		return nil, false
	}
	labels = strings.Split(node.Annotations[manualEditsAnnotation], ",")
	return labels, slices.Contains(labels, taintsEdited)
}

// FindTaint returns the node's taint with that key, or nil.
func FindTaint(node *corev1.Node, key string) *corev1.Taint {
	if i := slices.IndexFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key }); i >= 0 {
		return &node.Spec.Taints[i]
	}
	return nil
}

// FindCondition returns the node's condition of that type, or one with an empty status.
func FindCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	return lo.FindOrElse(node.Status.Conditions, corev1.NodeCondition{}, func(c corev1.NodeCondition) bool { return c.Type == kind })
}

// ZoneOf returns the value of the node's zone label.
func ZoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

// TaintTime returns when one of the autoscaler's own taints was set, or the zero time.
func TaintTime(node *corev1.Node, key string) time.Time {
	if taint := FindTaint(node, key); taint != nil {
		if seconds, err := strconv.ParseInt(taint.Value, 10, 64); err == nil {
			return time.Unix(seconds, 0).UTC()
		}
	}
	return time.Time{}
}

// LooksShutDown reports whether the cloud controller has found the node's VM shut down, or its kubelet is silent.
func LooksShutDown(node *corev1.Node) bool {
	return FindTaint(node, wellknown.ShutdownTaint) != nil || FindCondition(node, corev1.NodeReady).Status == corev1.ConditionUnknown
}

// SilentInstances returns the provider IDs of the nodes that look as if their VMs had been shut down.
func (v *View) SilentInstances() (providerIDs []string) {
	for _, node := range v.Nodes {
		if LooksShutDown(node) {
			providerIDs = append(providerIDs, node.Spec.ProviderID)
		}
	}
	return providerIDs
}
