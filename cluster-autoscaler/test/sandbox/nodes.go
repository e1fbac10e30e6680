package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// newNode returns what the machine's kubelet registers.
func newNode(machine armsim.Machine, ready bool) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: machine.Hostname, Labels: maps.Clone(machine.Labels)},
		Spec:       corev1.NodeSpec{Taints: slices.Clone(machine.Taints)},
		Status: corev1.NodeStatus{
			Capacity:    machine.Capacity.DeepCopy(),
			Allocatable: machine.Allocatable.DeepCopy(),
			Conditions:  conditions(ready),
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: machine.Hostname}},
			NodeInfo:    corev1.NodeSystemInfo{SystemUUID: machine.VMID, Architecture: machine.Arch, OperatingSystem: machine.Labels[corev1.LabelOSStable]},
		},
	}
	for _, key := range cloudLabels {
		delete(node.Labels, key)
	}
	setTaint(node, uninitializedTaint, true)
	return node
}

// initialize does the cloud controller's part. That spells the resource group in lower case.
func initialize(node *corev1.Node, machine armsim.Machine) {
	parts := strings.Split(machine.ProviderID, "/")
	if at := slices.Index(parts, "resourceGroups"); at >= 0 {
		parts[at+1] = strings.ToLower(parts[at+1])
	}
	node.Spec.ProviderID = strings.Join(parts, "/")
	for _, key := range cloudLabels {
		node.Labels[key] = machine.Labels[key]
	}
	setTaint(node, uninitializedTaint, false)
}

func setTaint(node *corev1.Node, key string, present bool) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	if present {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
}

func conditions(ready bool) []corev1.NodeCondition {
	condition := func(kind corev1.NodeConditionType, status corev1.ConditionStatus, reason string) corev1.NodeCondition {
		return corev1.NodeCondition{Type: kind, Status: status, Reason: reason, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()}
	}
	readiness := condition(corev1.NodeReady, corev1.ConditionFalse, "KubeletNotReady")
	if ready {
		readiness = condition(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady")
	}
	return []corev1.NodeCondition{
		condition(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory"),
		condition(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure"),
		condition(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID"),
		readiness,
	}
}

// UpdateNode edits a Node, and tries again if someone else wrote it in between.
func (s *Sandbox) UpdateNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := s.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		return errorOf(s.Client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{}))
	})
	if err != nil {
		return fmt.Errorf("update node %s: %w", name, err)
	}
	return nil
}
