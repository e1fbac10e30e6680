package report

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// EventSink is the part of client-go's event recorder that is used.
type EventSink interface {
	Event(object runtime.Object, eventType, reason, message string)
}

// NewRecorder returns a recorder that writes core events until ctx ends.
func NewRecorder(ctx context.Context, client kubernetes.Interface) record.EventRecorder {
	// Repeats are already held back by reason and object. The library's own limits would drop
	// or merge the many distinct events of the status ConfigMap. Its caches would hold several MiB for pods that are long gone.
	broadcaster := record.NewBroadcaster(record.WithContext(ctx),
		record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 10_000, QPS: 10, MaxEvents: 10_000, LRUCacheSize: 256}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "cluster-autoscaler"})
}

const maxMessage = 1024

// emit reports whether it wrote the event. ConfigMaps carry news of many things, so theirs are
// told apart by their text too.
func (r *Reporter) emit(object corev1.ObjectReference, eventType, reason string, message func() string) bool {
	if r.events == nil {
		return false
	}
	key := repeatKey{object: object, reason: reason}
	if object.Kind == "ConfigMap" {
		key.text = message()
	}
	if !r.options.Report.DuplicateEvents && !r.emitted.isNew(key) {
		return false
	}
	r.events.Event(&object, eventType, reason, why.Truncate(message(), maxMessage))
	return true
}

func text(message string) func() string { return func() string { return message } }

func podReference(pod *cluster.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// nodeEvent names the node as its UID, as the kubelet does and `kubectl describe` expects.
func (r *Reporter) nodeEvent(name, eventType, reason, message string) {
	r.emit(corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}, eventType, reason, text(message))
}

func (r *Reporter) configMapEvent(name string, uid types.UID, eventType, reason, message string) {
	r.emit(corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: r.options.Kube.Namespace, Name: name, UID: uid}, eventType, reason, text(message))
}

func (r *Reporter) statusEvent(eventType, reason, message string) {
	if r.options.Report.WriteStatus {
		r.configMapEvent(r.options.Report.StatusName, r.status.UID(), eventType, reason, message)
	}
}
