package loop_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/metrics"
)

func TestALeaderThatNeverReadsItsStatusIsUnhealthy(t *testing.T) {
	with(t, func(r *rig) {
		client := fake.NewSimpleClientset()
		client.PrependReactor("get", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("etcd is down") })
		autoscaler := loop.New(loop.Config{
			Options: r.options, Cloud: &r.azure, Client: client, Liveness: r.liveness,
			Report: report.New(r.options, metrics.New(r.registry, r.options), r, client),
		})
		r.running.Go(func() { autoscaler.Run(r.ctx) })
		for _, want := range []int{http.StatusOK, http.StatusInternalServerError} {
			time.Sleep(19 * time.Minute)
			response := httptest.NewRecorder()
			r.liveness.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/health-check", nil))
			require.Equal(t, want, response.Code, response.Body)
		}
	})
}
