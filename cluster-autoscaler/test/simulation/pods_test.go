package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// This file plays the controllers of pods. Objects are replaced, never modified.

type workload struct {
	name              string
	replicas          int
	milliCPU, devices int64
	priority          int32
	// group pins the pods, and zone is that of their volume. The flags are their constraints.
	group, zone                string
	alone, spread, undrainable bool
	// claims is set if the devices are asked for in a resource claim.
	budgeted, claims bool
	// recreated pods are replaced now and then while they wait, and neverScheduled ones have a
	// scheduler that refuses every node.
	recreated, neverScheduled bool
	exitTime                  time.Duration
	allowed                   int32
	// lostPod is when a pod last ended that was not evicted.
	lostPod time.Time
}

const (
	agentMilliCPU = 100
	expendable    = -100
	grace         = 30 * time.Second
)

type pod struct {
	*corev1.Pod
	workload *workload
	// bound is the world's version when the pod got its node.
	bound int
	// waited is when it was last without a node.
	waited time.Time
	// replaced is set if it was deleted only to be made anew.
	replaced bool
	// devices are those of its node that its claim holds.
	devices []int
}

func sorted[T any](m map[string]T) []T {
	values := make([]T, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func (w *world) changePod(p *pod, change func(*corev1.Pod)) {
	p.Pod = p.DeepCopy()
	change(p.Pod)
	w.emit(event{object: p.Pod})
}

func (w *world) deletePod(p *pod) {
	if delete(w.pods, p.Name); p.DeletionTimestamp == nil {
		p.workload.lostPod = time.Now()
	}
	if n := w.nodes[p.Spec.NodeName]; n != nil {
		n.pods = slices.DeleteFunc(n.pods, func(other *pod) bool { return other == p })
	}
	w.gone = append(w.gone, p)
	w.emit(event{object: p.Pod, deleted: true})
	w.remove("claim " + p.Name)
}

func (w *world) terminate(p *pod) {
	if p.Spec.NodeName == "" {
		w.deletePod(p)
	} else if p.DeletionTimestamp == nil {
		w.changePod(p, scene.Terminating(time.Now().Add(grace)))
		p.workload.lostPod = time.Now()
	}
}

// addPod adds a pod, on the node unless that is nil.
func (w *world) addPod(load *workload, n *node, options ...scene.PodOption) {
	options = append(options, scene.CPU(fmt.Sprint(load.milliCPU, "m")), scene.Priority(load.priority))
	for _, option := range []struct {
		wanted bool
		scene.PodOption
	}{
		{load.group != "", scene.Selects("group", load.group)},
		{load.alone, scene.Avoids(load.name, scene.Host)},
		{load.spread, scene.Selects("zonal", "yes")},
		{load.spread, scene.Spreads(scene.Zone)},
		{load.undrainable, scene.Annotated(wellknown.SafeToEvict, "false")},
		{load.zone != "", scene.Uses(load.name)},
		{load.devices > 0 && !load.claims, scene.Request(device, fmt.Sprint(load.devices))},
		{load.claims, scene.ClaimsFromTemplate},
	} {
		if option.wanted {
			options = append(options, option.PodOption)
		}
	}
	p := &pod{Pod: scene.NewPod(load.name, fmt.Sprintf("%s-%05d", load.name, w.version), time.Now().Truncate(time.Second), options...), workload: load}
	p.Status.Conditions, w.pods[p.Name] = nil, p
	if load.claims {
		w.put("claim "+p.Name, w.claimOf(p))
	}
	if n != nil {
		w.bind(p, n)
	} else {
		w.emit(event{object: p.Pod})
	}
}

func (w *world) bind(p *pod, n *node) {
	w.changePod(p, scene.On(n.Name))
	p.bound, n.pods = w.version, append(n.pods, p)
	if p.workload.claims {
		w.allocate(p, n)
	}
}

// addVolume adds a claim that is bound to a volume which only nodes with the label reach.
func (w *world) addVolume(name, class, driver, key, value string) {
	claim := scene.NewClaim(name, class, "1Gi")
	volume := scene.NewVolume("pv-"+name, claim.Spec, key, value)
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: volume.Name}
	volume.Spec.ClaimRef, volume.Status.Phase = &corev1.ObjectReference{Namespace: claim.Namespace, Name: name, UID: claim.UID}, corev1.VolumeBound
	claim.Spec.VolumeName, claim.Status.Phase, claim.Annotations = volume.Name, corev1.ClaimBound, map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
	for _, e := range []event{{object: claim}, {object: volume}} {
		w.storage = append(w.storage, e)
		w.emit(e)
	}
}

func (l *workload) replicaSet() *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: l.name}}
}

func (w *world) runControllers(disturbed bool) {
	live := map[*workload][]*pod{}
	for _, p := range sorted(w.pods) {
		switch n := w.nodes[p.Spec.NodeName]; {
		case p.Spec.NodeName != "" && n == nil:
			w.deletePod(p)
		case n == nil && p.workload.recreated && disturbed && time.Since(p.CreationTimestamp.Time) > 20*time.Second:
			p.replaced = count(sorted(w.pods), func(other *pod) bool { return other.workload == p.workload && other.DeletionTimestamp == nil }) <= p.workload.replicas
			w.deletePod(p)
		case p.workload.name == intruder && time.Since(p.CreationTimestamp.Time) > 90*time.Second:
			w.deletePod(p)
		case p.DeletionTimestamp == nil && n != nil && !n.down().IsZero() && time.Since(n.down()) > time.Minute && p.workload != w.agent:
			// The node controller gives up on it, and no kubelet is there to end it.
			w.terminate(p)
		case p.DeletionTimestamp == nil:
			live[p.workload] = append(live[p.workload], p)
		case n.down().IsZero() && time.Since(p.DeletionTimestamp.Add(-grace)) >= p.workload.exitTime:
			w.deletePod(p)
		}
	}
	for _, load := range w.workloads {
		for range load.replicas - len(live[load]) {
			w.addPod(load, nil)
		}
		for _, p := range live[load][min(load.replicas, len(live[load])):] {
			w.terminate(p)
		}
		if !load.budgeted {
			continue
		}
		if allowed := w.disruptionsAllowed(load); allowed != load.allowed {
			load.allowed = allowed
			w.emit(event{object: scene.NewBudget(load.name, load.name, allowed)})
		}
	}
	w.gone = slices.DeleteFunc(w.gone, func(p *pod) bool { return time.Since(p.waited) > longestStaleness })
}

// disruptionsAllowed is that of a budget with maxUnavailable: 1.
func (w *world) disruptionsAllowed(load *workload) int32 {
	healthy := 0
	for _, p := range w.pods {
		if p.workload == load && p.Spec.NodeName != "" && p.DeletionTimestamp == nil {
			healthy++
		}
	}
	return int32(max(healthy-load.replicas+1, 0))
}
