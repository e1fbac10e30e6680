package debugsnapshot

import (
	"net/http"
	"sync"
	"sync/atomic"

	"k8s.io/klog/v2"
)

// Requests serves snapshots over HTTP, by asking the loop for the input of its next decision. A nil
// *Requests never has one.
type Requests struct {
	busy     sync.Mutex
	leading  atomic.Bool
	requests chan chan<- *Snapshot
	waiting  chan struct{}
}

// NewRequests returns a handler that refuses until the loop first calls Take.
func NewRequests() *Requests {
	return &Requests{requests: make(chan chan<- *Snapshot, 1), waiting: make(chan struct{}, 1)}
}

// Waiting signals that someone has asked for a snapshot.
func (r *Requests) Waiting() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.waiting
}

// Take returns where to send a snapshot, which never blocks, or nil if nobody wants one.
func (r *Requests) Take() chan<- *Snapshot {
	if r == nil {
		return nil
	}
	r.leading.Store(true)
	select {
	case request := <-r.requests:
		return request
	default:
		return nil
	}
}

func (r *Requests) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !r.leading.Load() {
		http.Error(w, "This replica is not deciding. Ask the one that holds the Lease.", http.StatusServiceUnavailable)
		return
	}
	if !r.busy.TryLock() {
		http.Error(w, "Another snapshot is being taken.", http.StatusTooManyRequests)
		return
	}
	defer r.busy.Unlock()
	// A request that was given up may still be queued.
	r.Take()
	reply := make(chan *Snapshot, 1)
	r.requests <- reply
	select {
	case r.waiting <- struct{}{}:
	default:
	}
	select {
	case <-request.Context().Done():
	case snapshot := <-reply:
		w.Header().Set("Content-Type", "application/json")
		if err := snapshot.Write(w); err != nil {
			klog.FromContext(request.Context()).Error(err, "Could not send the snapshot")
		}
	}
}
