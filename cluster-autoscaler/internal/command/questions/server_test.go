package questions

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
)

const loopback = "127.0.0.1:8085"

// emptyLoop has an empty cluster. during, if set, runs within Snapshot.
type emptyLoop struct {
	cluster *decide.Cluster
	during  func()
}

func (l *emptyLoop) Find(cluster.Key) (*cluster.Pod, bool) { return nil, false }

func (l *emptyLoop) Snapshot() *debugsnapshot.Snapshot {
	if l.during != nil {
		l.during()
	}
	return debugsnapshot.Of(l.cluster, decide.Input{}, &checkpoint.Checkpoint{}, time.Now())
}

func leading(t *testing.T) (*Server, *emptyLoop) {
	profile, err := fit.ParseProfile("")
	require.NoError(t, err)
	server, loop, record := &Server{}, &emptyLoop{}, &report.Record{}
	loop.cluster, err = decide.NewCluster(t.Context(), decide.Config{Policy: options.Defaults().Policy, Profile: profile})
	require.NoError(t, err)
	record.Plan.Store(&plan.Plan{})
	server.Lead(loop, record)
	return server, loop
}

// served calls the handler in-process. The addresses are only what the request says of itself.
func served(server *Server, method, route, body, from, to, host string) *httptest.ResponseRecorder {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(to)))
	request, response := httptest.NewRequestWithContext(ctx, method, route, strings.NewReader(body)), httptest.NewRecorder()
	request.RemoteAddr, request.Host = from, host
	server.ServeHTTP(response, request)
	return response
}

func forwarded(server *Server, method, route, body string) *httptest.ResponseRecorder {
	return served(server, method, route, body, loopback, loopback, "localhost:8085")
}

func TestOnlyAPortForwardIsAnswered(t *testing.T) {
	server, _ := leading(t)
	const podIP = "192.0.2.1:8085"
	for name, c := range map[string]struct {
		from, to, host string
		want           int
	}{
		"a port-forward":     {loopback, loopback, "localhost:8085", http.StatusOK},
		"one over IPv6":      {"[::1]:1", "[::1]:8085", "[::1]:8085", http.StatusOK},
		"another pod":        {"192.0.2.2:1", podIP, "localhost:8085", http.StatusForbidden},
		"a mesh's proxy":     {"127.0.0.6:1", podIP, "localhost:8085", http.StatusForbidden},
		"a proxy on the way": {loopback, loopback, podIP, http.StatusForbidden},
	} {
		for _, route := range []string{answer.SourceRoute, answer.StatusRoute, answer.HistoryRoute, answer.PlanRoute} {
			assert.Equal(t, c.want, served(server, http.MethodGet, route, "", c.from, c.to, c.host).Code, "%s: %s", name, route)
		}
	}
	assert.Equal(t, http.StatusMethodNotAllowed, forwarded(server, http.MethodDelete, answer.HistoryRoute, "").Code)
	server.StandBy()
	assert.Equal(t, http.StatusServiceUnavailable, forwarded(server, http.MethodGet, answer.StatusRoute, "").Code)
}

func deployment(replicas int) string {
	return fmt.Sprintf(`{"objects": [{"kind": "Deployment", "metadata": {"name": "a"}, "spec": {"replicas": %d, "template": {"spec": {"containers": [{"name": "c"}]}}}}]}`, replicas)
}

func TestAQuestionIsBounded(t *testing.T) {
	server, loop := leading(t)
	assert.Contains(t, forwarded(server, http.MethodPost, answer.PlanRoute, deployment(maxPods+1)).Body.String(), "more pods than the limit of 5000")
	assert.Contains(t, forwarded(server, http.MethodPost, answer.PlanRoute, strings.Repeat(" ", answer.MaxChangeBytes+1)).Body.String(), "too large")

	var second, status int
	loop.during = func() {
		second, status = forwarded(server, http.MethodGet, answer.PlanRoute, "").Code, forwarded(server, http.MethodGet, answer.StatusRoute, "").Code
	}
	assert.Equal(t, http.StatusOK, forwarded(server, http.MethodGet, answer.PlanRoute, "").Code)
	assert.Equal(t, http.StatusTooManyRequests, second, "only one question has a copy of the cluster")
	assert.Equal(t, http.StatusOK, status)
}

func TestAWhatIfIsAPlanAndLeavesNoTrace(t *testing.T) {
	server, loop := leading(t)
	for _, replicas := range []int{0, 3} {
		var decision plan.Plan
		decoder := json.NewDecoder(forwarded(server, http.MethodPost, answer.PlanRoute+"?object=true", deployment(replicas)).Body)
		require.NoError(t, decoder.Decode(&answer.Preface{}))
		require.NoError(t, decoder.Decode(&decision))
		assert.Equal(t, plan.Version, decision.Version)
		assert.Len(t, decision.Pods, replicas)
	}
	assert.Empty(t, loop.cluster.View.Pods)
}
