package checkpoint

import (
	"maps"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/cloud"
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
	// GivenUp is when the last few increases were sent that got no answer and did not show. Azure may still have carried them out.
	GivenUp []time.Time `json:"givenUp,omitempty"`
	// TransientFailures counts the increases in a row that met a fault which may pass.
	TransientFailures int `json:"setbacks,omitempty"`
	// Placeholders is the part of the target that has no instance yet, oldest first.
	Placeholders []Placeholders `json:"unlisted,omitempty"`
	// Unregistered holds the instances that have not been ready nodes since we first saw them.
	Unregistered map[string]UnregisteredInstance `json:"awaited,omitempty"`
	// Restarted holds when each instance that had been deallocated was first seen to be started. The time
	// is zero while it is deallocated. Its Node is as old as before, and says nothing of that.
	Restarted map[string]time.Time `json:"restarted,omitempty"`

	// SeenFailure is when the last failed scale-up that has been acted on ended.
	SeenFailure   time.Time `json:"seenFailure,omitzero"`
	RetryDeleteAt time.Time `json:"retryDiscard,omitzero"`
	// Newest is when the newest instance that has been listed was created, by Azure's clock.
	Newest time.Time `json:"newest,omitzero"`
	// UnregisteredDeletions is when instances were given up that we did not see being created.
	UnregisteredDeletions []time.Time `json:"unregisteredDeletions,omitempty"`
	// Price is the last that was known for VMs of PricedSize.
	Price      *cloud.Price `json:"price,omitempty"`
	PricedSize string       `json:"pricedSize,omitempty"`
	Spot       Spot         `json:"spot,omitzero"`
	// Missing is since when the node group has not been among the provider's.
	Missing time.Time `json:"missing,omitzero"`
}

// Spot follows the evictions of a node group's VMs. Its lists are only ever replaced as a whole.
type Spot struct {
	// Running are the instances that we did not mean to end.
	Running       []string    `json:"running,omitempty"`
	Evictions     []time.Time `json:"evictions,omitempty"`
	UnstableUntil time.Time   `json:"unstableUntil,omitzero"`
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
	g.Unregistered, g.Restarted = maps.Clone(g.Unregistered), maps.Clone(g.Restarted)
	return g
}

// RecordInstanceDeletionFailed delays the next attempt to delete the node group's instances that have no node.
func (c *Checkpoint) RecordInstanceDeletionFailed(groupID string, now time.Time) {
	c.NodeGroup(groupID).RetryDeleteAt = now.Add(3 * shortBackoff)
}

// Backoff keeps a node group that has failed from being tried again at once.
type Backoff struct {
	Until       time.Time     `json:"until,omitzero"`
	Length      time.Duration `json:"length,omitempty"`
	LastFailure time.Time     `json:"lastFailure,omitzero"`
	Code        string        `json:"code,omitempty"`
	Message     string        `json:"message,omitempty"`
}

// Start begins a backoff. It is twice as long as the last, unless that is still running or is
// long past.
func (b *Backoff) Start(now time.Time, code, message string, policy *policy.Nodes) {
	switch {
	case b.Length == 0 || now.Sub(b.LastFailure) >= policy.BackoffReset:
		b.Length = policy.InitialBackoff
	case now.Sub(b.LastFailure) >= b.Length:
		b.Length = min(2*b.Length, policy.MaxBackoff)
	}
	b.Until, b.LastFailure, b.Code, b.Message = now.Add(b.Length), now, code, message[:min(len(message), 1000)]
}
