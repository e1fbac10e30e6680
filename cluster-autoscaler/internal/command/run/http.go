package run

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/component-base/metrics/legacyregistry"
	// This adds rest_client_* to that registry, which has go_* and process_* already.
	_ "k8s.io/component-base/metrics/prometheus/restclient"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
)

// serve answers on --address, on leader and standby alike.
func (a *autoscaler) serve(ctx context.Context) (stop func(), err error) {
	mux := http.NewServeMux()
	mux.Handle("/health-check", a.liveness)
	mux.Handle("/metrics", promhttp.HandlerFor(prometheus.Gatherers{a.registry, legacyregistry.DefaultGatherer}, promhttp.HandlerOpts{}))
	if a.snapshots != nil {
		mux.Handle("/snapshotz", a.snapshots)
	}
	if a.opts.Server.Questions {
		mux.Handle(answer.Root, &a.questions)
	}
	if a.opts.Server.Profiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.opts.Server.Address)
	if err != nil {
		return nil, fmt.Errorf("--address must be a free HOST:PORT or :PORT: %w", err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.FromContext(ctx).Error(err, "The HTTP server has stopped")
		}
	}()
	return func() { _ = server.Close() }, nil
}
