package armsim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// ScaleSet describes a scale set to add. Its first Capacity VMs are already running.
type ScaleSet struct {
	Name     string
	Size     string
	Capacity int
	// Mix replaces Size in a Flexible set whose VMs take these sizes in turn.
	Mix []string
	// Zones are numbers, such as "1".
	Zones    []string
	Tags     map[string]string
	Flexible bool
	Spot     bool
	// Deallocate keeps evicted Spot VMs instead of deleting them.
	Deallocate    bool
	Windows       bool
	DedicatedHost bool
	// Overprovision adds a spare VM to each increase, which vanishes when the operation ends.
	Overprovision bool
	// OSDiskGB defaults to 128.
	OSDiskGB int
	// EphemeralOSDisk is where a local OS disk lives: "CacheDisk", "ResourceDisk" or "NvmeDisk".
	EphemeralOSDisk string

	// AKSPool makes it the scale set of that AKS agent pool, with AKS's labels and reservations.
	AKSPool string
	// Labels, Taints (KEY=VALUE:EFFECT) and MaxPods (default 110) go to the kubelet. ARM shows
	// them only on an AKSPool.
	Labels  map[string]string
	Taints  []string
	MaxPods int
	// PoolProperties are laid over those of the AKSPool, such as "scaleDownMode": "Deallocate".
	PoolProperties map[string]any
}

type scaleSet struct {
	ScaleSet
	nodeGroup *nodeGroup
	etag      int
	history   []revision
	uniqueID  string
	// pool holds the properties of its AKSPool.
	pool object
}

// revision is what reads show from some time on.
type revision struct {
	at             time.Time
	capacity, etag int
}

// AddScaleSet creates a scale set.
func (s *Sim) AddScaleSet(spec ScaleSet) {
	defer s.lock()()
	if s.set(spec.Name) != nil {
		panic("armsim: scale set " + spec.Name + " exists")
	}
	spec.OSDiskGB = cmp.Or(spec.OSDiskGB, 128)
	tags := map[string]string{}
	maps.Copy(tags, spec.Tags)
	s.scaleSetsAdded++
	uniqueID := fmt.Sprintf("bbbbbbbb-0000-4000-8000-%012x", s.scaleSetsAdded)
	set := &scaleSet{ScaleSet: spec, etag: 1, history: []revision{{capacity: spec.Capacity, etag: 1}}, uniqueID: uniqueID}
	size := spec.Size
	if len(spec.Mix) > 0 {
		set.Size, size = "Mix", spec.Mix[0]
	}
	set.nodeGroup = &nodeGroup{id: spec.Name, sku: s.mustSKU(size), spot: spec.Spot, zones: spec.Zones, set: set, kubelet: kubelet{
		aksPool: spec.AKSPool, windows: spec.Windows, maxPods: spec.MaxPods, osDiskGB: spec.OSDiskGB, osDiskOn: spec.EphemeralOSDisk,
		labels: spec.Labels, taints: spec.Taints, tags: tags,
	}}
	if spec.AKSPool != "" {
		set.pool = poolSettings(Pool{Labels: spec.Labels, Taints: spec.Taints, Spot: spec.Spot, MaxPods: spec.MaxPods, OSDiskGB: spec.OSDiskGB}, "VirtualMachineScaleSets")
		if spec.Windows {
			set.pool["osType"], set.pool["osSKU"] = "Windows", "Windows2022"
		}
		maps.Copy(set.pool, spec.PoolProperties)
		convert(set.pool, &set.nodeGroup.kubelet.pool)
		tags["aks-managed-poolName"], tags["aks-managed-kubeletIdentityClientID"] = spec.AKSPool, KubeletIdentity
		tags["aks-managed-orchestrator"] = "Kubernetes:" + set.nodeGroup.kubelet.pool.OrchestratorVersion
	}
	s.populate(set.nodeGroup, spec.Capacity)
	s.sets = append(s.sets, set)
}

// Remove takes away the scale set or pool of that name, with its VMs.
func (s *Sim) Remove(name string) {
	defer s.lock()()
	s.sets = slices.DeleteFunc(s.sets, func(set *scaleSet) bool { return strings.EqualFold(set.Name, name) })
	s.pools = slices.DeleteFunc(s.pools, func(p *pool) bool { return strings.EqualFold(p.name, name) })
}

// SetTag sets a tag of a scale set or pool as someone else would, which moves its ETag. An
// empty value removes the tag.
func (s *Sim) SetTag(name, key, value string) {
	defer s.lock()()
	if p := s.pool(name); p != nil {
		p.setEntry("tags", key, value)
		s.configure(p)
		p.etag = s.guid()
		return
	}
	g := s.mustNodeGroup(name)
	g.kubelet.tags = maps.Clone(g.kubelet.tags)
	g.kubelet.tags[key] = value
	if value == "" {
		delete(g.kubelet.tags, key)
	}
	s.changed(g, true)
}

func (s *Sim) set(name string) *scaleSet {
	return find(s.sets, func(set *scaleSet) string { return set.Name }, name)
}

// visible returns the revision that a read shows, which may be stale.
func (s *Sim) visible(set *scaleSet) revision {
	for len(set.history) > 1 && s.now.Sub(set.history[1].at) >= s.opts.Timing.Stale {
		set.history = set.history[1:]
	}
	return set.history[0]
}
