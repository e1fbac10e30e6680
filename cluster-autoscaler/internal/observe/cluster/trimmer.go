package cluster

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"sync"
	"unique"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Trimmer cuts pods down to the fields that are read, and lets replicas share the rest. The
// zero value is ready, and safe for concurrent use.
type Trimmer struct {
	// KeepWhole is for the gRPC expander, whose server may read any field of a pending pod.
	KeepWhole bool

	mu      sync.Mutex
	shapes  weakTable[[sha256.Size]byte, Shape]
	owners  weakTable[types.UID, replicas]
	scratch []byte
}

func (t *Trimmer) shape(spec corev1.PodSpec, status corev1.PodStatus) *Shape {
	_, actual := podLevelStatus(&status)
	resizing := len(status.ContainerStatuses)+len(status.InitContainerStatuses) > 0 || actual != nil
	// Generated encoders cannot fail on a buffer of their own size.
	size := spec.Size()
	t.scratch = slices.Grow(t.scratch[:0], size)[:size]
	_, _ = spec.MarshalToSizedBuffer(t.scratch)
	if resizing {
		encoded, _ := status.Marshal()
		t.scratch = append(t.scratch, encoded...)
	}
	sum := sha256.Sum256(t.scratch)
	if shape := t.shapes.get(sum); shape != nil {
		return shape
	}
	requests := resourcehelper.PodRequests(&corev1.Pod{Spec: spec, Status: status}, requestOptions)
	shape := &Shape{
		ID: Digest(t.scratch), Requests: requests, MilliCPU: requests.Cpu().MilliValue(), Memory: requests.Memory().Value(),
		Amounts: AmountsOf(requests), Resizing: resizing, spec: spec,
	}
	t.shapes.put(sum, shape)
	return shape
}

// Digest returns a short name for the data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// replicas is what the pods of one controller share. Their owner references point into it, and so keep it.
type replicas struct {
	owner               [1]metav1.OwnerReference
	labels, annotations map[string]string
}

// share sets the owner, labels and annotations of a trimmed pod, to those of its last replica where they are equal.
func (t *Trimmer) share(meta *metav1.ObjectMeta, owner *metav1.OwnerReference, labels, annotations map[string]string) {
	shared := &replicas{}
	if owner != nil {
		if shared = t.owners.get(owner.UID); shared == nil || shared.owner[0].Name != owner.Name || shared.owner[0].Kind != owner.Kind {
			shared = &replicas{owner: [1]metav1.OwnerReference{*owner}}
			t.owners.put(owner.UID, shared)
		}
		meta.OwnerReferences = shared.owner[:]
	}
	if !maps.Equal(shared.labels, labels) {
		shared.labels = internMap(labels)
	}
	if !maps.Equal(shared.annotations, annotations) {
		shared.annotations = internMap(annotations)
	}
	meta.Labels, meta.Annotations = shared.labels, shared.annotations
}

func intern(s string) string { return unique.Make(s).Value() }

func internMap(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return lo.MapEntries(m, func(key, value string) (string, string) { return intern(key), intern(value) })
}
