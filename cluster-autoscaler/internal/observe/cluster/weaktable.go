package cluster

import (
	"sync"
	"weak"

	"github.com/samber/lo"
	"runtime"
)

// weakTable finds values for as long as anything else uses them. The zero value is empty, and safe for concurrent use.
type weakTable[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]weak.Pointer[V]
	// deleted counts the entries that the map still has the memory of.
	deleted int
}

func (t *weakTable[K, V]) get(key K) *V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[key].Value()
}

func (t *weakTable[K, V]) put(key K, value *V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = lo.CoalesceMapOrEmpty(t.entries)
	t.entries[key] = weak.Make(value)
	runtime.AddCleanup(value, t.deleteIfUnused, key)
}

func (t *weakTable[K, V]) deleteIfUnused(key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries[key].Value() == nil {
		delete(t.entries, key)
	}
	if t.deleted++; t.deleted > len(t.entries) {
		t.entries, t.deleted = compacted(t.entries), 0
	}
}
