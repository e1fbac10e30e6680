package loop_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/scene"
)

const now = "--scale-down-unneeded-time=0s"

// draining has a node n1 with the pod web-0, and a node that stays.
func draining(r *rig, options ...scene.PodOption) *scene.Group {
	g := r.Group("a")
	g.Node("stays", scene.Annotation(wellknown.ScaleDownDisabled, "true"))
	g.Node("n1")
	r.Pod("web", append(options, scene.On("n1"))...)
	return g
}

func grace(seconds int64) scene.PodOption {
	return func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = &seconds }
}

func TestADrainTaintsEvictsAndThenDeletes(t *testing.T) {
	with(t, func(r *rig) {
		draining(r, grace(900))
		r.Put(scene.NewDaemonSet("agent"), scene.NewDaemonSet("logs"))
		r.Pod("agent", scene.On("n1"), scene.OwnedBy("DaemonSet"))
		r.Pod("logs", scene.On("n1"), scene.OwnedBy("DaemonSet"), scene.Annotated(wellknown.EvictDaemonSetPod, "no"))
		r.Pod("filler", scene.On("n1"), scene.Priority(-100))
		r.run(time.Minute)
		require.Equal(t, []string{"0s close n1", "5s evict web-0 600", "5s evict agent-0 30", "5s delete a-1"}, r.actions())
		require.Subset(t, r.events(), []string{"Node n1 ScaleDown", "Pod web-0 ScaleDown", "ConfigMap cluster-autoscaler-status ScaleDown"})
	}, now)
}

func TestDrainBandsGoOneAfterAnother(t *testing.T) {
	with(t, func(r *rig) {
		draining(r, scene.Priority(-5), grace(100))
		r.Pod("db", scene.On("n1"), scene.Priority(5000), grace(100))
		r.exitTime = 3 * time.Second
		r.run(time.Minute)
		require.Equal(t, []string{"0s close n1", "5s evict web-0 60", "9s evict db-0 20", "13s delete a-1"}, r.actions())
	}, now, "--drain-priority-config=1000:20,0:60")
}

func TestADriverIsEvictedAfterThePodsWithClaims(t *testing.T) {
	with(t, func(r *rig) {
		g := r.Group("a")
		g.Node("stays", scene.Annotation(wellknown.ScaleDownDisabled, "true"))
		g.Node("n1")
		pod := r.Pod("web", scene.On("n1"), scene.ClaimsFromTemplate)
		claim := scene.Allocated(scene.NewResourceClaim(pod, scene.Devices("dra.net", 1)), "dra.net", []int{0}, pod)
		r.Put(claim, scene.NewDeviceClass("dra.net"), scene.NewSlice("dra.net", "n1", 1), scene.NewSlice("dra.net", "stays", 1), scene.NewDaemonSet("driver"))
		r.Pod("driver", scene.On("n1"), scene.OwnedBy("DaemonSet"))
		r.exitTime = 3 * time.Second
		r.run(time.Minute)
		require.Equal(t, []string{"0s close n1", "5s evict web-0 30", "9s evict driver-0 30", "9s delete a-1"}, r.actions())
	}, now)
}

func TestEmptyNodesGoInOneCall(t *testing.T) {
	with(t, func(r *rig) {
		g := r.Group("a")
		g.Nodes(2)
		g.Nodes(1, scene.Annotation(wellknown.DelayDeletionPrefix+"backup", ""))
		r.Put(scene.NewDaemonSet("agent"))
		r.Pod("agent", scene.On("a-0"), scene.OwnedBy("DaemonSet"))
		r.run(5 * time.Minute)
		require.Equal(t, []string{"5s evict agent-0 30", "20s delete a-0 a-1", "2m7s delete a-2"}, r.actions()[3:])
	}, now, "--daemonset-eviction-for-empty-nodes", "--node-deletion-batcher-interval=2s", "--node-deletion-delay-timeout=2m")
}

