package fit

import (
	"context"
	"errors"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// FilterStatus is why a pod does not fit a node.
type FilterStatus struct {
	Plugin string
	// Reasons are the scheduler's own words.
	Reasons []string
	// Also holds the reasons of the other plugins that reject the pod. Only CheckAlone sets it.
	Also []string
	// Explained is set if the plugin is our own, and has a code and a fix for its rejection.
	Explained *why.Reason
}

// explained carries a reason through the scheduler's status.
type explained struct{ *why.Reason }

func (e explained) Error() string { return e.Message }

func (r *FilterStatus) String() string { return strings.Join(r.Reasons, ", ") }

// Plugins returns the names of the scheduler's filters.
func Plugins() []string { return lo.Keys(filters) }

// IsPlugin reports whether a reason's code is the name of one of the scheduler's filters.
func IsPlugin(code string) bool { return lo.HasKey(filters, code) }

// ByLocalStorage reports whether only the pod's local volumes do not fit.
func (r *FilterStatus) ByLocalStorage() bool { return r.Plugin == localStorageName }

// filterResult is a plugin's rejection, or the zero value if the pod fits.
type filterResult struct {
	status *fwk.Status
	plugin string
	scope  scope
}

func (r filterResult) fits() bool { return r.status.IsSuccess() }

func (r filterResult) filterStatus() *FilterStatus {
	if r.fits() {
		return nil
	}
	status := &FilterStatus{Plugin: r.plugin, Reasons: r.status.Reasons()}
	if r.plugin == names.DynamicResources {
		cause, _ := errors.AsType[explained](r.status.AsError())
		status.Explained = cause.Reason
	}
	return status
}

var notInPreFilterResult = filterResult{fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) didn't match Pod's node affinity/selector"), names.NodeAffinity, nodeObjectScope}

// Check says why the pod does not fit the node, or returns nil.
func (s *Snapshot) Check(pod *Pod, node *Node) *FilterStatus {
	return s.preFilter(pod)(node).filterStatus()
}

// CheckAlone is Check without the filters that look at other nodes. If it rejects a new node, placing other pods
// cannot help.
func (s *Snapshot) CheckAlone(pod *Pod, node *Node) *FilterStatus {
	f := s.filtersFor(pod)
	rejected := f.run(s, pod, node, nodePodsScope).filterStatus()
	if rejected == nil || !f.rejected.fits() {
		return rejected
	}
	for _, filter := range f.active {
		if filter.name != rejected.Plugin {
			if status := f.ask(s, filter, pod, node); !status.IsSuccess() {
				rejected.Also = append(rejected.Also, status.Reasons()...)
			}
		}
	}
	return rejected
}

// preFilter runs the PreFilter plugins, or reuses their state from the pod's equivalence class. It returns a
// function that runs the Filter plugins, which is valid until the snapshot changes.
func (s *Snapshot) preFilter(pod *Pod) func(*Node) filterResult {
	if s.plain || pod.Class.invalid {
		return s.preFilterUncached(pod)
	}
	return func(node *Node) filterResult {
		if result := s.filtersFor(pod).run(s, pod, node, nodePodsScope); !result.fits() {
			return result
		}
		return s.topologyRulesOf(pod).check(node)
	}
}

func (s *Snapshot) preFilterUncached(pod *Pod) func(*Node) filterResult {
	state := newCycleState(pod)
	result, status, _ := s.scheduler.framework.RunPreFilterPlugins(s.scheduler.ctx, state, pod.object)
	return func(node *Node) filterResult {
		switch {
		case !status.IsSuccess():
			return filterResult{status, status.Plugin(), clusterScope}
		case !result.AllNodes() && !result.NodeNames.Has(node.Name()):
			return notInPreFilterResult
		}
		status := s.scheduler.framework.RunFilterPlugins(s.scheduler.ctx, state, pod.object, node.infoFor(pod))
		if status.IsSuccess() {
			return filterResult{}
		}
		return filterResult{status, status.Plugin(), clusterScope}
	}
}

// infoFor returns the NodeInfo to filter the pod against. Expendable pods are left out only if the pod can preempt
// them.
func (n *Node) infoFor(pod *Pod) *framework.NodeInfo {
	if len(n.Expendable) == 0 || pod.Source.CanPreempt() {
		return n.info
	}
	withExpendable := n.info.SnapshotConcrete()
	for _, expendable := range n.Expendable {
		withExpendable.AddPodInfo(expendable)
	}
	return withExpendable
}

const localStorageName = "LocalStorage"

// localStoragePlugin is the Filter plugin for node-local volumes. kube-scheduler's plugins never see
// the volumes that it handles.
type localStoragePlugin struct{ snapshot *Snapshot }

func (localStoragePlugin) Name() string { return localStorageName }

func (p localStoragePlugin) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	pod := podOf(state)
	if pod == nil || !pod.LocalVolumes.NeedsSpace() {
		return nil
	}
	if rejected := p.snapshot.storage.Check(pod.LocalVolumes, node.Node()); rejected != "" {
		return fwk.NewStatus(fwk.Unschedulable, rejected)
	}
	return nil
}

// podState hands our own plugins the pod, if it has local volumes or devices.
type podState struct{ pod *Pod }

const podStateKey = "Pod"

func (d podState) Clone() fwk.StateData { return d }

func podOf(state fwk.CycleState) *Pod {
	data, _ := state.Read(podStateKey)
	found, _ := data.(podState)
	return found.pod
}

func newCycleState(pod *Pod) *framework.CycleState {
	state := framework.NewCycleState()
	if pod.LocalVolumes.NeedsSpace() || pod.Devices != nil {
		state.Write(podStateKey, podState{pod})
	}
	return state
}
