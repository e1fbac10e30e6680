package compatibility

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	statusName = "cluster-autoscaler-status"
	// century keeps the released timers running for as long as this test is.
	century = "876000h"
	gpuSize = "Standard_NC6s_v3"
)

var (
	account = sandbox.Account{Namespace: metav1.NamespaceSystem, Name: "tideline"}

	flags = []string{
		"--nodes=0:5:web", "--nodes=0:5:idle", "--nodes=0:5:drained", "--nodes=0:5:failing", "--nodes=0:5:booting", "--nodes=0:5:batch/Standard_D8s_v3",
		"--node-group-api", "--debugging-snapshot-enabled", "--emit-per-nodegroup-metrics", "--profiling", "--leader-elect=false",
		"--scan-interval=300ms", "--scale-down-delay-after-add=0s", "--scale-down-unneeded-time=" + century, "--max-node-provision-time=" + century,
		"--initial-node-group-backoff-duration=" + century, "--max-node-group-backoff-duration=" + century, "--node-group-backoff-reset-timeout=" + century,
	}
)

// cluster is a sandbox whose methods fail the test instead of returning errors.
type cluster struct {
	*sandbox.Sandbox
	t                          *testing.T
	nodeGroups, groupInstances dynamic.ResourceInterface
}

// newCluster starts a sandbox that has the shipped CustomResourceDefinitions.
func newCluster(t *testing.T) *cluster {
	box := sandbox.ForTest(t, sandbox.Config{BeforeRegister: withRecordedMemory})
	client, err := dynamic.NewForConfig(box.REST)
	require.NoError(t, err)
	version := schema.GroupVersion{Group: "tideline.internal", Version: "v1alpha1"}
	c := &cluster{box, t, client.Resource(version.WithResource("nodegroups")), client.Resource(version.WithResource("nodegroupinstances"))}

	files, err := filepath.Glob(chart + "/files/crds/*.yaml")
	c.must(err)
	definitions := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	for _, file := range files {
		c.done(definitions.Create(t.Context(), &unstructured.Unstructured{Object: decode(t, read(t, file))}, metav1.CreateOptions{}))
	}
	c.Eventually(t, "the resources to be served", c.deleteResources)
	rbac := sandbox.ExamplesRBAC()
	rbac.Cluster = append(rbac.Cluster, rbacv1.PolicyRule{
		APIGroups: []string{version.Group}, Resources: []string{"nodegroups", "nodegroupinstances", "nodegroups/status", "nodegroupinstances/status"},
		Verbs: []string{"list", "watch", "create", "delete", "update"},
	})
	c.must(c.Grant(t.Context(), account, rbac))
	return c
}

// withRecordedMemory gives a node all of its size's memory, as the nodes had when the release ran.
func withRecordedMemory(machine armsim.Machine, node *corev1.Node) bool {
	if memory, found := map[string]string{"Standard_D4s_v3": "16Gi", "Standard_L8s_v3": "64Gi"}[machine.Size]; found {
		node.Status.Capacity[corev1.ResourceMemory] = resource.MustParse(memory)
		node.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse(memory)
	}
	return true
}

func (c *cluster) must(err error) {
	c.t.Helper()
	require.NoError(c.t, err)
}

func (c *cluster) done(_ any, err error) {
	c.t.Helper()
	require.NoError(c.t, err)
}

func (c *cluster) deleteResources() error {
	return errors.Join(c.nodeGroups.DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}),
		c.groupInstances.DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func (c *cluster) start(args ...string) *sandbox.Autoscaler {
	autoscaler, err := c.StartAutoscaler(c.t.Context(), sandbox.AutoscalerConfig{Account: account, Args: slices.Concat(sandbox.QuickFlags(), flags, args)})
	c.must(err)
	return autoscaler
}

// await returns what a route serves, once that holds the text.
func (c *cluster) await(autoscaler *sandbox.Autoscaler, route, text string) (body string) {
	c.t.Helper()
	c.Eventually(c.t, text+" at "+route, func() (err error) {
		c.must(autoscaler.Err())
		if body, err = autoscaler.Get(c.t.Context(), route); err == nil && !strings.Contains(body, text) {
			return errors.New("it is not there")
		}
		return err
	})
	return body
}

// awaitIterations waits for so many whole iterations of the loop. Each snapshot comes from a later one.
func (c *cluster) awaitIterations(autoscaler *sandbox.Autoscaler, count int) (snapshot string) {
	for range count + 1 {
		snapshot = c.await(autoscaler, "/snapshotz", "")
	}
	return snapshot
}

