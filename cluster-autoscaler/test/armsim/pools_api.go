package armsim

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

func (s *Sim) agentPoolDocument(name string, properties object) object {
	return object{
		"id": "/subscriptions/" + s.opts.Subscription + "/resourcegroups/" + s.opts.ClusterResourceGroup +
			"/providers/Microsoft.ContainerService/managedClusters/" + s.opts.ClusterName + "/agentPools/" + name,
		"name": name, "type": "Microsoft.ContainerService/managedClusters/agentPools", "properties": properties,
	}
}

func (s *Sim) poolDocument(r *request, p *pool) object {
	var manual, status []PoolSize
	for _, g := range p.nodeGroups {
		manual = append(manual, PoolSize{g.sku.Name, g.capacity})
		if len(g.vms) > 0 {
			status = append(status, PoolSize{g.sku.Name, len(g.vms)})
		}
	}
	scale := object{"manual": manual}
	if p.autoscaled {
		// The stable API versions that are simulated do not show such a profile.
		scale = object{}
		if strings.HasSuffix(r.URL.Query().Get("api-version"), "-preview") {
			scale["autoscale"] = object{"size": manual[0].Size, "minCount": 0, "maxCount": 10}
		}
	}
	properties := maps.Clone(p.settings)
	properties["eTag"], properties["virtualMachinesProfile"] = p.etag, object{"scale": scale}
	if properties["provisioningState"] == nil {
		properties["provisioningState"] = choose(s.busy(nil, p), "Updating", choose(p.failed, "Failed", "Succeeded"))
	}
	if status != nil && !r.fault.NoPoolStatus {
		properties["virtualMachineNodesStatus"] = status
	}
	return s.agentPoolDocument(p.name, properties)
}

func (s *Sim) poolDocuments(r *request) []object {
	var docs []object
	for _, set := range s.sets {
		if set.AKSPool != "" {
			properties := object{"vmSize": set.Size, "count": set.nodeGroup.capacity, "provisioningState": "Succeeded"}
			maps.Copy(properties, set.pool)
			docs = append(docs, s.agentPoolDocument(set.AKSPool, properties))
		}
	}
	for _, p := range s.pools {
		docs = append(docs, s.poolDocument(r, p))
	}
	return docs
}

func (s *Sim) listPools(r *request) response {
	return page(s, r, s.poolDocuments(r), func(doc object) any { return doc })
}

func (s *Sim) getPool(r *request) response {
	for _, doc := range s.poolDocuments(r) {
		if name, _ := doc["name"].(string); strings.EqualFold(name, r.name) {
			return response{status: http.StatusOK, body: doc}
		}
	}
	return r.fail(NotFound)
}

// writablePool returns the pool that a write names, or why it is refused.
func (s *Sim) writablePool(r *request) (*pool, *Error) {
	p, match := s.pool(r.name), r.Header.Get("If-Match")
	switch {
	case p == nil:
		return nil, &NotFound
	case s.busy(nil, p), p.settings["provisioningState"] != nil:
		return nil, &PoolBusy
	case match != "" && match != "*" && match != p.etag:
		return nil, &PreconditionFailed
	}
	return p, nil
}

// keptIfOmitted is a pool's state, its type, and what only an empty value clears. Whether the rest outlives a PUT that
// leaves it out is not documented, so the Sim assumes the worse.
var keptIfOmitted = []string{"powerState", "orchestratorVersion", "nodeImageVersion", "type", "nodeLabels", "nodeTaints", "tags"}

