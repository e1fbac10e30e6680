package report

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"tideline.internal/cluster-autoscaler/internal/options"
)

// Liveness is the health check. It passes on a standby, and on a leader until it has listed the
// cluster.
type Liveness struct {
	Limits options.Server

	mu                         sync.Mutex
	started, active, succeeded time.Time
}

// Active records that a pass begins.
func (l *Liveness) Active() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.active = time.Now(); l.started.IsZero() {
		l.started = l.active
	}
}

// Succeeded records that a pass has ended well.
func (l *Liveness) Succeeded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.succeeded = time.Now()
	l.active = l.succeeded
}

func (l *Liveness) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch limits := l.Limits; {
	case l.started.IsZero():
	case l.succeeded.IsZero():
		if allowed := max(limits.MaxStartupTime, limits.MaxInactivity, limits.MaxFailingTime); time.Since(l.started) > allowed {
			return fmt.Errorf("no pass has succeeded in the %s since the start", allowed)
		}
	case time.Since(l.active) > limits.MaxInactivity:
		return fmt.Errorf("no pass has run for %s", time.Since(l.active).Round(time.Second))
	case time.Since(l.succeeded) > limits.MaxFailingTime:
		return fmt.Errorf("no pass has succeeded for %s", time.Since(l.succeeded).Round(time.Second))
	}
	return nil
}

func (l *Liveness) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if err := l.check(); err != nil {
		http.Error(w, "Error: "+err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write([]byte("OK"))
}
