package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const gpu = "nvidia.com/gpu"

func TestDamageIsLimited(t *testing.T) {
	_, run := suite(t, sandbox.Config{BeforeRegister: func(machine armsim.Machine, node *corev1.Node) bool {
		if machine.Group == "gpus" {
			node.Status.Capacity[gpu], node.Status.Allocatable[gpu] = resource.MustParse("1"), resource.MustParse("1")
		}
		return machine.Group != "foreign"
	}})
	run("a tag promises more GPUs than the nodes have", tagPromisesMore)
	run("a pod that no zone can run is recreated", noZoneCanRunThePod)
	run("nodes of a batch are needed at the last moment", neededAtTheLastMoment)
	run("the kubeconfig is another cluster's", wrongCluster)
	run("the leader is paused past its Lease", pausedLeader)
}

func tagPromisesMore(r *rig) {
	const tag = sandbox.TagPrefix + "resources_nvidia.com_gpu"
	flag := r.addSet(armsim.ScaleSet{Name: "gpus", Size: "Standard_NC6s_v3", Tags: map[string]string{tag: "4"}})
	r.pending("train", 1, "1", func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{gpu: resource.MustParse("2")}
	})
	first := r.start(flag)
	assert.Contains(r.t, r.awaitEvent("ScaleUpDidNotHelp", statusName), "it has 1 nvidia.com/gpu, and the tag "+tag+" promises 4")
	assert.Contains(r.t, r.awaitEvent("NotTriggerScaleUp", "train"), tag)
	r.awaitSize("gpus", 0)
	r.passes(first, 2)
	r.stop(first)

	r.passes(r.start(flag), 6)
	assert.Equal(r.t, []string{"gpus 0->1", "gpus 1->2", "gpus -1", "gpus -1"}, r.azureWrites())
}

func noZoneCanRunThePod(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "zonal", Zones: []string{"1", "2", "3"}})
	r.Azure.SetZones("zonal", "1", "2")
	r.pending("db", 1, "1", sandbox.OnNodesWith(corev1.LabelTopologyZone, "eastus-3"))
	autoscaler := r.start(flag, noScaleDown)
	r.awaitWrites(3)
	for range 3 {
		r.must(r.Client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(r.ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
		r.awaitUnschedulable("db", 1)
		pods, err := r.Pods(r.ctx, "db")
		r.must(err)
		assert.Contains(r.t, r.awaitEvent("NotTriggerScaleUp", pods[0].Name), "Azure chose another zone in 3 attempts")
	}
	r.passes(autoscaler, 2)
	assert.Equal(r.t, 3, r.Azure.Capacity("zonal"))
}

func neededAtTheLastMoment(r *rig) {
	const size = 20
	flag := r.addSet(armsim.ScaleSet{Name: "batch", Capacity: size})
	names := r.nodeNames("batch")
	autoscaler := r.start(flag, "--kube-client-qps=5", "--kube-client-burst=10", fmt.Sprint("--max-scale-down-parallelism=", size),
		"--scale-down-unneeded-time=3s", "--max-bulk-soft-taint-count=0")
	r.awaitLog(autoscaler, "Removing node")
	// Every check but the last comes before the list of machines that precedes the delete.
	held := time.Now()
	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.ListInstances}, Hang: 5 * time.Second, Times: 1})
	r.firstCall(armsim.ListInstances, "batch", held)

	late := sandbox.PodTemplate("late", "100m", func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations, pod.Spec.NodeSelector = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, map[string]string{corev1.LabelHostname: names[0]}
	})
	r.must(r.createPod("late", late))
	r.must(r.UpdateNode(r.ctx, names[1], func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true")
	}))
	r.awaitRunning("late", 1)
	require.Empty(r.t, r.azureWrites(), "the machine was too busy for this case to be in time")

	r.awaitWrites(size - 2)
	r.awaitSize("batch", 2)
	assert.Equal(r.t, names[:2], r.nodeNames("batch"))
}

func wrongCluster(r *rig) {
	r.Azure.AddScaleSet(armsim.ScaleSet{Name: "foreign", Size: "Standard_D4s_v3", Capacity: 40})
	r.resources = append(r.resources, "foreign")
	r.pending("app", 1, wholeNode)
	autoscaler := r.start("--nodes=1:50:foreign", "--max-node-provision-time=1s")
	r.passes(autoscaler, 10)
	require.Empty(r.t, r.azureWrites())
	assert.Contains(r.t, r.awaitEvent("NodesMissing", statusName), "40 of the 40 machines of group foreign have no node in this cluster")
	assert.Regexp(r.t, `(?m)^E.*check that --kubeconfig`, autoscaler.Log())
}

func pausedLeader(r *rig) {
	lease := []string{"--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s"}
	flags := append(lease, r.addSet(armsim.ScaleSet{Name: "grown"}), noScaleDown)
	leader := r.start(flags...)
	r.passes(leader, 1)

	// The leader is stopped between the read that precedes a resize and the resize.
	held := time.Now()
	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.GetScaleSet}, Hang: 2 * time.Second, Times: 1})
	r.must(r.Deploy(r.ctx, "app", 1, wholeNode))
	r.firstCall(armsim.GetScaleSet, "grown", held)
	r.must(leader.Signal(syscall.SIGSTOP))

	// Its successor manages another group, so that every write to this one is the old leader's.
	successor := r.startWith(sandbox.AutoscalerConfig{
		Args: append(lease, r.addSet(armsim.ScaleSet{Name: "other", Size: "Standard_D2s_v3"})), Account: r.account("successor", sandbox.ExamplesRBAC()),
	})
	r.passes(successor, 1)
	resumed := time.Now()
	r.must(leader.Signal(syscall.SIGCONT))
	assert.Equal(r.t, 255, r.exitCode(leader))
	assert.Empty(r.t, r.azureWrites())
	assert.Empty(r.t, r.requests(leader.Account).Writes().Where(func(request sandbox.Request) bool {
		return request.Time.After(resumed) && !slices.Contains([]string{"leases", "events"}, request.Resource)
	}))
}
