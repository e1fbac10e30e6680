package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/azurerole"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// makeRun is one `make test-azure`.
type makeRun struct {
	*exec.Cmd
	output strings.Builder
}

// startMake passes on only the variables that Go needs, so that none can name a real cluster.
func startMake(t *testing.T, answer string, env []string, args ...string) *makeRun {
	run := &makeRun{Cmd: exec.Command("make", append([]string{"--no-print-directory", "-C", "../../..", "test-azure"}, args...)...)}
	run.Env = append(env, lo.Filter(os.Environ(), func(variable string, _ int) bool {
		return lo.SomeBy([]string{"GO", "HOME=", "PATH=", "XDG_"}, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})...)
	run.Stdin, run.Stdout, run.Stderr = strings.NewReader(answer), &run.output, &run.output
	run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, run.Start())
	t.Cleanup(func() {
		if run.ProcessState == nil {
			_ = syscall.Kill(-run.Process.Pid, syscall.SIGKILL)
			_ = run.Wait()
		}
		t.Log("\n" + run.output.String())
	})
	return run
}

func (run *makeRun) failsWith(t *testing.T, texts ...string) {
	t.Helper()
	assert.Error(t, run.Wait())
	for _, text := range texts {
		assert.Contains(t, run.output.String(), text)
	}
}

func TestItIsOffWithoutTheVariables(t *testing.T) {
	bin := t.TempDir()
	run := startMake(t, "", nil, "BIN="+bin)
	require.NoError(t, run.Wait())
	assert.Contains(t, run.output.String(), "TEST_AZURE_NODE_GROUP")
	assert.NoFileExists(t, filepath.Join(bin, "test-azure"))
}

