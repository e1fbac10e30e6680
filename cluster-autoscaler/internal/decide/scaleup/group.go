package scaleup

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
)

// group is a node group during planning.
type group struct {
	*clusterstate.NodeGroup
	sites  []*site
	size   quota.Size
	coming []*bin
	// batches are those that a new node of the group can hold, in packing order.
	batches []*batch
	added   int
	// capped is set once the group's scale-up, shared with its peers, is as large as allowed.
	capped bool
	// likeness is equal for groups whose new nodes hold equally much.
	likeness string
}

// site is a group in one zone.
type site struct {
	group    *group
	zone     string
	template *corev1.Node
	daemons  []*fit.Pod
	// expendable are the DaemonSets' pods whose room any pod that preempts can take.
	expendable []*fit.Pod
	machines   int
}

func (p *Planner) survey(g *group) {
	if g.sites != nil {
		return
	}
	for _, node := range g.Template.Nodes {
		s := &site{group: g, zone: node.Labels[corev1.LabelTopologyZone], template: node}
		for _, daemon := range g.Template.DaemonSetPods(node) {
			if pod := p.Snapshot.Replacement(daemon); p.Snapshot.Expendable(daemon) {
				s.expendable = append(s.expendable, pod)
			} else {
				s.daemons = append(s.daemons, pod)
			}
		}
		g.sites = append(g.sites, s)
	}
	g.size = g.NodeSize()
	if len(g.sites) > 1 {
		for _, instance := range g.Instances {
			if instance.Zone != "" && instance.State != cloud.Deleting {
				g.siteIn(instance.Zone).machines++
			}
		}
	}
}

func (g *group) siteIn(zone string) *site {
	return g.sites[max(slices.IndexFunc(g.sites, func(s *site) bool { return s.zone == zone }), 0)]
}

// emptiestSites orders the zones as Azure is likely to fill them.
func (g *group) emptiestSites() []*site {
	if len(g.sites) == 1 {
		return g.sites
	}
	return slices.SortedStableFunc(slices.Values(g.sites), func(a, b *site) int { return cmp.Compare(a.machines, b.machines) })
}

// simulate adds a new node of the site to the snapshot, with its DaemonSets.
func (p *Planner) simulate(s *site) *fit.Node {
	p.serial++
	// No real node's name has a space.
	node := p.Snapshot.AddNode(template.Named(s.template, "new node "+strconv.Itoa(p.serial)))
	p.Snapshot.ExpectDrivers(node, s.group.Template.Drivers)
	p.Ledger.AddTemplateNode(node.Name(), s.group.LocalStorage)
	node.Expendable = s.expendable
	for _, daemon := range s.daemons {
		p.Snapshot.Place(daemon, node)
	}
	return node
}

// room returns how many more nodes the plan may add to the group.
func (p *Planner) room(g *group) int {
	if g.Blocked != nil || g.Template == nil || g.capped {
		return 0
	}
	room, _ := p.usage.Headroom(g.size)
	if perScaleUp := p.Policy.ScaleUp.MaxNodesPerScaleUp; perScaleUp > 0 {
		room = min(room, perScaleUp-g.added)
	}
	return max(min(room, g.Max-g.Target-g.added), 0)
}

// full says why the group has no room.
func (p *Planner) full(g *group) *why.Reason {
	if g.Blocked != nil {
		return g.Blocked
	}
	if g.Target+g.added >= g.Max {
		return why.Because(why.MaxSize, "max node group size reached").WithFix("raise the maximum of %d", g.Max)
	}
	if room, limit := p.usage.Headroom(g.size); room == 0 {
		if p.plan.Limits == nil {
			p.plan.Limits = map[string]bool{}
		}
		p.plan.Limits[limit] = true
		return quota.Reached(limit)
	}
	return why.Because(why.MaxNodesPerScaleUp, "max nodes per scale-up reached").WithFix("wait for the next pass, or raise --max-nodes-per-scaleup")
}

// buy counts a simulated node as part of the plan.
func (p *Planner) buy(s *site, node *fit.Node) *bin {
	b := &bin{node: node, site: s, isNew: true}
	p.bought = append(p.bought, b)
	p.usage.Add(s.group.size, 1)
	s.group.added++
	s.machines++
	return b
}

// raiseToMinimum comes before packing, so that pending pods use these nodes and buy no others.
func (p *Planner) raiseToMinimum() {
	for _, g := range p.groups {
		if g.Template == nil || g.Target >= g.Min {
			continue
		}
		p.guardGroup(g, func() {
			p.survey(g)
			for g.Target+g.added < g.Min && p.room(g) > 0 {
				s := g.emptiestSites()[0]
				p.buy(s, p.simulate(s)).required = true
			}
		})
	}
	for _, b := range p.bought {
		p.register(b)
		p.existing.Add(b.node)
	}
	if len(p.bought) > 0 {
		p.placeAnywhere(p.waiting)
	}
}

// guardGroup undoes the work and sets the group aside if it panics.
func (p *Planner) guardGroup(g *group, work func()) {
	before := p.savepoint()
	if reason := p.Journal.Guard("group", g.ID, work); reason != nil {
		p.restore(before)
		g.Blocked, g.Template, g.batches = reason, nil, nil
	}
}
