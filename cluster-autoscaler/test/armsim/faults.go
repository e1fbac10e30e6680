package armsim

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
)

// errDropped is what an in-process client gets from a Fault with no Error.
var errDropped = errors.New("armsim: connection dropped")

// Fault makes matching requests fail.
type Fault struct {
	// Routes and Group (a scale set or pool) narrow the fault. Empty matches all.
	Routes []Route
	Group  string
	// LaterPages spares the first page of a list.
	LaterPages bool
	// Times is how many requests fail. Zero is all of them, until ClearFaults.
	Times int
	// Error is the answer. Without one the connection is dropped, unless the fault hangs or lies.
	Error Error
	// AfterEffect carries the request out first, so that only its answer is lost or late.
	AfterEffect bool
	// EffectAfter carries the request out that long after it came, whatever the client was told.
	// Azure judges it then, so a stale If-Match voids it. With a Hang and no Error, the
	// connection is dropped. OnDelete hears of a late delete with the next request.
	EffectAfter time.Duration
	// Hang holds the request that long, or until the client gives up, as it must with Forever.
	// If nothing else is set, a request that is still wanted is then served as usual.
	// It is the one field that blocks, and it waits on package time's clock.
	Hang time.Duration

	// EmptyList answers a list with 200 and no entries, and EmptyBody answers any read with 200
	// and no body. NoPoolStatus leaves virtualMachineNodesStatus out of VMs pools. Other
	// requests are served as usual.
	EmptyList, EmptyBody, NoPoolStatus bool
}

func (f *Fault) fakesAnswer() bool { return f.EmptyList || f.EmptyBody || f.NoPoolStatus }

// lateEffect is a request that will be carried out although its client has had an answer.
type lateEffect struct {
	at    time.Time
	apply func()
}

// serveFaulty answers a request that the fault has caught.
func (s *Sim) serveFaulty(r *request, serve func(*Sim, *request) response) (response, error) {
	fault := r.fault
	truly := func() response {
		if answer := serve(s, r); !fault.EmptyBody || r.Method != http.MethodGet {
			return answer
		}
		return response{status: http.StatusOK}
	}
	answered := fault.Error.Status == 0 && fault.EffectAfter == 0 && (fault.Hang > 0 || fault.fakesAnswer())
	switch {
	case answered && fault.Hang > 0 && !fault.AfterEffect:
		return response{afterHang: truly}, nil
	case answered:
		return truly(), nil
	case fault.AfterEffect:
		serve(s, r)
	case fault.EffectAfter > 0:
		s.late = append(s.late, lateEffect{s.now.Add(fault.EffectAfter), func() { serve(s, r) }})
		slices.SortStableFunc(s.late, func(a, b lateEffect) int { return a.at.Compare(b.at) })
	}
	if fault.Error.Status == 0 {
		return response{}, errDropped
	}
	return r.fail(fault.Error), nil
}

// hang returns an error if the client gave up.
func (r *request) hang() error {
	timer := time.NewTimer(r.fault.Hang)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-r.Context().Done():
		return r.Context().Err()
	}
}

// OperationFailure makes accepted operations fail when they end.
type OperationFailure struct {
	// Group is a scale set, a pool or POOL/SIZE, which stands for its pool. Empty matches all.
	Group string
	// Delete picks deletes and deallocations, whose VMs then stay. Otherwise it picks resizes and starts.
	Delete bool
	// Times is how many operations fail. Zero is all of them, until ClearFaults.
	Times int
	Error Error
	// Spare is how many of the new VMs come up all the same. The rest stay behind as Failed,
	// unless LeaveNothing removes them and lowers the capacity.
	Spare        int
	LeaveNothing bool
}

// Inject adds a fault. The oldest one that matches a request applies.
func (s *Sim) Inject(fault Fault) {
	defer s.lock()()
	s.faults = append(s.faults, &fault)
}

// FailOperations makes operations that are accepted from now on fail.
func (s *Sim) FailOperations(failure OperationFailure) {
	defer s.lock()()
	s.failures = append(s.failures, &failure)
}

// ClearFaults undoes Inject and FailOperations, for what has not been accepted yet. Requests that
// hang go on hanging, and late effects still come.
func (s *Sim) ClearFaults() {
	defer s.lock()()
	s.faults, s.failures = nil, nil
}

func (s *Sim) takeFault(r *request) *Fault {
	for i, fault := range s.faults {
		if (len(fault.Routes) == 0 || slices.Contains(fault.Routes, r.route)) &&
			(fault.Group == "" || strings.EqualFold(fault.Group, r.name)) &&
			(!fault.LaterPages || r.URL.Query().Has("$skiptoken")) {
			if fault.Times--; fault.Times == 0 {
				s.faults = slices.Delete(s.faults, i, i+1)
			}
			return fault
		}
	}
	return nil
}

func (s *Sim) takeFailure(g *nodeGroup, deleting bool) *OperationFailure {
	resource, _, _ := strings.Cut(g.id, "/")
	for i, failure := range s.failures {
		wanted, _, _ := strings.Cut(failure.Group, "/")
		if failure.Delete == deleting && (wanted == "" || strings.EqualFold(wanted, resource)) {
			if failure.Times--; failure.Times == 0 {
				s.failures = slices.Delete(s.failures, i, i+1)
			}
			return failure
		}
	}
	return nil
}
