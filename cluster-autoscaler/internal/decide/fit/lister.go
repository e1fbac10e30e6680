package fit

import (
	"fmt"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	fwk "k8s.io/kube-scheduler/framework"
)

// lister shows the snapshot to the plugins.
type lister struct {
	// SharedLister is nil. It stands for the listers of pod groups, which no filter asks for.
	fwk.SharedLister
	snapshot *Snapshot
}

func (l lister) NodeInfos() fwk.NodeInfoLister       { return l }
func (l lister) StorageInfos() fwk.StorageInfoLister { return l }

func (l lister) List() ([]fwk.NodeInfo, error) {
	return l.nodesWith(func(fwk.NodeInfo) bool { return true })
}

func (l lister) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) {
	return l.nodesWith(func(n fwk.NodeInfo) bool { return len(n.GetPodsWithAffinity()) > 0 })
}

func (l lister) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return l.nodesWith(func(n fwk.NodeInfo) bool { return len(n.GetPodsWithRequiredAntiAffinity()) > 0 })
}

func (l lister) HavePodsWithRequiredNonHostScopedAntiAffinityList() ([]fwk.NodeInfo, error) {
	return l.nodesWith(func(n fwk.NodeInfo) bool { return len(n.GetPodsWithRequiredNonHostScopedAntiAffinity()) > 0 })
}

func (l lister) nodesWith(wanted func(fwk.NodeInfo) bool) (infos []fwk.NodeInfo, _ error) {
	for _, node := range l.snapshot.ordered {
		if wanted(node.info) {
			infos = append(infos, node.info)
		}
	}
	return infos, nil
}

func (l lister) Get(name string) (fwk.NodeInfo, error) {
	if node := l.snapshot.Node(name); node != nil {
		return node.info, nil
	}
	return nil, fmt.Errorf("node %s is not in the snapshot", name)
}

func (l lister) IsPVCUsedByPods(key string) bool {
	for _, node := range l.snapshot.ordered {
		if node.info.PVCRefCounts[key] > 0 {
			return true
		}
	}
	return false
}

// csiLister gives nodes that have not registered their drivers the attach limits to come.
type csiLister struct{ snapshot *Snapshot }

func (l csiLister) CSINodes() fwk.CSINodeLister { return l }

func (l csiLister) List() ([]*storagev1.CSINode, error) {
	return l.snapshot.view.CSINodes.Sorted(), nil
}

func (l csiLister) Get(name string) (*storagev1.CSINode, error) {
	if expected := l.snapshot.drivers[name]; expected != nil {
		return expected, nil
	}
	if registered := l.snapshot.view.CSINodes.Named(name); registered != nil {
		return registered, nil
	}
	return nil, apierrors.NewNotFound(storagev1.Resource("csinodes"), name)
}
