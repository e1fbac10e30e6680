package serveprovider

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

const (
	size = "Standard_D4s_v3"
	pool = "pool/" + size
)

func cluster(t *testing.T) (*armsim.Sim, *client) {
	t.Parallel()
	sim := armsim.New(armsim.Options{})
	sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: size, Capacity: 1})
	sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: size, Count: 1}}, Tags: map[string]string{
		"k8s.io_cluster-autoscaler_node-template_autoscaling-options_scaledownunneededtime":         "90s",
		"k8s.io_cluster-autoscaler_node-template_autoscaling-options_scaledownutilizationthreshold": "0.25",
	}})
	return sim, start(t, sim, "--nodes=1:5:set", "--nodes=1:5:"+pool, "--nodes=0:5:missing").ready()
}

func TestANodeGroupScalesUpAndDown(t *testing.T) {
	for _, id := range []string{"set", pool} {
		t.Run(id, func(t *testing.T) {
			sim, c := cluster(t)
			sim.SetTiming(armsim.Timing{Boot: armsim.Forever, Delete: armsim.Forever})
			assert.Equal(t, 1, c.target(id))
			for range 2 {
				c.call("NodeGroupIncreaseSize", message{1: {2}, 2: {id}})
			}
			assert.Equal(t, 3, c.target(id), "a retry adds nothing")
			c.eventually("two new VMs", func() bool { return len(c.instances(id, creating)) == 2 })
			sim.SetTiming(armsim.Timing{Delete: armsim.Forever})
			c.eventually("them to boot", func() bool { return len(c.instances(id, running)) == 3 })

			victim := field[string](c.instances(id, running)[0], 1)
			group := c.call("NodeGroupForNode", message{1: {node(victim)}}).child(1)
			assert.Equal(t, []any{id, 1, 5}, []any{field[string](group, 1), field[int](group, 2), field[int](group, 3)})
			request := message{1: {node(victim)}, 2: {id}}
			c.call("NodeGroupDeleteNodes", request)
			c.call("NodeGroupDeleteNodes", request)
			assert.Equal(t, 2, c.target(id))
			assert.Equal(t, victim, field[string](c.instances(id, deleting)[0], 1))
			c.eventually("the delete to reach Azure", func() bool { return len(sim.Writes()) == 2 })
			sim.SetTiming(armsim.Timing{})
			c.eventually("the VM to go", func() bool { return len(c.instances(id, deleting)) == 0 })
			c.call("NodeGroupDeleteNodes", request)
			assert.Len(t, sim.Writes(), 2)
			assert.Equal(t, 2, sim.Capacity(id))
		})
	}
}

func TestALateFailureShowsAsInstanceErrors(t *testing.T) {
	for _, id := range []string{"set", pool} {
		for name, leaveNothing := range map[string]bool{"failed VMs": false, "no VMs": true} {
			t.Run(id+" with "+name, func(t *testing.T) {
				sim, c := cluster(t)
				sim.FailOperations(armsim.OperationFailure{Error: armsim.ZonalAllocationFailed, LeaveNothing: leaveNothing})
				c.call("NodeGroupIncreaseSize", message{1: {2}, 2: {id}})
				var failed []message
				c.eventually("the errors", func() bool {
					failed = c.instances(id, creating)
					return len(failed) > 0 && len(failed[0].child(2).child(2)) > 0
				})
				request := message{2: {id}}
				for _, instance := range failed {
					info := instance.child(2).child(2)
					assert.Equal(t, []any{"ZonalAllocationFailed", armsim.ZonalAllocationFailed.Message, 1}, []any{field[string](info, 1), field[string](info, 2), field[int](info, 3)})
					standIn := message{1: instance[1], 2: instance[1]}
					assert.Equal(t, id, field[string](c.call("NodeGroupForNode", message{1: {standIn}}).child(1), 1))
					request[1] = append(request[1], standIn)
				}
				c.call("NodeGroupDeleteNodes", request)
				c.eventually("the size to drop", func() bool { return c.target(id) == 1 && sim.Capacity(id) == 1 })
			})
		}
	}
}

