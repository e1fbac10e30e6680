// Package cluster holds the view of the cluster that decisions read: its objects, trimmed to the
// fields that matter, and the queue of changes that wait for the next decision. It has no client.
package cluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

// Key is an object's namespace and name.
type Key = cache.ObjectName

// KeyOf returns the object's namespace and name.
func KeyOf(object metav1.Object) Key { return cache.MetaObjectToName(object) }

// CompareKeys orders keys by namespace, then name.
func CompareKeys(a, b Key) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace, b.Namespace)
	}
	return cmp.Compare(a.Name, b.Name)
}

// Table holds the objects of one kind.
type Table[T metav1.Object] map[Key]T

// Named returns the cluster-scoped object of that name, or nil.
func (t Table[T]) Named(name string) T { return t[Key{Name: name}] }

// Sorted returns the objects in the order of their keys.
func (t Table[T]) Sorted() []T {
	return lo.Map(t.keys(), func(key Key, _ int) T { return t[key] })
}

func (t Table[T]) keys() []Key { return slices.SortedFunc(maps.Keys(t), CompareKeys) }

func (t Table[T]) get(key Key) metav1.Object {
	if object, ok := t[key]; ok {
		return object
	}
	return nil
}

func (t *Table[T]) set(key Key, object metav1.Object) {
	if object == nil {
		delete(*t, key)
		return
	}
	if *t == nil {
		*t = Table[T]{}
	}
	(*t)[key] = object.(T)
}

// compact gives back the memory of deleted entries, which a Go map keeps.
func (t *Table[T]) compact() { *t = compacted(*t) }

func compacted[M ~map[K]V, K comparable, V any](m M) M {
	if len(m) == 0 {
		return nil
	}
	return lo.Assign(m)
}

type table interface {
	compact()
	keys() []Key
	get(Key) metav1.Object
	set(Key, metav1.Object)
}

// View is the trimmed state of the cluster. The zero value is an empty cluster.
type View struct {
	Nodes                  Table[*corev1.Node]
	Pods                   Table[*Pod]
	Namespaces             Table[*corev1.Namespace]
	PDBs                   Table[*policyv1.PodDisruptionBudget]
	DaemonSets             Table[*DaemonSet]
	ReplicaSets            Table[*appsv1.ReplicaSet]
	StatefulSets           Table[*appsv1.StatefulSet]
	ReplicationControllers Table[*corev1.ReplicationController]
	Jobs                   Table[*batchv1.Job]
	Services               Table[*corev1.Service]
	ConfigMaps             Table[*corev1.ConfigMap]
	Claims                 Table[*corev1.PersistentVolumeClaim]
	Volumes                Table[*corev1.PersistentVolume]
	StorageClasses         Table[*storagev1.StorageClass]
	CSINodes               Table[*storagev1.CSINode]
	CSIDrivers             Table[*storagev1.CSIDriver]
	StorageCapacities      Table[*storagev1.CSIStorageCapacity]
	Attachments            Table[*storagev1.VolumeAttachment]
	ResourceSlices         Table[*resourcev1.ResourceSlice]
	ResourceClaims         Table[*resourcev1.ResourceClaim]
	DeviceClasses          Table[*resourcev1.DeviceClass]
	DeviceTaintRules       Table[*DeviceTaintRule]
	PodTemplates           Table[*PodTemplate]
	ProvisioningRequests   Table[*autoscaling.ProvisioningRequest]
	CapacityBuffers        Table[*autoscaling.CapacityBuffer]
	CapacityQuotas         Table[*autoscaling.CapacityQuota]
	PodGroups              Table[*PodGroup]

	// Unreadable holds the optional kinds that cannot be listed, so an empty table says nothing about them.
	Unreadable map[*Kind]bool

	// Unscheduled is the part of Pods that has no node.
	Unscheduled Table[*Pod]
	// claimUsers counts the pods that name each persistent claim.
	claimUsers map[Key]int
	// consumers has the pods on nodes by the ProvisioningRequest that they name.
	consumers map[Key]Table[*Pod]
	// podCounts counts each controller's pods that are not being deleted.
	podCounts map[Controller]int
	// removed counts the objects that have gone since Compact last did anything.
	removed int
}

// Consumers returns the pods on nodes that name the ProvisioningRequest.
func (v *View) Consumers(request Key) Table[*Pod] { return v.consumers[request] }

// PodCount returns how many pods the controller has that are not being deleted.
func (v *View) PodCount(controller Controller) int { return v.podCounts[controller] }

