// Package questions answers the kubectl plugin from within the running autoscaler.
package questions

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
	"tideline.internal/cluster-autoscaler/internal/report/render"
	"tideline.internal/cluster-autoscaler/internal/version"
)

const (
	// maxAtOnce and timeout bound the memory that answers hold.
	maxAtOnce = 8
	timeout   = 2 * time.Minute
)

// Loop is the part of the loop that questions need.
type Loop interface {
	Snapshot() *debugsnapshot.Snapshot
	Find(cluster.Key) (pod *cluster.Pod, isNode bool)
}

// Server serves the routes of package answer. Its zero value stands by.
type Server struct {
	leader    atomic.Pointer[leader]
	answering atomic.Int32
}

type leader struct {
	loop   Loop
	record *report.Record
	// deciding is held by the one question that has a copy of the cluster.
	deciding sync.Mutex
}

// Lead answers from now on.
func (s *Server) Lead(loop Loop, record *report.Record) {
	s.leader.Store(&leader{loop: loop, record: record})
}

// StandBy ends that.
func (s *Server) StandBy() { s.leader.Store(nil) }

// refusal is an error with an HTTP status other than 400.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

var errBusy = refusal{http.StatusTooManyRequests, "the autoscaler is busy with other questions; ask again in a moment"}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(answer.Header, version.Version)
	if err := s.serve(w, r); err != nil {
		refused, ok := errors.AsType[refusal](err)
		if !ok {
			refused.status = http.StatusBadRequest
		}
		http.Error(w, err.Error(), refused.status)
	}
}

// isPortForward tells a request that came through the API server, which has checked its sender's permissions, from one
// off the network. The kubelet connects within the pod. A mesh's proxy does too, but to the pod's IP, and a browser names another host.
func isPortForward(r *http.Request) bool {
	isLoopback := func(address string) bool {
		parsed, err := netip.ParseAddrPort(address)
		return err == nil && parsed.Addr().IsLoopback()
	}
	host, _, err := net.SplitHostPort(r.Host)
	return isLoopback(r.RemoteAddr) && isLoopback(fmt.Sprint(r.Context().Value(http.LocalAddrContextKey))) && err == nil && (host == "localhost" || isLoopback(r.Host))
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) error {
	l := s.leader.Load()
	switch {
	case !isPortForward(r):
		return refusal{http.StatusForbidden, "this answers only through a port-forward; use kubectl tideline"}
	case r.Method != http.MethodGet && (r.Method != http.MethodPost || r.URL.Path != answer.PlanRoute):
		return refusal{http.StatusMethodNotAllowed, "nothing can be changed here"}
	case l == nil || l.record.Plan.Load() == nil:
		return refusal{http.StatusServiceUnavailable, "it is starting, or another replica leads"}
	}
	defer s.answering.Add(-1)
	if s.answering.Add(1) > maxAtOnce {
		return errBusy
	}
	connection := http.NewResponseController(w)
	_, _ = connection.SetReadDeadline(time.Now().Add(timeout)), connection.SetWriteDeadline(time.Now().Add(timeout))

	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case answer.SourceRoute:
		send(w, l.source())
	case answer.StatusRoute:
		send(w, l.status(r.URL.Query().Has("nodes")))
	case answer.HistoryRoute:
		send(w, answer.History{Version: answer.Version, Actions: l.record.History.Actions()})
	case answer.VerdictRoute:
		if l.record.Verdict == nil {
			return errors.New("this autoscaler is not a dry run")
		}
		send(w, l.record.Verdict.Verdict())
	case answer.PodRoute:
		return l.explainPod(w, r)
	case answer.NodeRoute:
		return l.explainNode(w, r)
	case answer.PlanRoute:
		return l.plan(w, r)
	default:
		return refusal{http.StatusNotFound, fmt.Sprintf("Tideline %s does not know this question; upgrade it, or use its release of the plugin", version.Version)}
	}
	return nil
}

// send has nobody to tell if the client has gone.
func send(w http.ResponseWriter, value any) {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
}

func (l *leader) source() answer.Source {
	return answer.Source{Build: version.String(), DryRun: l.record.Verdict != nil}
}

func (l *leader) status(withNodes bool) answer.Status {
	status := render.Summarize(l.latest(), l.record.History.Actions(), withNodes)
	if status.Source = l.source(); l.record.Verdict != nil {
		status.Tally = new(l.record.Verdict.Verdict().Tally)
	}
	return status
}

// latest dates the plan to now, since an idle cluster keeps its plan and the times in it must count down.
func (l *leader) latest() *plan.Plan {
	decision := *l.record.Plan.Load()
	decision.Time = time.Now()
	return &decision
}
