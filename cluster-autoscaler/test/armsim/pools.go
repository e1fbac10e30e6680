package armsim

import (
	"cmp"
	"encoding/json"
	"maps"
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
	// Properties are laid over the pool's, such as "osSKU": "AzureLinux".
	Properties map[string]any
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
	settings   object
	nodeGroups []*nodeGroup
	etag       string
	failed     bool
	next       int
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
		p.nodeGroups = append(p.nodeGroups, p.newNodeGroup(s.mustSKU(size.Size)))
	}
	s.configure(p)
	for i, size := range spec.Sizes {
		s.populate(p.nodeGroups[i], size.Count)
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
		"upgradeSettings": object{"maxSurge": "10%"}, "powerState": object{"code": "Running"},
		"orchestratorVersion": "1.37.2", "nodeImageVersion": "AKSUbuntu-2404gen2containerd-202612.01.0",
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
	maps.Copy(settings, spec.Properties)
	return settings
}

func (s *Sim) pool(name string) *pool {
	return find(s.pools, func(p *pool) string { return p.name }, name)
}

func (p *pool) newNodeGroup(sku SKU) *nodeGroup {
	return &nodeGroup{id: p.name + "/" + sku.Name, sku: sku, spot: p.spot, pool: p}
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
	for _, g := range p.nodeGroups {
		g.kubelet = kubelet{
			aksPool: p.name, system: settings.Mode == "System", maxPods: settings.MaxPods, osDiskGB: cmp.Or(settings.OSDiskSizeGB, 128),
			labels: settings.NodeLabels, taints: settings.NodeTaints, tags: settings.Tags,
		}
		convert(p.settings, &g.kubelet.pool)
	}
}

// convert copies between two shapes of one JSON value. What does not fit is left out.
func convert(from, to any) {
	data, _ := json.Marshal(from)
	_ = json.Unmarshal(data, to)
}
