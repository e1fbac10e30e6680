// Package providerserver serves a cloud.Provider to an unmodified upstream Cluster Autoscaler,
// over its externalgrpc protocol.
//
// The client gives each call five seconds and backs a node group off after any error. So reads come
// from the cache, and a write that Azure is slow to take goes on in the background.
package providerserver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	pb "tideline.internal/cluster-autoscaler/internal/integration/providerserver/externalgrpc"
)

const (
	refreshInterval = time.Second
	// maxWait is how long a call waits for Azure before it answers.
	maxWait = 2 * time.Second
	// retention is how long placeholders and deleted instances are remembered.
	retention = 15 * time.Minute
)

// Provider is a cloud provider that can also wait for all of its reads.
type Provider interface {
	cloud.Provider
	RefreshFully(ctx context.Context) error
}

// Server implements the protocol. The two pricing methods stay unimplemented.
type Server struct {
	pb.UnimplementedCloudProviderServer
	provider Provider

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// firstRefreshDone is closed once Azure has been read for the first time, successfully or not.
	firstRefreshDone chan struct{}

	mu sync.Mutex
	// unavailable says why there is nothing to serve, if that is so.
	unavailable error
	states      map[string]*nodeGroupState
	// clientIterations counts the client's calls of Refresh, one per iteration of its loop.
	clientIterations int
	// owners maps the key of each provider ID in indexed to its node group.
	indexed []cloud.NodeGroup
	owners  map[string]string
	// nodeProviderIDs holds provider IDs as Nodes spell them, by key.
	nodeProviderIDs map[string]string
}

// New starts refreshing the provider in the background. Only the logger of ctx is used: Close ends the server.
func New(ctx context.Context, provider Provider) *Server {
	s := &Server{
		provider: provider, firstRefreshDone: make(chan struct{}), states: map[string]*nodeGroupState{}, nodeProviderIDs: map[string]string{},
		unavailable: status.Error(codes.Unavailable, "Azure has not been read yet"),
	}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.workers.Go(s.refreshLoop)
	return s
}

// Close drops the writes that Azure has not accepted yet, and waits for the background work.
func (s *Server) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.workers.Wait()
}

// Err is nil while the server has node groups to serve, or has read that there are none.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unavailable
}

func (s *Server) refreshLoop() {
	ticks := time.Tick(refreshInterval)
	// Wait for every read the first time: a client assumes that a node group that is not listed does not exist.
	s.refresh(s.provider.RefreshFully)
	close(s.firstRefreshDone)
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks:
		case <-s.provider.Changed():
		}
		s.refresh(s.provider.Refresh)
	}
}

func (s *Server) refresh(read func(context.Context) error) {
	err := read(s.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	groups := s.provider.NodeGroups()
	s.unavailable = nil
	if err != nil && !slices.ContainsFunc(groups, func(g cloud.NodeGroup) bool { return g.Err == nil }) {
		s.unavailable = status.Errorf(codes.Unavailable, "cannot read Azure: %v", err)
	}
	for _, g := range groups {
		state := s.stateOf(g.ID)
		errorText := errorMessage(g.Err)
		if errorText != "" && errorText != state.errorText {
			klog.FromContext(s.ctx).Info("Hiding a node group from the autoscaler", "group", g.ID, "reason", errorText)
		}
		state.errorText = errorText
		state.sync(g, time.Now())
	}
}

func errorMessage(err *cloud.Error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// await reports whether done was closed while there was still ample time to answer.
func await(ctx context.Context, done <-chan struct{}) bool {
	wait := maxWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	select {
	case <-done:
		return true
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return false
}

// nodeGroup returns a node group and its state. The caller holds mu.
func (s *Server) nodeGroup(id string) (cloud.NodeGroup, *nodeGroupState, error) {
	if g, ok := lo.Find(s.provider.NodeGroups(), func(g cloud.NodeGroup) bool { return g.ID == id }); ok {
		return g, s.stateOf(id), nil
	}
	return cloud.NodeGroup{}, nil, status.Errorf(codes.NotFound, "there is no node group %q", id)
}

func (s *Server) stateOf(id string) *nodeGroupState {
	if s.states[id] == nil {
		s.states[id] = &nodeGroupState{deleting: map[string]bool{}, deletedAt: map[string]time.Time{}}
	}
	return s.states[id]
}

// owner returns the ID of the node group that has the instance, or "". The caller holds mu.
func (s *Server) owner(providerID string) string {
	groups := s.provider.NodeGroups()
	if len(groups) != len(s.indexed) || len(groups) > 0 && &groups[0] != &s.indexed[0] {
		s.indexed, s.owners = groups, map[string]string{}
		for _, g := range groups {
			for _, instance := range g.Instances {
				s.owners[cloud.Key(instance.ProviderID)] = g.ID
			}
		}
		maps.DeleteFunc(s.nodeProviderIDs, func(key, _ string) bool { return s.owners[key] == "" })
	}
	if serialAndID, isPlaceholder := strings.CutPrefix(providerID, placeholderPrefix); isPlaceholder {
		_, id, _ := strings.Cut(serialAndID, "/")
		return id
	}
	return s.owners[cloud.Key(providerID)]
}

func statusOf(err error) error {
	if err == nil {
		return nil
	}
	code := map[cloud.Class]codes.Code{
		cloud.Quota: codes.ResourceExhausted, cloud.NoCapacity: codes.ResourceExhausted,
		cloud.Throttled: codes.Unavailable, cloud.Unreachable: codes.Unavailable,
		cloud.Conflict: codes.Aborted, cloud.Preempted: codes.Aborted,
		cloud.NotFound: codes.NotFound, cloud.Forbidden: codes.PermissionDenied, cloud.Invalid: codes.FailedPrecondition,
	}[cloud.ClassOf(err)]
	return status.Error(cmp.Or(code, codes.Unknown), err.Error())
}