func TestFailedVMsThatWereDeletedAreNotReportedAgain(t *testing.T) {
	sim, c := cluster(t)
	sim.FailOperations(armsim.OperationFailure{Times: 1, Error: armsim.ZonalAllocationFailed})
	// The list shows the failed VMs before a poll tells that the operation has failed.
	sim.Inject(armsim.Fault{Routes: []armsim.Route{armsim.GetOperation}, Error: armsim.ServerError})
	c.call("NodeGroupIncreaseSize", message{1: {2}, 2: {"set"}})
	c.eventually("the failed VMs", func() bool { return len(c.instances("set", creating)) == 2 })
	request := message{2: {"set"}}
	for _, instance := range c.instances("set", creating) {
		request[1] = append(request[1], message{1: instance[1], 2: instance[1]})
	}
	c.call("NodeGroupDeleteNodes", request)
	c.eventually("them to go", func() bool { return sim.Capacity("set") == 1 })

	sim.ClearFaults()
	c.eventually("both polls", func() bool {
		return lo.CountBy(sim.Calls(), func(call armsim.Call) bool { return call.Route == armsim.GetOperation && call.Status == 200 }) == 2
	})
	// Not assert.Never, whose last call can outlive the test.
	for range 15 {
		time.Sleep(100 * time.Millisecond)
		assert.Equal(t, 1, c.target("set"))
	}
}

func TestDecreaseTargetSizeDropsWhatAQuotaRejected(t *testing.T) {
	for _, id := range []string{"set", pool} {
		t.Run(id, func(t *testing.T) {
			sim, c := cluster(t)
			sim.SetQuota(armsim.RegionalQuota, 12)
			c.call("NodeGroupIncreaseSize", message{1: {3}, 2: {id}})
			c.eventually("the part that fits", func() bool { return len(c.instances(id, running)) == 2 })
			assert.Equal(t, 4, c.target(id))
			assert.Len(t, c.instances(id, creating), 2)
			c.call("NodeGroupDecreaseTargetSize", message{1: {-2}, 2: {id}})
			assert.Equal(t, 2, c.target(id))
			assert.Len(t, sim.Writes(), 1)
		})
	}
}

func TestDescriptions(t *testing.T) {
	_, c := cluster(t)
	var ids []string
	for _, group := range c.call("NodeGroups", nil).children(1) {
		ids = append(ids, field[string](group, 1))
		assert.Contains(t, field[string](group, 4), size)
	}
	assert.Equal(t, []string{pool, "set"}, ids, "the broken group is left out")
	for _, id := range ids {
		template := c.call("NodeGroupTemplateNodeInfo", message{1: {id}})
		for _, oldAndNew := range []string{field[string](template, 1), field[string](template, 2)} {
			var n corev1.Node
			require.NoError(t, n.Unmarshal([]byte(oldAndNew)))
			assert.EqualValues(t, 4, n.Status.Capacity.Cpu().Value())
			assert.NotEmpty(t, n.Labels[corev1.LabelHostname])
		}
	}
	assert.Equal(t, "kubernetes.azure.com/accelerator", field[string](c.call("GPULabel", nil), 1))
	assert.Equal(t, "nvidia", field[string](c.call("GetAvailableGPUTypes", nil).child(1), 1))
	assert.Empty(t, c.call("NodeGroupForNode", message{1: {node("kind://other")}}))
	assert.Empty(t, c.call("NodeGroupForNode", nil))
	assert.Empty(t, c.call("Cleanup", nil))
	assert.Equal(t, codes.Unimplemented, c.code("PricingNodePrice", message{1: {node("")}, 2: {message{1: {1}}}, 4: {message{1: {1}}}}))
	assert.Equal(t, codes.Unimplemented, c.code("PricingPodPrice", message{1: {""}, 4: {""}}))
	assert.Equal(t, codes.Unimplemented, c.code("NodeGroupTemplateNodeInfo", message{1: {"missing"}}))

	shouted := strings.ToUpper(field[string](c.instances("set", running)[0], 1))
	c.call("NodeGroupForNode", message{1: {node(shouted)}})
	assert.Equal(t, shouted, field[string](c.instances("set", running)[0], 1), "an instance is spelt as its Node is")
}

func TestOptionsServeOldAndNewClients(t *testing.T) {
	_, c := cluster(t)
	nanoseconds := func(seconds int) []any { return []any{message{1: {seconds * int(time.Second)}}} }
	seconds := func(seconds int) []any { return []any{message{1: {seconds}}} }
	for _, defaults := range []message{
		{1: {0.5}, 2: {0.75}, 7: {1}, 3: nanoseconds(600), 4: nanoseconds(1200), 5: nanoseconds(900)},
		{1: {0.5}, 2: {0.75}, 7: {1}, 8: seconds(600), 9: seconds(1200), 10: seconds(900)},
	} {
		assert.Empty(t, c.call("NodeGroupGetOptions", message{1: {"set"}, 2: {defaults}}), "nothing is overridden")
		o := c.call("NodeGroupGetOptions", message{1: {pool}, 2: {defaults}}).child(1)
		assert.Equal(t, []any{0.25, 0.75, 0, 1}, []any{field[float64](o, 1), field[float64](o, 2), field[int](o, 6), field[int](o, 7)})
		assert.Equal(t, []int{90e9, 1200e9, 900e9}, []int{field[int](o.child(3), 1), field[int](o.child(4), 1), field[int](o.child(5), 1)})
		assert.Equal(t, []int{90, 1200, 900}, []int{field[int](o.child(8), 1), field[int](o.child(9), 1), field[int](o.child(10), 1)})
	}
}

