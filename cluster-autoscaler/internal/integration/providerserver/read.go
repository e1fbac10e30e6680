package providerserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	pb "tideline.internal/cluster-autoscaler/internal/integration/providerserver/externalgrpc"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// The classes of InstanceErrorInfo.
const (
	outOfResources = 1
	otherError     = 99
)

// Refresh fails only while no node group can be served. The reading goes on in the background.
func (s *Server) Refresh(ctx context.Context, _ *pb.RefreshRequest) (*pb.RefreshResponse, error) {
	await(ctx, s.firstRefreshDone)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clientIterations++
	return &pb.RefreshResponse{}, s.unavailable
}

// Cleanup does nothing: the server outlives its client.
func (s *Server) Cleanup(context.Context, *pb.CleanupRequest) (*pb.CleanupResponse, error) {
	return &pb.CleanupResponse{}, nil
}

// NodeGroups leaves out the broken node groups, so that the client leaves their nodes alone.
func (s *Server) NodeGroups(context.Context, *pb.NodeGroupsRequest) (*pb.NodeGroupsResponse, error) {
	groups := lo.FilterMap(s.provider.NodeGroups(), func(g cloud.NodeGroup, _ int) (*pb.NodeGroup, bool) { return describe(g), g.Err == nil })
	return &pb.NodeGroupsResponse{NodeGroups: groups}, nil
}

func describe(g cloud.NodeGroup) *pb.NodeGroup {
	return &pb.NodeGroup{Id: g.ID, MinSize: int32(g.Min), MaxSize: int32(g.Max), Debug: fmt.Sprintf("%s (%d:%d, %s, %s)", g.ID, g.Min, g.Max, g.Kind, g.VMSize)}
}

// NodeGroupForNode answers with no node group for a node that is not ours.
func (s *Server) NodeGroupForNode(_ context.Context, req *pb.NodeGroupForNodeRequest) (*pb.NodeGroupForNodeResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := req.GetNode()
	g, _, err := s.nodeGroup(s.owner(node.GetProviderID()))
	if managed := err == nil && g.Err == nil; !managed {
		return &pb.NodeGroupForNodeResponse{}, nil
	}
	// The client compares IDs exactly, and deletes an instance that matches no Node. The
	// stand-in that it makes for such an instance is named after the ID.
	if node.GetName() != node.GetProviderID() {
		s.nodeProviderIDs[cloud.Key(node.GetProviderID())] = node.GetProviderID()
	}
	return &pb.NodeGroupForNodeResponse{NodeGroup: describe(g)}, nil
}

// GPULabel names the label that AKS puts on GPU nodes.
// The client takes a node with that label and no GPU resource for unready, so there is none if all GPUs come through DRA.
func (s *Server) GPULabel(ctx context.Context, _ *pb.GPULabelRequest) (*pb.GPULabelResponse, error) {
	await(ctx, s.firstRefreshDone)
	withGPUs := lo.Filter(s.provider.NodeGroups(), func(g cloud.NodeGroup, _ int) bool { return g.Template.GPUs > 0 })
	if len(withGPUs) > 0 && lo.EveryBy(withGPUs, func(g cloud.NodeGroup) bool { return g.Template.DeclaresGPUDevices() }) {
		return &pb.GPULabelResponse{}, nil
	}
	return &pb.GPULabelResponse{Label: wellknown.GPULabel}, nil
}

// GetAvailableGPUTypes gives the one value of that label.
func (s *Server) GetAvailableGPUTypes(context.Context, *pb.GetAvailableGPUTypesRequest) (*pb.GetAvailableGPUTypesResponse, error) {
	return &pb.GetAvailableGPUTypesResponse{GpuTypes: map[string]*anypb.Any{"nvidia": {}}}, nil
}

// NodeGroupTargetSize answers for a broken node group too, since an error would end the client's loop.
func (s *Server) NodeGroupTargetSize(_ context.Context, req *pb.NodeGroupTargetSizeRequest) (*pb.NodeGroupTargetSizeResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, state, err := s.nodeGroup(req.GetId())
	if err != nil {
		return nil, err
	}
	if state.increase != nil {
		state.increase.seen = true
	}
	return &pb.NodeGroupTargetSizeResponse{TargetSize: int32(state.target(g))}, nil
}

// NodeGroupNodes lists the node group's VMs and placeholders.
func (s *Server) NodeGroupNodes(_ context.Context, req *pb.NodeGroupNodesRequest) (*pb.NodeGroupNodesResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, state, err := s.nodeGroup(req.GetId())
	if err != nil {
		return nil, err
	}
	var reply pb.NodeGroupNodesResponse
	add := func(id string, state pb.InstanceStatus_InstanceState, err *cloud.Error) {
		reply.Instances = append(reply.Instances, &pb.Instance{Id: id, Status: &pb.InstanceStatus{InstanceState: state, ErrorInfo: errorInfo(err)}})
	}
	for _, instance := range g.Instances {
		id := cmp.Or(s.nodeProviderIDs[cloud.Key(instance.ProviderID)], instance.ProviderID)
		switch {
		case state.isDeleting(instance):
			add(id, pb.InstanceStatus_instanceDeleting, nil)
		case instance.State == cloud.Creating || instance.State == cloud.Failed:
			add(id, pb.InstanceStatus_instanceCreating, instance.Err)
		default:
			add(id, pb.InstanceStatus_instanceRunning, cmp.Or(errorFor(g.DeleteFailure, instance), errorFor(state.rejectedDelete, instance)))
		}
	}
	for _, p := range state.placeholders {
		add(p.id, pb.InstanceStatus_instanceCreating, p.err)
	}
	return &reply, nil
}

