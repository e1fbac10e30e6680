package fit

import (
	"slices"
	"strings"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// FilterStatus is why a pod does not fit a node.
type FilterStatus struct {
	Plugin string
	// Reasons are the scheduler's own words.
	Reasons []string
	// Also is what other plugins would say once this one is satisfied. Only CheckAlone sets it.
	Also []string
}

func (r *FilterStatus) String() string { return strings.Join(r.Reasons, ", ") }

// Fix says what would let the pod fit.
func (r *FilterStatus) Fix() string {
	if len(r.Also) > 0 {
		return r.firstFix() + "; but also: " + strings.Join(r.Also, ", ")
	}
	return r.firstFix()
}

func (r *FilterStatus) firstFix() string {
	switch r.Plugin {
	case names.NodeResourcesFit:
		return "lower the pod's requests, or use a larger VM size"
	case names.NodeAffinity, names.NodeName:
		return "change the pod's selector, or give the group that label"
	case names.TaintToleration, names.NodeUnschedulable:
		return "add a toleration, or remove the group's taint"
	case names.PodTopologySpread:
		return "let a group grow in the least used domain, or relax the spread constraint"
	case names.InterPodAffinity:
		return "relax the pod affinity rule, or add a group in another domain"
	case names.NodePorts:
		return "use a host port that no DaemonSet holds"
	case names.VolumeBinding, names.VolumeZone, names.VolumeRestrictions, names.NodeVolumeLimits, localStorageName:
		return "check the pod's claims, their classes and their zones"
	}
	return "change the pod or the group"
}

// ByLocalStorage reports whether only the pod's local volumes do not fit.
func (r *FilterStatus) ByLocalStorage() bool { return r.Plugin == localStorageName }

// filterResult is a plugin's refusal, or the zero value if the pod fits.
type filterResult struct {
	status *fwk.Status
	plugin string
	scope  scope
}

func (v filterResult) fits() bool { return v.status.IsSuccess() }

func (v filterResult) filterStatus() *FilterStatus {
	if v.fits() {
		return nil
	}
	return &FilterStatus{Plugin: v.plugin, Reasons: v.status.Reasons()}
}

var notNamed = filterResult{fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) didn't match Pod's node affinity/selector"), names.NodeAffinity, nodeOnly}

// Check says why the pod does not fit the node, or returns nil.
func (s *Snapshot) Check(pod *Pod, node *Node) *FilterStatus {
	return s.preFilter(pod)(node).filterStatus()
}

// CheckAlone is Check without the filters that look at other nodes. What it refuses on a new
// node, no other placement can make fit.
func (s *Snapshot) CheckAlone(pod *Pod, node *Node) *FilterStatus {
	f := s.filtersFor(pod)
	rejected := f.run(s, node).filterStatus()
	if rejected == nil || !f.rejected.fits() {
		return rejected
	}
	for _, filter := range f.active {
		if filter.Name() != rejected.Plugin {
			if status := filter.Filter(s.scheduler.ctx, f.state, f.representative.object, node.info); !status.IsSuccess() {
				rejected.Also = append(rejected.Also, status.Reasons()...)
			}
		}
	}
	return rejected
}

// preFilter runs the PreFilter plugins, or takes their state from the pod's class, and returns the
// function that runs the Filter plugins. That is valid until the snapshot changes.
func (s *Snapshot) preFilter(pod *Pod) func(*Node) filterResult {
	if s.plain {
		return s.preFilterPlainly(pod)
	}
	filters := s.filtersFor(pod)
	var topology *topology
	var synced bool
	return func(node *Node) filterResult {
		if v := filters.run(s, node); !v.fits() {
			return v
		}
		if !synced {
			topology, synced = s.topologyOf(pod), true
		}
		return topology.run(node)
	}
}

func (s *Snapshot) preFilterPlainly(pod *Pod) func(*Node) filterResult {
	state := newCycle(pod)
	result, status, _ := s.scheduler.framework.RunPreFilterPlugins(s.scheduler.ctx, state, pod.object)
	return func(node *Node) filterResult {
		switch {
		case !status.IsSuccess():
			return filterResult{status, status.Plugin(), otherNodes}
		case !result.AllNodes() && !result.NodeNames.Has(node.Name()):
			return notNamed
		}
		status := s.scheduler.framework.RunFilterPlugins(s.scheduler.ctx, state, pod.object, node.infoFor(pod))
		if status.IsSuccess() {
			return filterResult{}
		}
		return filterResult{status, status.Plugin(), otherNodes}
	}
}

// infoFor returns the node as the pod finds it. Only a pod that preempts can count on the room
// of expendable pods.
func (n *Node) infoFor(pod *Pod) *framework.NodeInfo {
	if len(n.Expendable) == 0 || pod.Source.CanPreempt() {
		return n.info
	}
	crowded := n.info.SnapshotConcrete()
	for _, expendable := range n.Expendable {
		crowded.AddPodInfo(expendable)
	}
	return crowded
}

// nodeFilters is the PreFilter state of the plugins that look at one node only.
type nodeFilters struct {
	// representative is the member that stands for the class.
	representative *Pod
	state          *framework.CycleState
	active         []scopedFilter
	nodes          *fwk.PreFilterResult
	rejected       filterResult
}

func (s *Snapshot) filtersFor(pod *Pod) *nodeFilters {
	class := pod.Class
	// A probe that is on a node would find its own volumes attached there, and take no slot.
	if f := class.filters; f != nil && !class.exclusive && (f.representative.placed == 0 || !HasClaims(pod.object)) {
		return f
	}
	representative := pod
	if last := class.members[len(class.members)-1]; last.placed == 0 {
		representative = last
	}
	f := &nodeFilters{representative: representative, state: newCycle(representative), active: slices.Clone(s.scheduler.nodeFilters)}
	skip := func(name string) {
		f.active = slices.DeleteFunc(f.active, func(filter scopedFilter) bool { return filter.Name() == name })
	}
	if !representative.LocalVolumes.NeedsSpace() {
		skip(localStorageName)
	}
	for _, plugin := range s.scheduler.preFilters {
		result, status := plugin.PreFilter(s.scheduler.ctx, f.state, representative.object, nil)
		if status.IsSkip() {
			skip(plugin.Name())
		} else if !status.IsSuccess() {
			f.rejected = filterResult{status, plugin.Name(), nodeOnly}
			break
		} else {
			f.nodes = f.nodes.Merge(result)
		}
	}
	class.filters = f
	return f
}

func (f *nodeFilters) run(s *Snapshot, node *Node) filterResult {
	if !f.rejected.fits() {
		return f.rejected
	}
	if !f.nodes.AllNodes() && !f.nodes.NodeNames.Has(node.Name()) {
		return notNamed
	}
	info := node.infoFor(f.representative)
	for _, filter := range f.active {
		if status := filter.Filter(s.scheduler.ctx, f.state, f.representative.object, info); !status.IsSuccess() {
			return filterResult{status, filter.Name(), filter.scope}
		}
	}
	return filterResult{}
}
