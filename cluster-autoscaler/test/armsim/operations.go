package armsim

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// operation is a write that was accepted.
type operation struct {
	id       string
	set      *scaleSet
	pool     *pool
	deleting bool
	// power makes a delete a deallocation, and a resize a start.
	power bool
	// vms are those that it deletes or creates; spares are overprovisioned ones.
	vms, spares []*vm
	failure     *OperationFailure
	start, end  time.Time
	status      string
	err         *Error
}

// advance ends the operations and boots the VMs whose time has come.
func (s *Sim) advance() {
	timing, now := s.opts.Timing, s.now
	lasts := func(op *operation) time.Duration { return choose(op.deleting, timing.Delete, timing.Operation) }
	var due []*operation
	s.running = slices.DeleteFunc(s.running, func(op *operation) bool {
		if now.Sub(op.start) >= lasts(op) {
			op.end = op.start.Add(lasts(op))
			due = append(due, op)
		}
		return !op.end.IsZero()
	})
	slices.SortStableFunc(due, func(a, b *operation) int { return a.end.Compare(b.end) })
	for _, op := range due {
		// What follows must not depend on how late somebody looked.
		s.now = op.end
		s.finish(op)
	}
	s.now = now

	s.bootStarted()
	s.booting = slices.DeleteFunc(s.booting, func(v *vm) bool {
		if !v.doomed && !v.Deleting && !v.Deallocated && !v.Booted && now.Sub(v.Created) >= timing.Boot {
			v.Booted = true
		}
		return v.Booted || v.doomed
	})
}

func (s *Sim) begin(g *nodeGroup, deleting bool) *operation {
	op := &operation{id: s.guid(), set: g.set, pool: g.pool, deleting: deleting, start: s.now, status: "InProgress"}
	op.failure = s.takeFailure(g, deleting)
	s.operations[op.id] = op
	s.running = append(s.running, op)
	return op
}

// resize carries out an accepted write of a capacity.
func (s *Sim) resize(op *operation, route Route, c change) {
	s.writes = append(s.writes, Write{At: s.now, Route: route, Group: c.nodeGroup.id, From: c.nodeGroup.capacity, To: c.to})
	created, destroyed := s.reconcile(c.nodeGroup, c.to)
	for _, v := range destroyed {
		if !v.Deleting {
			s.lost = append(s.lost, v.Machine)
		}
	}
	for _, v := range created {
		v.doomed = op.failure != nil && len(op.vms) >= op.failure.Spare
		op.vms = append(op.vms, v)
	}
	if set := c.nodeGroup.set; set != nil && set.Overprovision && len(created) > 0 {
		spare := s.create(c.nodeGroup)
		spare.uncounted, spare.doomed = true, true
		op.spares = append(op.spares, spare)
	}
}

// beginDelete carries out an accepted delete.
func (s *Sim) beginDelete(g *nodeGroup, route Route, vms []*vm, force bool) *operation {
	op := s.begin(g, true)
	var writes []Write
	for _, v := range vms {
		if len(writes) == 0 || writes[len(writes)-1].Group != v.Group {
			writes = append(writes, Write{At: s.now, Route: route, Group: v.Group, Force: force})
		}
		writes[len(writes)-1].Deleted = append(writes[len(writes)-1].Deleted, v.ProviderID)
		if v.Deleting {
			continue
		}
		s.named = append(s.named, v.Machine)
		v.Deleting = true
		op.vms = append(op.vms, v)
		if !s.opts.Quirks.LateCapacityDrop {
			s.uncount(v)
		}
	}
	s.writes = append(s.writes, writes...)
	s.changed(g, !s.opts.Quirks.DeletesKeepETag)
	return op
}

func (s *Sim) uncount(v *vm) {
	if !v.uncounted && (v.nodeGroup.pool == nil || !s.opts.Quirks.PoolDeleteKeepsCount) {
		v.nodeGroup.capacity--
	}
	v.uncounted = true
}

