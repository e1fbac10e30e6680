package manifest

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// MaxReplicas is Kubernetes' own limit on the pods of a cluster.
const MaxReplicas = 150_000

// whatIf works out what Kubernetes' controllers would do if manifests were applied.
type whatIf struct {
	Cluster
	// room is how many more pods may be made.
	room int
	// owned has the pods by their controller, and by the Deployment of that.
	owned map[cluster.Controller][]*cluster.Pod

	claimTemplates map[cluster.Key]*resourcev1.ResourceClaimTemplate
	deployments    map[cluster.Key]*appsv1.Deployment
	replicaSets    map[cluster.Key]*appsv1.ReplicaSet
	bounds         map[cluster.Controller]replicaBounds
	priorities     map[string]*schedulingv1.PriorityClass
	// applied has the workloads that the change names.
	applied map[cluster.Controller]bool
}

// Cluster is what a change is tried on.
type Cluster struct {
	View *cluster.View
	// Queue gets the objects that come and go, and Flush brings View up to date with it.
	Queue *cluster.Queue
	Flush func()
	// Warn is told what the result assumes or leaves out.
	Warn func(format string, args ...any)
	// MaxPods bounds the pods that the change makes.
	MaxPods int
}

// ApplyTo puts the objects into the cluster, with the pods and claims that would follow from them.
func (c *Change) ApplyTo(target Cluster) error {
	if len(c.Objects) == 0 {
		return nil
	}
	w := &whatIf{
		Cluster: target, room: target.MaxPods, owned: podsByOwner(target.View), priorities: knownPriorities(target.View),
		claimTemplates: map[cluster.Key]*resourcev1.ResourceClaimTemplate{}, deployments: map[cluster.Key]*appsv1.Deployment{},
		replicaSets: map[cluster.Key]*appsv1.ReplicaSet{}, bounds: map[cluster.Controller]replicaBounds{}, applied: map[cluster.Controller]bool{},
	}
	for _, object := range c.Existing {
		w.remember(object)
		switch o := object.(type) {
		case *appsv1.Deployment:
			w.deployments[cluster.KeyOf(o)] = o
		case *appsv1.ReplicaSet:
			w.replicaSets[cluster.KeyOf(o)] = o
		}
	}
	for _, object := range c.Objects {
		w.remember(object)
	}
	w.Flush()
	for _, object := range c.Objects {
		if err := w.apply(object); err != nil {
			return fmt.Errorf("%s %s: %w", kindOf(object), cluster.KeyOf(object), err)
		}
	}
	for _, object := range c.Objects {
		if workload, _, isHPA := boundsOf(object); isHPA && !w.applied[workload] {
			if err := w.rescale(workload); err != nil {
				return fmt.Errorf("%s %s: %w", kindOf(object), cluster.KeyOf(object), err)
			}
		}
	}
	w.Flush()
	return nil
}

// remember takes in what other objects refer to, so that the order of the files does not matter.
func (w *whatIf) remember(object metav1.Object) {
	switch o := object.(type) {
	case *storagev1.StorageClass:
		w.Queue.Put(o)
	case *resourcev1.ResourceClaimTemplate:
		w.claimTemplates[cluster.KeyOf(o)] = o
	case *schedulingv1.PriorityClass:
		if w.priorities[o.Name] = o; o.GlobalDefault {
			w.priorities[""] = o
		}
	}
	if workload, bounds, isHPA := boundsOf(object); isHPA {
		w.bounds[workload] = bounds
	}
}

func (w *whatIf) apply(object metav1.Object) error {
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprintf("%T %s/%s", object, object.GetNamespace(), object.GetName())))
	}
	w.applied[controllerOf(object)] = true
	switch o := object.(type) {
	case *corev1.Pod:
		if o.Spec.NodeName == "" {
			return w.addPod(o.DeepCopy(), nil)
		}
	case *appsv1.Deployment:
		return w.applyDeployment(o)
	case *appsv1.ReplicaSet:
		w.Queue.Put(o)
		return w.scale(o, w.owned[controllerOf(o)], &o.Spec.Template, w.wanted(o, o.Spec.Replicas))
	case *corev1.ReplicationController:
		w.Queue.Put(o)
		return w.scale(o, w.owned[controllerOf(o)], cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{}), w.wanted(o, o.Spec.Replicas))
	case *appsv1.StatefulSet:
		return w.applyStatefulSet(o)
	case *batchv1.Job:
		return w.applyJob(o)
	case *batchv1.CronJob:
		if ptr.Deref(o.Spec.Suspend, false) {
			return nil
		}
		w.Warn("CronJob %s counts as one Job that starts now", cluster.KeyOf(o))
		return w.applyJob(&batchv1.Job{ObjectMeta: o.ObjectMeta, Spec: o.Spec.JobTemplate.Spec})
	case *corev1.PersistentVolumeClaim:
		w.addClaim(o.ObjectMeta, o.Spec)
		return nil
	}
	w.Queue.Put(object)
	return nil
}