// ClaimUsers returns how many pods name the claim as a persistent volume.
func (v *View) ClaimUsers(claim Key) int { return v.claimUsers[claim] }

// DefaultStorageClass returns the class that the API server gives a claim that names none.
func (v *View) DefaultStorageClass() string {
	defaults := slices.DeleteFunc(v.StorageClasses.Sorted(), func(class *storagev1.StorageClass) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] != "true"
	})
	newest := lo.MaxBy(defaults, func(a, b *storagev1.StorageClass) bool { return a.CreationTimestamp.After(b.CreationTimestamp.Time) })
	return lo.FromPtr(newest).Name
}

// Change replaces, adds or (when Object is nil) removes one trimmed object.
type Change struct {
	Kind   *Kind
	Key    Key
	Object metav1.Object
}

// Changes is what has happened since the last batch.
type Changes struct {
	// Relisted are the kinds for which Changes holds every object that still exists.
	Relisted []*Kind
	Objects  []Change
	// Unreadable are the kinds that can no longer be listed.
	Unreadable []*Kind
}

// Apply updates the view, and calls changed for each object that really differs. Either of
// its arguments can be nil.
func (v *View) Apply(changes Changes, changed func(before, after metav1.Object)) {
	for _, kind := range changes.Relisted {
		delete(v.Unreadable, kind)
		existing := kind.table(v).keys()
		if len(existing) == 0 {
			continue
		}
		listed := map[Key]bool{}
		for _, change := range changes.Objects {
			if change.Kind == kind {
				listed[change.Key] = true
			}
		}
		for _, key := range existing {
			if !listed[key] {
				v.apply(Change{Kind: kind, Key: key}, changed)
			}
		}
	}
	for _, change := range changes.Objects {
		v.apply(change, changed)
	}
	for _, kind := range changes.Unreadable {
		if v.Unreadable == nil {
			v.Unreadable = map[*Kind]bool{}
		}
		v.Unreadable[kind] = true
	}
}

func (v *View) apply(change Change, changed func(before, after metav1.Object)) {
	table := change.Kind.table(v)
	before := table.get(change.Key)
	if reflect.DeepEqual(before, change.Object) {
		return
	}
	if table.set(change.Key, change.Object); change.Object == nil {
		v.removed++
	}
	if pod, ok := before.(*Pod); ok {
		v.Unscheduled.set(change.Key, nil)
		v.index(pod, -1)
	}
	if pod, ok := change.Object.(*Pod); ok {
		if pod.Spec.NodeName == "" {
			v.Unscheduled.set(change.Key, pod)
		}
		v.index(pod, 1)
	}
	changed(before, change.Object)
}

// Compact shrinks the tables once more objects have gone than there are pods, and reports whether it has.
func (v *View) Compact() bool {
	if v.removed <= len(v.Pods)+1000 {
		return false
	}
	for _, kind := range Kinds {
		kind.table(v).compact()
	}
	v.Unscheduled.compact()
	v.claimUsers, v.consumers, v.podCounts, v.removed = compacted(v.claimUsers), compacted(v.consumers), compacted(v.podCounts), 0
	return true
}

// index adds the pod to the view's indexes if delta is 1, and takes it out if it is -1.
func (v *View) index(pod *Pod, delta int) {
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			count(&v.claimUsers, Key{Namespace: pod.Namespace, Name: source.ClaimName}, delta)
		}
	}
	if pod.DeletionTimestamp == nil {
		count(&v.podCounts, pod.ControllerKey(), delta)
	}
	if request, consumes := pod.ConsumedRequest(); consumes && pod.Spec.NodeName != "" {
		pods := v.consumers[request]
		pods.set(pod.Key(), lo.Ternary[metav1.Object](delta > 0, pod, nil))
		if v.consumers = lo.CoalesceMapOrEmpty(v.consumers); len(pods) > 0 {
			v.consumers[request] = pods
		} else {
			delete(v.consumers, request)
		}
	}
}

func count[K comparable](counts *map[K]int, key K, delta int) {
	if *counts == nil {
		*counts = map[K]int{}
	}
	if (*counts)[key] += delta; (*counts)[key] == 0 {
		delete(*counts, key)
	}
}

// Objects returns the view's objects of one kind, in order.
func (v *View) Objects(kind *Kind) []metav1.Object {
	table := kind.table(v)
	return lo.Map(table.keys(), func(key Key, _ int) metav1.Object { return table.get(key) })
}
