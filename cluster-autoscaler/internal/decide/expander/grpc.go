package expander

import (
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// GRPC is the name of the expander that asks a server.
const GRPC = "grpc"

// Server stands for the gRPC expander within a decision, which does no I/O. It gives the responses that the caller
// has got so far, in order, and keeps the first request that has none. The caller sends that, and decides again.
type Server struct {
	Responses []plan.ExpanderResponse
	// Unanswered makes the rest of the decision void.
	Unanswered *plan.ExpanderRequest

	asked int
}

// ask returns the server's response, if there is one to go by.
func (s *Server) ask(request func() *plan.ExpanderRequest) (_ plan.ExpanderResponse, answered bool) {
	if s.asked == len(s.Responses) {
		if s.Unanswered == nil {
			s.Unanswered = request()
		}
		return plan.ExpanderResponse{}, true
	}
	if response := s.Responses[s.asked]; !response.Failed {
		s.asked++
		return response, true
	}
	return plan.ExpanderResponse{}, false
}

// UsesServer reports whether the chain has the gRPC expander.
func (c Chain) UsesServer() bool { return slices.Contains(c.names, GRPC) }

// Narrow takes ranked options, of which the first takes a pod. It returns them without those that the server has been
// offered and has left out, or none if it has refused all.
func (c Chain) Narrow(options []*Option, server *Server, request func(offered []*Option) *plan.ExpanderRequest) []*Option {
	position := slices.Index(c.names, GRPC)
	if position < 0 {
		return options
	}
	earlier := Chain{c.names[:position], c.priorities}
	offered := lo.Filter(options, func(o *Option, _ int) bool {
		return o.Pods > 0 && (position == 0 || o.PodPriority == options[0].PodPriority && earlier.order(o, options[0]) == 0)
	})
	// The chain ends when an expander leaves one option.
	if position > 0 && len(offered) == 1 {
		return options
	}
	response, answered := server.ask(func() *plan.ExpanderRequest { return request(offered) })
	leftOut := lo.Reject(offered, func(o *Option, _ int) bool { return slices.Contains(response.NodeGroups, o.NodeGroup) })
	switch {
	case answered && len(response.NodeGroups) == 0:
		return nil
	case len(leftOut) == len(offered):
		return options
	}
	return lo.Without(options, leftOut...)
}
