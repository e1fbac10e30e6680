package providerserver

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	pb "tideline.internal/cluster-autoscaler/internal/integration/providerserver/externalgrpc"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// These tests are about time, so they call the methods directly, on a fake clock. Those of
// package serveprovider go over a connection.

const (
	size = "Standard_D2s_v3"
	pool = "pool/" + size
)

type rig struct {
	*testing.T
	*Server
	ctx context.Context
	sim *armsim.Sim
	// writeDelay is how long Azure takes to answer a write.
	writeDelay time.Duration
}

func (r *rig) Do(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		time.Sleep(r.writeDelay)
	}
	return r.sim.Do(req)
}

func simulate(t *testing.T, test func(*rig), more ...armsim.ScaleSet) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, ctx: klog.NewContext(t.Context(), logr.Discard())}
		r.sim = armsim.New(armsim.Options{Timing: armsim.Timing{Operation: time.Minute, Delete: time.Minute}})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: size, Capacity: 1, Zones: []string{"1", "2"}})
		r.sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: size, Count: 3}}})
		nodes := []string{"0:9:set", "1:9:" + pool}
		for _, set := range more {
			r.sim.AddScaleSet(set)
			nodes = append(nodes, "0:9:"+set.Name)
		}
		cfg, err := config.Load(options.Cloud{Nodes: nodes}, r.sim.Getenv)
		require.NoError(t, err)
		provider, err := azure.New(cfg, azure.Deps{Transport: r, Credential: armsim.Credential{}})
		require.NoError(t, err)
		defer provider.Close()
		r.Server = New(r.ctx, provider)
		defer r.Close()
		_, err = r.Refresh(r.ctx, nil)
		require.NoError(t, err)
		test(r)
	})
}

func (r *rig) increase(id string, delta int32) codes.Code {
	began := time.Now()
	_, err := r.NodeGroupIncreaseSize(r.ctx, &pb.NodeGroupIncreaseSizeRequest{Id: id, Delta: delta})
	assert.LessOrEqual(r, time.Since(began), maxWait)
	return status.Code(err)
}

func (r *rig) delete(vm armsim.Machine) codes.Code {
	_, err := r.NodeGroupDeleteNodes(r.ctx, &pb.NodeGroupDeleteNodesRequest{Id: vm.Group, Nodes: []*pb.ExternalGrpcNode{{ProviderID: vm.ProviderID}}})
	return status.Code(err)
}

func (r *rig) target(id string) int {
	reply, err := r.NodeGroupTargetSize(r.ctx, &pb.NodeGroupTargetSizeRequest{Id: id})
	require.NoError(r, err)
	return int(reply.GetTargetSize())
}

func (r *rig) errorCodes(id string) (found []string) {
	reply, err := r.NodeGroupNodes(r.ctx, &pb.NodeGroupNodesRequest{Id: id})
	require.NoError(r, err)
	for _, instance := range reply.GetInstances() {
		if info := instance.GetStatus().GetErrorInfo(); info != nil {
			found = append(found, info.GetErrorCode())
		}
	}
	return found
}

func TestASlowIncreaseIsAnsweredInTimeAndCountedOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.writeDelay = 20 * time.Second
		assert.Equal(r, codes.OK, r.increase("set", 2))
		assert.Equal(r, codes.OK, r.increase("set", 2))
		assert.Equal(r, 3, r.target("set"))
		assert.Equal(r, codes.OK, r.increase("set", 2), "after a read of the size it is a new one")
		assert.Equal(r, 5, r.target("set"))
		time.Sleep(time.Minute)
		assert.Equal(r, 5, r.sim.Capacity("set"))
		assert.Equal(r, 5, r.target("set"))
	})
}

func TestGPUsThatComeThroughDRAAreNotPromisedAsAResource(t *testing.T) {
	for tag, promised := range map[string]bool{"team": true, "k8s.io_cluster-autoscaler_node-template_dra_gpu.nvidia.com": false} {
		simulate(t, func(r *rig) {
			label, err := r.GPULabel(r.ctx, nil)
			require.NoError(r, err)
			assert.Equal(r, promised, label.GetLabel() != "")
			reply, err := r.NodeGroupTemplateNodeInfo(r.ctx, &pb.NodeGroupTemplateNodeInfoRequest{Id: "gpu"})
			require.NoError(r, err)
			var node corev1.Node
			require.NoError(r, node.Unmarshal(reply.GetNodeBytes()))
			assert.Equal(r, promised, !node.Status.Allocatable.Name("nvidia.com/gpu", "").IsZero())
		}, armsim.ScaleSet{Name: "gpu", Size: "Standard_NC6s_v3", Tags: map[string]string{tag: "auto"}})
	}
}

func TestARejectedIncreaseIsReportedOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.Inject(armsim.Fault{Routes: []armsim.Route{armsim.PutScaleSet}, Error: armsim.SKUNotAvailable})
		assert.Equal(r, codes.ResourceExhausted, r.increase("set", 2))
		assert.Empty(r, r.errorCodes("set"))

		r.writeDelay = 20 * time.Second
		assert.Equal(r, codes.OK, r.increase("set", 2))
		time.Sleep(time.Minute)
		assert.Equal(r, []string{"SkuNotAvailable", "SkuNotAvailable"}, r.errorCodes("set"))
		time.Sleep(retention)
		assert.Equal(r, 1, r.target("set"), "placeholders expire")
	})
}

func TestWritesToABusyPoolWaitTheirTurn(t *testing.T) {
	simulate(t, func(r *rig) {
		vms := r.sim.Machines()[1:]
		assert.Equal(r, []codes.Code{codes.OK, codes.OK, codes.OutOfRange}, []codes.Code{r.delete(vms[0]), r.delete(vms[1]), r.delete(vms[2])})
		assert.Equal(r, 1, r.target(pool))
		time.Sleep(3 * time.Minute)
		assert.Equal(r, 1, r.sim.Capacity(pool))
	})
}

func TestAnIncreaseThatOvertakesAWaitingDeleteEndsAtTheRightSize(t *testing.T) {
	simulate(t, func(r *rig) {
		vms := r.sim.Machines()[1:]
		r.delete(vms[0])
		r.delete(vms[1])
		r.increase(pool, 3)
		assert.Equal(r, 4, r.target(pool))
		time.Sleep(5 * time.Minute)
		assert.Equal(r, 4, r.sim.Capacity(pool))
		assert.Empty(r, r.sim.Lost())
	})
}

func TestADeleteThatFailsLaterShowsOnItsInstance(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.FailOperations(armsim.OperationFailure{Delete: true, Error: armsim.NetworkFailed})
		assert.Equal(r, codes.OK, r.delete(r.sim.Machines()[0]))
		time.Sleep(70 * time.Second)
		assert.Equal(r, []string{armsim.NetworkFailed.Code}, r.errorCodes("set"))
		assert.Equal(r, 1, r.target("set"))
	})
}

func TestEachZoneGetsItsTurnAsTheTemplate(t *testing.T) {
	simulate(t, func(r *rig) {
		var zones []string
		for range 2 {
			_, _ = r.Refresh(r.ctx, nil)
			reply, err := r.NodeGroupTemplateNodeInfo(r.ctx, &pb.NodeGroupTemplateNodeInfoRequest{Id: "set"})
			require.NoError(r, err)
			var node corev1.Node
			require.NoError(r, node.Unmarshal(reply.GetNodeBytes()))
			zones = append(zones, node.Labels[corev1.LabelTopologyZone])
		}
		assert.ElementsMatch(r, []string{"eastus-1", "eastus-2"}, zones)
	})
}
