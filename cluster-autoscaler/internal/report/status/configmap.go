package status

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.yaml.in/yaml/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/history"
)

const writeTimeout = 5 * time.Second

// Writer keeps the status ConfigMap current. Only UID is safe for concurrent use.
type Writer struct {
	client          kubernetes.Interface
	namespace, name string

	uid         atomic.Value
	object      *corev1.ConfigMap
	last        *status
	checkpoints checkpoint.Writer
	history     *history.Log
}

// NewWriter returns a writer of the ConfigMap that the flags name.
func NewWriter(client kubernetes.Interface, opts *options.Options, history *history.Log) *Writer {
	return &Writer{client: client, namespace: opts.Kube.Namespace, name: opts.Report.StatusName, history: history}
}

// UID is the ConfigMap's, which its events need. It is empty until the first write.
func (w *Writer) UID() types.UID {
	uid, _ := w.uid.Load().(types.UID)
	return uid
}

// Write publishes the plan, and stores the checkpoint unless that is nil or too large.
func (w *Writer) Write(ctx context.Context, decision *plan.Plan, saved *checkpoint.Checkpoint) (tooLarge bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	now := time.Now()
	w.last = describe(decision, w.last, now)
	text, err := yaml.Marshal(w.last)
	if err != nil {
		return false, fmt.Errorf("encode the status: %w", err)
	}
	fill := func(object *corev1.ConfigMap) {
		object.Data = lo.Assign(object.Data, map[string]string{"status": string(text)})
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, wellknown.AnnotationPrefix+"last-updated", w.last.Time)
		tooLarge = saved != nil && !w.checkpoints.Store(object, saved, now)
		w.history.Store(ctx, object)
	}
	stale := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	if err := retry.OnError(retry.DefaultRetry, stale, func() error { return w.store(ctx, fill) }); err != nil {
		return tooLarge, fmt.Errorf("write ConfigMap %s/%s: %w", w.namespace, w.name, err)
	}
	return tooLarge, nil
}

func (w *Writer) store(ctx context.Context, fill func(*corev1.ConfigMap)) (err error) {
	client := w.client.CoreV1().ConfigMaps(w.namespace)
	object := w.object
	w.object = nil
	if object == nil {
		object, err = client.Get(ctx, w.name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		object = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.name, Namespace: w.namespace}}
		fill(object)
		object, err = client.Create(ctx, object, metav1.CreateOptions{})
	case err == nil:
		fill(object)
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		w.object = object
		w.uid.Store(object.UID)
	}
	return err
}

// Fetch returns the status ConfigMap, or nil if there is none that we may read.
func Fetch(ctx context.Context, client kubernetes.Interface, opts *options.Options) (*corev1.ConfigMap, error) {
	object, err := client.CoreV1().ConfigMaps(opts.Kube.Namespace).Get(ctx, opts.Report.StatusName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return object, err
}
