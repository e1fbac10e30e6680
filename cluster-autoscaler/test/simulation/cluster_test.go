package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cluster"
	"tideline.internal/cluster-autoscaler/internal/manifest"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// This file plays Kubernetes: controllers, a scheduler, kubelets and a cloud controller. It shares
// no code with the product's own idea of what fits. Objects are replaced, never modified.

type workload struct {
	name     string
	replicas int
	milliCPU int64
	// group pins the pods. The flags are its constraints.
	group                      string
	alone, spread, undrainable bool
	budgeted                   bool
	exitTime                   time.Duration
	allowed                    int32
}

type pod struct {
	*corev1.Pod
	workload *workload
	// bound counts the world's pod listings when the pod got its node.
	bound   int
	boundAt time.Time
	// waited is when it was last without a node.
	waited time.Time
}

type node struct {
	*corev1.Node
	machine armsim.Machine
	// listed counts the world's pod listings when this node's pods were last listed.
	listed         int
	cordonedByHand bool
	// doomed is when Azure accepted the delete that is under way.
	doomed time.Time
}

const agentMilliCPU = 100

func sorted[T any](m map[string]T) (values []T) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// event is a change on its way down the watch.
type event struct {
	object  metav1.Object
	deleted bool
}

func (w *world) emit(object metav1.Object)    { w.events = append(w.events, event{object: object}) }
func (w *world) retract(object metav1.Object) { w.events = append(w.events, event{object, true}) }

func (w *world) deliver() {
	if time.Now().Before(w.stalledUntil) || w.process == nil {
		return
	}
	for _, e := range w.events {
		if e.deleted {
			w.process.queue.Remove(e.object)
		} else {
			w.process.queue.Put(e.object)
		}
	}
	w.events = nil
}

func (w *world) changeNode(n *node, change func(*corev1.Node)) {
	n.Node = n.DeepCopy()
	change(n.Node)
	w.version++
	n.ResourceVersion = fmt.Sprint(w.version)
	w.emit(n.Node)
}

func (w *world) changePod(p *pod, change func(*corev1.Pod)) {
	p.Pod = p.DeepCopy()
	change(p.Pod)
	w.emit(p.Pod)
}

func (w *world) deletePod(p *pod) {
	delete(w.pods, p.Name)
	w.gone = append(w.gone, p)
	w.retract(p.Pod)
}

func (w *world) terminate(p *pod) {
	if p.Spec.NodeName == "" {
		w.deletePod(p)
	} else if p.DeletionTimestamp == nil {
		w.changePod(p, scene.Terminating(time.Now().Add(30*time.Second)))
	}
}

func (w *world) addPod(load *workload, options ...scene.PodOption) *pod {
	options = append(options, scene.CPU(fmt.Sprint(load.milliCPU, "m")))
	if load.group != "" {
		options = append(options, scene.Selects("group", load.group))
	}
	if load.alone {
		options = append(options, scene.Avoids(load.name, scene.Host))
	}
	if load.spread {
		options = append(options, scene.Selects("zonal", "yes"), scene.Spreads(scene.Zone))
	}
	if load.undrainable {
		options = append(options, scene.Annotated(cluster.SafeToEvict, "false"))
	}
	w.version++
	p := &pod{Pod: scene.NewPod(load.name, fmt.Sprintf("%s-%05d", load.name, w.version), time.Now().Truncate(time.Second), options...), workload: load}
	p.Status.Conditions, p.bound, p.boundAt = nil, w.listings, time.Now()
	w.pods[p.Name] = p
	w.emit(p.Pod)
	return p
}

func (l *workload) replicaSet() *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: l.name}}
}

