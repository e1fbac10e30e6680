package report

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"time"

	"go.yaml.in/yaml/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// The status ConfigMap is the only object that upstream's RBAC lets us keep anything in, so it
// holds the decider's memory too. Upstream leaves these keys alone.
const (
	memoryKey  = "memory.json.gz"
	memoryTime = wellknown.Domain + "/memory-time"

	// maxStored leaves room for the status within a ConfigMap's 1 MiB.
	maxStored = 700 << 10
	maxMemory = 64 << 20

	writeTimeout = 5 * time.Second
)

type statusWriter struct {
	object *corev1.ConfigMap
	last   *status
	// plain and packed are the memory as it was last compressed.
	plain, packed []byte
	zipper        *gzip.Writer
}

// WriteStatus publishes the plan, and stores the memory in its encoded form. Before the first
// decision both are nil, and the stored memory stays.
func (r *Reporter) WriteStatus(ctx context.Context, plan *decide.Plan, memory []byte) error {
	if !r.options.Report.WriteStatus || r.options.Loop.DryRun {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	w, now := &r.status, time.Now()
	w.last = describe(plan, w.last, now)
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
		if memory == nil {
			return
		}
		if object.BinaryData == nil {
			object.BinaryData = map[string][]byte{}
		}
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, memoryTime, now.UTC().Format(time.RFC3339))
		if object.BinaryData[memoryKey] = w.pack(memory); len(w.packed) > maxStored {
			delete(object.BinaryData, memoryKey)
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

func (w *statusWriter) pack(memory []byte) []byte {
	if !bytes.Equal(memory, w.plain) {
		var packed bytes.Buffer
		if w.zipper == nil {
			w.zipper, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
		}
		// Writing to a buffer cannot fail.
		w.zipper.Reset(&packed)
		_, _ = w.zipper.Write(memory)
		_ = w.zipper.Close()
		w.plain, w.packed = memory, packed.Bytes()
	}
	return w.packed
}

// FetchStatus returns the status ConfigMap, or nil if there is none that we may read.
func FetchStatus(ctx context.Context, client kubernetes.Interface, opts *options.Options) (*corev1.ConfigMap, error) {
	object, err := client.CoreV1().ConfigMaps(opts.Kube.Namespace).Get(ctx, opts.Report.StatusName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return object, err
}

// StoredMemory returns the memory in a status ConfigMap, which can be nil, as it stands at a time.
// It returns nil if there is none.
func StoredMemory(object *corev1.ConfigMap, now time.Time) (*decide.Memory, error) {
	if object == nil || object.BinaryData[memoryKey] == nil {
		return nil, nil
	}
	unreadable := func(err error) error { return fmt.Errorf("key %s of ConfigMap %s: %w", memoryKey, object.Name, err) }
	reader, err := gzip.NewReader(bytes.NewReader(object.BinaryData[memoryKey]))
	if err != nil {
		return nil, unreadable(err)
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxMemory))
	if err != nil {
		return nil, unreadable(err)
	}
	// Without a time, the memory counts as old.
	stored, _ := time.Parse(time.RFC3339, object.Annotations[memoryTime])
	memory, err := decide.DecodeMemory(data, now.Sub(stored))
	if err != nil {
		return nil, unreadable(err)
	}
	return memory, nil
}
