// Package providerserver serves a cloud.Provider to an unmodified upstream Cluster Autoscaler,
// over its externalgrpc protocol.
//
// The client gives each call five seconds and backs a node group off after any error. So reads come
// from the cache, and a write that Azure is slow to take goes on in the background.
package providerserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	pb "tideline.internal/cluster-autoscaler/internal/integration/providerserver/externalgrpc"
)

const (
	refreshInterval = time.Second
	// longestWait is how long a call waits for Azure before it answers.
	longestWait = 2 * time.Second
	// retention is how long the server keeps what the client may never come back for.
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

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	// tried is closed once Azure has been tried for the first time.
	tried chan struct{}

	mu sync.Mutex
	// unavailable says why there is nothing to serve, if that is so.
	unavailable error
	states      map[string]*nodeGroupState
	// loops counts the client's calls of Refresh.
	loops int
	// owners maps the key of each provider ID in indexed to its node group.
	indexed []cloud.NodeGroup
	owners  map[string]string
	// spellings holds the provider IDs that Nodes spell differently from us, by key.
	spellings map[string]string
}

// New starts keeping the provider fresh. ctx only lends its logger: Close ends the server.
func New(ctx context.Context, provider Provider) *Server {
	s := &Server{
		provider: provider, tried: make(chan struct{}), states: map[string]*nodeGroupState{}, spellings: map[string]string{},
		unavailable: status.Error(codes.Unavailable, "Azure has not been read yet"),
	}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.workers.Go(s.keepFresh)
	return s
}

// Close drops the writes that Azure has not accepted yet, and waits for the background work.
func (s *Server) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.workers.Wait()
}

// Err is nil while the server has node groups to serve, or has read that there are none.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unavailable
}

func (s *Server) keepFresh() {
	ticker := time.NewTicker(refreshInterval)
	defer ticker.Stop()
	// A client takes a node group that it is not shown for one that does not exist.
	s.refresh(s.provider.RefreshFully)
	close(s.tried)
	for {
		select {
		case <-s.life.Done():
			return
		case <-ticker.C:
		case <-s.provider.Changed():
		}
		s.refresh(s.provider.Refresh)
	}
}

func (s *Server) refresh(read func(context.Context) error) {
	err := read(s.life)
	s.mu.Lock()
	defer s.mu.Unlock()
	groups := s.provider.NodeGroups()
	s.unavailable = nil
	if err != nil && !slices.ContainsFunc(groups, func(g cloud.NodeGroup) bool { return g.Err == nil }) {
		s.unavailable = status.Errorf(codes.Unavailable, "cannot read Azure: %v", err)
	}
	for _, g := range groups {
		state := s.stateOf(g.ID)
		if errorText := text(g.Err); errorText != state.errorText {
			state.errorText = errorText
			if errorText != "" {
				klog.FromContext(s.life).Info("Hiding a node group from the autoscaler", "group", g.ID, "reason", errorText)
			}
		}
		state.sync(g, time.Now())
	}
}

func text(err *cloud.Error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// await reports whether done was closed while there was still ample time to answer.
func await(ctx context.Context, done <-chan struct{}) bool {
	wait := longestWait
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
	for _, g := range s.provider.NodeGroups() {
		if g.ID == id {
			return g, s.stateOf(id), nil
		}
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
		for key := range s.spellings {
			if s.owners[key] == "" {
				delete(s.spellings, key)
			}
		}
	}
	if id, isPlaceholder := placeholderNodeGroup(providerID); isPlaceholder {
		return id
	}
	return s.owners[cloud.Key(providerID)]
}

func statusOf(err error) error {
	if err == nil {
		return nil
	}
	code, known := map[cloud.Class]codes.Code{
		cloud.Quota: codes.ResourceExhausted, cloud.NoCapacity: codes.ResourceExhausted,
		cloud.Throttled: codes.Unavailable, cloud.Unreachable: codes.Unavailable,
		cloud.Conflict: codes.Aborted, cloud.Preempted: codes.Aborted,
		cloud.NotFound: codes.NotFound, cloud.Forbidden: codes.PermissionDenied, cloud.Invalid: codes.FailedPrecondition,
	}[cloud.ClassOf(err)]
	if !known {
		code = codes.Unknown
	}
	return status.Error(code, err.Error())
}
