package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// The steps share one control plane, since starting it is most of the time.
func TestSandbox(t *testing.T) {
	s := ForTest(t, Config{CloudInitDelay: time.Second})
	t.Run("machines become nodes that run pods", func(t *testing.T) { testNodes(t, s) })
	t.Run("TopoLVM binds what fits", func(t *testing.T) { testTopoLVM(t, s) })
	t.Run("permissions are enforced and audited", func(t *testing.T) { testPermissions(t, s) })
	t.Run("autoscaler processes", func(t *testing.T) { testProcesses(t, s) })
	t.Run("the API server restarts with its data", func(t *testing.T) { testRestart(t, s) })

	s.Stop()
	assert.NoDirExists(t, s.Dir)
	assert.False(t, slices.ContainsFunc(s.processes, (*Process).Running))
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func testNodes(t *testing.T, s *Sandbox) {
	ctx, nodes := t.Context(), s.Client.CoreV1().Nodes()
	watch, err := nodes.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(t, err)
	defer watch.Stop()
	s.Azure.AddScaleSet(armsim.ScaleSet{Name: "web", Size: "Standard_D4s_v3", Zones: []string{"2"}})
	require.NoError(t, s.Deploy(ctx, "web", 4, "1500m"))
	s.Azure.Resize("web", 2)

	first := (<-watch.ResultChan()).Object.(*corev1.Node)
	assert.True(t, hasTaint(first, uninitializedTaint))
	assert.Empty(t, first.Spec.ProviderID)
	s.Eventually(t, "pods to run", func() error { return s.CheckRunning(ctx, "web", 4) })

	machine := s.Azure.Machines()[0]
	node, err := nodes.Get(ctx, machine.Hostname, metav1.GetOptions{})
	require.NoError(t, err)
	assert.True(t, strings.EqualFold(machine.ProviderID, node.Spec.ProviderID))
	assert.Equal(t, "eastus-2", node.Labels[corev1.LabelTopologyZone])
	csiNode, err := s.Client.StorageV1().CSINodes().Get(ctx, node.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 8, *csiNode.Spec.Drivers[0].Allocatable.Count)
	require.NoError(t, errorOf(s.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node.Name, metav1.GetOptions{})))

	s.SetNodeBroken(node.Name, true)
	s.Eventually(t, "the lifecycle controller's taint", func() error {
		now, err := nodes.Get(ctx, node.Name, metav1.GetOptions{})
		if err == nil && !hasTaint(now, corev1.TaintNodeNotReady) {
			err = errors.New("not tainted")
		}
		return err
	})

	require.True(t, s.Azure.Evict(machine.ProviderID))
	s.Eventually(t, "the Node to go", func() error { return s.CheckNodes(ctx, 1) })
	require.NoError(t, s.Scale(ctx, "web", 0))
	s.Eventually(t, "pods to end", func() error { return s.CheckRunning(ctx, "web", 0) })
}

func testTopoLVM(t *testing.T, s *Sandbox) {
	ctx := t.Context()
	topolvm, err := s.StartTopoLVM(ctx, TopoLVMConfig{PublishDelay: time.Hour, DeviceClasses: func(node *corev1.Node) []DeviceClass {
		if node.Labels["disks"] == "" {
			return nil
		}
		return []DeviceClass{{Name: "ssd", Size: 100 << 30, Default: true}}
	}})
	require.NoError(t, err)
	free := func(want ...string) func() error {
		return func() error {
			list, err := s.Client.StorageV1().CSIStorageCapacities("").List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			var got []string
			for _, capacity := range list.Items {
				got = append(got, capacity.Capacity.String())
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				return fmt.Errorf("free space is %v; want %v", got, want)
			}
			return nil
		}
	}
	s.Azure.AddScaleSet(armsim.ScaleSet{Name: "data", Size: "Standard_L8s_v3", Capacity: 3, Labels: map[string]string{"disks": "yes"}})
	s.Eventually(t, "nodes", func() error { return s.CheckNodes(ctx, 4) })
	s.Consistently(t, time.Second, "nothing is published early", free())
	topolvm.SetPublishDelay(0)
	s.Eventually(t, "capacity", free("100Gi", "100Gi", "100Gi"))

	// The scheduler checks each claim alone, so it picks a node that cannot hold both.
	big := WithEphemeralClaim(TopoLVMClass, "60Gi")
	require.NoError(t, s.Deploy(ctx, "greedy", 1, "100m", big, big))
	s.Eventually(t, "a refusal", func() error {
		if topolvm.Refusals() == 0 {
			return errors.New("none yet")
		}
		return nil
	})
	require.NoError(t, s.Scale(ctx, "greedy", 0))
	s.Eventually(t, "the first volume to be freed", free("100Gi", "100Gi", "100Gi"))

	require.NoError(t, s.Deploy(ctx, "data", 10, "100m", WithEphemeralClaim(TopoLVMClass, "30Gi")))
	s.Eventually(t, "nine volumes", free("10Gi", "10Gi", "10Gi"))
	require.Error(t, s.CheckRunning(ctx, "data", 10))
	machines := s.Azure.Machines()
	oldest := machines[slices.IndexFunc(machines, func(m armsim.Machine) bool { return m.Group == "data" })]
	s.Azure.Resize("data", 4)
	s.Eventually(t, "the tenth pod", func() error { return s.CheckRunning(ctx, "data", 10) })
	s.Eventually(t, "its volume", free("10Gi", "10Gi", "10Gi", "70Gi"))
	node, err := s.Client.CoreV1().Nodes().Get(ctx, oldest.Hostname, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "10737418240", node.Annotations["capacity.topolvm.io/00default"])
	assert.Equal(t, "10737418240", node.Annotations["capacity.topolvm.io/ssd"])

	require.NoError(t, s.Scale(ctx, "data", 0))
	s.Eventually(t, "volumes to be freed", free("100Gi", "100Gi", "100Gi", "100Gi"))
	s.Azure.Resize("data", 0)
	s.Eventually(t, "capacity to go with the nodes", free())
}

