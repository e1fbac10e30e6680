package armsim

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

func (v *vm) resourceID(computePath string) string {
	if v.nodeGroup.uniform() {
		return computePath + "/virtualMachineScaleSets/" + v.nodeGroup.id + "/virtualMachines/" + v.Name
	}
	return computePath + "/virtualMachines/" + v.Name
}

func (s *Sim) computePath(resourceGroup string) string {
	return "/subscriptions/" + s.opts.Subscription + "/resourceGroups/" + resourceGroup + "/providers/Microsoft.Compute"
}

// spelledPath is the compute path as this answer spells it.
func (s *Sim) spelledPath() string {
	if s.opts.Quirks.VaryCase && len(s.calls)%2 == 0 {
		return strings.Replace(s.computePath(strings.ToUpper(s.opts.ResourceGroup)), "resourceGroups", "resourcegroups", 1)
	}
	return s.computePath(s.opts.ResourceGroup)
}

// listed returns the VMs that a list shows by now.
func (s *Sim) listed(g *nodeGroup) []*vm {
	return slices.DeleteFunc(slices.Clone(g.vms), func(v *vm) bool {
		return !v.initial && s.now.Sub(v.Created) < s.opts.Timing.Stale
	})
}

func (v *vm) provisioningState() string {
	switch {
	case v.Deleting:
		return "Deleting"
	case v.Deallocating || v.Starting:
		return "Updating"
	case v.Failed:
		return "Failed"
	case v.Booted || v.Deallocated:
		return "Succeeded"
	}
	return "Creating"
}

func (s *Sim) vmDocument(v *vm, withView bool) object {
	g, path, state := v.nodeGroup, s.spelledPath(), v.provisioningState()
	properties := object{
		"vmId": v.VMID, "provisioningState": state, "timeCreated": v.Created.UTC().Format(time.RFC3339Nano),
		"hardwareProfile": object{"vmSize": v.Size}, "osProfile": object{"computerName": v.Hostname},
	}
	doc := object{"id": v.resourceID(path), "name": v.Name, "location": s.opts.Location, "properties": properties}
	if v.zone != "" {
		doc["zones"] = []string{v.zone}
	}
	switch {
	case g.uniform():
		doc["name"], doc["instanceId"] = g.id+"_"+v.Name, v.Name
		if v.Deleting && s.opts.Quirks.BlankDeletingIDs {
			doc["id"] = ""
		}
	case g.set != nil:
		properties["virtualMachineScaleSet"] = object{"id": path + "/virtualMachineScaleSets/" + g.id}
	default:
		doc["tags"] = object{"aks-managed-poolName": g.pool.name, "aks-managed-agentpool-type": "VirtualMachines", "aks-managed-kubeletIdentityClientID": KubeletIdentity}
	}
	if withView {
		properties["instanceView"] = v.instanceView(state)
	}
	return doc
}

func (v *vm) instanceView(state string) object {
	view := object{}
	status := object{"code": "ProvisioningState/" + strings.ToLower(state), "level": "Info"}
	if state == "Failed" {
		status = object{"code": "ProvisioningState/failed/" + v.failure.Code, "level": "Error", "message": v.failure.Message}
		if v.failure.Code == ExtensionFailed.Code {
			view["extensions"] = []object{{"name": "vmssCSE", "statuses": []object{status}}}
		}
	}
	statuses := []object{status}
	switch {
	case v.Deallocating || v.Starting:
		statuses = append(statuses, object{"code": choose(v.Starting, "PowerState/starting", "PowerState/deallocating")})
	case v.Deallocated:
		statuses = append(statuses, object{"code": "PowerState/deallocated"})
	case v.Booted, v.Failed && v.failure.leavesPowerOn():
		statuses = append(statuses, object{"code": "PowerState/running"})
	case state == "Creating":
		statuses = append(statuses, object{"code": "PowerState/stopped"})
	}
	view["statuses"] = statuses
	return view
}

func (s *Sim) listInstances(r *request) response {
	set := s.set(r.name)
	if set == nil {
		return r.fail(Error{Status: http.StatusNotFound, Code: "ParentResourceNotFound", Message: "The scale set was not found."})
	}
	if set.Flexible {
		return r.fail(invalid("This list does not serve scale sets in Flexible orchestration mode."))
	}
	withView := r.URL.Query().Get("$expand") == "instanceView"
	return page(s, r, s.listed(set.nodeGroup), func(v *vm) any { return s.vmDocument(v, withView) })
}

func (s *Sim) listVMs(r *request) response {
	filter, withView := strings.ToLower(r.URL.Query().Get("$filter")), r.URL.Query().Get("$expand") == "instanceView"
	if withView && filter == "" {
		return r.fail(invalid("Expanding the instance view takes a filter on the scale set."))
	}
	var vms []*vm
	for _, g := range s.nodeGroups() {
		wanted := "'virtualMachineScaleSet/id' eq '" + s.computePath(s.opts.ResourceGroup) + "/virtualMachineScaleSets/" + g.id + "'"
		if !g.uniform() && (filter == "" || strings.EqualFold(filter, wanted)) {
			vms = append(vms, s.listed(g)...)
		}
	}
	return page(s, r, vms, func(v *vm) any { return s.vmDocument(v, withView) })
}

func (s *Sim) deleteVM(r *request) response {
	for _, g := range s.nodeGroups() {
		if v := g.named(r.name); v != nil && !g.uniform() {
			force := r.URL.Query().Get("forceDeletion") == "true"
			return s.accepted(s.beginDelete(g, DeleteVM, []*vm{v}, force), http.StatusAccepted, nil)
		}
	}
	return response{status: http.StatusNoContent}
}

func (s *Sim) getInstanceView(r *request) response {
	for _, g := range s.nodeGroups() {
		if v := g.named(r.name); v != nil && !g.uniform() {
			return response{status: http.StatusOK, body: v.instanceView(v.provisioningState())}
		}
	}
	return r.fail(NotFound)
}
