package healthcheck_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/healthcheck"
)

func TestEachStepOfAStartHasItsOwnTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		liveness := &healthcheck.Liveness{Limits: options.Defaults().Server}
		after := func(d time.Duration) string {
			time.Sleep(d)
			response := httptest.NewRecorder()
			liveness.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/health-check", nil))
			return response.Body.String()
		}
		liveness.Awaiting("the API server")
		require.Equal(t, "OK", after(19*time.Minute))
		liveness.StandingBy()
		require.Equal(t, "OK", after(100*time.Hour))

		liveness.Awaiting("the lists")
		require.Equal(t, "OK", after(19*time.Minute))
		require.Equal(t, "Error: no loop iteration has begun: the start has waited over 20m0s for the lists\n", after(2*time.Minute))

		liveness.Active()
		require.Equal(t, "OK", after(19*time.Minute))
		liveness.Active()
		require.Contains(t, after(2*time.Minute), "Error: no loop iteration has succeeded")
	})
}
