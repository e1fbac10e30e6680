package e2e

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
	"tideline.internal/cluster-autoscaler/test/scene"
)

func withGPU(pod *corev1.PodTemplateSpec) {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("one-gpu")}}
}

func TestDynamicResources(t *testing.T) {
	box, run := suite(t, sandbox.Config{BeforeRegister: func(_ armsim.Machine, node *corev1.Node) bool {
		delete(node.Status.Capacity, "nvidia.com/gpu")
		delete(node.Status.Allocatable, "nvidia.com/gpu")
		return true
	}})
	require.NoError(t, box.StartDRADriver(t.Context(), sandbox.DRADriverConfig{
		PublishDelay: 3 * time.Second, GPUs: func(node *corev1.Node) int { return lo.Ternary(node.Labels[groupLabel] == "gpu", 4, 0) },
	}))
	_, err := box.Client.ResourceV1().ResourceClaimTemplates(metav1.NamespaceDefault).Create(t.Context(), &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: "one-gpu"}, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: scene.Devices(sandbox.GPUDriver, 1)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	run("claims grow a group from zero, and it returns to zero", func(r *rig) {
		group := r.addSet(armsim.ScaleSet{Name: "gpu", Size: "Standard_NC6s_v3", Tags: map[string]string{sandbox.TagPrefix + "dra_" + sandbox.GPUDriver: "count=4,type=gpu"}})
		r.pending("train", 9, "100m", withGPU)
		autoscaler := r.startWith(sandbox.AutoscalerConfig{Account: r.account("chart", sandbox.ChartRBAC()), Args: []string{group}})
		r.awaitRunning("train", 9)
		r.passes(autoscaler, 3)
		require.Equal(t, []string{"gpu 0->3"}, r.azureWrites())
		r.awaitMetric(autoscaler, `scaled_up_nodes_total{dra_drivers="custom.driver",gpu_name="missing-gpu",gpu_resource_name="nvidia.com/gpu"}`, 3)

		r.must(r.Scale(r.ctx, "train", 4))
		r.awaitSize("gpu", 1)
		r.awaitRunning("train", 4)
		r.must(r.Scale(r.ctx, "train", 0))
		r.awaitSize("gpu", 0)
		require.Equal(t, []string{"gpu 0->3", "gpu -1", "gpu -1", "gpu -1"}, r.azureWrites())
	})

	run("without the permission only the pods with claims wait", func(r *rig) {
		r.pending("train", 1, "100m", withGPU)
		r.pending("web", 1, "100m")
		r.start(r.addSet(armsim.ScaleSet{Name: "web"}))
		r.awaitRunning("web", 1)
		require.Contains(t, r.awaitEvent("NotTriggerScaleUp", "train"), "allow list and watch on resourceslices, resourceclaims and deviceclasses")
		require.Equal(t, []string{"web 0->1"}, r.azureWrites())
	})
}