func testPermissions(t *testing.T, s *Sandbox) {
	ctx := t.Context()
	for name, rbac := range map[string]RBAC{"examples": ExamplesRBAC(), "chart": ChartRBAC(), "narrow": ChartRBAC().Without("configmaps")} {
		account := Account{Namespace: metav1.NamespaceSystem, Name: name}
		require.NoError(t, s.Grant(ctx, account, rbac))
		path, err := s.KubeconfigFor(ctx, account)
		require.NoError(t, err)
		config, err := clientcmd.BuildConfigFromFlags("", path)
		require.NoError(t, err)
		core := kubernetes.NewForConfigOrDie(config).CoreV1()

		require.NoError(t, errorOf(core.Nodes().List(ctx, metav1.ListOptions{})))
		assert.Equal(t, name != "chart", apierrors.IsForbidden(errorOf(core.ConfigMaps("").List(ctx, metav1.ListOptions{}))), name)
		require.True(t, apierrors.IsForbidden(core.Nodes().Delete(ctx, "any", metav1.DeleteOptions{})))

		var requests Requests
		s.Eventually(t, "the audit log", func() (err error) {
			if requests, err = s.Requests(account); err == nil && len(requests) != 3 {
				err = fmt.Errorf("it has %v", requests)
			}
			return err
		})
		assert.Equal(t, "[delete /api/v1/nodes/any: 403]", fmt.Sprint(requests.Writes().Forbidden()))
		assert.Len(t, requests.Writes(), 1)
	}
}

func testProcesses(t *testing.T, s *Sandbox) {
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", "the user's own")
	script := filepath.Join(t.TempDir(), "autoscaler")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\ntrap 'exit 7' TERM\nenv\necho \"$@\"\nwhile :; do sleep 0.1; done\n"), 0o700))
	process, err := s.StartAutoscaler(t.Context(), AutoscalerConfig{Binary: script, Args: []string{"--last"}, Env: []string{"LOCATION=elsewhere"}})
	require.NoError(t, err)
	s.Eventually(t, "its output", func() error {
		if !strings.Contains(process.Log(), "--last") {
			return errors.New("none yet")
		}
		return nil
	})
	assert.Contains(t, process.Log(), "HTTPS_PROXY=http://127.0.0.1:")
	assert.Contains(t, process.Log(), "LOCATION=elsewhere\n")
	assert.NotContains(t, process.Log(), "the user's own")

	require.NoError(t, process.Signal(syscall.SIGTERM))
	code, err := process.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 7, code)
	assert.ErrorContains(t, process.Err(), "--last")
}

func testRestart(t *testing.T, s *Sandbox) {
	ctx := t.Context()
	s.Azure.AddScaleSet(armsim.ScaleSet{Name: "late", Size: "Standard_D2s_v3", Labels: map[string]string{"late": "yes"}})
	require.NoError(t, s.Deploy(ctx, "late", 1, "1", OnNodesWith("late", "yes")))
	s.StopAPIServer()
	require.Error(t, errorOf(s.Pods(ctx, "late")))
	s.Azure.Resize("late", 1)
	require.NoError(t, s.StartAPIServer(ctx))
	s.Eventually(t, "the pod from before the restart", func() error { return s.CheckRunning(ctx, "late", 1) })
}

func TestControlPlaneDiesWithItsParent(t *testing.T) {
	const child = "TIDELINE_SANDBOX_TEST_PARENT"
	if os.Getenv(child) != "" {
		fmt.Println(ForTest(t, Config{APIOnly: true}).REST.Host)
		time.Sleep(startTimeout)
		return
	}
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), child+"=1", "TMPDIR="+t.TempDir())
	output, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	line, _ := bufio.NewReader(output).ReadString('\n')
	listening := func() bool {
		connection, err := net.Dial("tcp", strings.TrimSpace(strings.TrimPrefix(line, "https://")))
		return err == nil && connection.Close() == nil
	}
	assert.True(t, listening(), line)
	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	require.Eventually(t, func() bool { return !listening() }, time.Minute, pollInterval)
}
