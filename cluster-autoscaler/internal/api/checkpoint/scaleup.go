package checkpoint

import (
	"slices"
	"time"
)

// ScaleUp is what recent scale-ups were for.
type ScaleUp struct {
	Reservations []Reservation `json:"reservations,omitempty"`
	Attempts     []*Attempt    `json:"attempts,omitempty"`
	// Examined has the classes of pending pods that have had their turn, while a time limit keeps others waiting.
	Examined []string `json:"examined,omitempty"`
	// ZoneAttempts, by group and pod, is only read. The next decision turns it into Attempts.
	ZoneAttempts map[string]ZoneAttempts `json:"zoneAttempts,omitempty"`
}

// Reservation is what some similar nodes were added for. Packing the same pods again in another
// order can need one node more, which would be added; so the next decision starts from this.
type Reservation struct {
	Group string     `json:"group"`
	Zone  string     `json:"zone,omitempty"`
	Nodes int        `json:"nodes"`
	Pods  []PodCount `json:"pods"`
}

// PodCount is how many pods of one class are on each node of a reservation.
type PodCount struct {
	Class string `json:"class"`
	Count int    `json:"count"`
	// Placeholder is set if they do not exist.
	Placeholder bool `json:"placeholder,omitempty"`
}

// Workload is what pods are replicas of. It stays the same when they are recreated.
type Workload struct {
	Namespace string `json:"namespace"`
	// Kind and Name are those of a lasting owner. Jobs and other owners are often made anew for each
	// run, so their pods, like bare ones, have no Kind and go by the ID of their shape.
	Kind string `json:"kind,omitempty"`
	Name string `json:"name"`
}

// Attempt follows the nodes that one node group has added for one workload, until a pod of the workload
// has settled on one. If they come up and take none, the workload is backed off from the node group.
type Attempt struct {
	Group    string   `json:"group"`
	Workload Workload `json:"workload"`
	// After is when the node group's newest node had registered before the first scale-up, by the API
	// server's clock. The nodes that count are the later ones.
	After time.Time `json:"after,omitzero"`
	// Nodes is how many have been asked for, LastNodes of them at Last.
	Nodes     int       `json:"nodes"`
	LastNodes int       `json:"lastNodes,omitempty"`
	Last      time.Time `json:"last"`
	// FirstScheduled is when a pod was first seen on one of them. It can still be pushed off by the node's own pods.
	FirstScheduled time.Time `json:"ran,omitzero"`

	// Unused names the nodes that were of no use, and Classes the classes of the pods that they failed.
	Unused  []string `json:"unused,omitempty"`
	Classes []string `json:"classes,omitempty"`
	// Config names all that those nodes were made from. A change to it is worth a new start.
	Config string `json:"config,omitempty"`
	// Code and Cause say what was wrong with the last of them.
	Code  string `json:"code,omitempty"`
	Cause string `json:"cause,omitempty"`
	// FitsSince is since when pods have stayed pending although they fit such a node.
	FitsSince time.Time `json:"fitsSince,omitzero"`

	// Until is the end of the backoff, and Backoff its length.
	Until   time.Time     `json:"until,omitzero"`
	Backoff time.Duration `json:"backoff,omitempty"`
}

// ZoneAttempts is how an earlier release counted the scale-ups of a multi-zone group for one pod.
type ZoneAttempts struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// CancelAttempts takes back the nodes that a plan counted for a node group that did not scale up.
func (s *ScaleUp) CancelAttempts(groupID string, planned time.Time) {
	for _, a := range s.Attempts {
		if a.Group == groupID && a.Last.Equal(planned) {
			a.Nodes, a.LastNodes = a.Nodes-a.LastNodes, 0
			if len(a.Unused) > 0 {
				// A write that was given up can still have landed, and its node must be judged.
				a.Nodes = max(a.Nodes, len(a.Unused)+1)
			}
		}
	}
}

func (s ScaleUp) clone() ScaleUp {
	s.Attempts = slices.DeleteFunc(slices.Clone(s.Attempts), func(a *Attempt) bool { return a == nil })
	for i, a := range s.Attempts {
		s.Attempts[i] = new(*a)
		s.Attempts[i].Unused, s.Attempts[i].Classes = slices.Clone(a.Unused), slices.Clone(a.Classes)
	}
	return s
}
