package azure

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

// Document is a file of JSON that az printed or ARM answered.
type Document struct {
	Name string
	Data []byte
}

// findings are the contents of some documents, by kind.
type findings struct {
	sets      []*scaleSet
	pools     []*agentPool
	instances []*arm.VM
	vms       []*arm.VM
	skus      []sku.SKU
	warnings  []string
}

// FromDocuments builds groups from the output of `az vmss list`, `az aks nodepool list`,
// `az vm list-skus`, `az vmss list-instances` and `az vm list`, or from ARM's own answers.
// It needs no credential and no variable. If opts select no group, it takes all that have the
// tags min and max.
func FromDocuments(opts options.Cloud, docs []Document) (groups []cloud.NodeGroup, warnings []string, err error) {
	cfg := &Config{flexible: true, vmsPools: true, predictLabels: true}
	if err := cfg.loadGroups(opts); err != nil {
		return nil, nil, err
	}
	if len(cfg.declared) == 0 && cfg.discovery == nil {
		cfg.discovery = &discovery{everyBounded: true}
	}
	var found findings
	for _, doc := range docs {
		if doc.Data, err = textfile.Clean(doc.Data); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", doc.Name, err)
		}
		if err := found.read(doc); err != nil {
			return nil, nil, err
		}
	}
	if err := found.checkKinds(cfg); err != nil {
		return nil, nil, err
	}

	inv := found.inventory(cfg)
	groups = inv.published
	for i, g := range inv.groups {
		groups[i].InstancesUnknown = groups[i].Target > 0 && len(g.fleet.members) == 0
		if g.template.SizeErr != nil && len(found.skus)+len(cfg.fileSKUs) == 0 {
			inv.warn("no file lists VM sizes, so an empty group cannot grow: add the output of `az vm list-skus --location %s --resource-type virtualMachines -o json`", cmp.Or(inv.location(), "LOCATION"))
		}
	}
	if len(groups) == 0 {
		inv.warn("no scale set or VMs pool is selected: pass --nodes or --node-group-auto-discovery, or tag them with min and max")
	}
	return groups, append(found.warnings, inv.warnings...), nil
}

func (found *findings) checkKinds(cfg *Config) error {
	const (
		listSets  = "`az vmss list --resource-group NODE_RESOURCE_GROUP -o json`"
		listPools = "`az aks nodepool list --resource-group RESOURCE_GROUP --cluster-name CLUSTER -o json`"
	)
	for _, d := range cfg.declared {
		if d.size == "" && len(found.sets) == 0 {
			return fmt.Errorf("--nodes names scale set %s, but no file lists scale sets: add the output of %s", d.id, listSets)
		}
		if d.size != "" && len(found.pools) == 0 {
			return fmt.Errorf("--nodes names %s, but no file lists agent pools: add the output of %s", d.id, listPools)
		}
	}
	if len(found.sets) == 0 && !slices.ContainsFunc(found.pools, isVMsPool) {
		return fmt.Errorf("no file lists scale sets or VMs pools: add the output of %s or %s", listSets, listPools)
	}
	return nil
}

// inventory takes the findings as the live provider takes its first refresh.
func (found *findings) inventory(cfg *Config) *inventory {
	now := time.Unix(1, 0)
	inv := new(newInventory(cfg))
	inv.takeSets(found.sets)
	inv.takePools(found.pools)
	inv.liveSKUs = sku.NewCatalog(found.skus)
	inv.setList.succeed(now)
	inv.poolList.succeed(now)
	for _, vm := range found.vms {
		inv.seenLocation = cmp.Or(inv.seenLocation, arm.RegionName(vm.Location))
	}
	for _, size := range slices.Concat(found.skus, cfg.fileSKUs) {
		inv.seenLocation = cmp.Or(inv.seenLocation, size.Location)
	}
	inv.regroup(now)
	for _, r := range inv.resources {
		r.observeMembers(found.membersOf(r), now, cfg)
	}
	inv.publish(now, now)
	return inv
}

func (found *findings) membersOf(r *armResource) (members []member) {
	setID := lo.FromPtr(lo.FromPtr(r.set).ID)
	for _, vm := range found.instances {
		if setID != "" && arm.HasPrefixFold(vm.ID, setID+"/") {
			members = append(members, uniformMember(r.set, vm))
		}
	}
	for _, vm := range found.vms {
		if r.isPool || setID != "" && strings.EqualFold(lo.FromPtr(vm.Properties.VirtualMachineScaleSet).ID, setID) {
			members = append(members, vmMember(vm))
		}
	}
	return members
}

// read takes every JSON value of a clean text: lists, pages and single resources.
func (found *findings) read(doc Document) error {
	// A command with nothing to list prints [].
	if len(bytes.TrimSpace(doc.Data)) == 0 {
		return fmt.Errorf("%s is empty: check that the command that wrote it succeeded", doc.Name)
	}
	decoder := json.NewDecoder(bytes.NewReader(doc.Data))
	decoder.UseNumber()
	var entries []*armcompute.ResourceSKU
	count, skipped := 0, 0
	for {
		var raw any
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return jsonError(doc.Name, doc.Data, err)
		}
		top, _ := objectOf(raw)
		if _, ours := top["skus"]; ours {
			skus, err := parseSKUFile(doc.Name, raw)
			if err != nil {
				return err
			}
			found.skus = append(found.skus, skus...)
			continue
		}
		items, isList := raw.([]any)
		if page, isPage := top["value"].([]any); isPage {
			items = page
		} else if !isList {
			items = []any{raw}
		}
		for _, item := range items {
			count++
			o, _ := objectOf(item)
			into := found.place(o, &entries)
			if into == nil {
				skipped++
				continue
			}
			if err := decode(item, reflect.ValueOf(into).Elem(), ""); err != nil {
				return fmt.Errorf("%s, entry %d: %w", doc.Name, count, err)
			}
			if o["name"] == nil || o["name"] == "" {
				return fmt.Errorf("%s, entry %d: name is missing", doc.Name, count)
			}
		}
	}
	found.skus = append(found.skus, sku.FromResourceSKUs(entries)...)
	if skipped > 0 {
		found.warnings = append(found.warnings, fmt.Sprintf("%s: skipped %d of %d entries, which are not scale sets, agent pools, VMs or SKUs", doc.Name, skipped, count))
	}
	return nil
}

// place adds an empty model of the object's kind and returns it, or returns nil for another kind.
func (found *findings) place(o object, skus *[]*armcompute.ResourceSKU) any {
	// The ID says more than "type", which az overwrites in agent pools.
	kind := o.text("type")
	if _, path, ok := strings.Cut(o.text("id"), "/providers/"); ok {
		segments := strings.Split(path, "/")
		kind = segments[0]
		for i := 1; i < len(segments); i += 2 {
			kind += "/" + segments[i]
		}
	}
	switch {
	case o["resourcetype"] != nil:
		return appendNew(skus)
	case kind == "microsoft.compute/virtualmachinescalesets":
		return appendNew(&found.sets)
	case kind == "microsoft.compute/virtualmachinescalesets/virtualmachines":
		return appendNew(&found.instances)
	case kind == "microsoft.compute/virtualmachines":
		return appendNew(&found.vms)
	case kind == "microsoft.containerservice/managedclusters/agentpools":
		return appendNew(&found.pools)
	}
	return nil
}

func appendNew[T any](list *[]*T) *T {
	*list = append(*list, new(T))
	return (*list)[len(*list)-1]
}
