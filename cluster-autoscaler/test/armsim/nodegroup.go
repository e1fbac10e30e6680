package armsim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// nodeGroup is a set of like VMs with a goal: a scale set, or one size of a pool.
type nodeGroup struct {
	id       string
	sku      SKU
	spot     bool
	zones    []string
	kubelet  kubelet
	capacity int
	vms      []*vm
	// Exactly one of set and pool is not nil.
	set  *scaleSet
	pool *pool
	next int
}

type vm struct {
	Machine
	nodeGroup *nodeGroup
	zone      string
	// doomed VMs belong to an operation that will fail, and never boot.
	doomed  bool
	failure *Error
	// uncounted VMs no longer count towards the node group's capacity.
	uncounted bool
	// initial VMs were there before the simulation began, so no read is stale about them.
	initial bool
	// surge VMs are those that an upgrade has added.
	surge bool
}

// change is a new capacity for a node group.
type change struct {
	nodeGroup *nodeGroup
	to        int
}

func (s *Sim) nodeGroups() []*nodeGroup {
	var all []*nodeGroup
	for _, set := range s.sets {
		all = append(all, set.nodeGroup)
	}
	for _, p := range s.pools {
		all = append(all, p.nodeGroups...)
	}
	return all
}

func (s *Sim) mustNodeGroup(group string) *nodeGroup {
	g := find(s.nodeGroups(), func(g *nodeGroup) string { return g.id }, group)
	if g == nil {
		panic("armsim: no group " + group)
	}
	return g
}

func (s *Sim) mustSKU(name string) SKU {
	sku := s.sku(name)
	if sku == nil {
		panic("armsim: no size " + name + "; add it with AddSKU")
	}
	return *sku
}

func (g *nodeGroup) counted() []*vm {
	return slices.DeleteFunc(slices.Clone(g.vms), func(v *vm) bool { return v.uncounted })
}

func (g *nodeGroup) uniform() bool { return g.set != nil && !g.set.Flexible }

func (g *nodeGroup) named(name string) *vm {
	return find(g.vms, func(v *vm) string { return v.Name }, name)
}

func (g *nodeGroup) remove(v *vm) {
	g.vms = slices.DeleteFunc(g.vms, func(other *vm) bool { return other == v })
}

// Capacity returns the true capacity of a scale set, or the count of a pool's POOL/SIZE.
func (s *Sim) Capacity(group string) int {
	defer s.lock()()
	return s.mustNodeGroup(group).capacity
}

// Resize sets a group's capacity as someone else would, in the portal. A lower one removes the
// oldest VMs at once.
func (s *Sim) Resize(group string, capacity int) {
	defer s.lock()()
	g := s.mustNodeGroup(group)
	s.reconcile(g, capacity)
	s.changed(g, true)
}

// Evict takes a VM away as a Spot eviction does, and reports whether it was there to take.
// It is deallocated if that is its group's policy, and otherwise deleted.
func (s *Sim) Evict(providerID string) bool {
	defer s.lock()()
	for _, g := range s.nodeGroups() {
		v := find(g.vms, func(v *vm) string { return v.ProviderID }, providerID)
		if v == nil || v.Deleting || v.Deallocated {
			continue
		}
		if g.set != nil && g.set.Deallocate || g.pool != nil && g.pool.settings["scaleSetEvictionPolicy"] == "Deallocate" {
			v.Deallocated = true
			return true
		}
		g.remove(v)
		if !v.uncounted {
			v.uncounted = true
			g.capacity--
		}
		s.changed(g, !s.opts.Quirks.DeletesKeepETag)
		return true
	}
	return false
}

// reconcile makes the node group meet a new capacity. It takes the oldest VMs first, since those
// are the ones that hurt.
func (s *Sim) reconcile(g *nodeGroup, capacity int) (created, destroyed []*vm) {
	g.capacity = capacity
	counted := g.counted()
	for _, v := range counted[:max(0, len(counted)-capacity)] {
		g.remove(v)
		v.uncounted = true
		destroyed = append(destroyed, v)
	}
	for range capacity - len(counted) {
		created = append(created, s.create(g))
	}
	return created, destroyed
}

// populate gives a new node group its first VMs, already running.
func (s *Sim) populate(g *nodeGroup, capacity int) {
	created, _ := s.reconcile(g, capacity)
	for _, v := range created {
		v.Booted, v.initial, v.Created = true, true, s.now.Add(-time.Hour)
	}
}

func (s *Sim) create(g *nodeGroup) *vm {
	v := &vm{nodeGroup: g, zone: s.emptiestZone(g), Machine: Machine{VMID: s.guid(), Created: s.now}}
	if v.zone != "" {
		v.Zone = s.opts.Location + "-" + v.zone
	}
	switch {
	case g.uniform():
		id := g.next
		if s.opts.Quirks.ReuseInstanceIDs {
			for id = 0; g.named(strconv.Itoa(id)) != nil; {
				id++
			}
		}
		g.next = max(g.next, id+1)
		v.Name, v.Hostname = strconv.Itoa(id), fmt.Sprintf("%s%06s", g.id, strconv.FormatInt(int64(id), 36))
	case g.set != nil:
		v.Name, v.Hostname = fmt.Sprintf("%s_%08x", g.id, s.serial), fmt.Sprintf("%s%06x", g.id, s.serial)
	default:
		v.Name = fmt.Sprintf("aks-%s-12345678-vms%d", g.pool.name, g.pool.next)
		v.Hostname = v.Name
		g.pool.next++
	}
	v.Hostname = strings.ToLower(strings.ReplaceAll(v.Hostname, "_", "-"))
	v.ProviderID = "azure://" + v.resourceID(s.computePath(strings.ToLower(s.opts.ResourceGroup)))
	size := g.sku
	if g.set != nil && len(g.set.Mix) > 0 {
		size = s.mustSKU(g.set.Mix[len(g.vms)%len(g.set.Mix)])
	}
	s.describe(&v.Machine, g, size)
	g.vms = append(g.vms, v)
	s.booting = append(s.booting, v)
	return v
}

func (s *Sim) emptiestZone(g *nodeGroup) string {
	best, fewest := "", len(g.vms)+1
	for _, zone := range g.zones {
		count := 0
		for _, v := range g.vms {
			if v.zone == zone {
				count++
			}
		}
		if count < fewest && !slices.Contains(g.sku.RestrictedZones, zone) {
			best, fewest = zone, count
		}
	}
	return best
}

// SetZones changes the zones that a group's next VMs land in, without changing what the
// group advertises. It is how Azure behaves when a zone is full.
func (s *Sim) SetZones(group string, zones ...string) {
	defer s.lock()()
	s.mustNodeGroup(group).zones = zones
}

// changed publishes a change to the node group's scale set or pool.
func (s *Sim) changed(g *nodeGroup, newETag bool) {
	if g.pool != nil {
		if newETag {
			g.pool.etag = s.guid()
		}
		return
	}
	set := g.set
	if newETag {
		set.etag++
	}
	set.history = append(set.history, revision{at: s.now, capacity: g.capacity, etag: set.etag})
}
