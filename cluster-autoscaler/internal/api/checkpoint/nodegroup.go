package checkpoint

import (
	"maps"
	"slices"
	"time"
)

// NodeGroup is what is known of one node group beyond what Azure shows.
type NodeGroup struct {
	Template Template `json:"template,omitzero"`
	Backoff  Backoff  `json:"backoff,omitzero"`

	// Target is the last that was read or asked for, and LastIncrease when we last raised it.
	Target       int       `json:"target,omitempty"`
	LastIncrease time.Time `json:"grown,omitzero"`
	// StaleUntil is until when a read below Target is taken to be stale.
	StaleUntil time.Time `json:"doubted,omitzero"`
	// Unanswered is true while Azure has neither accepted nor refused that increase, nor shown it.
	Unanswered bool `json:"unanswered,omitempty"`
	// TransientFailures counts the increases in a row that met a fault which may pass.
	TransientFailures int `json:"setbacks,omitempty"`
	// Placeholders is the part of the target that has no instance yet, oldest first.
	Placeholders []Placeholders `json:"unlisted,omitempty"`
	// Unregistered holds the instances that have not been ready nodes since we first saw them.
	Unregistered map[string]UnregisteredInstance `json:"awaited,omitempty"`

	// SeenFailure is when the last failed scale-up that has been acted on ended.
	SeenFailure   time.Time `json:"seenFailure,omitzero"`
	RetryDeleteAt time.Time `json:"retryDiscard,omitzero"`
	// Newest is when the newest instance that has been listed was created, by Azure's clock.
	Newest time.Time `json:"newest,omitzero"`
	// UnregisteredDeletions is when instances were given up that we did not see being created.
	UnregisteredDeletions []time.Time `json:"unregisteredDeletions,omitempty"`
	// Missing is since when the node group has not been among the provider's.
	Missing time.Time `json:"missing,omitzero"`
}

// UnregisteredInstance is the time that an instance has been waited for.
type UnregisteredInstance struct {
	Since time.Time `json:"since"`
	// Reported is set once the instance has been given up on.
	Reported bool `json:"reported,omitempty"`
	// SeenCreated is set if we saw the instance being created, and so know that it never had a node.
	SeenCreated bool `json:"seenCreated,omitempty"`
	// Counted is set once its deletion has been counted in UnregisteredDeletions.
	Counted bool `json:"charged,omitempty"`
}

func (g NodeGroup) clone() NodeGroup {
	g.Template = g.Template.clone()
	g.Placeholders, g.UnregisteredDeletions = slices.Clone(g.Placeholders), slices.Clone(g.UnregisteredDeletions)
	g.Unregistered = maps.Clone(g.Unregistered)
	return g
}

// RecordInstanceDeletionFailed delays the next attempt to delete the node group's instances that have no node.
func (c *Checkpoint) RecordInstanceDeletionFailed(groupID string, now time.Time) {
	c.NodeGroup(groupID).RetryDeleteAt = now.Add(3 * shortBackoff)
}
