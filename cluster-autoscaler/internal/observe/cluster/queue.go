package cluster

import (
	"cmp"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Queue collects changes until the next decision takes them. It keeps only the latest state of
// each object, so it never outgrows the cluster.
type Queue struct {
	Trimmer
	// Eager makes PodPending signal for pods that the scheduler has not marked unschedulable yet.
	Eager bool
	wake  chan struct{}

	mu      sync.Mutex
	changes Changes
	index   map[queueKey]int
}

type queueKey struct {
	kind *Kind
	key  Key
}

// NewQueue returns an empty queue.
func NewQueue() *Queue { return &Queue{wake: make(chan struct{}, 1), index: map[queueKey]int{}} }

// Put records that the object exists. It ignores kinds that a view does not hold.
func (q *Queue) Put(object metav1.Object) {
	kind := KindOf(object)
	if kind == nil {
		return
	}
	trimmed := q.Trim(object)
	q.mu.Lock()
	// The trimmed object's strings are shared, so its key costs no memory.
	q.record(Change{Kind: kind, Key: KeyOf(cmp.Or(trimmed, object)), Object: trimmed})
	q.mu.Unlock()
	pod, isPod := trimmed.(*Pod)
	if isPod && pod.Spec.NodeName == "" && (q.Eager || len(pod.Status.Conditions) > 0) || kind == ProvisioningRequests || kind == CapacityBuffers {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
}

// Remove records that the object is gone.
func (q *Queue) Remove(object metav1.Object) {
	if kind := KindOf(object); kind != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.record(Change{Kind: kind, Key: KeyOf(object)})
	}
}

// Replace records that these are all the objects of their kind. It is atomic, because a decision on half a list of
// pods would take busy nodes for empty.
func (q *Queue) Replace(kind *Kind, objects []any) {
	changes := make([]Change, 0, len(objects))
	for _, object := range objects {
		if trimmed := q.Trim(object); trimmed != nil {
			changes = append(changes, Change{Kind: kind, Key: KeyOf(trimmed), Object: trimmed})
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.changes.Objects {
		if q.changes.Objects[i].Kind == kind {
			q.changes.Objects[i].Object = nil
		}
	}
	q.changes.Unreadable = slices.DeleteFunc(q.changes.Unreadable, func(k *Kind) bool { return k == kind })
	if !slices.Contains(q.changes.Relisted, kind) {
		q.changes.Relisted = append(q.changes.Relisted, kind)
	}
	for _, change := range changes {
		q.record(change)
	}
}

// Unreadable records that the kind cannot be listed, until the next Replace.
func (q *Queue) Unreadable(kind *Kind) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changes.Unreadable = append(q.changes.Unreadable, kind)
}

func (q *Queue) record(change Change) {
	key := queueKey{change.Kind, change.Key}
	if i, ok := q.index[key]; ok {
		q.changes.Objects[i] = change
		return
	}
	q.index[key] = len(q.changes.Objects)
	q.changes.Objects = append(q.changes.Objects, change)
}

// Take empties the queue.
func (q *Queue) Take() Changes {
	q.mu.Lock()
	defer q.mu.Unlock()
	changes := q.changes
	q.changes, q.index = Changes{}, map[queueKey]int{}
	return changes
}

// PodPending signals that an unschedulable pod has been seen, or a request or buffer that stands for such pods. Signals do not pile up.
func (q *Queue) PodPending() <-chan struct{} { return q.wake }
