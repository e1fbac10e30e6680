package providerserver

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	pb "tideline.internal/cluster-autoscaler/internal/integration/providerserver/externalgrpc"
)

const (
	// retryWindow is how long an identical increase counts as a retry.
	retryWindow = time.Minute
	// busyTimeout is how long a write waits for a busy or throttled resource.
	busyTimeout = 10 * time.Minute
)

// writable returns a node group that may be changed. The caller holds mu.
func (s *Server) writable(id string) (cloud.NodeGroup, *nodeGroupState, error) {
	g, state, err := s.nodeGroup(id)
	switch {
	case err != nil:
	case s.ctx.Err() != nil:
		err = status.Error(codes.Unavailable, "the server is stopping")
	case g.Err != nil:
		err = status.Errorf(codes.FailedPrecondition, "%s is set aside: %v", id, g.Err)
	}
	return g, state, err
}

// retryWhileBusy repeats a write while Azure only asks it to wait.
func (s *Server) retryWhileBusy(write func() error) error {
	for deadline := time.Now().Add(busyTimeout); ; {
		if err := write(); !cloud.AwaitRetry(s.ctx, err, deadline) {
			return err
		}
	}
}

// NodeGroupIncreaseSize treats a repeated delta, with no read of the size in between, as a retry and adds it once.
func (s *Server) NodeGroupIncreaseSize(ctx context.Context, req *pb.NodeGroupIncreaseSizeRequest) (*pb.NodeGroupIncreaseSizeResponse, error) {
	inc, err := s.startIncrease(req.GetId(), int(req.GetDelta()))
	if err != nil {
		return nil, err
	}
	await(ctx, inc.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	inc.answered = inc.answered || inc.err == nil
	return &pb.NodeGroupIncreaseSizeResponse{}, statusOf(inc.err)
}

func (s *Server) startIncrease(id string, delta int) (*increase, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, state, err := s.writable(id)
	if err != nil {
		return nil, err
	}
	last := state.increase
	switch {
	case delta <= 0:
		return nil, status.Errorf(codes.InvalidArgument, "the delta is %d, but must be positive", delta)
	case last != nil && !last.seen && last.err == nil && last.To-last.From == delta && time.Since(last.at) < retryWindow:
		return last, nil
	case state.sizeAfterDeletes(g)+delta > g.Max:
		return nil, status.Errorf(codes.OutOfRange, "%d more would take %s from %d past its maximum of %d", delta, id, state.sizeAfterDeletes(g), g.Max)
	}
	inc := &increase{at: time.Now(), done: make(chan struct{}), pending: true}
	inc.Increase = cloud.Increase{NodeGroupID: id, From: state.requestedSize(g), To: state.requestedSize(g) + delta}
	state.increase = inc
	s.workers.Go(func() {
		if last != nil {
			<-last.done
		}
		s.sendIncrease(state, inc)
	})
	return inc, nil
}

func (s *Server) sendIncrease(state *nodeGroupState, inc *increase) {
	var outcome cloud.Outcome
	err := s.retryWhileBusy(func() error {
		if outcome = s.provider.IncreaseSize(s.ctx, []cloud.Increase{inc.Increase})[0]; outcome.Err != nil && outcome.Added == 0 {
			return outcome.Err
		}
		return nil
	})
	logWrite(s.ctx, "Increase", err, "group", inc.NodeGroupID, "from", inc.From, "to", inc.To, "added", outcome.Added)

	s.mu.Lock()
	defer s.mu.Unlock()
	inc.pending, inc.err = false, err
	// A caller that is still waiting gets the error itself.
	if outcome.Err != nil && (inc.answered || err == nil) {
		state.addPlaceholders(inc.NodeGroupID, inc.To-inc.From-outcome.Added, outcome.Err, time.Now())
	}
	close(inc.done)
}

func logWrite(ctx context.Context, what string, err error, pairs ...any) {
	logger := klog.FromContext(ctx).WithValues("write", what).WithValues(pairs...)
	if err != nil {
		logger.Error(err, "Azure rejected a write")
	} else {
		logger.Info("Azure accepted a write")
	}
}

// NodeGroupDeleteNodes deletes all of the nodes or none. Those already deleted are skipped.
func (s *Server) NodeGroupDeleteNodes(ctx context.Context, req *pb.NodeGroupDeleteNodesRequest) (*pb.NodeGroupDeleteNodesResponse, error) {
	done := make(chan struct{})
	var result error
	if err := s.startDelete(req, func(err error) { result = err; close(done) }); err != nil {
		return nil, err
	}
	if await(ctx, done) {
		return &pb.NodeGroupDeleteNodesResponse{}, statusOf(result)
	}
	return &pb.NodeGroupDeleteNodesResponse{}, nil
}

func (s *Server) startDelete(req *pb.NodeGroupDeleteNodesRequest, finish func(error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, state, err := s.writable(req.GetId())
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, node := range req.GetNodes() {
		key, owner := cloud.Key(node.GetProviderID()), s.owner(node.GetProviderID())
		_, deleted := state.deletedAt[key]
		wasInNodeGroup := deleted || strings.HasPrefix(key, cloud.Key("azure://"+g.AzureID+"/"))
		if owner != g.ID && (owner != "" || !wasInNodeGroup) {
			return status.Errorf(codes.InvalidArgument, "node %q (%s) is not in %s", node.GetName(), node.GetProviderID(), g.ID)
		}
		named[key] = true
	}
	toDelete := lo.Filter(g.Instances, func(i cloud.Instance, _ int) bool { return named[cloud.Key(i.ProviderID)] && !state.isDeleting(i) })
	working := lo.CountBy(toDelete, func(i cloud.Instance) bool { return i.State != cloud.Failed })
	if working > 0 && state.sizeAfterDeletes(g)-working < g.Min {
		return status.Errorf(codes.OutOfRange, "%d fewer would take %s from %d below its minimum of %d", working, g.ID, state.sizeAfterDeletes(g), g.Min)
	}

	if working < len(toDelete) && state.increase != nil {
		state.increase.cleanedUp = true
	}
	state.placeholders = slices.DeleteFunc(state.placeholders, func(p placeholder) bool { return named[cloud.Key(p.id)] })
	for _, instance := range toDelete {
		state.deleting[cloud.Key(instance.ProviderID)] = true
	}
	s.workers.Go(func() { finish(s.delete(g.ID, state, toDelete)) })
	return nil
}

func (s *Server) delete(id string, state *nodeGroupState, toDelete []cloud.Instance) error {
	if len(toDelete) == 0 {
		return nil
	}
	var ids []string
	err := s.retryWhileBusy(func() error {
		ids = s.existingInstances(id, toDelete)
		return s.provider.DeleteInstances(s.ctx, id, ids, nil)
	})
	logWrite(s.ctx, "Delete", err, "group", id, "instances", ids)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, instance := range toDelete {
		delete(state.deleting, cloud.Key(instance.ProviderID))
		if err == nil {
			state.deletedAt[cloud.Key(instance.ProviderID)] = time.Now()
		}
	}
	if cloudErr, ok := errors.AsType[*cloud.Error](err); ok {
		state.rejectedDelete = &cloud.Failure{At: time.Now(), Err: cloudErr, ProviderIDs: ids}
	}
	return err
}

// existingInstances keeps a delete that has waited from hitting a new VM with a reused name.
func (s *Server) existingInstances(id string, toDelete []cloud.Instance) (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, _, _ := s.nodeGroup(id)
	for _, wanted := range toDelete {
		if slices.ContainsFunc(g.Instances, func(i cloud.Instance) bool { return i.ProviderID == wanted.ProviderID && i.VMID == wanted.VMID }) {
			ids = append(ids, wanted.ProviderID)
		}
	}
	return ids
}

// NodeGroupDecreaseTargetSize only drops placeholders. It never writes to Azure, where a lower capacity would
// delete VMs of Azure's choosing.
func (s *Server) NodeGroupDecreaseTargetSize(_ context.Context, req *pb.NodeGroupDecreaseTargetSizeRequest) (*pb.NodeGroupDecreaseTargetSizeResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, state, err := s.writable(req.GetId())
	if err != nil {
		return nil, err
	}
	existing := len(g.Instances) - lo.CountBy(g.Instances, state.isDeleting)
	switch delta := int(req.GetDelta()); {
	case delta >= 0:
		return nil, status.Errorf(codes.InvalidArgument, "the delta is %d, but must be negative", delta)
	case state.target(g)+delta < existing:
		return nil, status.Errorf(codes.OutOfRange, "%s has %d VMs, so its target cannot drop to %d; delete nodes instead", g.ID, existing, state.target(g)+delta)
	default:
		state.placeholders = state.placeholders[min(-delta, len(state.placeholders)):]
	}
	return &pb.NodeGroupDecreaseTargetSizeResponse{}, nil
}