func errorFor(failure *cloud.Failure, instance cloud.Instance) *cloud.Error {
	if failure != nil && slices.Contains(failure.ProviderIDs, instance.ProviderID) && !failure.At.Before(instance.Created) {
		return failure.Err
	}
	return nil
}

func errorInfo(err *cloud.Error) *pb.InstanceErrorInfo {
	if err == nil {
		return nil
	}
	// The client drops an error that has no code.
	info := &pb.InstanceErrorInfo{ErrorCode: cmp.Or(err.Code, string(err.Class)), ErrorMessage: err.Message, InstanceErrorClass: otherError}
	if err.Class == cloud.Quota || err.Class == cloud.NoCapacity {
		info.InstanceErrorClass = outOfResources
	}
	return info
}

// NodeGroupTemplateNodeInfo gives each zone of the node group a turn, since the reply holds one node.
func (s *Server) NodeGroupTemplateNodeInfo(_ context.Context, req *pb.NodeGroupTemplateNodeInfoRequest) (*pb.NodeGroupTemplateNodeInfoResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, _, err := s.nodeGroup(req.GetId())
	if err != nil {
		return nil, err
	}
	// With this code, and no other, the client falls back on a live node of the node group.
	if cause := cmp.Or(g.Template.SizeErr, g.Template.Unavailable); cause != nil || len(g.Template.Nodes) == 0 {
		return nil, status.Errorf(codes.Unimplemented, "%s has no template: %s", g.ID, errorMessage(cmp.Or(cause, g.Err)))
	}
	node := g.Template.Nodes[s.clientIterations%len(g.Template.Nodes)].DeepCopy()
	node.Labels[corev1.LabelHostname] = node.Name
	// The protocol has no place for slices. The client must not count on a device plugin instead.
	if g.Template.DeclaresGPUDevices() {
		for _, name := range cluster.GPUsIn(node.Status.Capacity) {
			delete(node.Status.Capacity, name)
			delete(node.Status.Allocatable, name)
		}
	}
	encoded, err := node.Marshal()
	if err != nil {
		return nil, status.Errorf(codes.Internal, "encode the template of %s: %v", g.ID, err)
	}
	return &pb.NodeGroupTemplateNodeInfoResponse{NodeInfo: encoded, NodeBytes: encoded}, nil
}

// NodeGroupGetOptions returns none unless tags override some, because options replace all of
// the client's defaults, even those that the protocol cannot carry.
func (s *Server) NodeGroupGetOptions(_ context.Context, req *pb.NodeGroupAutoscalingOptionsRequest) (*pb.NodeGroupAutoscalingOptionsResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, _, err := s.nodeGroup(req.GetId())
	switch {
	case err != nil:
		return nil, err
	case g.Overrides == cloud.Overrides{}:
		return &pb.NodeGroupAutoscalingOptionsResponse{}, nil
	case req.GetDefaults() == nil:
		return nil, status.Error(codes.InvalidArgument, "the request has no defaults")
	}
	o, own := proto.CloneOf(req.GetDefaults()), g.Overrides
	o.ScaleDownUtilizationThreshold = *cmp.Or(own.UtilizationThreshold, &o.ScaleDownUtilizationThreshold)
	o.ScaleDownGpuUtilizationThreshold = *cmp.Or(own.GPUUtilizationThreshold, &o.ScaleDownGpuUtilizationThreshold)
	o.ScaleDownUnneededTime, o.ScaleDownUnneededDuration = bothDurationTypes(own.UnneededTime, o.ScaleDownUnneededTime, o.ScaleDownUnneededDuration)
	o.ScaleDownUnreadyTime, o.ScaleDownUnreadyDuration = bothDurationTypes(own.UnreadyTime, o.ScaleDownUnreadyTime, o.ScaleDownUnreadyDuration)
	o.MaxNodeProvisionTime, o.MaxNodeProvisionDuration = bothDurationTypes(nil, o.MaxNodeProvisionTime, o.MaxNodeProvisionDuration)
	return &pb.NodeGroupAutoscalingOptionsResponse{NodeGroupAutoscalingOptions: o}, nil
}

// bothDurationTypes returns the override, or else the default in whichever form it came.
func bothDurationTypes(override *time.Duration, old *pb.K8SDuration, current *durationpb.Duration) (*pb.K8SDuration, *durationpb.Duration) {
	d := time.Duration(old.GetDuration())
	if current != nil {
		d = current.AsDuration()
	}
	d = *cmp.Or(override, &d)
	return &pb.K8SDuration{Duration: new(int64(d))}, durationpb.New(d)
}
