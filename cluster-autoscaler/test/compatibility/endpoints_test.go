package compatibility

import (
	"net"
	"regexp"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"tideline.internal/cluster-autoscaler/test/sandbox"
)

var (
	metricType = regexp.MustCompile(`(?m)^# TYPE cluster_autoscaler_.*`)
	series     = regexp.MustCompile(`(?m)^cluster_autoscaler_\w+(\{.*\})?`)
	// passingValue matches the label values that depend on timing.
	passingValue = regexp.MustCompile(`\b(le|quantile|code|operation)="[^"]*"`)
)

// metricsOf lists each metric's type, and each series with its labels.
func metricsOf(text string) []string {
	return append(metricType.FindAllString(text, -1), series.FindAllString(passingValue.ReplaceAllString(text, "$1"), -1)...)
}

func (c *cluster) dryRunMetrics() []string {
	autoscaler := c.start("--dry-run")
	defer autoscaler.Kill()
	text := c.await(autoscaler, "/metrics", `dry_run_actions_total{action="scale_up"} 1`)
	return regexp.MustCompile(`cluster_autoscaler_dry_run\w+\{.*\}`).FindAllString(text, -1)
}

func (c *cluster) freeAddress() string {
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", "127.0.0.1:0")
	c.must(err)
	c.must(listener.Close())
	return listener.Addr().String()
}

// providerMetrics also checks the routes and the gRPC service name of serve-provider.
func (c *cluster) providerMetrics() []string {
	listen, address := c.freeAddress(), c.freeAddress()
	provider := command(c.t, c.AzureEnv(), "serve-provider", "--nodes=0:5:web", "--listen="+listen, "--address="+address)
	c.must(provider.Start())
	defer func() {
		c.must(provider.Process.Kill())
		_ = provider.Wait()
	}()
	connection, err := grpc.NewClient(listen, grpc.WithTransportCredentials(insecure.NewCredentials()))
	c.must(err)
	defer func() { _ = connection.Close() }()
	endpoints := &sandbox.Autoscaler{URL: "http://" + address}
	c.Eventually(c.t, "the provider to answer", func() error {
		if _, err := endpoints.Get(c.t.Context(), "/health-check"); err != nil {
			return err
		}
		return connection.Invoke(c.t.Context(), "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/Refresh", &emptypb.Empty{}, &emptypb.Empty{})
	})
	text, err := endpoints.Get(c.t.Context(), "/metrics")
	c.must(err)
	return metricsOf(text)
}

func (c *cluster) checkMetrics(autoscaler *sandbox.Autoscaler, ofOthers []string) {
	c.awaitIterations(autoscaler, 3)
	assertLinesKept(c.t, "metrics.txt", append(metricsOf(c.await(autoscaler, "/metrics", "")), ofOthers...))
}

func (c *cluster) checkRoutes(autoscaler *sandbox.Autoscaler) {
	var served []string
	for _, route := range []string{
		"/health-check", "/metrics", "/snapshotz", "/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/symbol",
		"/debug/pprof/profile?seconds=1", "/debug/pprof/trace?seconds=0.01",
	} {
		if _, err := autoscaler.Get(c.t.Context(), route); assert.NoError(c.t, err) {
			served = append(served, "GET "+route)
		}
	}
	assertLinesKept(c.t, "routes.txt", served)
}
