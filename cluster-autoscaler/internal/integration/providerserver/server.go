// Package providerserver serves a cloud.Provider to an unmodified upstream Cluster Autoscaler,
// over its externalgrpc protocol.
//
// The client gives each call five seconds and backs a group off after any error. So reads come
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
	// memory is how long the server keeps what the client may never come back for.
	memory = 15 * time.Minute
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
	// fault says why there is nothing to serve, if that is so.
	fault   error
	ledgers map[string]*ledger
	// loops counts the client's calls of Refresh.
	loops int
	// owners maps the key of each provider ID in indexed to its group.
	indexed []cloud.NodeGroup
	owners  map[string]string
	// spellings holds the provider IDs that Nodes spell differently from us, by key.
	spellings map[string]string
}

// New starts keeping the provider fresh. ctx only lends its logger: Close ends the server.
func New(ctx context.Context, provider Provider) *Server {
	s := &Server{
		provider: provider, tried: make(chan struct{}), ledgers: map[string]*ledger{}, spellings: map[string]string{},
		fault: status.Error(codes.Unavailable, "Azure has not been read yet"),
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

// Err is nil while the server has groups to serve, or has read that there are none.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault
}

func (s *Server) keepFresh() {
	ticker := time.NewTicker(refreshInterval)
	defer ticker.Stop()
	// A client takes a group that it is not shown for one that does not exist.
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
	s.fault = nil
	if err != nil && !slices.ContainsFunc(groups, func(g cloud.NodeGroup) bool { return g.Err == nil }) {
		s.fault = status.Errorf(codes.Unavailable, "cannot read Azure: %v", err)
	}
	for _, g := range groups {
		l := s.ledger(g.ID)
		if trouble := text(g.Err); trouble != l.trouble {
			l.trouble = trouble
			if trouble != "" {
				klog.FromContext(s.life).Info("Hiding a group from the autoscaler", "group", g.ID, "reason", trouble)
			}
		}
		l.catchUp(g, time.Now())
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

// group returns a group and its ledger. The caller holds mu.
func (s *Server) group(id string) (cloud.NodeGroup, *ledger, error) {
	for _, g := range s.provider.NodeGroups() {
		if g.ID == id {
			return g, s.ledger(id), nil
		}
	}
	return cloud.NodeGroup{}, nil, status.Errorf(codes.NotFound, "there is no node group %q", id)
}

func (s *Server) ledger(id string) *ledger {
	if s.ledgers[id] == nil {
		s.ledgers[id] = &ledger{leaving: map[string]bool{}, gone: map[string]time.Time{}}
	}
	return s.ledgers[id]
}

// owner returns the ID of the group that has the instance, or "". The caller holds mu.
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
	if id, isPlaceholder := placeholderGroup(providerID); isPlaceholder {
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