func TestBadRequestsWriteNothing(t *testing.T) {
	sim, c := cluster(t)
	inSet, inPool := node(sim.Machines()[0].ProviderID), node(sim.Machines()[1].ProviderID)
	for _, test := range []struct {
		method  string
		request message
		want    codes.Code
	}{
		{"NodeGroupTargetSize", message{1: {"nobody"}}, codes.NotFound},
		{"NodeGroupNodes", message{1: {"nobody"}}, codes.NotFound},
		{"NodeGroupTemplateNodeInfo", message{1: {"nobody"}}, codes.NotFound},
		{"NodeGroupGetOptions", message{1: {"nobody"}}, codes.NotFound},
		{"NodeGroupGetOptions", message{1: {pool}}, codes.InvalidArgument},
		{"NodeGroupIncreaseSize", message{1: {1}, 2: {"nobody"}}, codes.NotFound},
		{"NodeGroupIncreaseSize", message{1: {1}, 2: {"missing"}}, codes.FailedPrecondition},
		{"NodeGroupIncreaseSize", message{2: {"set"}}, codes.InvalidArgument},
		{"NodeGroupIncreaseSize", message{1: {-1}, 2: {pool}}, codes.InvalidArgument},
		{"NodeGroupIncreaseSize", message{1: {5}, 2: {"set"}}, codes.OutOfRange},
		{"NodeGroupIncreaseSize", message{1: {1<<31 - 1}, 2: {pool}}, codes.OutOfRange},
		{"NodeGroupDecreaseTargetSize", message{1: {-1}, 2: {"nobody"}}, codes.NotFound},
		{"NodeGroupDecreaseTargetSize", message{2: {"set"}}, codes.InvalidArgument},
		{"NodeGroupDecreaseTargetSize", message{1: {-1}, 2: {"set"}}, codes.OutOfRange},
		{"NodeGroupDeleteNodes", message{1: {inSet}, 2: {"nobody"}}, codes.NotFound},
		{"NodeGroupDeleteNodes", message{1: {inSet, inPool}, 2: {"set"}}, codes.InvalidArgument},
		{"NodeGroupDeleteNodes", message{1: {node("")}, 2: {pool}}, codes.InvalidArgument},
		{"NodeGroupDeleteNodes", message{1: {inPool}, 2: {pool}}, codes.OutOfRange},
	} {
		assert.Equal(t, test.want, c.code(test.method, test.request), "%s %v", test.method, test.request)
	}
	require.NoError(t, c.stop())
	for _, call := range sim.Calls() {
		assert.Equal(t, http.MethodGet, call.Method)
	}
}

func TestHealthAndMetrics(t *testing.T) {
	t.Parallel()
	sim := armsim.New(armsim.Options{})
	sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: size})
	sim.Inject(armsim.Fault{})
	c := start(t, sim, "--nodes=0:5:set")
	serving := func(service string) bool {
		reply, err := healthpb.NewHealthClient(c.conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: service})
		return err == nil && reply.GetStatus() == healthpb.HealthCheckResponse_SERVING
	}
	const provider = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"
	assert.Equal(t, codes.Unavailable, c.code("Refresh", nil))
	assert.True(t, serving(""))
	assert.False(t, serving(provider))
	sim.ClearFaults()
	c.eventually("the service to be healthy", func() bool { return serving(provider) })

	answer, err := http.Get("http://" + c.service.web.Addr().String() + "/metrics")
	require.NoError(t, err)
	body, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	assert.Contains(t, string(body), `cluster_autoscaler_provider_call_duration_seconds_count{code="Unavailable",method="Refresh"} 1`)
	assert.Contains(t, string(body), `cluster_autoscaler_azure_requests_total{code="200",operation="list_scale_sets"} 1`)
	require.NoError(t, c.stop())
	assert.False(t, serving(""))
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--listen=:8086":         "not a loopback address",
		"--listen=0.0.0.0:8086":  "not a loopback address",
		"--listen=[::]:8086":     "not a loopback address",
		"--listen=a.invalid:1":   "not a loopback address",
		"--listen=8086":          "must be HOST:PORT",
		"--address=localhost:x":  "--address",
		"--tls-cert-file=a":      "give all of",
		"--scan-interval=1s":     "unknown flag",
		"--listen=[::1]:1 extra": "only flags",
	} {
		_, err := parse(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, want, args)
	}
}
