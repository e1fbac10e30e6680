package checkpoint

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LocalStorage is what has been learned about local storage.
type LocalStorage struct {
	Groups map[string]*NodeGroupStorage `json:"groups,omitempty"`
	// Totals is the last sampled size of each node's pools.
	Totals map[string]map[Pool]int64 `json:"totals,omitempty"`
	// SmallerSince is when a node's pools began to look smaller than that.
	SmallerSince map[string]time.Time `json:"-"`
}

// NodeGroupStorage outlives the node group's nodes, but not a change of its VM size.
type NodeGroupStorage struct {
	VMSize string         `json:"vmSize,omitempty"`
	Pools  map[Pool]int64 `json:"pools,omitempty"`
	Disks  []Disk         `json:"disks,omitempty"`
	// LargestPools and LargestDisks are the most that any node has had.
	LargestPools map[Pool]int64 `json:"largestPools,omitempty"`
	LargestDisks []Disk         `json:"largestDisks,omitempty"`
	Shortfall    *Shortfall     `json:"shortfall,omitempty"`

	// Declaration names what the node group's configuration promises, which it has since Since.
	Declaration string    `json:"declaration,omitempty"`
	Since       time.Time `json:"since,omitzero"`
	// Corrected holds the pools that turned out smaller than promised.
	Corrected map[Pool]int64 `json:"corrected,omitempty"`
	// Unpublished holds, by pool or static class, when the last node was created that never
	// published it.
	Unpublished map[string]time.Time `json:"unpublished,omitempty"`
}

// Pool is a device class or volume group, written DRIVER/NAME.
type Pool string

// Disk is a whole volume of a static class: one that exists, or one that a new node will bring.
type Disk struct {
	Class string `json:"class"`
	Bytes int64  `json:"bytes"`
	// Mode and Access are empty when they are not known, and then suit any claim.
	Mode   corev1.PersistentVolumeMode         `json:"mode,omitempty"`
	Access []corev1.PersistentVolumeAccessMode `json:"access,omitempty"`
	Labels map[string]string                   `json:"labels,omitempty"`
}

// Shortfall says that a node group's newest node had less storage than its tag or an earlier node
// gave reason to expect. That node may have been broken, or sampled at a bad moment.
type Shortfall struct {
	// Created is when that node was created.
	Created time.Time `json:"created,omitzero"`
	// Until is when one more node may be tried, which is Length after the shortfall was seen.
	Until  time.Time     `json:"until"`
	Length time.Duration `json:"length"`
}

func (l LocalStorage) clone() LocalStorage {
	clone := LocalStorage{Groups: maps.Clone(l.Groups), Totals: maps.Clone(l.Totals), SmallerSince: maps.Clone(l.SmallerSince)}
	for id, group := range l.Groups {
		if group != nil {
			g := *group
			g.Pools, g.LargestPools = maps.Clone(g.Pools), maps.Clone(g.LargestPools)
			g.Corrected, g.Unpublished = maps.Clone(g.Corrected), maps.Clone(g.Unpublished)
			clone.Groups[id] = &g
		}
	}
	return clone
}
