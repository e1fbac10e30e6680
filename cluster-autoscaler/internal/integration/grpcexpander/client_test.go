package grpcexpander_test

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/integration/grpcexpander"
	"tideline.internal/cluster-autoscaler/internal/integration/grpcexpander/grpcplugin"
	"tideline.internal/cluster-autoscaler/internal/options"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// rig is a scene in which group a would add 2 nodes and group b 3, with a server on loopback.
type rig struct {
	grpcplugin.UnimplementedExpanderServer
	*Scene
	b     *Group
	cache decide.Cache
	saved *checkpoint.Checkpoint

	mu       sync.Mutex
	answer   func(context.Context) ([]string, error)
	requests []*grpcplugin.BestOptionsRequest
}

func (r *rig) BestOptions(ctx context.Context, request *grpcplugin.BestOptionsRequest) (*grpcplugin.BestOptionsResponse, error) {
	r.mu.Lock()
	answer := r.answer
	r.requests = append(r.requests, request)
	r.mu.Unlock()
	ids, err := answer(ctx)
	return &grpcplugin.BestOptionsResponse{Options: lo.Map(ids, func(id string, _ int) *grpcplugin.Option { return &grpcplugin.Option{NodeGroupId: id, NodeCount: 9} })}, err
}

func newRig(t *testing.T, chain string) *rig {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	opts := options.Expander{URL: listener.Addr().String(), CertFile: filepath.Join(t.TempDir(), "roots.pem")}
	require.NoError(t, os.WriteFile(opts.CertFile, certificate, 0o600))
	r := &rig{Scene: New(t, "--expander="+chain, "--grpc-expander-url="+opts.URL, "--grpc-expander-cert="+opts.CertFile), saved: &checkpoint.Checkpoint{}}
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(new(lo.Must(tls.X509KeyPair(certificate, key))))))
	grpcplugin.RegisterExpanderServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	client, err := grpcexpander.New(opts)
	require.NoError(t, err)
	t.Cleanup(client.Close)

	r.cache.Expander, r.Queue.KeepWhole = client.Asker(t.Context()), true
	r.Group("a", Cores(6))
	r.b = r.Group("b", Cores(5))
	r.Pods("web", 6, CPU("2"), func(p *corev1.Pod) { p.Spec.Containers[0].Image = "shop" })
	return r
}

func returning(ids ...string) func(context.Context) ([]string, error) {
	return func(context.Context) ([]string, error) { return ids, nil }
}

func (r *rig) decide(answer func(context.Context) ([]string, error)) Result {
	r.mu.Lock()
	r.answer = answer
	r.mu.Unlock()
	input := r.Observe()
	var decision *plan.Plan
	decision, r.saved, _ = r.cache.Decide(r.Decider.Cluster, input, r.saved, r.Now)
	r.mu.Lock()
	defer r.mu.Unlock()
	return Result{Plan: decision}
}

func TestTheServerChooses(t *testing.T) {
	for name, c := range map[string]struct {
		chain  string
		answer func(context.Context) ([]string, error)
		want   Added
		calls  int
	}{
		"only the ID is read":       {"grpc,least-waste", returning("b"), Added{"b": 3}, 1},
		"an unknown ID is skipped":  {"grpc,least-waste", returning("x", "b"), Added{"b": 3}, 1},
		"only unknown IDs":          {"grpc,least-waste", returning("x"), Added{"a": 2}, 1},
		"ties go to the next":       {"grpc,least-waste", returning("b", "a"), Added{"a": 2}, 1},
		"an earlier one has chosen": {"least-waste,grpc", returning("b"), Added{"a": 2}, 0},
		"an earlier one has not":    {"most-pods,grpc", returning("b"), Added{"b": 3}, 1},
		"an error":                  {"grpc,least-waste", func(context.Context) ([]string, error) { return nil, status.Error(codes.Internal, "") }, Added{"a": 2}, 1},
		"a hang": {"grpc,least-waste", func(ctx context.Context) ([]string, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}, Added{"a": 2}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.chain)
			require.Equal(t, c.want, r.decide(c.answer).Added())
			require.Len(t, r.requests, c.calls)
		})
	}
}

func TestTheServerCanRefuseAndIsAskedAgain(t *testing.T) {
	r := newRig(t, "grpc")
	r.b.Max = 0
	refused := r.decide(returning())
	require.Empty(t, refused.Added())
	require.Equal(t, plan.NotTriggerScaleUp, refused.Pods[0].Status)
	require.Equal(t, why.ExpanderRefused, refused.Pods[0].Groups[0].Code)
	r.Now = r.Now.Add(time.Second)
	require.Equal(t, Added{"a": 2}, r.decide(returning("a")).Added())
}

func TestEachChoiceIsAskedForUntilOneFails(t *testing.T) {
	for calls, answer := range map[int]func(context.Context) ([]string, error){
		2: returning("a", "b"), 1: func(context.Context) ([]string, error) { return nil, status.Error(codes.Unavailable, "") },
	} {
		r := newRig(t, "grpc,least-waste")
		r.Pod("pinned", Selects("group", "b"))
		require.Len(t, r.decide(answer).Added(), 2)
		require.Len(t, r.requests, calls)
	}
}

func TestOldAndNewServersGetWholePods(t *testing.T) {
	r := newRig(t, "grpc")
	r.Group("tainted", Taint("other", ""))
	r.decide(returning("a"))
	request := r.requests[0]
	require.ElementsMatch(t, []string{"a", "b", "tainted"}, lo.Keys(request.NodeMap))
	require.Equal(t, request.NodeMap, request.NodeBytesMap)
	require.Equal(t, map[string]int32{"a": 2, "b": 3}, lo.SliceToMap(request.Options, func(o *grpcplugin.Option) (string, int32) { return o.NodeGroupId, o.NodeCount }))
	require.Len(t, request.Options[0].Pod, 6)
	require.Equal(t, request.Options[0].Pod, request.Options[0].PodBytes)
	var pod corev1.Pod
	require.NoError(t, pod.Unmarshal(request.Options[0].Pod[0]))
	require.Equal(t, "shop", pod.Spec.Containers[0].Image)
}

func TestACertificateThatCannotBeReadNamesTheFlag(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty.pem")
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	for _, file := range []string{empty, empty + ".absent"} {
		_, err := grpcexpander.New(options.Expander{URL: "127.0.0.1:1", CertFile: file})
		require.ErrorContains(t, err, "--grpc-expander-cert")
	}
}