func (s *Sim) finish(op *operation) {
	op.status = "Succeeded"
	if op.failure != nil {
		op.status, op.err = "Failed", &op.failure.Error
		if op.err.Code == Preempted.Code && !s.opts.Quirks.PreemptedFails {
			op.status = "Canceled"
		}
	}
	for _, v := range op.spares {
		v.nodeGroup.remove(v)
	}
	for _, v := range op.vms {
		g, before := v.nodeGroup, v.nodeGroup.capacity
		switch {
		case !slices.Contains(g.vms, v):
		case op.power:
			s.finishPower(op, v)
		case op.deleting && op.err != nil:
			v.Deleting = false
			if v.uncounted && (g.pool == nil || !s.opts.Quirks.PoolDeleteKeepsCount) {
				g.capacity++
			}
			v.uncounted = false
		case op.deleting, v.doomed && op.failure != nil && op.failure.LeaveNothing:
			s.uncount(v)
			g.remove(v)
		case v.doomed && op.err != nil:
			v.Failed, v.failure = true, op.err
		}
		if g.capacity != before {
			s.changed(g, !s.opts.Quirks.DeletesKeepETag)
		}
	}
	if op.pool != nil {
		op.pool.failed = op.err != nil
	}
}

// preempt cancels the set's running operations. A resize that was going to fail still does.
func (s *Sim) preempt(set *scaleSet) {
	s.running = slices.DeleteFunc(s.running, func(op *operation) bool {
		if op.set != set || !op.deleting && op.failure != nil {
			return false
		}
		op.failure, op.end = &OperationFailure{Error: Preempted}, s.now
		s.finish(op)
		return true
	})
}

func (s *Sim) busy(set *scaleSet, p *pool) bool {
	return slices.ContainsFunc(s.running, func(op *operation) bool { return op.set == set && op.pool == p })
}

// accepted is the answer to a write, with the links to poll.
func (s *Sim) accepted(op *operation, status int, body any) response {
	provider, version := "Microsoft.Compute", "2024-11-01"
	if op.pool != nil {
		provider, version = "Microsoft.ContainerService", "2016-03-30"
	}
	link := fmt.Sprintf("https://%s/subscriptions/%s/providers/%s/locations/%s/operations/%s?api-version=%s&c=%s",
		s.opts.ARMHost, s.opts.Subscription, provider, s.opts.Location, op.id, version, strings.Repeat("opaque-_", 32))
	header := http.Header{}
	header.Set("Azure-AsyncOperation", link)
	s.advisePoll(op, header)
	if op.deleting || op.power {
		header.Set("Location", choose(op.pool == nil, link+"&monitor=true", strings.Replace(link, "/operations/", "/operationresults/", 1)))
	}
	return response{status: status, header: header, body: body}
}

func (s *Sim) getOperation(r *request) response {
	op := s.operations[r.name]
	if op == nil {
		return r.fail(NotFound)
	}
	if r.URL.Query().Has("monitor") || strings.Contains(r.URL.Path, "/operationresults/") {
		if op.err != nil {
			return r.fail(Error{Status: http.StatusConflict, Code: op.err.Code, Message: op.err.Message})
		}
		return response{status: choose(op.end.IsZero(), http.StatusAccepted, http.StatusNoContent)}
	}
	body := object{"name": op.id, "status": op.status, "startTime": op.start.UTC()}
	if !op.end.IsZero() {
		body["endTime"] = op.end.UTC()
	}
	if op.err != nil {
		body["error"] = op.err.document()
	} else if op.status == "Succeeded" && op.pool != nil && s.opts.Quirks.SucceededWithError {
		body["error"] = object{"code": "NotLatestOperation", "message": "A later operation has started."}
	}
	header := http.Header{}
	s.advisePoll(op, header)
	return response{status: http.StatusOK, header: header, body: body}
}

func (s *Sim) advisePoll(op *operation, header http.Header) {
	if wait := s.opts.Timing.PoolPoll; op.pool != nil && wait > 0 {
		header.Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
	}
}
