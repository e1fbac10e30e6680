package report

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

const repeatInterval = 5 * time.Minute

type repeatKey struct {
	object       corev1.ObjectReference
	reason, text string
}

// repeats lets each event or log line through once per interval. The zero value has seen none.
type repeats struct {
	mu sync.Mutex
	// seen has hashes, since a busy cluster has events for very many pods.
	seen  map[uint64]time.Time
	swept time.Time
}

var repeatSeed = maphash.MakeSeed()

func (r *repeats) isNew(key repeatKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	hash, now := maphash.Comparable(repeatSeed, key), time.Now()
	if now.Sub(r.seen[hash]) < repeatInterval {
		return false
	}
	r.seen = lo.CoalesceMapOrEmpty(r.seen)
	r.seen[hash] = now
	return true
}

// sweep gives back the memory of those that have lapsed.
func (r *repeats) sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.swept) >= time.Minute {
		r.seen, r.swept = maps.Collect(maps.All(lo.PickBy(r.seen, func(_ uint64, at time.Time) bool { return time.Since(at) < repeatInterval }))), time.Now()
	}
}
