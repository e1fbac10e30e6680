package azure

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/scaleset"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/vmspool"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

// FromDocuments builds node groups from the output of `az vmss list`, `az aks nodepool list`,
// `az vm list-skus`, `az vmss list-instances`, `az vm list` and `az vm list-usage`, or from ARM's own answers
// and those of the Retail Prices API.
// It needs no credential and no variable.
func FromDocuments(opts options.Cloud, docs []offline.Document) (nodeGroups []cloud.NodeGroup, warnings []string, err error) {
	cfg, err := config.ForDocuments(opts)
	if err != nil {
		return nil, nil, err
	}
	found := &offline.Contents{}
	for _, doc := range docs {
		if doc.Data, err = textfile.Clean(doc.Data); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", doc.Name, err)
		}
		if err := found.Read(doc); err != nil {
			return nil, nil, err
		}
	}
	if err := cmp.Or(checkKinds(found, cfg), cfg.LoadPrices(opts, found.Prices)); err != nil {
		return nil, nil, err
	}

	inv := inventoryOf(found, cfg)
	nodeGroups = inv.published
	for i, g := range inv.nodeGroups {
		nodeGroups[i].InstancesUnknown = nodeGroups[i].Target > 0 && len(g.state.instances) == 0
		nodeGroups[i].PowerUnknown = nodeGroups[i].Target > 0 && !slices.ContainsFunc(g.state.instances, func(vm instance) bool { return vm.Power != "" })
		if g.template.SizeErr != nil && len(found.SKUs)+len(cfg.FileSKUs) == 0 {
			inv.warn("no file lists VM sizes, so an empty node group cannot scale up: add the output of `az vm list-skus --location %s --resource-type virtualMachines -o json`", cmp.Or(inv.location(), "LOCATION"))
		}
	}
	if len(found.Usages) > 0 && !cfg.ChecksQuota {
		inv.warn("the usages are ignored without --azure-check-quota")
	}
	if len(nodeGroups) == 0 {
		inv.warn("no scale set or VMs pool is selected: pass --nodes or --node-group-auto-discovery, or tag them with min and max")
	}
	return nodeGroups, append(found.Warnings, inv.warnings...), nil
}

func checkKinds(found *offline.Contents, cfg *config.Config) error {
	const (
		listSets  = "`az vmss list --resource-group NODE_RESOURCE_GROUP -o json`"
		listPools = "`az aks nodepool list --resource-group RESOURCE_GROUP --cluster-name CLUSTER -o json`"
	)
	for _, d := range cfg.Specs {
		if d.VMSize == "" && len(found.ScaleSets) == 0 {
			return fmt.Errorf("--nodes names scale set %s, but no file lists scale sets: add the output of %s", d.ID, listSets)
		}
		if d.VMSize != "" && len(found.Pools) == 0 {
			return fmt.Errorf("--nodes names %s, but no file lists agent pools: add the output of %s", d.ID, listPools)
		}
	}
	if len(found.ScaleSets) == 0 && !slices.ContainsFunc(found.Pools, vmspool.IsVMsPool) {
		return fmt.Errorf("no file lists scale sets or VMs pools: add the output of %s or %s", listSets, listPools)
	}
	return nil
}

// inventoryOf takes the documents as the live provider takes its first refresh.
func inventoryOf(found *offline.Contents, cfg *config.Config) *inventory {
	// Which price is in effect depends on the day.
	now := time.Now()
	inv := new(newInventory(cfg, nil))
	inv.setList(inv.scaleSets, scaleset.Describe(found.ScaleSets), now)
	inv.setList(inv.pools, vmspool.Describe(found.Pools), now)
	inv.liveSKUs, inv.knowsCluster, inv.seenResourceGroup = sku.NewCatalog(found.SKUs), true, nodeResourceGroup(found)
	inv.skuList.succeed(now)
	if inv.quotas.read.succeed(now); cfg.ChecksQuota {
		inv.quotas.usages = arm.UsagesOf(found.Usages)
	}
	for _, vm := range found.VMs {
		inv.seenLocation = cmp.Or(inv.seenLocation, arm.RegionName(vm.Location))
	}
	for _, size := range slices.Concat(found.SKUs, cfg.FileSKUs) {
		inv.seenLocation = cmp.Or(inv.seenLocation, size.Location)
	}
	inv.syncNodeGroups(now)
	for _, r := range inv.resources {
		r.observeInstances(r.list.backend.InstancesAmong(r.doc, found.ScaleSetVMs, found.VMs), now, cfg)
	}
	inv.publish(now)
	return inv
}

// nodeResourceGroup takes the name from any scale set or VM. Without one, it is only known to exist.
func nodeResourceGroup(found *offline.Contents) (name string) {
	for _, set := range found.ScaleSets {
		name = cmp.Or(name, arm.ResourceGroupOf(lo.FromPtr(set.ID)))
	}
	for _, vm := range found.VMs {
		name = cmp.Or(name, arm.ResourceGroupOf(vm.ID))
	}
	return cmp.Or(name, "unknown")
}
