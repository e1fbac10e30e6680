// Package serveprovider is the subcommand that serves the Azure provider over gRPC.
package serveprovider

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/samber/lo"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/prometheus/client_golang/prometheus/promauto"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/integration/providerserver"
	pb "tideline.internal/cluster-autoscaler/internal/integration/providerserver/externalgrpc"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/version"
)

// stopTimeout is more than any call takes. Only a health watch lasts longer.
const stopTimeout = 5 * time.Second

// Run carries out `cluster-autoscaler serve-provider` until ctx ends.
func Run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	s, err := parse(args, stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	logging, _, err := options.Parse(s.logging, nil)
	if err != nil {
		return err
	}
	if err := logging.SetUpLogging(); err != nil {
		return err
	}
	defer klog.Flush()
	service, err := open(ctx, s, os.Getenv, azure.Deps{})
	if err != nil {
		return err
	}
	return service.serve(ctx)
}

// service is a checked configuration with its ports open.
type service struct {
	provider *azure.Provider
	registry *prometheus.Registry
	options  []grpc.ServerOption
	// web is nil if there are no HTTP endpoints.
	rpc, web net.Listener
}

func open(ctx context.Context, s settings, getenv func(string) string, deps azure.Deps) (_ *service, err error) {
	logger := klog.FromContext(ctx)
	cfg, err := config.Load(s.cloud, getenv)
	if err != nil {
		return nil, err
	}
	// The client would take a deallocated VM's node for a broken one.
	cfg.DeleteOnly = true
	if spec, found := lo.Find(cfg.Specs, func(spec config.NodeGroupSpec) bool { return spec.Policy == config.Deallocate }); found {
		return nil, fmt.Errorf("--nodes gives %s the policy Deallocate, which provider mode does not support", spec.ID)
	}
	v := &service{registry: prometheus.NewRegistry()}
	v.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	v.options = []grpc.ServerOption{grpc.UnaryInterceptor(measureCalls(v.registry))}
	if s.secure() {
		config, err := providerserver.MutualTLS(s.tls, logger)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", tlsFlags, err)
		}
		v.options = append(v.options, grpc.Creds(credentials.NewTLS(config)))
	}
	deps.Registerer = v.registry
	if v.provider, err = azure.New(cfg, deps); err != nil {
		return nil, err
	}

	if v.rpc, err = net.Listen("tcp", s.listen); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	// The hosts file decides what localhost is.
	if bound, _ := v.rpc.Addr().(*net.TCPAddr); !s.secure() && !bound.IP.IsLoopback() {
		return nil, errors.Join(errNotLoopback(s.listen), v.rpc.Close())
	}
	if s.address != "" {
		if v.web, err = net.Listen("tcp", s.address); err != nil {
			return nil, errors.Join(fmt.Errorf("--address: %w", err), v.rpc.Close())
		}
	}
	logger.Info("Serving the Azure provider", "version", version.String(), "listen", v.rpc.Addr().String(), "tls", s.secure())
	cfg.LogSettings(logger)
	return v, nil
}

func (v *service) serve(ctx context.Context) error {
	defer v.provider.Close()
	server := providerserver.New(ctx, v.provider)
	defer server.Close()
	rpc, checks := grpc.NewServer(v.options...), health.NewServer()
	pb.RegisterCloudProviderServer(rpc, server)
	healthpb.RegisterHealthServer(rpc, checks)
	// The process is healthy while it runs: a restart would not bring Azure back.
	report := func() {
		state := lo.Ternary(server.Err() == nil, healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING)
		checks.SetServingStatus(pb.CloudProvider_ServiceDesc.ServiceName, state)
	}
	report()

	failed := make(chan error, 2)
	go func() { failed <- rpc.Serve(v.rpc) }()
	defer func() {
		checks.Shutdown()
		defer time.AfterFunc(stopTimeout, rpc.Stop).Stop()
		rpc.GracefulStop()
	}()
	if v.web != nil {
		web := &http.Server{Handler: v.endpoints(), ReadHeaderTimeout: 10 * time.Second}
		go func() { failed <- web.Serve(v.web) }()
		defer func() { _ = web.Close() }()
	}

	ticks := time.Tick(250 * time.Millisecond)
	for {
		select {
		case <-ticks:
			report()
		case err := <-failed:
			return fmt.Errorf("serve the provider: %w", err)
		case <-ctx.Done():
			klog.FromContext(ctx).Info("Stopping")
			return nil
		}
	}
}

func (v *service) endpoints() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(v.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("/health-check", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "OK") })
	return mux
}

func measureCalls(registry prometheus.Registerer) grpc.UnaryServerInterceptor {
	seconds := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "cluster_autoscaler_provider_call_duration_seconds", Help: "Calls of the provider protocol, by method and gRPC status.",
		Buckets: []float64{0.001, 0.01, 0.1, 1, 2.5, 5},
	}, []string{"method", "code"})
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		began := time.Now()
		reply, err := handler(ctx, req)
		seconds.WithLabelValues(path.Base(info.FullMethod), status.Code(err).String()).Observe(time.Since(began).Seconds())
		return reply, err
	}
}