func (s *Sim) putPool(r *request) response {
	p, refusal := s.writablePool(r)
	if refusal != nil {
		return r.fail(*refusal)
	}
	var body struct{ Properties object }
	if err := json.Unmarshal(r.body, &body); err != nil {
		return r.fail(invalid("The body is not JSON."))
	}
	var profile struct{ Scale struct{ Manual []PoolSize } }
	convert(body.Properties["virtualMachinesProfile"], &profile)
	switch {
	case len(profile.Scale.Manual) == 0:
		return r.fail(invalid("A VirtualMachines pool takes its whole virtualMachinesProfile.scale."))
	case p.settings["mode"] == "System" && body.Properties["mode"] != "System":
		return r.fail(invalid("The cluster must keep a System pool."))
	case body.Properties["nodeImageVersion"] != nil:
		// Setting it asks for a rollback. Whether the present version passes is not documented.
		return r.fail(invalid("The nodeImageVersion is not among the recently used versions."))
	}
	changes, refusal := s.poolChanges(p, profile.Scale.Manual)
	if refusal != nil {
		return r.fail(*refusal)
	}
	if refusal := s.admit(changes); refusal != nil && refusal.Code == lateQuotaCode {
		return s.failLate(r, p, changes, *refusal)
	} else if refusal != nil {
		return r.fail(*refusal)
	}

	for _, readOnly := range []string{"virtualMachinesProfile", "virtualMachineNodesStatus", "provisioningState", "eTag"} {
		delete(body.Properties, readOnly)
	}
	if !s.opts.Quirks.PoolKeepsOmitted {
		maps.DeleteFunc(p.settings, func(name string, _ any) bool { return !slices.Contains(keptIfOmitted, name) })
	}
	maps.Copy(p.settings, body.Properties)
	for _, c := range changes {
		if !slices.Contains(p.nodeGroups, c.nodeGroup) {
			p.nodeGroups = append(p.nodeGroups, c.nodeGroup)
		}
	}
	s.configure(p)
	op := s.begin(changes[0].nodeGroup, false)
	for _, c := range changes {
		if c.to != len(c.nodeGroup.counted()) {
			s.resize(op, PutPool, c)
		}
		c.nodeGroup.capacity = c.to
	}
	p.etag = s.guid()
	return s.accepted(op, http.StatusOK, s.poolDocument(r, p))
}

// poolChanges gives every size its new count. A size that the request omits gets none.
func (s *Sim) poolChanges(p *pool, manual []PoolSize) ([]change, *Error) {
	var changes []change
	for _, g := range p.nodeGroups {
		changes = append(changes, change{nodeGroup: g})
	}
	for _, size := range manual {
		sku := s.sku(size.Size)
		if sku == nil || size.Count < 0 {
			refusal := invalid("The scale profile of " + size.Size + " is not valid.")
			return nil, &refusal
		}
		i := slices.IndexFunc(changes, func(c change) bool { return c.nodeGroup.sku.Name == sku.Name })
		if i < 0 {
			i, changes = len(changes), append(changes, change{nodeGroup: p.newNodeGroup(*sku)})
		}
		changes[i].to += size.Count
	}
	return changes, nil
}

func (s *Sim) deleteMachines(r *request) response {
	p, refusal := s.writablePool(r)
	if refusal != nil {
		return r.fail(*refusal)
	}
	var body struct{ MachineNames []string }
	if err := json.Unmarshal(r.body, &body); err != nil || len(body.MachineNames) == 0 {
		return r.fail(invalid("Required parameter machineNames is missing."))
	}
	var vms []*vm
	for _, name := range body.MachineNames {
		before := len(vms)
		for _, g := range p.nodeGroups {
			if v := g.named(name); v != nil {
				vms = append(vms, v)
			}
		}
		if len(vms) == before && !s.opts.Quirks.IgnoreUnknownInstances {
			return r.fail(invalid("Machine " + name + " is not in the pool."))
		}
	}
	return s.accepted(s.beginDelete(p.nodeGroups[0], DeleteMachines, vms, false), http.StatusAccepted, nil)
}

// failLate accepts the counts of a PUT for which no VM will be created.
func (s *Sim) failLate(r *request, p *pool, changes []change, failure Error) response {
	op := s.begin(changes[0].nodeGroup, false)
	op.failure = &OperationFailure{Error: failure}
	for _, c := range changes {
		c.nodeGroup.capacity = c.to
	}
	p.etag = s.guid()
	return s.accepted(op, http.StatusOK, s.poolDocument(r, p))
}

// getResourceGroup answers for the node resource group, whose tags name its AKS cluster.
func (s *Sim) getResourceGroup(*request) response {
	return response{status: http.StatusOK, body: object{
		"name": s.opts.ResourceGroup, "location": s.opts.Location,
		"tags": object{"aks-managed-cluster-name": s.opts.ClusterName, "aks-managed-cluster-rg": s.opts.ClusterResourceGroup},
	}}
}