func TestAFailedRemovalIsUndone(t *testing.T) {
	for name, fail := range map[string]func(*rig){
		"the eviction is refused": func(r *rig) { r.refuseEvictions = true },
		"the pod does not stop":   func(r *rig) { r.exitTime = time.Hour },
		"Azure refuses":           func(r *rig) { r.azure.deleteErr = &cloud.Error{Class: cloud.Forbidden} },
	} {
		for _, cordoned := range []bool{false, true} {
			t.Run(fmt.Sprint(name, cordoned), func(t *testing.T) {
				with(t, func(r *rig) {
					g := r.Group("a")
					g.Node("stays", scene.Annotation(wellknown.ScaleDownDisabled, "true"))
					g.Node("n1", func(n *corev1.Node) { n.Spec.Unschedulable = cordoned })
					r.Pod("web", scene.On("n1"))
					fail(r)
					r.run(4 * time.Minute)
					node := r.node("n1")
					require.Empty(t, node.Spec.Taints)
					require.Empty(t, node.Annotations)
					require.Equal(t, cordoned, node.Spec.Unschedulable)
					require.Contains(t, r.events(), "Node n1 ScaleDownFailed")
					require.Empty(t, r.azure.deleted)
				}, now, "--max-graceful-termination-sec=30")
			})
		}
	}
}

func TestADeleteWithoutAnAnswerKeepsTheNodeClosed(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Node("n1")
		r.azure.deleteErr = &cloud.Error{Class: cloud.Unreachable}
		r.run(time.Minute)
		require.Equal(t, []string{"0s close n1"}, r.actions())
		r.locked(func() { r.azure.deleteErr = nil })
		r.run(time.Minute)
		require.Equal(t, []string{"a-0"}, r.azure.deleted)
	}, now)
}

func TestAPodThatTheWatchHasNotShownStopsARemoval(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Node("n1")
		r.run(time.Second)
		require.NoError(t, r.client.Tracker().Add(scene.NewPod("web", "late", time.Now(), scene.On("n1"))))
		r.run(5 * time.Second)
		require.Equal(t, []string{"0s close n1", "5s reopen n1"}, r.actions()[:2])
		require.Empty(t, r.azure.deleted)
	}, now)
}

func TestAMachineWhoseNodeTheWatchHasNotShownIsNotDeleted(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Create(2)
		r.run(time.Second)
		node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "azure:///in/another/form"}}
		node.Name = "a-1"
		require.NoError(t, r.client.Tracker().Add(node))
		r.run(20 * time.Minute)
		require.Equal(t, []string{"a-0"}, r.azure.deleted)
		require.Subset(t, r.events(), []string{"ConfigMap cluster-autoscaler-status DeleteUnregistered", "ConfigMap cluster-autoscaler-status ScaleUpTimedOut"})
	})
}

func TestEventsRepeatEveryFiveMinutes(t *testing.T) {
	// Without that limit each pass writes one: 67 on the interval, and one for the new pod.
	for flag, want := range map[string]int{"": 3, "--record-duplicated-events": 68} {
		with(t, func(r *rig) {
			r.Group("a")
			r.Pod("web", scene.CPU("100"))
			r.run(11*time.Minute + 5*time.Second)
			require.Len(t, r.events(), want)
		}, flag)
	}
}

func TestADryRunWritesNothingAndCountsEachDecisionOnce(t *testing.T) {
	with(t, func(r *rig) {
		draining(r)
		r.Group("b")
		r.Pod("big", scene.Selects("group", "b"))
		r.run(time.Hour)
		require.Empty(t, r.actions())
		require.Empty(t, r.events())
		for _, action := range r.client.Actions() {
			require.Equal(t, "get", action.GetVerb())
		}
		require.Contains(t, r.metrics(), `cluster_autoscaler_dry_run_actions_total{action="scale_up"} 1`+"\n")
		require.Contains(t, r.metrics(), `cluster_autoscaler_dry_run_actions_total{action="scale_down"} 1`+"\n")
	}, "--dry-run", "--scale-down-delay-type-local")
}

