package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// This file plays the kubelets and the cloud controller.

// fate is what the simulation knows of a machine.
type fate struct {
	// mute machines do not register, and lost ones no longer do. A broken one never turns ready.
	mute, lost, broken bool
	// ours were bought by the autoscaler.
	ours bool
	// mistaken ones may have the ID of a Node that a stalled watch still shows, and so seem to lose it.
	mistaken bool
	// knownOnlyTo names the process that bought it, if that could not store its status beforehand.
	knownOnlyTo string
	// started is the last start of the machine that has been judged.
	started time.Time
	// wasShutDown is set once Azure has accepted its deallocation, even if that was then cancelled.
	wasShutDown bool
}

type node struct {
	*corev1.Node
	machine armsim.Machine
	pods    []*pod
	// readyAt is when it turns ready unless it is broken, which it has been since that time.
	readyAt, broken time.Time
	ready           bool
	// off is since when its VM has been deallocated or booting again.
	off time.Time

	cordonedByHand, hasVolume bool
	// published counts the devices that it offers through DRA.
	published int64
	// closedUnready is set if it was not ready when its latest deletion began.
	closedUnready bool
	// protected is the world's version when someone annotated the node.
	protected int
	// read is when the node was last read from the API server, and listed when its pods were.
	read, listed moment
}

type moment struct {
	version int
	at      time.Time
}

func (w *world) newNode(m armsim.Machine, flaw flaw) *node {
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.Hostname, UID: types.UID(m.VMID), Labels: maps.Clone(m.Labels)},
		Spec:       corev1.NodeSpec{ProviderID: m.ProviderID, Taints: slices.Clone(m.Taints)},
		Status:     corev1.NodeStatus{Capacity: maps.Clone(m.Capacity), Allocatable: maps.Clone(m.Allocatable)},
	}
	scene.Born(time.Now().Truncate(time.Second))(object)
	switch {
	case flaw == fewerDevices && w.feature != withClaims:
		scene.Has(device, "1")(object)
	case flaw == noLabel:
		delete(object.Labels, "group")
	}
	return &node{Node: object, machine: m, ready: true}
}

func (n *node) milliCPU() int64 { return n.Status.Allocatable.Cpu().MilliValue() }
func (n *node) devices() int64  { return n.Status.Allocatable.Name(device, "").Value() + n.published }
func (n *node) down() time.Time { return cmp.Or(n.broken, n.off) }
func (n *node) closed() bool    { return cluster.FindTaint(n.Node, wellknown.ToBeDeletedTaint) != nil }

func (w *world) changeNode(n *node, change func(*corev1.Node)) {
	n.Node = n.DeepCopy()
	change(n.Node)
	n.ResourceVersion = fmt.Sprint(w.version)
	w.emit(event{object: n.Node})
}

func (w *world) deleteNode(n *node) {
	delete(w.nodes, n.Name)
	w.emit(event{object: n.Node, deleted: true})
	w.remove("slice " + n.Name)
	// The next machine may get its name, and must not seem to hold its volume.
	w.storage = slices.DeleteFunc(w.storage, func(e event) bool {
		gone := strings.HasSuffix(e.object.GetName(), n.machine.VMID)
		if gone {
			w.emit(event{object: e.object, deleted: true})
		}
		return gone
	})
	for _, p := range slices.Clone(n.pods) {
		w.deletePod(p)
	}
}

// meetMachines gives new machines their fates.
func (w *world) meetMachines(ours bool) {
	for _, m := range w.azure.Machines() {
		if f := w.fates[m.VMID]; f != nil {
			if m.Started.After(f.started) {
				f.started, f.ours = m.Started, true
			}
			continue
		}
		var f fate
		if len(w.nextFates) > 0 {
			f, w.nextFates = w.nextFates[0], w.nextFates[1:]
		}
		f.ours, f.mute = ours, f.mute || w.group(m.Group).flaw == elsewhere
		f.mistaken = w.azure.Options().Quirks.ReuseInstanceIDs && time.Now().Before(w.stalledUntil)
		if ours && w.statusLags {
			f.knownOnlyTo = w.lease.HolderIdentity
		}
		w.fates[m.VMID] = &f
	}
}

func (w *world) runNodes() {
	machines := w.azure.Machines()
	for _, n := range sorted(w.nodes) {
		g := w.group(n.machine.Group)
		m, exists := lo.Find(machines, func(m armsim.Machine) bool { return m.VMID == n.machine.VMID })
		if !exists || m.Deallocated && !g.deallocates {
			w.deleteNode(n)
			continue
		}
		if n.machine = m; m.Deallocated {
			w.runDeallocated(n)
			continue
		} else if !n.off.IsZero() {
			n.off, n.readyAt = time.Time{}, time.Now().Add(w.seconds(12))
		}
		if g.flaw == lateTaint && cluster.FindTaint(n.Node, auditTaint) == nil {
			w.changeNode(n, scene.Taint(auditTaint, ""))
		}
		if !n.closed() && !slices.ContainsFunc(n.pods, func(p *pod) bool { return p.workload == w.agent }) {
			w.addPod(w.agent, n, scene.OwnedBy("DaemonSet"))
		}
		if ready := n.broken.IsZero() && !time.Now().Before(n.readyAt); ready != n.ready {
			w.setReady(n, ready)
		}
		w.publishDevices(n)
	}
	for _, m := range machines {
		if f := w.fates[m.VMID]; m.Booted && !m.Deleting && !m.Failed && !m.Deallocated && !f.mute && !f.lost && w.nodes[m.Hostname] == nil {
			n := w.newNode(m, w.group(m.Group).flaw)
			w.nodes[n.Name], n.readyAt = n, time.Now().Add(w.seconds(12))
			if f.broken {
				n.broken = time.Now()
			}
			w.setReady(n, false)
			w.addPod(w.agent, n, scene.OwnedBy("DaemonSet"))
		}
	}
}

// runDeallocated lets the node look ready for a while, as it does until a controller misses its kubelet.
func (w *world) runDeallocated(n *node) {
	n.off = cmp.Or(n.off, time.Now())
	if time.Since(n.off) >= 10*time.Second && cluster.FindTaint(n.Node, wellknown.ShutdownTaint) == nil {
		w.setReady(n, false)
		w.changeNode(n, scene.Taint(wellknown.ShutdownTaint, ""))
	}
}

// isOff reports whether the machine is shut down, and is not being started.
func isOff(m armsim.Machine) bool { return m.Deallocated && !m.Starting }

func (w *world) setReady(n *node, ready bool) {
	n.ready = ready
	w.changeNode(n, func(object *corev1.Node) {
		object.Spec.Taints = slices.DeleteFunc(object.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == corev1.TaintNodeNotReady || t.Key == wellknown.ShutdownTaint
		})
		object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
		if !ready {
			scene.NotReady(object)
			scene.Taint(corev1.TaintNodeNotReady, "")(object)
		}
	})
}

func (w *world) nodeOf(m armsim.Machine) *node {
	if n := w.nodes[m.Hostname]; n != nil && n.machine.VMID == m.VMID {
		return n
	}
	return nil
}

// machineOf returns the node's machine as it is this instant, or the zero Machine.
func (w *world) machineOf(n *node) armsim.Machine {
	m, _ := lo.Find(w.azure.Machines(), func(m armsim.Machine) bool { return m.VMID == n.machine.VMID })
	return m
}
