package armsim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
)

func quoted(etag int) string { return fmt.Sprintf(`"%d"`, etag) }

func (s *Sim) setDocument(set *scaleSet, rev revision) object {
	disk := object{"diskSizeGB": set.OSDiskGB, "createOption": "FromImage", "managedDisk": object{"storageAccountType": "Premium_LRS"}}
	if set.EphemeralOSDisk != "" {
		disk["diffDiskSettings"] = object{"option": "Local", "placement": set.EphemeralOSDisk}
	}
	profile := object{
		"osProfile":      object{"computerNamePrefix": set.Name, choose(set.Windows, "windowsConfiguration", "linuxConfiguration"): object{}},
		"storageProfile": object{"osDisk": disk},
	}
	if set.Spot {
		profile["priority"], profile["evictionPolicy"] = "Spot", choose(set.Deallocate, "Deallocate", "Delete")
	}
	properties := object{
		"orchestrationMode": choose(set.Flexible, "Flexible", "Uniform"), "overprovision": set.Overprovision,
		"provisioningState": choose(s.busy(set, nil), "Updating", "Succeeded"), "virtualMachineProfile": profile, "uniqueId": set.uniqueID,
	}
	if len(set.Mix) > 0 {
		var sizes []object
		for _, name := range set.Mix {
			sizes = append(sizes, object{"name": name})
		}
		properties["skuProfile"] = object{"vmSizes": sizes, "allocationStrategy": "LowestPrice"}
	}
	if set.DedicatedHost {
		properties["hostGroup"] = object{"id": s.spelledPath() + "/hostGroups/hosts"}
	}
	doc := object{
		"id": s.spelledPath() + "/virtualMachineScaleSets/" + set.Name, "name": set.Name, "location": s.opts.Location,
		"type": "Microsoft.Compute/virtualMachineScaleSets", "etag": quoted(rev.etag), "tags": set.nodeGroup.kubelet.tags,
		"sku": object{"name": set.Size, "tier": "Standard", "capacity": rev.capacity}, "properties": properties,
	}
	if s.opts.Quirks.NoETags {
		delete(doc, "etag")
	}
	if len(set.Zones) > 0 {
		doc["zones"] = set.Zones
	}
	return doc
}

func (s *Sim) listScaleSets(r *request) response {
	return page(s, r, s.sets, func(set *scaleSet) any { return s.setDocument(set, s.visible(set)) })
}

func (s *Sim) getScaleSet(r *request) response {
	set := s.set(r.name)
	if set == nil {
		return r.fail(NotFound)
	}
	rev := s.visible(set)
	return response{status: http.StatusOK, header: http.Header{"Etag": {quoted(rev.etag)}}, body: s.setDocument(set, rev)}
}

func (s *Sim) putScaleSet(r *request) response {
	var body struct {
		Location string
		SKU      struct {
			Name     string
			Capacity *int
		}
		Tags       map[string]string
		Properties struct{ SKUProfile any }
	}
	if err := json.Unmarshal(r.body, &body); err != nil {
		return r.fail(invalid("The body is not JSON."))
	}
	set, match := s.set(r.name), r.Header.Get("If-Match")
	switch {
	case set == nil && match != "":
		return r.fail(PreconditionFailed)
	case set == nil:
		// Creating a set takes a machine profile, which no client of the Sim sends.
		return r.fail(choose(r.Method == http.MethodPut, invalid("Required parameter virtualMachineProfile is missing."), NotFound))
	case match != "" && match != "*" && match != quoted(set.etag):
		return r.fail(PreconditionFailed)
	case r.Method == http.MethodPut && body.Location == "":
		return r.fail(Error{Status: http.StatusBadRequest, Code: "LocationRequired", Message: "The location property is required."})
	case body.SKU.Capacity != nil && *body.SKU.Capacity < 0:
		return r.fail(invalid("The capacity must not be negative."))
	case body.SKU.Name == "Mix" && r.Method == http.MethodPut && body.Properties.SKUProfile == nil:
		return r.fail(invalid("A scale set whose size is Mix needs a skuProfile."))
	case body.SKU.Name != "" && !strings.EqualFold(body.SKU.Name, set.Size):
		return r.fail(invalid("The simulator does not change the size of a scale set."))
	}
	c := change{set.nodeGroup, set.nodeGroup.capacity}
	if body.SKU.Capacity != nil {
		c.to = *body.SKU.Capacity
	}
	if refusal := s.admit([]change{c}); refusal != nil {
		return r.fail(*refusal)
	}
	differs := c.to != set.nodeGroup.capacity || body.Tags != nil && !maps.Equal(body.Tags, set.nodeGroup.kubelet.tags)
	if body.Tags != nil {
		set.nodeGroup.kubelet.tags = body.Tags
	}
	if s.opts.Quirks.ResizePreempts {
		s.preempt(set)
	}
	op := s.begin(set.nodeGroup, false)
	s.resize(op, PutScaleSet, c)
	s.changed(set.nodeGroup, differs)
	return s.accepted(op, http.StatusOK, s.setDocument(set, revision{capacity: c.to, etag: set.etag}))
}

// namedInstances returns the scale set and the VMs that a request names, or why it is refused.
func (s *Sim) namedInstances(r *request) (set *scaleSet, vms []*vm, _ *Error) {
	if set = s.set(r.name); set == nil {
		return nil, nil, &NotFound
	}
	var body struct{ InstanceIDs []string }
	if err := json.Unmarshal(r.body, &body); err != nil || len(body.InstanceIDs) == 0 {
		return nil, nil, new(invalid("Required parameter instanceIds is missing."))
	}
	for _, id := range body.InstanceIDs {
		if v := set.nodeGroup.named(id); v != nil {
			vms = append(vms, v)
		} else if !s.opts.Quirks.IgnoreUnknownInstances {
			return nil, nil, new(invalid("The provided instanceId " + id + " is not an active Virtual Machine Scale Set VM instanceId."))
		}
	}
	return set, vms, nil
}

func (s *Sim) deleteInstances(r *request) response {
	set, vms, refusal := s.namedInstances(r)
	if refusal != nil {
		return r.fail(*refusal)
	}
	query := r.URL.Query()
	force := query.Get("forceDeletion") == "true"
	if query.Has("forceDeletion") && query.Get("api-version") < "2020-06-01" {
		return r.fail(invalid("Parameter forceDeletion is not supported in this api-version."))
	}
	if force && (set.DedicatedHost || set.nodeGroup.sku.Isolated) {
		return r.fail(ForceDeleteRefused)
	}
	return s.accepted(s.beginDelete(set.nodeGroup, DeleteInstances, vms, force), http.StatusAccepted, nil)
}