func (w *world) runControllers() {
	live := map[*workload][]*pod{}
	for _, p := range sorted(w.pods) {
		switch n := w.nodes[p.Spec.NodeName]; {
		case p.Spec.NodeName != "" && n == nil:
			w.deletePod(p)
		case p.DeletionTimestamp == nil:
			live[p.workload] = append(live[p.workload], p)
		case time.Since(p.DeletionTimestamp.Add(-30*time.Second)) >= p.workload.exitTime:
			w.deletePod(p)
		}
	}
	for _, load := range w.workloads {
		for range load.replicas - len(live[load]) {
			w.addPod(load)
		}
		for _, p := range live[load][min(load.replicas, len(live[load])):] {
			w.terminate(p)
		}
		if allowed := w.disruptionsAllowed(load); load.budgeted && allowed != load.allowed {
			load.allowed = allowed
			w.emit(scene.NewBudget(load.name, load.name, allowed))
		}
	}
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

func newNode(m armsim.Machine) *node {
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.Hostname, UID: types.UID(m.VMID), Labels: m.Labels},
		Spec:       corev1.NodeSpec{ProviderID: m.ProviderID, Taints: m.Taints},
		Status:     corev1.NodeStatus{Capacity: m.Capacity, Allocatable: m.Allocatable},
	}
	scene.Born(time.Now().Truncate(time.Second))(object)
	return &node{Node: object, machine: m}
}

func (w *world) runNodes() {
	alive := map[string]bool{}
	for _, m := range w.azure.Machines() {
		if _, known := w.fates[m.VMID]; !known {
			w.fates[m.VMID] = fate{mute: w.muteNext > 0 && !m.Booted, foreign: true}
			w.muteNext = max(w.muteNext-1, 0)
		}
		alive[m.VMID] = !m.Deallocated
		if m.Booted && !m.Deleting && !m.Failed && !m.Deallocated && !w.fates[m.VMID].mute && w.nodes[m.Hostname] == nil {
			n := newNode(m)
			w.nodes[n.Name] = n
			w.changeNode(n, func(*corev1.Node) {})
			w.addPod(w.agent, scene.On(n.Name), scene.OwnedBy("DaemonSet"))
		}
	}
	for _, n := range sorted(w.nodes) {
		if !alive[n.machine.VMID] {
			delete(w.nodes, n.Name)
			w.retract(n.Node)
		}
	}
}

// suits reports whether a pod of the workload could run on the node, were it alone in the cluster.
func (l *workload) suits(n *node) bool {
	return l.selects(n) && l.milliCPU+agentMilliCPU <= n.Status.Allocatable.Cpu().MilliValue()
}

func (l *workload) selects(n *node) bool {
	return (l.group == "" || n.Labels["group"] == l.group) && (!l.spread || n.Labels["zonal"] == "yes")
}

func (w *world) fits(load *workload, n *node) bool {
	if !load.selects(n) || n.Spec.Unschedulable || slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoSchedule }) {
		return false
	}
	free := n.Status.Allocatable.Cpu().MilliValue()
	if w.nodes[n.Name] == nil {
		free -= agentMilliCPU
	}
	inZone := map[string]int{n.Labels[scene.Zone]: 0}
	for _, p := range w.pods {
		if p.Spec.NodeName == n.Name {
			if free -= p.workload.milliCPU; load.alone && p.workload == load {
				return false
			}
		}
		if on := w.nodes[p.Spec.NodeName]; load.spread && on != nil && p.workload == load && p.DeletionTimestamp == nil {
			inZone[on.Labels[scene.Zone]]++
		}
	}
	if load.spread {
		for _, other := range w.nodes {
			if other.Labels["zonal"] == "yes" && inZone[other.Labels[scene.Zone]] < inZone[n.Labels[scene.Zone]] {
				return false
			}
		}
	}
	return load.milliCPU <= free
}

func (w *world) schedule() {
	refused := map[*workload]bool{}
	for _, p := range sorted(w.pods) {
		if p.Spec.NodeName != "" {
			continue
		}
		p.waited = time.Now()
		var good, marked []*node
		for _, n := range sorted(w.nodes) {
			switch {
			case refused[p.workload] || !w.fits(p.workload, n):
			case cluster.FindTaint(n.Node, cluster.CandidateTaint) != nil:
				marked = append(marked, n)
			default:
				good = append(good, n)
			}
		}
		if len(good) == 0 {
			good = marked
		}
		if len(good) > 0 {
			p.bound, p.boundAt = w.listings, time.Now()
			w.changePod(p, scene.On(pick(w.random, good...).Name))
		} else if refused[p.workload] = true; len(p.Status.Conditions) == 0 {
			w.changePod(p, manifest.MarkUnschedulable)
		}
	}
}

func (w *world) nodeOf(providerID string) *node {
	for _, n := range w.nodes {
		if cloud.Key(n.Spec.ProviderID) == cloud.Key(providerID) {
			return n
		}
	}
	return nil
}
