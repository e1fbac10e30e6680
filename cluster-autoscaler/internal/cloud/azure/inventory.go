package azure

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

// inventory turns Azure's documents into groups. It does no I/O, so that the live provider and
// FromDocuments share it.
type inventory struct {
	cfg *config.Config
	// sets and pools are the latest lists, by lower-case name.
	sets              map[string]*scaleSet
	pools             map[string]*agentPool
	setList, poolList reading
	liveSKUs          sku.Catalog
	fileSKUs          sku.Catalog
	// seenLocation stands in for a location that is not configured.
	seenLocation string

	resources map[resourceKey]*armResource
	groups    []*group
	published []cloud.NodeGroup

	warned   map[string]bool
	warnings []string
}

type resourceKey struct {
	name   string
	isPool bool
}

// group is a managed group.
type group struct {
	config.NodeGroupSpec
	resource *armResource
	fleet    *fleet

	// built is what the model was last made from.
	built     sources
	model     nodetemplate.Model
	template  cloud.Template
	overrides cloud.Overrides
	err       *cloud.Error
}

type sources struct {
	set                 *scaleSet
	pool                *agentPool
	poolsRead, skusRead time.Time
	location            string
}

func newInventory(cfg *config.Config) inventory {
	return inventory{cfg: cfg, fileSKUs: sku.NewCatalog(cfg.FileSKUs), resources: map[resourceKey]*armResource{}, warned: map[string]bool{}}
}

// warn queues a warning, unless it has been given before.
func (inv *inventory) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !inv.warned[text] {
		inv.warned[text] = true
		inv.warnings = append(inv.warnings, text)
	}
}

func (inv *inventory) location() string { return cmp.Or(inv.cfg.Location, inv.seenLocation) }

func byName[T any](docs []*T, name func(*T) *string) map[string]*T {
	named := make(map[string]*T, len(docs))
	for _, doc := range docs {
		if key := strings.ToLower(lo.FromPtr(name(doc))); key != "" {
			named[key] = doc
		}
	}
	return named
}

func (inv *inventory) takeSets(sets []*scaleSet) {
	inv.sets = byName(sets, func(set *scaleSet) *string { return set.Name })
	for _, set := range sets {
		inv.seenLocation = cmp.Or(inv.seenLocation, arm.RegionName(lo.FromPtr(set.Location)))
	}
}

func (inv *inventory) takePools(pools []*agentPool) {
	inv.pools = byName(pools, func(pool *agentPool) *string { return pool.Name })
}

// observeListed gives a resource its entry of the latest list.
func (inv *inventory) observeListed(r *armResource, now time.Time) {
	name := strings.ToLower(r.name)
	switch {
	case r.isPool && inv.pools[name] != nil:
		r.observePool(inv.pools[name], now)
	case !r.isPool && inv.sets[name] != nil:
		r.observeSet(inv.sets[name], now)
	default:
		r.missing = true
	}
}

// discover returns the groups that --nodes names, and then those whose tags match.
func (inv *inventory) discover() []config.NodeGroupSpec {
	found := slices.Clone(inv.cfg.Specs)
	d := inv.cfg.Discovery
	if d == nil {
		return found
	}
	add := func(name, size string, t arm.Tags) {
		id := strings.TrimSuffix(name+"/"+size, "/")
		if !d.Matches(t) || slices.ContainsFunc(found, func(other config.NodeGroupSpec) bool { return strings.EqualFold(other.ID, id) }) {
			return
		}
		if low, high, err := d.Bounds(t); err != nil {
			inv.warn("%s matches the discovery tags but is skipped: %v", name, err)
		} else {
			found = append(found, config.NodeGroupSpec{ID: id, Name: name, VMSize: size, Min: low, Max: high})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inv.sets)) {
		add(lo.FromPtr(inv.sets[name].Name), "", arm.TagsOf(inv.sets[name].Tags))
	}
	for _, name := range slices.Sorted(maps.Keys(inv.pools)) {
		pool := inv.pools[name]
		for _, profile := range scaleProfiles(pool) {
			if inv.cfg.VMsPools && lo.FromPtr(profile.Size) != "" {
				add(lo.FromPtr(pool.Name), *profile.Size, arm.TagsOf(lo.FromPtr(pool.Properties).Tags))
			}
		}
	}
	return found
}

// regroup brings the set of managed groups in line with the latest lists.
func (inv *inventory) regroup(now time.Time) {
	resources := map[resourceKey]*armResource{}
	var groups []*group
	for _, d := range inv.discover() {
		key := resourceKey{strings.ToLower(d.Name), d.VMSize != ""}
		r := cmp.Or(resources[key], inv.resources[key])
		if r == nil {
			r = newResource(d.Name, key.isPool)
			inv.observeListed(r, now)
		}
		resources[key] = r
		g := inv.group(d.ID)
		if g == nil {
			g = &group{resource: r, fleet: r.fleet(d.VMSize)}
		}
		g.NodeGroupSpec = d
		groups = append(groups, g)
	}
	slices.SortFunc(groups, func(a, b *group) int { return strings.Compare(a.ID, b.ID) })
	inv.resources, inv.groups = resources, groups
}

func (inv *inventory) group(id string) *group {
	return lo.FindOrElse(inv.groups, nil, func(g *group) bool { return strings.EqualFold(g.ID, id) })
}