func TestStatus(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a: #1").Node("n1", scene.Cordoned)
		r.Pod("web")
		r.azure.growErr = &cloud.Error{Class: cloud.Quota, Code: "OperationNotAllowed", Message: strings.Repeat("é", 400)}
		r.run(time.Minute)
		var status struct {
			AutoscalerStatus string
			NodeGroups       []struct {
				Name   string
				Health struct {
					Status                            string
					CloudProviderTarget, MaxSize      int
					LastProbeTime, LastTransitionTime time.Time
					NodeCounts                        struct{ Registered struct{ Ready int } }
				}
				ScaleUp struct {
					Status      string
					BackoffInfo struct{ ErrorCode, ErrorMessage string }
				}
				ScaleDown struct{ Candidates int }
			}
		}
		object, err := r.client.CoreV1().ConfigMaps("kube-system").Get(context.Background(), "cluster-autoscaler-status", getOptions)
		require.NoError(t, err)
		require.NoError(t, yaml.Unmarshal([]byte(object.Data["status"]), &status))
		group := status.NodeGroups[0]
		require.Equal(t, []any{"Running", "a: #1", "Healthy", 1, 20, 1, "Backoff", "OperationNotAllowed", 1},
			[]any{status.AutoscalerStatus, group.Name, group.Health.Status, group.Health.CloudProviderTarget, group.Health.MaxSize,
				group.Health.NodeCounts.Registered.Ready, group.ScaleUp.Status, group.ScaleUp.BackoffInfo.ErrorCode, group.ScaleDown.Candidates})
		require.Regexp(t, `^é{244}<truncated>$`, group.ScaleUp.BackoffInfo.ErrorMessage)
		require.Greater(t, group.Health.LastProbeTime, group.Health.LastTransitionTime)
	})
}

func TestHealthCheck(t *testing.T) {
	with(t, func(r *rig) {
		check := func(after time.Duration, refreshErr error) string {
			r.locked(func() { r.azure.refreshErr = refreshErr })
			r.run(after)
			response := httptest.NewRecorder()
			r.liveness.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/health-check", nil))
			return fmt.Sprint(response.Code, " ", response.Body.String()[:2])
		}
		down := errors.New("Azure is down")
		require.Equal(t, "200 OK", check(19*time.Minute, down))
		require.Equal(t, "500 Er", check(2*time.Minute, down))
		require.Equal(t, "200 OK", check(time.Minute, nil))
		require.Equal(t, "200 OK", check(14*time.Minute, down))
		require.Equal(t, "500 Er", check(2*time.Minute, down))
		check(time.Minute, nil)
		r.locked(func() { r.azure.hang = true })
		require.Equal(t, "500 Er", check(11*time.Minute, nil))
	})
}

// busyHour gives every metric something to count.
func busyHour(r *rig) {
	draining(r)
	gpus := []scene.NodeOption{scene.Has("nvidia.com/gpu", "1"), scene.Label(wellknown.GPULabel, "nvidia"), scene.Taint("gpu", "")}
	r.Group("gpu", gpus...).Sized(0, 3).Node("idle-gpu", scene.Cordoned)
	r.Pods("train", 3, scene.Request("nvidia.com/gpu", "1"), scene.Tolerates("gpu"))
	r.azure.refreshErr = errors.New("Azure is down")
	r.run(time.Second)
	r.locked(func() { r.azure.refreshErr = nil })
	r.run(16 * time.Minute)
}

var busyFlags = []string{"--emit-per-nodegroup-metrics", "--cores-total=1:32", "--memory-total=1:999", "--scale-down-delay-after-add=0s", "--max-drain-parallelism=2"}

