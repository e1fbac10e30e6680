package azure

import (
	"cmp"
	"context"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

// Access is the result of trying one read permission.
type Access struct {
	// Action is the permission, as a role definition names it.
	Action string
	// Scope is where the role must be assigned.
	Scope string
	// Optional permissions only make templates or scale-ups more exact.
	Optional bool
	// Err is nil if the read worked. Its class is Forbidden if the permission is missing.
	Err *cloud.Error
}

// CheckAccess tries each read that the configured node groups need. Writes cannot be tried.
func (p *Provider) CheckAccess(ctx context.Context) []Access {
	// A refresh finds the node groups. Its faults show up again below, one by one.
	_ = p.RefreshFully(ctx)
	ctx, cancel := context.WithTimeout(ctx, skuTimeout)
	defer cancel()

	docs := map[cloud.Kind]*backend.Resource{}
	var sets, pools, wantsPools bool
	var location string
	p.locked(func() {
		sets, pools, wantsPools, location = p.needsScaleSets(), p.manages(p.pools), p.wantsPools(), p.location()
		for _, r := range p.managed() {
			if r.found() {
				docs[r.doc.Model.Kind] = r.doc
			}
		}
	})
	uniform, flexible := docs[cloud.UniformScaleSet], docs[cloud.FlexibleScaleSet]

	var results []Access
	nodes := "resource group " + p.cfg.ResourceGroup
	if sets {
		listed, err := p.scaleSets.backend.List(ctx)
		if err == nil && len(listed) == 0 && cmp.Or(uniform, flexible) != nil {
			err = arm.Errorf(cloud.Forbidden, "Azure lists no scale set, although there are some")
		}
		results = append(results, Access{Action: "Microsoft.Compute/virtualMachineScaleSets/read", Scope: nodes, Err: err})
	}
	if uniform != nil {
		_, err := p.scaleSets.backend.Instances(ctx, uniform)
		results = append(results, Access{Action: "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read", Scope: nodes, Err: err})
	}
	if flexible != nil || pools {
		_, err := lo.Ternary(flexible != nil, p.scaleSets, p.pools).backend.Instances(ctx, flexible)
		results = append(results, Access{Action: "Microsoft.Compute/virtualMachines/read", Scope: nodes, Err: err})
	}
	if pools || wantsPools {
		_, err := p.pools.backend.List(ctx)
		results = append(results, Access{Action: "Microsoft.ContainerService/managedClusters/agentPools/read", Scope: "AKS cluster " + p.client.Cluster().Name, Optional: !p.cfg.VMsPools, Err: err})
	}
	if location != "" {
		_, err := sku.List(ctx, p.client, location)
		results = append(results, Access{Action: "Microsoft.Compute/skus/read", Scope: "the subscription", Optional: len(p.cfg.FileSKUs) > 0, Err: err})
	}
	if location != "" && p.cfg.ChecksQuota {
		_, err := p.client.Usages(ctx, location)
		results = append(results, Access{Action: usagesAction, Scope: "the subscription", Optional: true, Err: err})
	}
	return results
}