func TestOnTheSandbox(t *testing.T) {
	const size = "Standard_D2s_v3"
	box, ctx, bin := sandbox.ForTest(t, sandbox.Config{}), t.Context(), t.TempDir()
	core := box.Client.CoreV1()
	binary, err := sandbox.AutoscalerBinary()
	require.NoError(t, err)
	start := func(t *testing.T, nodeGroup, answer string, env ...string) *makeRun {
		return startMake(t, answer, slices.Concat(box.AzureEnv(), []string{
			"TEST_AZURE_KUBECONFIG=" + box.Kubeconfig, "TEST_AZURE_CONTEXT=sandbox", "TEST_AZURE_NODE_GROUP=" + nodeGroup,
			"TEST_AZURE_TIMEOUT=2m", "TMPDIR=" + box.Dir,
		}, env), "BIN="+bin, "AUTOSCALER="+binary)
	}
	// Both of these nodes are empty, so an autoscaler would choose them first.
	box.Azure.AddScaleSet(armsim.ScaleSet{Name: "aks-work-vmss", AKSPool: "work", Size: size, Capacity: 2, Taints: []string{"team=shop:NoSchedule"}})
	box.Azure.AddScaleSet(armsim.ScaleSet{Name: "flexible", Size: "Standard_D4s_v3", Flexible: true})
	box.Azure.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: size}}})
	box.Eventually(t, "the nodes", func() error { return box.CheckNodes(ctx, 2) })
	machines := box.Azure.Machines()
	require.NoError(t, box.UpdateNode(ctx, machines[0].Hostname, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, wellknown.ScaleDownDisabled, "false")
	}))
	assertRestored := func(t *testing.T) {
		assert.True(t, apierrors.IsNotFound(errorOf(core.Namespaces().Get(ctx, namespace, metav1.GetOptions{}))), "the namespace is gone")
		assert.Equal(t, machines, box.Azure.Machines())
		for i, want := range []string{"false", ""} {
			node, err := core.Nodes().Get(ctx, machines[i].Hostname, metav1.GetOptions{})
			require.NoError(t, err)
			assert.Equal(t, want, node.Annotations[wellknown.ScaleDownDisabled])
		}
	}

	t.Run("a refusal creates nothing", func(t *testing.T) {
		const group, yes, nothing = "aks-work-vmss", "aks-work-vmss\n", "Nothing was created"
		start(t, group, "no\n").failsWith(t, "at most 2 VMs", "not confirmed", nothing)
		start(t, group, "").failsWith(t, "not confirmed", nothing)
		start(t, group, yes, "TEST_AZURE_CONTEXT=").failsWith(t, "TEST_AZURE_CONTEXT is not set")
		start(t, group, yes, "TEST_AZURE_CONTEXT=other").failsWith(t, "TEST_AZURE_CONTEXT", "other")

		leases := box.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
		require.NoError(t, errorOf(leases.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "cluster-autoscaler"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("rival"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro())},
		}, metav1.CreateOptions{})))
		box.Azure.AddPool(armsim.Pool{Name: "managed", Autoscaled: true, Sizes: []armsim.PoolSize{{Size: size}}})
		box.Azure.AddScaleSet(armsim.ScaleSet{Name: "spares", Size: size, Overprovision: true})
		giant := sandbox.PodTemplate("giant", "100")
		require.NoError(t, errorOf(core.Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "giant"}, Spec: giant.Spec}, metav1.CreateOptions{})))
		start(t, group, yes).failsWith(t, "rival, holds the Lease", "AKS autoscales pool managed", "default/giant is waiting", nothing)
		start(t, "spares", "spares\n").failsWith(t, "overprovision", nothing)
		box.Azure.Remove("managed")
		require.NoError(t, leases.Delete(ctx, "cluster-autoscaler", metav1.DeleteOptions{}))
		require.NoError(t, core.Pods("default").Delete(ctx, "giant", metav1.DeleteOptions{}))

		assertRestored(t)
		assert.Empty(t, box.Azure.Writes())
	})

	t.Run("a confirmed run scales up and down", func(t *testing.T) {
		run := start(t, "aks-work-vmss", "aks-work-vmss\r\n")
		require.NoError(t, run.Wait())
		assertRestored(t)
		assert.Equal(t, [][3]int{{2, 4, 0}, {0, 0, 1}, {0, 0, 1}},
			lo.Map(box.Azure.Writes(), func(w armsim.Write, _ int) [3]int { return [3]int{w.From, w.To, len(w.Deleted)} }), "from, to and deleted")
	})

	t.Run("Ctrl-C removes VMs that are still booting", func(t *testing.T) {
		box.Azure.SetTiming(armsim.Timing{Boot: 3 * time.Second})
		defer box.Azure.SetTiming(armsim.Timing{})
		run := start(t, "pool/"+size, "pool/"+size+"\n")
		box.Eventually(t, "the scale-up", func() error { return lo.Validate(len(box.Azure.Machines()) == 4, "there are no new VMs") })
		require.NoError(t, syscall.Kill(-run.Process.Pid, syscall.SIGINT))
		run.failsWith(t, "Nothing is left")
		assertRestored(t)
	})

	t.Run("someone else's pod is not evicted, and its VM is reported", func(t *testing.T) {
		run := start(t, "flexible", "flexible\n")
		box.Eventually(t, "the new nodes", func() error { return box.CheckNodes(ctx, 4) })
		// Nothing but the suite's proxy keeps this pod, which fits on the other nodes.
		require.NoError(t, box.Deploy(ctx, "guest", 1, "10m", sandbox.OnNodesWith(corev1.LabelInstanceTypeStable, "Standard_D4s_v3"), func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Tolerations = []corev1.Toleration{{Key: reservedTaint, Operator: corev1.TolerationOpExists}}
		}))
		box.Eventually(t, "the guest", func() error { return box.CheckRunning(ctx, "guest", 1) })
		guests := lo.Must(box.Pods(ctx, "guest"))
		box.Azure.AddScaleSet(armsim.ScaleSet{Name: "roomy", Size: "Standard_D4s_v3", Capacity: 1})
		box.Eventually(t, "the taint that keeps other pods away", func() error {
			return lo.Validate(hasTaint(*lo.Must(core.Nodes().Get(ctx, guests[0].Spec.NodeName, metav1.GetOptions{})), reservedTaint), "it is missing")
		})
		require.NoError(t, syscall.Kill(-run.Process.Pid, syscall.SIGINT))
		box.Eventually(t, "a failed eviction", func() error {
			events := lo.Must(core.Events("default").List(ctx, metav1.ListOptions{FieldSelector: "reason=ScaleDownFailed,involvedObject.name=" + guests[0].Name}))
			return lo.Validate(len(events.Items) > 0, "there is no event")
		})
		require.NoError(t, syscall.Kill(-run.Process.Pid, syscall.SIGINT))

		run.failsWith(t, "LEFT: flexible is not back at its 0 VMs", guests[0].Spec.NodeName)
		assert.Equal(t, guests, lo.Must(box.Pods(ctx, "guest")))
		assert.False(t, hasTaint(*lo.Must(core.Nodes().Get(ctx, guests[0].Spec.NodeName, metav1.GetOptions{})), reservedTaint))
	})

	assert.Empty(t, box.Azure.Lost())
	azurerole.AssertCovers(t, box.Azure.Options(), box.Azure.Calls())
}
