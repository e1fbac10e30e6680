package cloud

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Class is the kind of a cloud error, as far as callers act differently on it.
type Class string

// The classes of error.
const (
	Quota      Class = "Quota"
	NoCapacity Class = "NoCapacity"
	Throttled  Class = "Throttled"
	// Conflict is a stale ETag or a busy resource. Trying again shortly is likely to work.
	Conflict  Class = "Conflict"
	Preempted Class = "Preempted"
	NotFound  Class = "NotFound"
	Forbidden Class = "Forbidden"
	// Invalid is a request or a configuration that cannot work as it stands.
	Invalid Class = "Invalid"
	// Unreachable is a network fault, a time-out or a server error. A write that ends so may
	// still have been accepted.
	Unreachable Class = "Unreachable"
	Other       Class = "Other"
)

// Error is a classified cloud error. Its text holds no secret.
type Error struct {
	Class   Class  `json:"class"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
	// RetryAfter is how long Azure asked to be left alone, if it did.
	RetryAfter time.Duration `json:"retryAfter,omitempty"`
}

func (e *Error) Error() string {
	if e.Code == "" {
		return e.Message
	}
	return e.Code + ": " + e.Message
}

// ClassOf returns the class of err, which is Other for an error from elsewhere.
func ClassOf(err error) Class {
	if classified, ok := errors.AsType[*Error](err); ok {
		return classified.Class
	}
	return Other
}

// AwaitRetry waits as long as Azure asks, if err says that it is busy or throttling. It reports
// whether the call is worth repeating, which it is not after the deadline.
func AwaitRetry(ctx context.Context, err error, deadline time.Time) bool {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Class != Conflict && refusal.Class != Throttled {
		return false
	}
	pause := max(refusal.RetryAfter, 5*time.Second)
	return time.Until(deadline) >= pause && wait.PollUntilContextCancel(ctx, pause, false, func(context.Context) (bool, error) { return true, nil }) == nil
}

// StartFailedCode is the code of a deallocated instance that could not be started.
const StartFailedCode = "start-deallocated-failed"
