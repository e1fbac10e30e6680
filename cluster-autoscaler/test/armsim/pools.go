package armsim

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Pool describes an AKS VMs pool to add. Each size is a group, named POOL/SIZE.
type Pool struct {
	Name   string
	Sizes  []PoolSize
	Labels map[string]string
	// Taints are written KEY=VALUE:EFFECT or KEY:EFFECT.
	Taints []string
	Tags   map[string]string
	Spot   bool
	System bool
	// MaxPods defaults to 110 and OSDiskGB to 128.
	MaxPods  int
	OSDiskGB int
	// Autoscaled hands the first size to AKS's own autoscaler, in place of manual profiles.
	Autoscaled bool
}

// PoolSize is a manual scale profile. Its first Count VMs are already running.
type PoolSize struct {
	Size  string `json:"size"`
	Count int    `json:"count"`
}

type pool struct {
	name       string
	spot       bool
	autoscaled bool
	// settings are the pool's properties, its scale aside, as JSON values.
	settings object
	fleets   []*fleet
	etag     string
	failed   bool
	next     int
}

// AddPool creates a VMs pool.
func (s *Sim) AddPool(spec Pool) {
	defer s.lock()()
	if s.pool(spec.Name) != nil {
		panic("armsim: pool " + spec.Name + " exists")
	}
	p := &pool{name: spec.Name, spot: spec.Spot, autoscaled: spec.Autoscaled, etag: s.guid()}
	convert(poolSettings(spec, "VirtualMachines"), &p.settings)
	for _, size := range spec.Sizes {
		p.fleets = append(p.fleets, p.newFleet(s.mustSKU(size.Size)))
	}
	s.configure(p)
	for i, size := range spec.Sizes {
		s.populate(p.fleets[i], size.Count)
	}
	s.pools = append(s.pools, p)
}

// PoolSettings returns a pool's properties, its scale aside, to check that none was lost.
func (s *Sim) PoolSettings(name string) map[string]any {
	defer s.lock()()
	var settings map[string]any
	convert(s.pool(name).settings, &settings)
	return settings
}

// SetPoolLabel edits a pool's node labels as someone else would. An empty value removes one.
func (s *Sim) SetPoolLabel(name, key, value string) {
	defer s.lock()()
	p := s.pool(name)
	p.setEntry("nodeLabels", key, value)
	s.configure(p)
	p.etag = s.guid()
}

func poolSettings(spec Pool, kind string) object {
	settings := object{
		"type": kind, "mode": choose(spec.System, "System", "User"), "osType": "Linux", "osSKU": "Ubuntu",
		"maxPods": cmp.Or(spec.MaxPods, 110), "osDiskSizeGB": cmp.Or(spec.OSDiskGB, 128), "osDiskType": "Managed",
		"upgradeSettings": object{"maxSurge": "10%"},
	}
	if spec.Spot {
		settings["scaleSetPriority"], settings["scaleSetEvictionPolicy"] = "Spot", "Delete"
	}
	if len(spec.Labels) > 0 {
		settings["nodeLabels"] = spec.Labels
	}
	if len(spec.Taints) > 0 {
		settings["nodeTaints"] = spec.Taints
	}
	if len(spec.Tags) > 0 {
		settings["tags"] = spec.Tags
	}
	return settings
}

func (s *Sim) pool(name string) *pool {
	return find(s.pools, func(p *pool) string { return p.name }, name)
}

func (p *pool) newFleet(sku SKU) *fleet {
	return &fleet{id: p.name + "/" + sku.Name, sku: sku, spot: p.spot, pool: p}
}

func (p *pool) setEntry(setting, key, value string) {
	entries, _ := p.settings[setting].(object)
	if entries == nil {
		entries = object{}
		p.settings[setting] = entries
	}
	entries[key] = value
	if value == "" {
		delete(entries, key)
	}
}

// configure makes the pool's next VMs boot with its present settings.
func (s *Sim) configure(p *pool) {
	var settings struct {
		Mode                  string
		MaxPods, OSDiskSizeGB int
		NodeLabels, Tags      map[string]string
		NodeTaints            []string
	}
	convert(p.settings, &settings)
	for _, f := range p.fleets {
		f.kubelet = kubelet{
			aksPool: p.name, system: settings.Mode == "System", maxPods: settings.MaxPods, osDiskGB: cmp.Or(settings.OSDiskSizeGB, 128),
			labels: settings.NodeLabels, taints: settings.NodeTaints, tags: settings.Tags,
		}
	}
}

