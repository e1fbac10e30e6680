package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestLocalStorage(t *testing.T) {
	box, run := suite(t, sandbox.Config{})
	lvm, err := box.StartTopoLVM(t.Context(), sandbox.TopoLVMConfig{DeviceClasses: func(*corev1.Node) []sandbox.DeviceClass {
		return []sandbox.DeviceClass{{Name: "ssd", Size: 100 << 30, Default: true}}
	}})
	require.NoError(t, err)

	run("ten volumes get four nodes, which go with the pods", func(r *rig) {
		autoscaler := startForTenVolumes(r, "prompt")
		awaitTenVolumes(r, autoscaler, "prompt")
		r.must(r.Scale(r.ctx, "prompt", 0))
		r.awaitSize("prompt", 0)
	})
	run("late capacity buys no further node", func(r *rig) {
		lvm.SetPublishDelay(armsim.Forever)
		defer lvm.SetPublishDelay(0)
		autoscaler := startForTenVolumes(r, "late")
		r.awaitSize("late", 4)
		r.passes(autoscaler, 6)
		require.Equal(r.t, []string{"late 0->4"}, r.azureWrites(), "while no capacity is published")
		lvm.SetPublishDelay(0)
		awaitTenVolumes(r, autoscaler, "late")
	})
	run("a persistent volume keeps its node", persistentVolumeKeepsNode)
}

func addLVMSet(r *rig, name string, capacity int) string {
	return r.addSet(armsim.ScaleSet{Name: name, Size: "Standard_L8s_v3", Capacity: capacity, Tags: map[string]string{
		sandbox.TagPrefix + "resources_capacity.topolvm.io_ssd": "100Gi",
	}})
}

func startForTenVolumes(r *rig, name string) *sandbox.Autoscaler {
	flag := addLVMSet(r, name, 0)
	r.pending(name, 10, "100m", sandbox.WithEphemeralClaim(sandbox.TopoLVMClass, "30Gi"))
	r.awaitClaims(10, 0)
	return r.start(flag)
}

func awaitTenVolumes(r *rig, autoscaler *sandbox.Autoscaler, name string) {
	used := map[string]bool{}
	for _, pod := range r.awaitRunning(name, 10) {
		used[pod.Spec.NodeName] = true
	}
	assert.Len(r.t, used, 4)
	r.awaitClaims(10, 10)
	r.passes(autoscaler, 4)
	assert.Equal(r.t, []string{name + " 0->4"}, r.azureWrites())
}

func persistentVolumeKeepsNode(r *rig) {
	flag := addLVMSet(r, "data", 2)
	claims := r.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault)
	r.created(claims.Create(r.ctx, newClaim("database", sandbox.TopoLVMClass, "30Gi"), metav1.CreateOptions{}))
	r.must(r.Deploy(r.ctx, "database", 1, "100m", withClaim("database")))
	holder := r.awaitRunning("database", 1)[0].Spec.NodeName
	// With its pod gone, only the volume speaks for the node.
	r.must(r.Scale(r.ctx, "database", 0))
	r.awaitRunning("database", 0)
	autoscaler := r.start(flag)

	r.awaitSize("data", 1)
	r.passes(autoscaler, 6)
	assert.Equal(r.t, []string{holder}, r.nodeNames("data"))
	assert.Equal(r.t, []string{"data -1"}, r.azureWrites())

	r.must(claims.Delete(r.ctx, "database", metav1.DeleteOptions{}))
	r.awaitSize("data", 0)
}
