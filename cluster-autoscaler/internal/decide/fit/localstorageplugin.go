package fit

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

const localStorageName = "LocalStorage"

// localStoragePlugin is the Filter plugin for node-local volumes. kube-scheduler's plugins never see
// the volumes that it handles.
type localStoragePlugin struct{ snapshot *Snapshot }

func (localStoragePlugin) Name() string { return localStorageName }

func (p localStoragePlugin) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	data, err := state.Read(localStorageName)
	if err != nil {
		return nil
	}
	if rejected := p.snapshot.storage.Check(data.(localVolumesState).pod.LocalVolumes, node.Node()); rejected != "" {
		return fwk.NewStatus(fwk.Unschedulable, rejected)
	}
	return nil
}

type localVolumesState struct{ pod *Pod }

func (d localVolumesState) Clone() fwk.StateData { return d }

func newCycleState(pod *Pod) *framework.CycleState {
	state := framework.NewCycleState()
	if pod.LocalVolumes.NeedsSpace() {
		state.Write(localStorageName, localVolumesState{pod})
	}
	return state
}