func (c *cluster) addScaleSet(set armsim.ScaleSet, tags map[string]string) {
	set.Tags = map[string]string{sandbox.TagPrefix + "label_group": set.Name}
	for key, value := range tags {
		set.Tags[sandbox.TagPrefix+key] = value
	}
	c.Azure.AddScaleSet(set)
}

func (c *cluster) deployRunning(name string, edits ...sandbox.PodEdit) {
	c.must(c.Deploy(c.t.Context(), name, 1, "100m", edits...))
	c.Eventually(c.t, name+" to run", func() error { return c.CheckRunning(c.t.Context(), name, 1) })
}

func (c *cluster) patch(resource dynamic.ResourceInterface, name, spec string) {
	c.Eventually(c.t, name+" to exist", func() error {
		_, err := resource.Patch(c.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"spec":%s}`, spec), metav1.PatchOptions{})
		return err
	})
}

// populate gives the cluster an unneeded node, a node with local storage, a node to drain, and
// pending pods for a node group that fails.
func (c *cluster) populate() {
	c.done(c.StartTopoLVM(c.t.Context(), sandbox.TopoLVMConfig{DeviceClasses: func(node *corev1.Node) []sandbox.DeviceClass {
		if node.Labels["group"] != "web" {
			return nil
		}
		return []sandbox.DeviceClass{{Name: "ssd", Size: 100 << 30, Default: true}}
	}}))
	c.addScaleSet(armsim.ScaleSet{Name: "drained", Size: gpuSize, Capacity: 1}, map[string]string{"autoscaling-options_scaledownunneededtime": "1s"})
	c.deployRunning("evicted")
	c.addScaleSet(armsim.ScaleSet{Name: "web", Size: "Standard_L8s_v3", Capacity: 1, Zones: []string{"1"}}, map[string]string{"resources_capacity.topolvm.io_ssd": "100Gi"})
	c.addScaleSet(armsim.ScaleSet{Name: "idle", Size: "Standard_D4s_v3", Capacity: 1, Taints: []string{"dedicated=idle:NoSchedule"}}, nil)
	c.addScaleSet(armsim.ScaleSet{Name: "failing", Size: gpuSize}, nil)
	c.addScaleSet(armsim.ScaleSet{Name: "booting", Size: gpuSize, Zones: []string{"1", "2"}}, nil)
	c.Azure.AddPool(armsim.Pool{Name: "batch", Sizes: []armsim.PoolSize{{Size: "Standard_D8s_v3"}}, Taints: []string{"dedicated=batch:NoSchedule"}})
	c.deployRunning("database", sandbox.WithEphemeralClaim(sandbox.TopoLVMClass, "30Gi"), func(pod *corev1.PodTemplateSpec) {
		pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	})
	c.Azure.FailOperations(armsim.OperationFailure{Group: "failing", Error: armsim.AllocationFailed, LeaveNothing: true})
	c.must(c.Deploy(c.t.Context(), "stuck", 1, "3", sandbox.OnNodesWith("group", "failing")))
}

// scale takes an autoscaler through a scale-down, a failed scale-up and one that never ends.
func (c *cluster) scale(autoscaler *sandbox.Autoscaler) {
	c.await(autoscaler, "/snapshotz", "AllocationFailed")
	c.Eventually(c.t, "the drained node to go", func() error {
		return errors.Join(c.CheckNodes(c.t.Context(), 2), c.CheckRunning(c.t.Context(), "evicted", 1))
	})
	c.Azure.SetTiming(armsim.Timing{Boot: armsim.Forever})
	c.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.ListInstances}, Group: "booting", Times: 1, Error: armsim.Throttled(time.Second)})
	c.must(c.Deploy(c.t.Context(), "waiting", 1, "3", sandbox.OnNodesWith("group", "booting"), sandbox.OnNodesWith(corev1.LabelTopologyZone, "eastus-1")))
	c.patch(c.nodeGroups, "web", `{"minSize":0,"maxSize":3}`)
	c.patch(c.groupInstances, "web-0", `{"remove":true}`)
	c.await(autoscaler, "/snapshotz", `"awaited":{"0/`)
	// The reads that stand in for a failed list follow it at once, and so are held back.
	c.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.ListScaleSets}, Times: 1, Error: armsim.Throttled(3 * time.Second)})
	c.await(autoscaler, "/metrics", "azure_held_back_calls_total")
}
