package armsim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// fleet is a set of like VMs with a goal: a scale set, or one size of a pool.
type fleet struct {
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
	fleet *fleet
	zone  string
	// doomed VMs belong to an operation that will fail, and never boot.
	doomed  bool
	failure *Error
	// uncounted VMs no longer count towards the fleet's capacity.
	uncounted bool
	// initial VMs were there before the simulation began, so no read is stale about them.
	initial bool
}

// change is a new capacity for a fleet.
type change struct {
	fleet *fleet
	to    int
}

func (s *Sim) fleets() []*fleet {
	var all []*fleet
	for _, set := range s.sets {
		all = append(all, set.fleet)
	}
	for _, p := range s.pools {
		all = append(all, p.fleets...)
	}
	return all
}

func (s *Sim) mustFleet(group string) *fleet {
	f := find(s.fleets(), func(f *fleet) string { return f.id }, group)
	if f == nil {
		panic("armsim: no group " + group)
	}
	return f
}

func (s *Sim) mustSKU(name string) SKU {
	sku := s.sku(name)
	if sku == nil {
		panic("armsim: no size " + name + "; add it with AddSKU")
	}
	return *sku
}

func (f *fleet) counted() []*vm {
	return slices.DeleteFunc(slices.Clone(f.vms), func(v *vm) bool { return v.uncounted })
}

func (f *fleet) uniform() bool { return f.set != nil && !f.set.Flexible }

func (f *fleet) named(name string) *vm {
	return find(f.vms, func(v *vm) string { return v.Name }, name)
}

func (f *fleet) remove(v *vm) {
	f.vms = slices.DeleteFunc(f.vms, func(other *vm) bool { return other == v })
}

// Capacity returns the true capacity of a scale set, or the count of a pool's POOL/SIZE.
func (s *Sim) Capacity(group string) int {
	defer s.lock()()
	return s.mustFleet(group).capacity
}

// Resize sets a group's capacity as someone else would, in the portal. A lower one removes the
// oldest VMs at once.
func (s *Sim) Resize(group string, capacity int) {
	defer s.lock()()
	f := s.mustFleet(group)
	s.reconcile(f, capacity)
	s.changed(f, true)
}

// Evict takes a VM away as a Spot eviction does, and reports whether it was there to take.
// It is deallocated if that is its scale set's policy, and otherwise deleted.
func (s *Sim) Evict(providerID string) bool {
	defer s.lock()()
	for _, f := range s.fleets() {
		v := find(f.vms, func(v *vm) string { return v.ProviderID }, providerID)
		if v == nil || v.Deleting || v.Deallocated {
			continue
		}
		if f.set != nil && f.set.Deallocate {
			v.Deallocated = true
			return true
		}
		f.remove(v)
		if !v.uncounted {
			v.uncounted = true
			f.capacity--
		}
		s.changed(f, !s.opts.Quirks.DeletesKeepETag)
		return true
	}
	return false
}

// reconcile makes the fleet meet a new capacity. It takes the oldest VMs first, since those
// are the ones that hurt.
func (s *Sim) reconcile(f *fleet, capacity int) (created, destroyed []*vm) {
	f.capacity = capacity
	counted := f.counted()
	for _, v := range counted[:max(0, len(counted)-capacity)] {
		f.remove(v)
		v.uncounted = true
		destroyed = append(destroyed, v)
	}
	for range capacity - len(counted) {
		created = append(created, s.create(f))
	}
	return created, destroyed
}

// populate gives a new fleet its first VMs, already running.
func (s *Sim) populate(f *fleet, capacity int) {
	created, _ := s.reconcile(f, capacity)
	for _, v := range created {
		v.Booted, v.initial, v.Created = true, true, s.now.Add(-time.Hour)
	}
}