// convert copies between two shapes of one JSON value. What does not fit is left out.
func convert(from, to any) {
	data, _ := json.Marshal(from)
	_ = json.Unmarshal(data, to)
}

func (s *Sim) agentPoolDocument(name string, properties object) object {
	return object{
		"id": "/subscriptions/" + s.opts.Subscription + "/resourcegroups/" + s.opts.ClusterResourceGroup +
			"/providers/Microsoft.ContainerService/managedClusters/" + s.opts.ClusterName + "/agentPools/" + name,
		"name": name, "type": "Microsoft.ContainerService/managedClusters/agentPools", "properties": properties,
	}
}

func (s *Sim) poolDocument(r *request, p *pool) object {
	var manual, status []PoolSize
	for _, f := range p.fleets {
		manual = append(manual, PoolSize{f.sku.Name, f.capacity})
		if len(f.vms) > 0 {
			status = append(status, PoolSize{f.sku.Name, len(f.vms)})
		}
	}
	scale := object{"manual": manual}
	if p.autoscaled {
		scale = object{"autoscale": object{"size": manual[0].Size, "minCount": 0, "maxCount": 10}}
	}
	properties := maps.Clone(p.settings)
	properties["eTag"], properties["virtualMachinesProfile"] = p.etag, object{"scale": scale}
	properties["provisioningState"] = choose(s.busy(nil, p), "Updating", choose(p.failed, "Failed", "Succeeded"))
	if status != nil && !r.fault.NoPoolStatus {
		properties["virtualMachineNodesStatus"] = status
	}
	return s.agentPoolDocument(p.name, properties)
}

func (s *Sim) poolDocuments(r *request) []object {
	var docs []object
	for _, set := range s.sets {
		if set.AKSPool != "" {
			spec := Pool{Labels: set.Labels, Taints: set.Taints, Spot: set.Spot, MaxPods: set.MaxPods, OSDiskGB: set.OSDiskGB}
			properties := poolSettings(spec, "VirtualMachineScaleSets")
			properties["vmSize"], properties["count"], properties["provisioningState"] = set.Size, set.fleet.capacity, "Succeeded"
			properties["osType"] = choose(set.Windows, "Windows", "Linux")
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
	case s.busy(nil, p):
		return nil, &PoolBusy
	case match != "" && match != "*" && match != p.etag:
		return nil, &PreconditionFailed
	}
	return p, nil
}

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
	}
	changes, refusal := s.poolChanges(p, profile.Scale.Manual)
	if refusal != nil {
		return r.fail(*refusal)
	}

	for _, readOnly := range []string{"virtualMachinesProfile", "virtualMachineNodesStatus", "provisioningState", "eTag"} {
		delete(body.Properties, readOnly)
	}
	if !s.opts.Quirks.PoolKeepsOmitted {
		clear(p.settings)
	}
	maps.Copy(p.settings, body.Properties)
	for _, c := range changes {
		if !slices.Contains(p.fleets, c.fleet) {
			p.fleets = append(p.fleets, c.fleet)
		}
	}
	s.configure(p)
	op := s.begin(changes[0].fleet, false)
	for _, c := range changes {
		if c.to != len(c.fleet.counted()) {
			s.resize(op, PutPool, c)
		}
		c.fleet.capacity = c.to
	}
	p.etag = s.guid()
	return s.accepted(op, http.StatusOK, s.poolDocument(r, p))
}

// poolChanges gives every size its new count. A size that the request omits gets none.
func (s *Sim) poolChanges(p *pool, manual []PoolSize) ([]change, *Error) {
	var changes []change
	for _, f := range p.fleets {
		changes = append(changes, change{fleet: f})
	}
	for _, size := range manual {
		sku := s.sku(size.Size)
		if sku == nil || size.Count < 0 {
			refusal := invalid("The scale profile of " + size.Size + " is not valid.")
			return nil, &refusal
		}
		i := slices.IndexFunc(changes, func(c change) bool { return c.fleet.sku.Name == sku.Name })
		if i < 0 {
			i, changes = len(changes), append(changes, change{fleet: p.newFleet(*sku)})
		}
		changes[i].to += size.Count
	}
	return changes, s.admit(changes)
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
		for _, f := range p.fleets {
			if v := f.named(name); v != nil {
				vms = append(vms, v)
			}
		}
		if len(vms) == before && !s.opts.Quirks.IgnoreUnknownInstances {
			return r.fail(invalid("Machine " + name + " is not in the pool."))
		}
	}
	return s.accepted(s.beginDelete(p.fleets[0], DeleteMachines, vms, false), http.StatusAccepted, nil)
}
