package checkpoint

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
)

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
