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
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/scaleset"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/vmspool"
)

// inventory turns Azure's documents into node groups. It does no I/O, so that the live provider and
// FromDocuments share it.
type inventory struct {
	cfg                *config.Config
	scaleSets, pools   *resourceList
	liveSKUs, fileSKUs sku.Catalog
	skuList            readState
	prices             listPrices
	quotas             coreQuotas
	// seenLocation and seenResourceGroup stand in for what is not configured. seenKubeletIdentity is
	// from the tag of any scale set, since a VMs pool has none.
	seenLocation, seenResourceGroup, seenKubeletIdentity string
	// knowsCluster is true if the agent pools can be asked for. clusterLookup is the search for their cluster's name.
	knowsCluster  bool
	clusterLookup readState

	resources  map[resourceKey]*armResource
	nodeGroups []*nodeGroup
	published  []cloud.NodeGroup

	warned   map[string]bool
	warnings []string
}

// resourceList is the latest list of one backend.
type resourceList struct {
	backend backend.Backend
	// kind and scope say what is listed and where, for logs.
	kind, scope string
	// notFound begins the error for a name that it lacks.
	notFound string
	// docs are by lower-case name.
	docs map[string]*backend.Resource
	read readState
}

type resourceKey struct {
	list *resourceList
	name string
}

// nodeGroup is one managed node group: its spec, the resource behind it, and its template.
type nodeGroup struct {
	config.NodeGroupSpec
	resource *armResource
	state    *nodeGroupState

	// builtFrom is what the model was last made from.
	builtFrom templateSources
	model     nodetemplate.Model
	template  cloud.Template
	overrides cloud.Overrides
	err       *cloud.Error

	price        *cloud.Price
	pricePending bool
	quotas       []cloud.CoreQuota
}

type templateSources struct {
	doc, pool                 *backend.Resource
	skusRead                  time.Time
	location, kubeletIdentity string
	awaitsPool, skusAnswered  bool
}

func newInventory(cfg *config.Config, client *arm.Client) inventory {
	return inventory{
		cfg: cfg, knowsCluster: cfg.KnowsCluster(), fileSKUs: sku.NewCatalog(cfg.FileSKUs), resources: map[resourceKey]*armResource{}, warned: map[string]bool{},
		scaleSets: &resourceList{backend: scaleset.New(client), kind: "scale sets", scope: cfg.ResourceGroup, notFound: "the resource group has no scale set"},
		pools:     &resourceList{backend: vmspool.New(client), kind: "agent pools", scope: cfg.ClusterName, notFound: "the AKS cluster has no agent pool"},
	}
}

// warn queues a warning, unless it has been given before.
func (inv *inventory) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !inv.warned[text] {
		inv.warned[text] = true
		inv.warnings = append(inv.warnings, text)
	}
}

func (inv *inventory) location() string { return cmp.Or(inv.cfg.Location, inv.seenLocation) }

func (inv *inventory) setList(list *resourceList, docs []*backend.Resource, began time.Time) {
	list.docs = lo.KeyBy(docs, func(doc *backend.Resource) string { return strings.ToLower(doc.Name) })
	delete(list.docs, "")
	for _, doc := range docs {
		inv.seenLocation = cmp.Or(inv.seenLocation, doc.Model.Location)
		inv.seenKubeletIdentity = cmp.Or(doc.Model.KubeletIdentity, inv.seenKubeletIdentity)
	}
	list.read.succeed(began)
}

// discover returns the node groups that --nodes names, and then those whose tags match.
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
	for _, docs := range []map[string]*backend.Resource{inv.scaleSets.docs, lo.Ternary(inv.cfg.VMsPools, inv.pools.docs, nil)} {
		for _, name := range slices.Sorted(maps.Keys(docs)) {
			for _, size := range docs[name].VMSizes {
				add(docs[name].Name, size, docs[name].Model.Tags)
			}
		}
	}
	return found
}

// syncNodeGroups brings the set of managed node groups in line with the latest lists.
func (inv *inventory) syncNodeGroups(now time.Time) {
	resources := map[resourceKey]*armResource{}
	var nodeGroups []*nodeGroup
	for _, d := range inv.discover() {
		key := resourceKey{lo.Ternary(d.VMSize == "", inv.scaleSets, inv.pools), strings.ToLower(d.Name)}
		r := cmp.Or(resources[key], inv.resources[key])
		if r == nil {
			r = newResource(d.Name, key.list)
			r.observe(key.list.docs[key.name], now)
		}
		resources[key] = r
		g := inv.nodeGroup(d.ID)
		if g == nil {
			g = &nodeGroup{resource: r, state: r.stateOf(d.VMSize)}
		}
		g.NodeGroupSpec = d
		nodeGroups = append(nodeGroups, g)
	}
	slices.SortFunc(nodeGroups, func(a, b *nodeGroup) int { return strings.Compare(a.ID, b.ID) })
	inv.resources, inv.nodeGroups = resources, nodeGroups
}

func (inv *inventory) nodeGroup(id string) *nodeGroup {
	return lo.FindOrElse(inv.nodeGroups, nil, func(g *nodeGroup) bool { return strings.EqualFold(g.ID, id) })
}

