package armsim

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Machine is a VM as its kubelet and the cloud controller see it. Its maps and slices are
// shared: copy them before changing them.
type Machine struct {
	// Group is a scale set's name or POOL/SIZE.
	Group      string
	ProviderID string
	// Name is the instance ID in a Uniform scale set and the VM's name elsewhere.
	Name     string
	VMID     string
	Hostname string
	Size     string
	// Zone is the value of the zone label, such as "eastus-1", or empty outside zones.
	Zone    string
	Created time.Time

	// Booted is true once the kubelet can register, and stays so while the VM is deleted.
	Booted   bool
	Deleting bool
	Failed   bool
	// Deallocated is true from the moment that the VM is shut down until it has booted again.
	// Deallocating and Starting mark the two ends of that time.
	Deallocated, Deallocating, Starting bool
	// Started is when a deallocated VM was last started.
	Started time.Time

	CPU          int
	MemoryBytes  int64
	GPUs         int
	Arch         string
	MaxDataDisks int
	NVMeBytes    int64

	// Labels are all that the Node gets, hostname and zone included.
	Labels      map[string]string
	Taints      []corev1.Taint
	MaxPods     int
	Tags        map[string]string
	Capacity    corev1.ResourceList
	Allocatable corev1.ResourceList
}

// Machines returns every VM that exists, by group and then by age.
func (s *Sim) Machines() []Machine {
	defer s.lock()()
	var machines []Machine
	for _, g := range s.nodeGroups() {
		for _, v := range g.vms {
			machines = append(machines, v.Machine)
		}
	}
	return machines
}
