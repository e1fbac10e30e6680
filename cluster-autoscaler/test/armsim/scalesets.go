package armsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// ScaleSet describes a scale set to add. Its first Capacity VMs are already running.
type ScaleSet struct {
	Name     string
	Size     string
	Capacity int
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
}

type scaleSet struct {
	ScaleSet
	fleet   *fleet
	etag    int
	history []revision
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
	if spec.AKSPool != "" {
		tags["aks-managed-poolName"] = spec.AKSPool
	}
	set := &scaleSet{ScaleSet: spec, etag: 1, history: []revision{{capacity: spec.Capacity, etag: 1}}}
	set.fleet = &fleet{id: spec.Name, sku: s.mustSKU(spec.Size), spot: spec.Spot, zones: spec.Zones, set: set, kubelet: kubelet{
		aksPool: spec.AKSPool, windows: spec.Windows, maxPods: spec.MaxPods, osDiskGB: spec.OSDiskGB,
		labels: spec.Labels, taints: spec.Taints, tags: tags,
	}}
	s.populate(set.fleet, spec.Capacity)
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
	f := s.mustFleet(name)
	f.kubelet.tags = maps.Clone(f.kubelet.tags)
	f.kubelet.tags[key] = value
	if value == "" {
		delete(f.kubelet.tags, key)
	}
	s.changed(f, true)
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
		"provisioningState": choose(s.busy(set, nil), "Updating", "Succeeded"), "virtualMachineProfile": profile,
	}
	if set.DedicatedHost {
		properties["hostGroup"] = object{"id": s.spelledPath() + "/hostGroups/hosts"}
	}
	doc := object{
		"id": s.spelledPath() + "/virtualMachineScaleSets/" + set.Name, "name": set.Name, "location": s.opts.Location,
		"type": "Microsoft.Compute/virtualMachineScaleSets", "etag": quoted(rev.etag), "tags": set.fleet.kubelet.tags,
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
		Tags map[string]string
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
	case body.SKU.Name != "" && !strings.EqualFold(body.SKU.Name, set.Size):
		return r.fail(invalid("The simulator does not change the size of a scale set."))
	}
	c := change{set.fleet, set.fleet.capacity}
	if body.SKU.Capacity != nil {
		c.to = *body.SKU.Capacity
	}
	if refusal := s.admit([]change{c}); refusal != nil {
		return r.fail(*refusal)
	}
	differs := c.to != set.fleet.capacity || body.Tags != nil && !maps.Equal(body.Tags, set.fleet.kubelet.tags)
	if body.Tags != nil {
		set.fleet.kubelet.tags = body.Tags
	}
	if s.opts.Quirks.ResizePreempts {
		s.preempt(set)
	}
	op := s.begin(set.fleet, false)
	s.resize(op, PutScaleSet, c)
	s.changed(set.fleet, differs)
	return s.accepted(op, http.StatusOK, s.setDocument(set, revision{capacity: c.to, etag: set.etag}))
}

func (s *Sim) deleteInstances(r *request) response {
	set := s.set(r.name)
	if set == nil {
		return r.fail(NotFound)
	}
	var body struct{ InstanceIDs []string }
	if err := json.Unmarshal(r.body, &body); err != nil || len(body.InstanceIDs) == 0 {
		return r.fail(invalid("Required parameter instanceIds is missing."))
	}
	query := r.URL.Query()
	force := query.Get("forceDeletion") == "true"
	if query.Has("forceDeletion") && query.Get("api-version") < "2020-06-01" {
		return r.fail(invalid("Parameter forceDeletion is not supported in this api-version."))
	}
	if force && (set.DedicatedHost || set.fleet.sku.Isolated) {
		return r.fail(ForceDeleteRefused)
	}
	var vms []*vm
	for _, id := range body.InstanceIDs {
		if v := set.fleet.named(id); v != nil {
			vms = append(vms, v)
		} else if !s.opts.Quirks.IgnoreUnknownInstances {
			return r.fail(invalid("The provided instanceId " + id + " is not an active Virtual Machine Scale Set VM instanceId."))
		}
	}
	return s.accepted(s.beginDelete(set.fleet, DeleteInstances, vms, force), http.StatusAccepted, nil)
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
	return page(s, r, s.listed(set.fleet), func(v *vm) any { return s.vmDocument(v, withView) })
}

func (s *Sim) listVMs(r *request) response {
	filter, withView := strings.ToLower(r.URL.Query().Get("$filter")), r.URL.Query().Get("$expand") == "instanceView"
	if withView && filter == "" {
		return r.fail(invalid("Expanding the instance view takes a filter on the scale set."))
	}
	var vms []*vm
	for _, f := range s.fleets() {
		wanted := "'virtualMachineScaleSet/id' eq '" + s.computePath(s.opts.ResourceGroup) + "/virtualMachineScaleSets/" + f.id + "'"
		if !f.uniform() && (filter == "" || strings.EqualFold(filter, wanted)) {
			vms = append(vms, s.listed(f)...)
		}
	}
	return page(s, r, vms, func(v *vm) any { return s.vmDocument(v, withView) })
}

func (s *Sim) deleteVM(r *request) response {
	for _, f := range s.fleets() {
		if v := f.named(r.name); v != nil && !f.uniform() {
			force := r.URL.Query().Get("forceDeletion") == "true"
			return s.accepted(s.beginDelete(f, DeleteVM, []*vm{v}, force), http.StatusAccepted, nil)
		}
	}
	return response{status: http.StatusNoContent}
}
