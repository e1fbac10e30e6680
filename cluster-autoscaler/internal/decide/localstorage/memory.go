package localstorage

import (
	"maps"
	"time"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Memory is what has been learned about local storage.
type Memory struct {
	Groups map[string]*GroupMemory `json:"groups,omitempty"`
	// Totals is the last sampled size of each node's pools.
	Totals map[string]map[Pool]int64 `json:"totals,omitempty"`
}

// GroupMemory outlives the group's nodes, but not a change of its VM size.
type GroupMemory struct {
	VMSize string         `json:"vmSize,omitempty"`
	Pools  map[Pool]int64 `json:"pools,omitempty"`
	Disks  []*Disk        `json:"disks,omitempty"`
	// LargestPools and LargestDisks are the most that any node has had.
	LargestPools map[Pool]int64 `json:"largestPools,omitempty"`
	LargestDisks []*Disk        `json:"largestDisks,omitempty"`
	Shortfall    *Shortfall     `json:"shortfall,omitempty"`

	// Declaration names what the group's configuration promises, which it has since Since.
	Declaration string    `json:"declaration,omitempty"`
	Since       time.Time `json:"since,omitzero"`
	// Corrected holds the pools that turned out smaller than promised.
	Corrected map[Pool]int64 `json:"corrected,omitempty"`
	// Unpublished holds, by pool or static class, when the last node was created that never
	// published it.
	Unpublished map[string]time.Time `json:"unpublished,omitempty"`
}

func (m *Memory) forgetNodes(view *cluster.View) {
	maps.DeleteFunc(m.Totals, func(node string, _ map[Pool]int64) bool { return view.Nodes.Named(node) == nil })
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