// updateTemplate rebuilds the node group's template if what it is made from has changed.
func (inv *inventory) updateTemplate(g *nodeGroup) {
	r := g.resource
	from := templateSources{r.doc, inv.poolOf(r), inv.skuList.at, inv.location(), inv.seenKubeletIdentity, inv.awaitsPool(r), inv.skuList.answered()}
	if from == g.builtFrom || r.doc == nil {
		return
	}
	g.builtFrom = from
	m := r.list.backend.Model(r.doc, g.VMSize, inv.location(), from.pool)
	m.FindSKUs(func(size string) *sku.SKU {
		return cmp.Or(inv.liveSKUs.Find(size, m.Location), inv.fileSKUs.Find(size, m.Location))
	})
	m.ResourceGroup, m.KubeletIdentity = cmp.Or(inv.cfg.ResourceGroup, inv.seenResourceGroup), cmp.Or(m.KubeletIdentity, from.kubeletIdentity)
	m.FlagLabels, m.FlagTaints = g.Labels, g.Taints
	if incomplete := from.awaitsPool || m.SKU == nil && !from.skusAnswered; !reflect.DeepEqual(m, g.model) || incomplete != g.template.Incomplete {
		g.model = m
		g.template, g.overrides = m.Template(g.ID, inv.cfg.PredictLabels, func(text string) { inv.warn("%s: %s", r.name, text) })
		g.template.Incomplete = incomplete
	}
	inv.warnOfUnreadPool(g)
	g.state.setMode(g.deallocates(), m.Overprovision)
}

// configError says why the node group cannot be managed as it is configured.
func (inv *inventory) configError(g *nodeGroup) *cloud.Error {
	r := g.resource
	switch {
	case !r.found() && g.VMSize == "" && inv.pools.docs[strings.ToLower(r.name)] != nil:
		return arm.Errorf(cloud.NotFound, "%s is an agent pool: name its scale set, or POOL/SIZE for a VMs pool", r.name)
	case !r.found():
		return arm.Errorf(cloud.NotFound, "%s %s", r.list.notFound, r.name)
	case r.doc.Unsupported != nil:
		return r.doc.Unsupported
	case r.doc.Model.Kind == cloud.FlexibleScaleSet && !inv.cfg.Flexible:
		return arm.Errorf(cloud.Invalid, "scale set %s is Flexible: set AZURE_ENABLE_VMSS_FLEX=true (enableVmssFlex in the file)", r.name)
	case !arm.Is(&g.VMSize, r.doc.VMSizes...):
		return arm.Errorf(cloud.NotFound, "agent pool %s has no scale profile of size %s", r.name, g.VMSize)
	}
	return nil
}

var errNotRead = &cloud.Error{Class: cloud.Unreachable, Message: "the group has not been read from Azure yet"}

// nodeGroupError says why the node group cannot be scaled, if it cannot.
func (inv *inventory) nodeGroupError(g *nodeGroup, now time.Time) *cloud.Error {
	r := g.resource
	list := &r.list.read
	// Only its own GET can say that a resource is not there.
	if !r.found() && r.sizeRead.at.IsZero() && (r.unlisted || list.at.IsZero()) {
		return cmp.Or(list.err, r.sizeRead.err, errNotRead)
	}
	if err := cmp.Or(inv.writeError(g), r.instancesRead.unknown(now), r.unconfirmedWrite); err != nil {
		return err
	}
	if err := lo.Ternary(r.unlisted, &r.sizeRead, list).unknown(now); err != nil && !r.hasRecentGet(now) {
		return err
	}
	// A write that got no answer may have landed since the last read.
	if listErr := list.failsOrHangs(now); listErr != nil && now.Before(g.state.unconfirmedUntil) {
		if err := cmp.Or(r.sizeRead.failsOrHangs(now), lo.Ternary(r.sizeRead.at.Before(list.underWaySince), listErr, nil)); err != nil {
			return err
		}
	}
	if r.instancesRead.at.IsZero() {
		return errNotRead
	}
	return nil
}

// publish renews the answer of NodeGroups. It shares all that is unchanged with the last one.
func (inv *inventory) publish(now time.Time) (changed bool) {
	nodeGroups := make([]cloud.NodeGroup, len(inv.nodeGroups))
	for i, g := range inv.nodeGroups {
		inv.updateTemplate(g)
		inv.updatePrice(g, now)
		inv.updateQuotas(g, now)
		g.err = reuseIfEqual(g.err, inv.nodeGroupError(g, now))
		nodeGroups[i] = cloud.NodeGroup{
			ID: g.ID, AzureID: g.model.AzureID, Kind: g.model.Kind, VMSize: cmp.Or(g.model.VMSize, g.VMSize), Spot: g.model.Spot,
			Deallocates: g.deallocates(), Busy: inv.busy(g),
			Min: g.Min, Max: g.Max, Target: g.state.shownTarget(), Instances: g.state.published, Err: g.err,
			Template: g.template, Overrides: g.overrides, IncreaseFailure: g.state.increaseFailure, DeleteFailure: g.state.deleteFailure,
			Price: g.price, PricePending: g.pricePending, Quotas: g.quotas,
		}
	}
	if changed = !slices.EqualFunc(nodeGroups, inv.published, identical); changed {
		inv.published = nodeGroups
	}
	return changed
}

// identical relies on every change of a model giving new template nodes.
func identical(a, b cloud.NodeGroup) bool {
	return a.ID == b.ID && a.Min == b.Min && a.Max == b.Max && a.Target == b.Target && a.Err == b.Err && a.Busy == b.Busy &&
		a.IncreaseFailure == b.IncreaseFailure && a.DeleteFailure == b.DeleteFailure &&
		a.Price == b.Price && a.PricePending == b.PricePending && slices.Equal(a.Quotas, b.Quotas) &&
		slices.Equal(a.Template.Nodes, b.Template.Nodes) &&
		len(a.Instances) == len(b.Instances) && (len(a.Instances) == 0 || &a.Instances[0] == &b.Instances[0])
}
