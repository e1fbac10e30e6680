// Package healthcheck answers /health-check, which fails when the loop hangs or keeps failing.
package healthcheck

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"tideline.internal/cluster-autoscaler/internal/options"
)

// Liveness is the health check. It passes on a standby. Each step of a start may take as long as
// the first loop iteration may, so that a slow start is not cut short and one that hangs is.
type Liveness struct {
	Limits options.Server

	mu sync.Mutex
	// awaited is what the start has been waiting for since started, until the first iteration begins.
	awaited                    string
	started, active, succeeded time.Time
}

// Awaiting records that the start now waits for something, such as "the API server".
func (l *Liveness) Awaiting(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaited, l.started = what, time.Now()
}

// StandingBy records that the process waits for the Lease, which can rightly take for ever.
func (l *Liveness) StandingBy() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaited, l.started = "", time.Time{}
}

// Active records that a loop iteration begins.
func (l *Liveness) Active() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.active = time.Now(); l.started.IsZero() || l.awaited != "" {
		l.awaited, l.started = "", l.active
	}
}

// Succeeded records that a loop iteration has ended well.
func (l *Liveness) Succeeded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.succeeded = time.Now()
	l.active = l.succeeded
}

func (l *Liveness) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	limits := l.Limits
	switch allowed := max(limits.MaxStartupTime, limits.MaxInactivity, limits.MaxFailingTime); {
	case l.started.IsZero():
	case l.awaited != "":
		if time.Since(l.started) > allowed {
			return fmt.Errorf("no loop iteration has begun: the start has waited over %s for %s", allowed, l.awaited)
		}
	case l.succeeded.IsZero():
		if time.Since(l.started) > allowed {
			return fmt.Errorf("no loop iteration has succeeded in the %s since the start", allowed)
		}
	case time.Since(l.active) > limits.MaxInactivity:
		return fmt.Errorf("no loop iteration has run for %s", time.Since(l.active).Round(time.Second))
	case time.Since(l.succeeded) > limits.MaxFailingTime:
		return fmt.Errorf("no loop iteration has succeeded for %s", time.Since(l.succeeded).Round(time.Second))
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
