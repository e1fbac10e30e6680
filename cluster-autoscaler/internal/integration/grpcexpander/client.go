// Package grpcexpander asks the server of --expander=grpc to choose among node groups.
package grpcexpander

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/samber/lo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/integration/grpcexpander/grpcplugin"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const (
	// callTimeout bounds one request, and planTimeout all those of one plan.
	callTimeout = 5 * time.Second
	planTimeout = 8 * time.Second

	maxResponse = 128 << 20
	maxCertFile = 4 << 20
)

// Client is a connection that is made when it is first needed. It is not safe for concurrent use.
type Client struct {
	connection *grpc.ClientConn
	deadline   time.Time
}

// New reads the root certificates, and does not connect yet.
func New(opts options.Expander) (*Client, error) {
	pem, err := textfile.Read(opts.CertFile, maxCertFile)
	if err != nil {
		return nil, fmt.Errorf("--grpc-expander-cert: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--grpc-expander-cert: %s holds no PEM certificate", opts.CertFile)
	}
	// By default a server that is back would be passed over for up to two minutes more.
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = callTimeout
	connection, err := grpc.NewClient(opts.URL, grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, "")),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: callTimeout}), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponse)))
	if err != nil {
		return nil, fmt.Errorf("--grpc-expander-url: %w", err)
	}
	return &Client{connection: connection}, nil
}

// Close ends the connection.
func (c *Client) Close() { _ = c.connection.Close() }

// Asker returns a decide.AskExpander that works until ctx ends.
func (c *Client) Asker(ctx context.Context) func(*plan.ExpanderRequest, int) plan.ExpanderResponse {
	return func(request *plan.ExpanderRequest, earlier int) plan.ExpanderResponse {
		return c.ask(ctx, request, earlier)
	}
}

func (c *Client) ask(ctx context.Context, request *plan.ExpanderRequest, earlier int) plan.ExpanderResponse {
	if earlier == 0 {
		c.deadline = time.Now().Add(planTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, min(callTimeout, time.Until(c.deadline)))
	defer cancel()
	response, err := grpcplugin.NewExpanderClient(c.connection).BestOptions(ctx, encode(request))
	if err != nil {
		klog.FromContext(ctx).Error(err, "The gRPC expander did not answer; the next expander chooses", "code", status.Code(err))
		return plan.ExpanderResponse{Failed: true}
	}
	return plan.ExpanderResponse{NodeGroups: lo.Map(response.GetOptions(), func(o *grpcplugin.Option, _ int) string { return o.GetNodeGroupId() })}
}

func encode(request *plan.ExpanderRequest) *grpcplugin.BestOptionsRequest {
	// Generated encoders cannot fail.
	nodes := lo.MapValues(request.Templates, func(node *corev1.Node, _ string) []byte { return lo.Must(node.Marshal()) })
	encoded := &grpcplugin.BestOptionsRequest{NodeMap: nodes, NodeBytesMap: nodes}
	for _, option := range request.Options {
		pods := lo.Map(option.Pods, func(pod *cluster.Pod, _ int) []byte { return lo.Must(whole(pod).Marshal()) })
		encoded.Options = append(encoded.Options, &grpcplugin.Option{NodeGroupId: option.NodeGroup, NodeCount: int32(option.Nodes), Pod: pods, PodBytes: pods})
	}
	return encoded
}

// whole returns the pod before trimming. A placeholder has that of its model, under its own name.
func whole(pod *cluster.Pod) *corev1.Pod {
	whole := *lo.CoalesceOrEmpty(pod.Whole, &pod.Pod)
	whole.Name, whole.UID, whole.Annotations, whole.ManagedFields = pod.Name, pod.UID, lo.Assign(whole.Annotations, pod.Annotations), nil
	return &whole
}
