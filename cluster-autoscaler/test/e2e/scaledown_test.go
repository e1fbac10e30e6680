package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestScaleDown(t *testing.T) {
	_, run := suite(t, sandbox.Config{})
	run("an empty and a drainable node go", emptyAndDrainable)
	run("each blocker keeps its node", blockers)
	run("every kind of group grows from zero and shrinks back", everyKindOfGroup)
}

func emptyAndDrainable(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "work", Capacity: 3})
	nodes := r.nodeNames("work")
	busy, drainable := nodes[0], nodes[1]
	r.must(r.Deploy(r.ctx, "heavy", 1, wholeNode, sandbox.OnNodesWith(corev1.LabelHostname, busy)))
	r.awaitRunning("heavy", 1)
	evicted := r.runOn(drainable, "light")
	autoscaler := r.start(flag)

	r.awaitSize("work", 1)
	assert.Equal(r.t, []string{busy}, r.nodeNames("work"))
	assert.Equal(r.t, busy, r.awaitRunning("light", 1)[0].Spec.NodeName)
	assert.Equal(r.t, []string{"work -1", "work -1"}, r.azureWrites())
	r.awaitEvent("ScaleDown", evicted.Name)
	r.awaitEvent("ScaleDown", drainable)
	r.awaitEvent("ScaleDownEmpty", statusName)
	r.awaitMetric(autoscaler, `evicted_pods_total{eviction_result="succeeded"}`, 1)
}

func blockers(r *rig) {
	// Every pod could move to this node, which is in no group.
	r.addSet(armsim.ScaleSet{Name: "roomy", Capacity: 1})
	r.addSet(armsim.ScaleSet{Name: "floor", Capacity: 2})
	flag := r.addSet(armsim.ScaleSet{Name: "kept", Capacity: 6})
	nodes := r.nodeNames("kept")
	r.runOn(nodes[0], "budgeted")
	r.forbidDisruption("budget", "budgeted")
	r.runOn(nodes[1], "unsafe", annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"))
	r.runOn(nodes[2], "scratch", withVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}))
	r.must(r.createPod("bare", sandbox.PodTemplate("bare", "100m", func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = nodes[3] })))
	r.awaitRunning("bare", 1)
	r.must(r.UpdateNode(r.ctx, nodes[4], func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true")
	}))
	// The control: the same pod with no blocker loses its node.
	control := r.runOn(nodes[5], "control")
	autoscaler := r.start(flag, "--nodes=1:5:floor")

	r.awaitSize("kept", 5)
	r.awaitSize("floor", 1)
	r.passes(autoscaler, 6)
	assert.Equal(r.t, nodes[:5], r.nodeNames("kept"))
	assert.ElementsMatch(r.t, []string{"kept -1", "floor -1"}, r.azureWrites())
	r.awaitMetric(autoscaler, "unneeded_nodes_count", 0)
	for _, request := range r.requests(autoscaler.Account) {
		if request.Resource == "pods/eviction" {
			assert.Equal(r.t, control.Name, request.Name, "evicted")
		}
	}
}

func everyKindOfGroup(r *rig) {
	const small, large = "Standard_D4s_v3", "Standard_D8s_v3"
	flags := append(r.addPool("pool", small, large),
		r.addSet(armsim.ScaleSet{Name: "uniform"}),
		r.addSet(armsim.ScaleSet{Name: "flexible", Flexible: true}),
		r.addSet(armsim.ScaleSet{Name: "spot", Spot: true}))
	settings := r.Azure.PoolSettings("pool")
	workloads := []struct {
		name, group, cpu string
		replicas         int
		where            []sandbox.PodEdit
	}{
		{"uniform", "uniform", wholeNode, 2, []sandbox.PodEdit{in("uniform")}},
		{"flexible", "flexible", wholeNode, 2, []sandbox.PodEdit{in("flexible")}},
		{"spot", "spot", wholeNode, 2, []sandbox.PodEdit{in("spot"), func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Tolerations = []corev1.Toleration{{Key: "kubernetes.azure.com/scalesetpriority", Value: "spot"}}
		}}},
		{"small", "pool/" + small, wholeNode, 3, []sandbox.PodEdit{in("pool"), sandbox.OnNodesWith(corev1.LabelInstanceTypeStable, small)}},
		{"large", "pool/" + large, "6", 1, []sandbox.PodEdit{in("pool")}},
	}
	for _, w := range workloads {
		r.pending(w.name, w.replicas, w.cpu, w.where...)
	}
	r.start(flags...)

	for _, w := range workloads {
		r.awaitRunning(w.name, w.replicas)
		r.awaitSize(w.group, w.replicas)
	}
	writes := []string{"uniform 0->2", "flexible 0->2", "spot 0->2", "pool/" + small + " 0->3", "pool/" + large + " 0->1"}
	assert.ElementsMatch(r.t, writes, r.azureWrites())

	for _, w := range workloads {
		r.must(r.Scale(r.ctx, w.name, 0))
		writes = append(writes, slices.Repeat([]string{w.group + " -1"}, w.replicas)...)
	}
	for _, w := range workloads {
		r.awaitSize(w.group, 0)
	}
	assert.ElementsMatch(r.t, writes, r.azureWrites())
	assert.Equal(r.t, settings, r.Azure.PoolSettings("pool"))
}