// remodel rebuilds the group's template if what it is made from has changed.
func (inv *inventory) remodel(g *group, skusRead time.Time) {
	r := g.resource
	from := sources{r.set, r.pool, inv.poolList.at, skusRead, inv.location()}
	if from == g.built || r.set == nil && r.pool == nil {
		return
	}
	g.built = from
	var m nodetemplate.Model
	if r.isPool {
		m = poolModel(r.pool, g.VMSize, inv.location())
	} else {
		m = scaleSetModel(r.set, inv.pools)
	}
	m.SKU = cmp.Or(inv.liveSKUs.Find(m.VMSize, m.Location), inv.fileSKUs.Find(m.VMSize, m.Location))
	if !reflect.DeepEqual(m, g.model) {
		g.model = m
		g.template, g.overrides = m.Template(g.ID, inv.cfg.PredictLabels, func(text string) { inv.warn("%s: %s", r.name, text) })
	}
}

// unfit says why the group cannot be managed as it is configured.
func (inv *inventory) unfit(g *group) *cloud.Error {
	r := g.resource
	switch {
	case !r.found() && r.isPool:
		return arm.Errorf(cloud.NotFound, "the AKS cluster has no agent pool %s", r.name)
	case !r.found() && inv.pools[strings.ToLower(r.name)] != nil:
		return arm.Errorf(cloud.NotFound, "%s is an agent pool: name its scale set, or POOL/SIZE for a VMs pool", r.name)
	case !r.found():
		return arm.Errorf(cloud.NotFound, "the resource group has no scale set %s", r.name)
	case !r.isPool && lo.FromPtr(r.set.SKU).Capacity == nil:
		return arm.Errorf(cloud.Invalid, "scale set %s has no capacity to set", r.name)
	case !r.isPool && kindOf(r.set) == cloud.FlexibleScaleSet && !inv.cfg.Flexible:
		return arm.Errorf(cloud.Invalid, "scale set %s is Flexible: set AZURE_ENABLE_VMSS_FLEX=true (enableVmssFlex in the file)", r.name)
	case !r.isPool:
		return nil
	case !isVMsPool(r.pool):
		return arm.Errorf(cloud.Invalid, "agent pool %s is not a VMs pool: name its scale set instead", r.name)
	case scaleOf(r.pool).Autoscale != nil || lo.FromPtr(lo.FromPtr(r.pool.Properties).EnableAutoScaling):
		return arm.Errorf(cloud.Invalid, "AKS's own autoscaler scales agent pool %s: give it manual scale profiles", r.name)
	}
	for _, profile := range scaleProfiles(r.pool) {
		if strings.EqualFold(lo.FromPtr(profile.Size), g.VMSize) {
			return nil
		}
	}
	return arm.Errorf(cloud.NotFound, "agent pool %s has no scale profile of size %s", r.name, g.VMSize)
}

var errNotRead = &cloud.Error{Class: cloud.Unreachable, Message: "the group has not been read from Azure yet"}

func (inv *inventory) listOf(r *armResource) *reading {
	return lo.Ternary(r.isPool, &inv.poolList, &inv.setList)
}

// trouble says why the group is set aside, if it is.
func (inv *inventory) trouble(g *group, now time.Time) *cloud.Error {
	r := g.resource
	list := inv.listOf(r)
	// Only its own GET can say that a resource is not there.
	if !r.found() && r.sizeRead.at.IsZero() && (r.unlisted || list.at.IsZero()) {
		return cmp.Or(list.err, r.sizeRead.err, errNotRead)
	}
	if err := cmp.Or(inv.unfit(g), r.membersRead.unknown(now), r.doubt); err != nil {
		return err
	}
	if err := lo.Ternary(r.unlisted, &r.sizeRead, list).unknown(now); err != nil && !r.standsIn(now) {
		return err
	}
	if r.membersRead.at.IsZero() {
		return errNotRead
	}
	return nil
}

// publish renews the answer of Groups. It shares all that is unchanged with the last one.
func (inv *inventory) publish(now, skusRead time.Time) (changed bool) {
	groups := make([]cloud.NodeGroup, len(inv.groups))
	for i, g := range inv.groups {
		inv.remodel(g, skusRead)
		g.err = keep(g.err, inv.trouble(g, now))
		groups[i] = cloud.NodeGroup{
			ID: g.ID, AzureID: g.model.AzureID, Kind: g.model.Kind, VMSize: cmp.Or(g.model.VMSize, g.VMSize), Spot: g.model.Spot,
			Min: g.Min, Max: g.Max, Target: g.fleet.shownTarget(), Instances: g.fleet.instances, Err: g.err,
			Template: g.template, Overrides: g.overrides, IncreaseFailure: g.fleet.growFailure, DeleteFailure: g.fleet.deleteFailure,
		}
	}
	if changed = !slices.EqualFunc(groups, inv.published, identical); changed {
		inv.published = groups
	}
	return changed
}

// identical relies on every change of a model giving new template nodes.
func identical(a, b cloud.NodeGroup) bool {
	return a.ID == b.ID && a.Min == b.Min && a.Max == b.Max && a.Target == b.Target && a.Err == b.Err &&
		a.IncreaseFailure == b.IncreaseFailure && a.DeleteFailure == b.DeleteFailure &&
		slices.Equal(a.Template.Nodes, b.Template.Nodes) &&
		len(a.Instances) == len(b.Instances) && (len(a.Instances) == 0 || &a.Instances[0] == &b.Instances[0])
}
