package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Layout is the local pools of one node, real or not, by driver and name. A nil Layout has none.
type Layout struct {
	pools []*pool
	// These are computed when they are first asked for.
	signature string
	summaries map[string]string
}

func newLayout(pools []*pool) *Layout {
	if len(pools) == 0 {
		return nil
	}
	slices.SortFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(a.id.driver, b.id.driver), cmp.Compare(a.id.name, b.id.name))
	})
	return &Layout{pools: pools}
}

func (l *Layout) all() []*pool {
	if l == nil {
		return nil
	}
	return l.pools
}

// Complete reports whether every pool has all of its slices.
func (l *Layout) Complete() bool {
	return !slices.ContainsFunc(l.all(), func(p *pool) bool { return !p.complete })
}

// Drivers returns, in order, the drivers that have a complete pool.
func (l *Layout) Drivers() (drivers []string) {
	for _, p := range l.all() {
		if p.complete && !slices.Contains(drivers, p.id.driver) {
			drivers = append(drivers, p.id.driver)
		}
	}
	return drivers
}

// Has reports whether the driver has a complete pool.
func (l *Layout) Has(driver string) bool {
	return slices.ContainsFunc(l.all(), func(p *pool) bool { return p.complete && p.id.driver == driver })
}

// Count returns the number of devices in the complete pools of the drivers that match.
func (l *Layout) Count(matches func(driver string) bool) (devices int) {
	for _, p := range l.all() {
		if p.complete && matches(p.id.driver) {
			devices += len(p.devices)
		}
	}
	return devices
}

// Published returns copies of the driver's slices as it wrote them, tied to no node.
func (l *Layout) Published(driver string) (specs []resourcev1.ResourceSliceSpec) {
	for i, p := range lo.Filter(l.all(), func(p *pool, _ int) bool { return p.id.driver == driver }) {
		for _, slice := range p.published {
			specs = append(specs, detached(slice, strconv.Itoa(i)))
		}
	}
	return specs
}

func detached(slice *resourcev1.ResourceSlice, pool string) resourcev1.ResourceSliceSpec {
	spec := *slice.Spec.DeepCopy()
	spec.NodeName, spec.PerDeviceNodeSelection, spec.Pool.Name, spec.Pool.Generation = nil, nil, pool, 0
	for i := range spec.Devices {
		spec.Devices[i].NodeName = nil
	}
	return spec
}

// replaceUUIDs changes the attributes that tell one device from all others in the world.
func replaceUUIDs(spec *resourcev1.ResourceSliceSpec, replace func(string) string) {
	for _, device := range spec.Devices {
		for _, name := range slices.Sorted(maps.Keys(device.Attributes)) {
			if attribute := device.Attributes[name]; attribute.StringValue != nil && mentionsUUID(string(name)) {
				device.Attributes[name] = resourcev1.DeviceAttribute{StringValue: new(replace(*attribute.StringValue))}
			}
		}
	}
}

func mentionsUUID(text string) bool { return strings.Contains(strings.ToLower(text), "uuid") }

// Signature is equal for layouts that only a selector on a UUID can tell apart.
func (l *Layout) Signature() string {
	if l == nil {
		return ""
	}
	if l.signature == "" {
		var text []byte
		var uuids []string
		for i, p := range l.pools {
			for _, slice := range p.slices {
				spec := detached(slice, strconv.Itoa(i))
				replaceUUIDs(&spec, func(uuid string) string {
					if !slices.Contains(uuids, uuid) {
						uuids = append(uuids, uuid)
					}
					return strconv.Itoa(slices.Index(uuids, uuid))
				})
				// Generated encoders cannot fail.
				encoded, _ := spec.Marshal()
				text = append(text, encoded...)
			}
		}
		l.signature = cluster.Digest(text)
	}
	return l.signature
}

// Summaries describes each driver's complete pools by the number of devices, their capacities and their product.
func (l *Layout) Summaries() map[string]string {
	if l == nil {
		return nil
	}
	if l.summaries == nil {
		devices := map[string][]string{}
		for _, p := range l.pools {
			if p.complete {
				devices[p.id.driver] = append(devices[p.id.driver], lo.Map(p.devices, func(device *resourcev1.Device, _ int) string { return summarize(device) })...)
			}
		}
		l.summaries = lo.MapValues(devices, func(all []string, _ string) string { return strings.Join(slices.Sorted(slices.Values(all)), ";") })
	}
	return l.summaries
}

func summarize(device *resourcev1.Device) string {
	text := []byte(lo.FromPtr(device.Attributes["productName"].StringValue))
	for _, name := range slices.Sorted(maps.Keys(device.Capacity)) {
		text = fmt.Append(text, " ", name, "=", new(device.Capacity[name].Value).Value())
	}
	return string(text)
}

// on returns the template's pools for a simulated node. No real pool's name has a space.
func (l *Layout) on(node string) []*pool {
	return lo.Map(l.all(), func(p *pool, _ int) *pool {
		return &pool{id: poolID{p.id.driver, node + " " + p.id.name}, contents: p.contents, simulatedOn: node}
	})
}

// objects returns the slices to show to the scheduler. Those of a simulated node are only made here, since
// most checks never get this far.
func (p *pool) objects() []*resourcev1.ResourceSlice {
	if p.simulatedOn == "" {
		return p.slices
	}
	return lo.Map(p.slices, func(slice *resourcev1.ResourceSlice, _ int) *resourcev1.ResourceSlice {
		object := &resourcev1.ResourceSlice{Spec: detached(slice, p.id.name)}
		object.Name, object.Spec.NodeName = p.simulatedOn+" "+slice.Name, &p.simulatedOn
		replaceUUIDs(&object.Spec, func(uuid string) string { return cluster.Digest([]byte(p.simulatedOn + uuid)) })
		return object
	})
}
