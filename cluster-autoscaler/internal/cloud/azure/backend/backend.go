// Package backend makes scale sets and AKS VMs pools look alike to the provider.
package backend

import (
	"context"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
)

// Backend reads and writes one kind of Azure resource. It keeps no state and makes each call as it
// is told: the provider above it decides what is safe to write.
type Backend interface {
	List(ctx context.Context) ([]*Resource, *cloud.Error)
	// Get reads one resource. Before a write it may spend a second call to get an answer.
	Get(ctx context.Context, name string, beforeWrite bool) (*Resource, *cloud.Error)
	// Instances lists the VMs of r, and those of other resources if r.SharedInstanceList is set.
	Instances(ctx context.Context, r *Resource) ([]Instance, *cloud.Error)
	// InstancesAmong is Instances on lists from files, which may cover other resources. r may be nil.
	InstancesAmong(r *Resource, scaleSetVMs, vms []*arm.VM) []Instance
	// Resize sets the count of every lower-case VM size. The counts are absolute.
	Resize(ctx context.Context, r *Resource, counts map[string]int, ifMatch *string) (*arm.Operation, *cloud.Error)
	Delete(ctx context.Context, r *Resource, names []*string, force bool) (*arm.Operation, *cloud.Error)
	// Model completes r.Model for one node group. agentPools are by lower-case name.
	Model(r *Resource, vmSize, location string, agentPools map[string]*Resource) nodetemplate.Model
}

// Resource is a scale set or an agent pool as one read showed it. It is never modified.
type Resource struct {
	Name, ETag string
	// Document is the SDK's own model, from which the backend builds a write.
	Document any
	Model    nodetemplate.Model
	// VMSizes has one entry for each node group. A scale set is a single one, whose entry is "".
	VMSizes []string
	// Requested and Existing count the VMs that are asked for and that a status reports, by
	// lower-case entry of VMSizes.
	Requested, Existing map[string]int
	// ExactCount is true if Requested drops when a VM is deleted. Existing is then not needed.
	ExactCount bool
	// Unsupported says why the resource cannot be managed as it is configured.
	Unsupported *cloud.Error

	// Succeeded is true if the last operation has ended well.
	Succeeded bool
	// Exclusive is true if Azure runs one operation on it at a time, and Busy while it runs one.
	Exclusive, Busy bool
	// EvictsInPlace is true if an eviction leaves the count alone, so that only a list shows it.
	EvictsInPlace                      bool
	SharedInstanceList, CanForceDelete bool
}
