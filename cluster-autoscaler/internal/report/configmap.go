package report

import (
	"context"
	"fmt"
	"time"

	"go.yaml.in/yaml/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/options"
)

const writeTimeout = 5 * time.Second

type statusWriter struct {
	object      *corev1.ConfigMap
	last        *status
	checkpoints checkpoint.Writer
}

// WriteStatus publishes the plan, and stores the checkpoint. Before the first
// decision both are nil, and the stored checkpoint stays.
func (r *Reporter) WriteStatus(ctx context.Context, decision *plan.Plan, saved *checkpoint.Checkpoint) error {
	if !r.options.Report.WriteStatus || r.options.Loop.DryRun {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	w, now := &r.status, time.Now()
	w.last = describe(decision, w.last, now)
	text, err := yaml.Marshal(w.last)
	if err != nil {
		return fmt.Errorf("encode the status: %w", err)
	}
	fill := func(object *corev1.ConfigMap) {
		if object.Data == nil {
			object.Data = map[string]string{}
		}
		object.Data["status"] = string(text)
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, wellknown.AnnotationPrefix+"last-updated", w.last.Time)
		if saved != nil && !w.checkpoints.Store(object, saved, now) {
			r.warn(ctx, why.MemoryTooLarge, "Timers do not fit the status ConfigMap, and will start over after a restart")
		}
	}
	stale := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	if err := retry.OnError(retry.DefaultRetry, stale, func() error { return r.store(ctx, fill) }); err != nil {
		return fmt.Errorf("write ConfigMap %s/%s: %w", r.options.Kube.Namespace, r.options.Report.StatusName, err)
	}
	return nil
}

func (r *Reporter) store(ctx context.Context, fill func(*corev1.ConfigMap)) (err error) {
	client, name := r.client.CoreV1().ConfigMaps(r.options.Kube.Namespace), r.options.Report.StatusName
	object := r.status.object
	r.status.object = nil
	if object == nil {
		object, err = client.Get(ctx, name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		object = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: r.options.Kube.Namespace}}
		fill(object)
		object, err = client.Create(ctx, object, metav1.CreateOptions{})
	case err == nil:
		fill(object)
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		r.status.object = object
		r.statusUID.Store(object.UID)
	}
	return err
}

// FetchStatus returns the status ConfigMap, or nil if there is none that we may read.
func FetchStatus(ctx context.Context, client kubernetes.Interface, opts *options.Options) (*corev1.ConfigMap, error) {
	object, err := client.CoreV1().ConfigMaps(opts.Kube.Namespace).Get(ctx, opts.Report.StatusName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return object, err
}
