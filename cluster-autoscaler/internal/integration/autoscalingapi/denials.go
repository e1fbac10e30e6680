package autoscalingapi

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
)

// deniedRetry is how long a step is left out after the API server has forbidden it.
const deniedRetry = 5 * time.Minute

// Denials lets a missing permission disable only the step that needs it, with one warning. The zero value has none.
type Denials struct{ steps map[string]denial }

type denial struct {
	err error
	at  time.Time
}

// Try takes the step, or returns the error with which it has recently been forbidden.
func (d *Denials) Try(ctx context.Context, step string, take func() error) error {
	last, known := d.steps[step]
	if known && time.Since(last.at) < deniedRetry {
		return last.err
	}
	err := take()
	if !apierrors.IsForbidden(err) {
		delete(d.steps, step)
		return err
	}
	if !known {
		klog.FromContext(ctx).Error(err, "A step is left out until it is permitted", "step", step)
	}
	if d.steps == nil {
		d.steps = map[string]denial{}
	}
	d.steps[step] = denial{err, time.Now()}
	return err
}
