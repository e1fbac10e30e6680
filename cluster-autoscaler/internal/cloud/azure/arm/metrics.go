package arm

import (
	"net/http"
	"strconv"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	requests, throttled, heldBack *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{Namespace: "cluster_autoscaler", Subsystem: "azure", Name: name, Help: help}, labels)
	}
	return &metrics{
		requests:  counter("requests_total", "Requests sent to Azure Resource Manager, by HTTP status. Code 0 is no answer.", "operation", "code"),
		throttled: counter("throttled_requests_total", "Requests that Azure refused with HTTP 429.", "operation"),
		heldBack:  counter("held_back_calls_total", "Calls not sent, because of a Retry-After or the configured rate limit.", "operation"),
	}
}

// callKey carries a request's call in its context.
type callKey struct{}

// observer is the last step of every ARM request: it names us and counts the answer.
type observer struct {
	metrics   *metrics
	userAgent string
}

// Do implements policy.Policy.
func (o observer) Do(req *policy.Request) (*http.Response, error) {
	raw := req.Raw()
	// The SDK's own option would cut the name to 24 characters.
	raw.Header.Set("User-Agent", o.userAgent+" "+raw.Header.Get("User-Agent"))
	answer, err := req.Next()
	status := 0
	if answer != nil {
		status = answer.StatusCode
	}
	c, _ := raw.Context().Value(callKey{}).(Call)
	o.metrics.requests.WithLabelValues(c.name, strconv.Itoa(status)).Inc()
	if status == http.StatusTooManyRequests {
		o.metrics.throttled.WithLabelValues(c.name).Inc()
	}
	return answer, err
}
