// Package journal collects what a decision has to report besides its actions, and contains panics.
package journal

import (
	"fmt"
	"runtime/debug"

	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// Journal belongs to one decision.
type Journal struct {
	Notices []why.Notice
	Panics  []why.Panic
}

// Warn adds a notice, which becomes a Warning event with that reason.
func (j *Journal) Warn(reason, format string, args ...any) {
	j.Notices = append(j.Notices, why.Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// Guard runs work. If that panics, it returns the reason to skip the object, so that one odd
// object cannot stop decisions about the others.
func (j *Journal) Guard(kind, name string, work func()) (skipped *why.Reason) {
	defer func() {
		if value := recover(); value != nil {
			j.Panics = append(j.Panics, why.Panic{Subject: kind + " " + name, Value: fmt.Sprint(value), Stack: string(debug.Stack())})
			skipped = why.Because(why.InternalError, "set aside after an internal error: %v", value).
				WithFix("report this, with the stack trace from the log")
		}
	}()
	work()
	return nil
}
