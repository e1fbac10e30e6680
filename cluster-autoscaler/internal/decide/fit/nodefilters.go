package fit

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// nodeFilters is the PreFilter state of the plugins that look at one node only.
type nodeFilters struct {
	// representative is the pod that the plugins see in place of any pod with the same Constraints.
	representative *Pod
	state          *framework.CycleState
	active         []scopedFilter
	nodes          *fwk.PreFilterResult
	rejected       filterResult
}

func (s *Snapshot) filtersFor(pod *Pod) *nodeFilters {
	constraints := pod.Class.Constraints
	if constraints.filters != nil && !pod.Class.sharesRWOPClaim {
		return constraints.filters
	}
	f := &nodeFilters{representative: pod, state: newCycleState(pod), active: slices.Clone(s.scheduler.nodeFilters)}
	skip := func(name string) {
		f.active = slices.DeleteFunc(f.active, func(filter scopedFilter) bool { return filter.name == name })
	}
	if !pod.LocalVolumes.NeedsSpace() {
		skip(localStorageName)
	}
	for _, plugin := range s.scheduler.preFilters {
		asked := pod.object
		if plugin.Name() == names.VolumeRestrictions && constraints.hasVolumes && !pod.Class.sharesRWOPClaim {
			asked = s.withoutRWOPClaims(pod)
		}
		result, status := plugin.PreFilter(s.scheduler.ctx, f.state, asked, nil)
		if status.IsSkip() {
			skip(plugin.Name())
		} else if !status.IsSuccess() {
			f.rejected = filterResult{status, plugin.Name(), filters[plugin.Name()]}
			break
		} else {
			f.nodes = f.nodes.Merge(result)
		}
	}
	constraints.filters = f
	return f
}

// withoutRWOPClaims is for a pod that is their only user. It always finds them free, as do the pods that it stands for.
func (s *Snapshot) withoutRWOPClaims(pod *Pod) *corev1.Pod {
	object := *pod.object
	object.Spec.Volumes = lo.Reject(object.Spec.Volumes, func(volume corev1.Volume, _ int) bool {
		name, isClaim := pod.Source.ClaimOf(&volume)
		return isClaim && isRWOP(s.claim(name))
	})
	return &object
}

// run leaves out the filters of a wider scope.
func (f *nodeFilters) run(s *Snapshot, pod *Pod, node *Node, widest scope) filterResult {
	if !f.rejected.fits() {
		return f.rejected
	}
	if !f.nodes.AllNodes() && !f.nodes.NodeNames.Has(node.Name()) {
		return notInPreFilterResult
	}
	constraints, volumes := pod.Class.Constraints, node.volumes.with(pod)
	volumesFit, objectFits := volumes != nil && volumes.fit, volumes == nil && constraints.reachable[node.Object]
	for _, filter := range f.active {
		if filter.scope > widest || objectFits && filter.scope == nodeObjectScope || volumesFit && slices.Contains(volumeFilters, filter.name) {
			continue
		}
		if status := f.ask(s, filter, pod, node); !status.IsSuccess() {
			return filterResult{status, filter.name, filter.scope}
		}
	}
	switch {
	case !constraints.hasVolumes:
	case volumes == nil:
		constraints.reachable[node.Object] = true
	case widest == nodePodsScope:
		volumes.fit = true
	}
	return filterResult{}
}

func (f *nodeFilters) ask(s *Snapshot, filter scopedFilter, pod *Pod, node *Node) *fwk.Status {
	if filter.name == names.NodeResourcesFit {
		return s.checkResources(filter.FilterPlugin, pod, node)
	}
	info := node.info
	if filter.scope == nodePodsScope {
		info = node.infoFor(pod)
	}
	// The representative may be on this node, and would find its own volumes attached.
	asked := lo.Ternary(filter.name == names.NodeVolumeLimits, pod, f.representative)
	return filter.Filter(s.scheduler.ctx, f.state, asked.object, info)
}