func (s *Sim) create(f *fleet) *vm {
	v := &vm{fleet: f, zone: s.emptiestZone(f), Machine: Machine{VMID: s.guid(), Created: s.now}}
	if v.zone != "" {
		v.Zone = s.opts.Location + "-" + v.zone
	}
	switch {
	case f.uniform():
		id := f.next
		if s.opts.Quirks.ReuseInstanceIDs {
			for id = 0; f.named(strconv.Itoa(id)) != nil; {
				id++
			}
		}
		f.next = max(f.next, id+1)
		v.Name, v.Hostname = strconv.Itoa(id), fmt.Sprintf("%s%06s", f.id, strconv.FormatInt(int64(id), 36))
	case f.set != nil:
		v.Name, v.Hostname = fmt.Sprintf("%s_%08x", f.id, s.serial), fmt.Sprintf("%s%06x", f.id, s.serial)
	default:
		v.Name = fmt.Sprintf("aks-%s-12345678-vms%d", f.pool.name, f.pool.next)
		v.Hostname = v.Name
		f.pool.next++
	}
	v.Hostname = strings.ToLower(strings.ReplaceAll(v.Hostname, "_", "-"))
	v.ProviderID = "azure://" + v.resourceID(s.computePath(strings.ToLower(s.opts.ResourceGroup)))
	s.describe(&v.Machine, f)
	f.vms = append(f.vms, v)
	s.booting = append(s.booting, v)
	return v
}

func (s *Sim) emptiestZone(f *fleet) string {
	best, fewest := "", len(f.vms)+1
	for _, zone := range f.zones {
		count := 0
		for _, v := range f.vms {
			if v.zone == zone {
				count++
			}
		}
		if count < fewest && !slices.Contains(f.sku.RestrictedZones, zone) {
			best, fewest = zone, count
		}
	}
	return best
}

// SetZones changes the zones that a group's next VMs land in, without changing what the
// group advertises. It is how Azure behaves when a zone is full.
func (s *Sim) SetZones(group string, zones ...string) {
	defer s.lock()()
	s.mustFleet(group).zones = zones
}

// changed publishes a change to the fleet's scale set or pool.
func (s *Sim) changed(f *fleet, newETag bool) {
	if f.pool != nil {
		if newETag {
			f.pool.etag = s.guid()
		}
		return
	}
	set := f.set
	if newETag {
		set.etag++
	}
	set.history = append(set.history, revision{at: s.now, capacity: f.capacity, etag: set.etag})
}

func (v *vm) resourceID(computePath string) string {
	if v.fleet.uniform() {
		return computePath + "/virtualMachineScaleSets/" + v.fleet.id + "/virtualMachines/" + v.Name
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
func (s *Sim) listed(f *fleet) []*vm {
	return slices.DeleteFunc(slices.Clone(f.vms), func(v *vm) bool {
		return !v.initial && s.now.Sub(v.Created) < s.opts.Timing.Stale
	})
}

func (s *Sim) vmDocument(v *vm, withView bool) object {
	f, path := v.fleet, s.spelledPath()
	state := "Creating"
	switch {
	case v.Deleting:
		state = "Deleting"
	case v.Failed:
		state = "Failed"
	case v.Booted || v.Deallocated:
		state = "Succeeded"
	}
	properties := object{
		"vmId": v.VMID, "provisioningState": state, "timeCreated": v.Created.UTC().Format(time.RFC3339Nano),
		"hardwareProfile": object{"vmSize": v.Size}, "osProfile": object{"computerName": v.Hostname},
	}
	doc := object{"id": v.resourceID(path), "name": v.Name, "location": s.opts.Location, "properties": properties}
	if v.zone != "" {
		doc["zones"] = []string{v.zone}
	}
	switch {
	case f.uniform():
		doc["name"], doc["instanceId"] = f.id+"_"+v.Name, v.Name
		if v.Deleting && s.opts.Quirks.BlankDeletingIDs {
			doc["id"] = ""
		}
	case f.set != nil:
		properties["virtualMachineScaleSet"] = object{"id": path + "/virtualMachineScaleSets/" + f.id}
	default:
		doc["tags"] = object{"aks-managed-poolName": f.pool.name, "aks-managed-agentpool-type": "VirtualMachines"}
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
