package cluster

import (
	"crypto/sha256"
	"encoding/base64"
	"hash/maphash"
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

// sharedLimit bounds each table of shared values. A full table is emptied, which only costs one more copy of each
// value.
const sharedLimit = 20_000

// Trimmer cuts pods down to the fields that are read, and lets replicas share the rest. The
// zero value is ready, and safe for concurrent use.
type Trimmer struct {
	// KeepWhole is for the gRPC expander, whose server may read any field of a pending pod.
	KeepWhole bool

	mu      sync.Mutex
	shapes  map[string]*Shape
	maps    map[uint64]map[string]string
	owners  map[types.UID][]metav1.OwnerReference
	scratch []byte
}

func (t *Trimmer) shape(spec corev1.PodSpec, status corev1.PodStatus) *Shape {
	resizing := len(status.ContainerStatuses)+len(status.InitContainerStatuses) > 0 || status.Resources != nil
	// Generated encoders cannot fail on a buffer of their own size.
	size := spec.Size()
	t.scratch = slices.Grow(t.scratch[:0], size)[:size]
	_, _ = spec.MarshalToSizedBuffer(t.scratch)
	if resizing {
		encoded, _ := status.Marshal()
		t.scratch = append(t.scratch, encoded...)
	}
	if shape, ok := t.shapes[string(t.scratch)]; ok {
		return shape
	}
	requests := resourcehelper.PodRequests(&corev1.Pod{Spec: spec, Status: status}, resourcehelper.PodResourcesOptions{
		UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true,
	})
	shape := &Shape{
		ID: Digest(t.scratch), Requests: requests, MilliCPU: requests.Cpu().MilliValue(), Memory: requests.Memory().Value(),
		Resizing: resizing, spec: spec,
	}
	putBounded(&t.shapes, string(t.scratch), shape)
	return shape
}

// Digest returns a short name for the data.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

var mapSeed = maphash.MakeSeed()

func (t *Trimmer) shareMap(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	var hash uint64
	for key, value := range m {
		hash += maphash.Comparable(mapSeed, [2]string{key, value})
	}
	if shared, ok := t.maps[hash]; ok && maps.Equal(shared, m) {
		return shared
	}
	shared := internMap(m)
	putBounded(&t.maps, hash, shared)
	return shared
}

func (t *Trimmer) owner(pod *corev1.Pod) []metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil
	}
	if shared, ok := t.owners[owner.UID]; ok && shared[0].Name == owner.Name && shared[0].Kind == owner.Kind {
		return shared
	}
	shared := []metav1.OwnerReference{*owner}
	putBounded(&t.owners, owner.UID, shared)
	return shared
}

func putBounded[K comparable, V any](table *map[K]V, key K, value V) {
	if *table == nil || len(*table) >= sharedLimit {
		*table = map[K]V{}
	}
	(*table)[key] = value
}

func intern(s string) string { return unique.Make(s).Value() }

func internMap(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return lo.MapEntries(m, func(key, value string) (string, string) { return intern(key), intern(value) })
}