func TestMetrics(t *testing.T) {
	with(t, func(r *rig) {
		busyHour(r)
		lines := strings.Split(r.metrics(), "\n")
		for _, want := range []string{
			`evicted_pods_total{eviction_result="succeeded"} 1`,
			`scaled_down_nodes_total{dra_drivers="",gpu_name="",gpu_resource_name="",reason="underutilized"} 1`,
			`scaled_down_gpu_nodes_total{gpu_name="not-listed",gpu_resource_name="nvidia.com/gpu",reason="empty"} 1`,
			`failed_node_creations_total{reason="timeout"} 1`,
			`node_group_backoff_status{node_group="gpu",reason="timeout"} 1`,
			`unremovable_nodes_count{reason="1"} 1`,
			`unremovable_nodes_count{reason="4"} 0`,
			`unschedulable_pods_count{type="unschedulable"} 3`,
			`old_unregistered_nodes_removed_count 1`,
			`max_nodes_count 23`,
		} {
			require.Contains(t, lines, "cluster_autoscaler_"+want)
		}
	}, busyFlags...)
}

func TestRemovalLatencyRunsFromTheEndOfTheTimer(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a").Nodes(1)
		r.run(5 * time.Minute)
		require.Contains(t, r.metrics(), `node_removal_latency_seconds_sum{delay_reason="none",deleted="true"} 0`)
	}, "--node-removal-latency-tracking-enabled", "--scale-down-unneeded-time=1m")
	with(t, func(r *rig) {
		r.Group("a").Nodes(2)
		r.run(5 * time.Minute)
		require.Contains(t, r.metrics(), `node_removal_latency_seconds_count{delay_reason="Parallelism",deleted="true"} 1`)
	}, "--node-removal-latency-tracking-enabled", now, "--max-scale-down-parallelism=1")
}

func TestEveryCoreMetricIsSetWithUpstreamsLabels(t *testing.T) {
	table, err := os.ReadFile("testdata/upstream-metrics.tsv")
	require.NoError(t, err)
	with(t, func(r *rig) {
		busyHour(r)
		text, rows := r.metrics(), strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
		for _, line := range rows {
			row := strings.Split(line, "\t")
			require.Contains(t, text, "# TYPE "+row[0]+" "+row[2]+"\n")
			labels := slices.Sorted(slices.Values(strings.FieldsFunc(row[1], func(c rune) bool { return c == ',' })))
			var pattern string
			if len(labels) > 0 {
				pattern = `\{` + strings.Join(labels, `="[^"]*",`) + `="[^"]*"\}`
			}
			// Counters start at 0, so only another value shows that one is counted.
			value := map[bool]string{true: " [1-9]", false: " "}[row[2] == "counter"]
			require.Regexp(t, regexp.MustCompile("(?m)^"+row[0]+"(_count)?"+pattern+value), text)
		}
		require.Greater(t, len(rows), 30)
	}, busyFlags...)
}

func TestARequestGetsNoNodesThatANextLeaderCouldNotGiveBack(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a")
		r.run(time.Second)
		var down atomic.Bool
		r.react("*", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
			return down.Load(), nil, errors.New("the API server is restarting")
		})
		down.Store(true)
		r.Put(scene.NewPodTemplate("job", scene.CPU("7")), scene.NewRequest("job", autoscaling.AtomicScaleUpClass, 3, time.Now()))
		r.Pod("web", scene.CPU("7"))
		r.run(20 * time.Second)
		require.Equal(t, 1, r.azure.NodeGroups()[0].Target, "only the pending pod gets a node")
		down.Store(false)
		r.run(2 * time.Minute)
		require.Equal(t, 4, r.azure.NodeGroups()[0].Target)
	}, "--enable-provisioning-requests")
}

func TestAStatusThatCouldNotBeWrittenIsNotLeftForAScanInterval(t *testing.T) {
	with(t, func(r *rig) {
		r.Group("a")
		r.run(time.Second)
		var down atomic.Bool
		r.react("*", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
			return down.Load(), nil, errors.New("the API server is restarting")
		})
		down.Store(true)
		r.Pod("first", scene.CPU("1"))
		r.run(10 * time.Second)
		down.Store(false)
		r.run(10 * time.Second)
		object, err := r.client.CoreV1().ConfigMaps("kube-system").Get(r.ctx, "cluster-autoscaler-status", getOptions)
		require.NoError(t, err)
		require.Contains(t, object.Data["status"], "cloudProviderTarget: 1")
	}, "--scan-interval=5m")
}
