package sandbox

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

const (
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	shutdownTaint      = "node.cloudprovider.kubernetes.io/shutdown"
	leaseInterval      = 10 * time.Second
)

// kubeletState is what the pods of a node can expect.
type kubeletState int

const (
	// kubeletSilent is also the state of a Node that has no machine in armsim.
	kubeletSilent kubeletState = iota
	kubeletRunning
	kubeletGone
)

// kubelets is the part of every kubelet, and of the cloud controller, that looks after Nodes.
type kubelets struct {
	sandbox   *Sandbox
	byMachine map[string]*kubelet
	// states and broken are keyed by node name.
	states, broken sync.Map
}

type kubelet struct {
	machine armsim.Machine
	// name is empty until the Node exists.
	name                          string
	registered, renewed, vanished time.Time
	initialized, ready, shutDown  bool
}

func (k *kubelets) state(node string) kubeletState {
	value, _ := k.states.Load(node)
	state, _ := value.(kubeletState)
	return state
}

// SetNodeBroken makes a node's kubelet report that it is not ready, and neither start nor end
// pods, until it is called again with false.
func (s *Sandbox) SetNodeBroken(name string, broken bool) {
	s.kubelets.broken.Store(name, broken)
}

func (k *kubelets) sync(ctx context.Context) error {
	var live []*kubelet
	gone := maps.Clone(k.byMachine)
	for _, machine := range k.sandbox.Azure.Machines() {
		delete(gone, machine.VMID)
		if k.byMachine[machine.VMID] == nil {
			if !machine.Booted || machine.Deleting || machine.Deallocated {
				continue
			}
			k.byMachine[machine.VMID] = &kubelet{}
		}
		k.byMachine[machine.VMID].machine = machine
		live = append(live, k.byMachine[machine.VMID])
	}
	// Removals come first, since a new machine may have the name of an old one.
	var problems []error
	for _, old := range gone {
		problems = append(problems, k.remove(ctx, old))
	}
	results := make([]error, len(live))
	_ = InParallel(len(live), func(i int) error {
		results[i] = k.step(ctx, live[i])
		return nil
	})
	return errors.Join(append(problems, results...)...)
}

func (k *kubelets) remove(ctx context.Context, old *kubelet) error {
	if old.name != "" {
		if old.vanished.IsZero() {
			old.vanished = time.Now()
			k.states.Store(old.name, kubeletSilent)
		}
		if time.Since(old.vanished) < k.sandbox.config.NodeDeleteDelay {
			return nil
		}
		client, options := k.sandbox.Client, metav1.DeleteOptions{}
		if err := errors.Join(
			unlessGone(client.CoreV1().Nodes().Delete(ctx, old.name, options)),
			unlessGone(client.StorageV1().CSINodes().Delete(ctx, old.name, options)),
			unlessGone(client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete(ctx, old.name, options)),
		); err != nil {
			return err
		}
		k.states.Store(old.name, kubeletGone)
	}
	delete(k.byMachine, old.machine.VMID)
	return nil
}

func (k *kubelets) step(ctx context.Context, l *kubelet) error {
	config := k.sandbox.config
	if l.name == "" {
		return k.register(ctx, l)
	}
	if !l.initialized && time.Since(l.registered) >= config.CloudInitDelay {
		if err := k.sandbox.UpdateNode(ctx, l.name, func(node *corev1.Node) { initialize(node, l.machine) }); err != nil {
			return unlessGone(err)
		}
		l.initialized = true
	}
	if l.shutDown != l.machine.Deallocated {
		if err := k.sandbox.UpdateNode(ctx, l.name, func(node *corev1.Node) { setTaint(node, shutdownTaint, l.machine.Deallocated) }); err != nil {
			return unlessGone(err)
		}
		l.shutDown, l.renewed = l.machine.Deallocated, time.Time{}
	}
	broken, _ := k.broken.Load(l.name)
	ready := broken != true && !l.shutDown && time.Since(l.registered) >= config.ReadyDelay
	// After a long silence, the node lifecycle controller will have overwritten the conditions.
	silent := !config.APIOnly && !l.shutDown && !l.renewed.IsZero() && time.Since(l.renewed) > 4*leaseInterval
	if ready != l.ready || silent {
		if err := k.reportReady(ctx, l.name, ready); err != nil {
			return unlessGone(err)
		}
		k.setReady(l, ready)
	}
	if config.APIOnly || l.shutDown || time.Since(l.renewed) < leaseInterval {
		return nil
	}
	return k.renewLease(ctx, l)
}

func (k *kubelets) setReady(l *kubelet, ready bool) {
	l.ready = ready
	if ready {
		k.states.Store(l.name, kubeletRunning)
	} else {
		k.states.Store(l.name, kubeletSilent)
	}
}

func (k *kubelets) register(ctx context.Context, l *kubelet) error {
	config, client, machine := k.sandbox.config, k.sandbox.Client, l.machine
	node := newNode(machine, config.ReadyDelay == 0)
	if l.initialized = config.CloudInitDelay == 0; l.initialized {
		initialize(node, machine)
	}
	if config.BeforeRegister != nil && !config.BeforeRegister(machine, node) {
		return nil
	}
	// The node's state is known before any pod can be bound to it.
	k.states.Store(node.Name, kubeletSilent)
	if err := unlessExists(client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})); err != nil {
		return err
	}
	if err := unlessExists(client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name},
		Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{
			Name: "disk.csi.azure.com", NodeID: node.Name, TopologyKeys: []string{"topology.disk.csi.azure.com/zone"},
			Allocatable: &storagev1.VolumeNodeResources{Count: ptr.To(int32(machine.MaxDataDisks))},
		}}},
	}, metav1.CreateOptions{})); err != nil {
		return err
	}
	l.name, l.registered = node.Name, time.Now()
	k.setReady(l, config.ReadyDelay == 0)
	return nil
}

// cloudLabels are set by the cloud controller, not by the kubelet.
var cloudLabels = []string{corev1.LabelInstanceTypeStable, corev1.LabelTopologyRegion, corev1.LabelTopologyZone}

func (k *kubelets) reportReady(ctx context.Context, name string, ready bool) error {
	nodes := k.sandbox.Client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	node.Status.Conditions = conditions(ready)
	return errorOf(nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{}))
}

func (k *kubelets) renewLease(ctx context.Context, l *kubelet) error {
	leases := k.sandbox.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	spec := coordinationv1.LeaseSpec{HolderIdentity: &l.name, LeaseDurationSeconds: ptr.To[int32](40), RenewTime: ptr.To(metav1.NowMicro())}
	lease, err := leases.Get(ctx, l.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name}, Spec: spec}, metav1.CreateOptions{})
	case err == nil:
		lease.Spec = spec
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err == nil {
		l.renewed = time.Now()
	}
	return err
}

// WithBetaLabels is a Config.BeforeRegister that adds the deprecated twins of the cloud's labels. The autoscaler waits a minute for
// a first node that lacks them.
func WithBetaLabels(_ armsim.Machine, node *corev1.Node) bool {
	node.Labels[corev1.LabelInstanceType] = node.Labels[corev1.LabelInstanceTypeStable]
	node.Labels[corev1.LabelFailureDomainBetaRegion] = node.Labels[corev1.LabelTopologyRegion]
	node.Labels[corev1.LabelFailureDomainBetaZone] = node.Labels[corev1.LabelTopologyZone]
	return true
}
