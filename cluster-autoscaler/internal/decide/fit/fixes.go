package fit

import (
	"slices"
	"strings"

	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumerestrictions"
)

// byAddedAffinity is how NodeAffinity words a rejection by the profile's own affinity.
const byAddedAffinity = "node(s) didn't match scheduler-enforced node affinity"

// Fix says what would let the pod fit.
func (r *FilterStatus) Fix() string {
	if len(r.Also) > 0 {
		return r.firstFix() + "; but also: " + strings.Join(r.Also, ", ")
	}
	return r.firstFix()
}

func (r *FilterStatus) firstFix() string {
	switch r.Plugin {
	case names.DynamicResources:
		return r.Explained.Fix
	case names.NodeResourcesFit:
		if r.byPodLimit() {
			return "raise the group's limit of pods, or run fewer DaemonSets"
		}
		return "lower the pod's requests, or use a larger VM size"
	case names.NodeAffinity, names.NodeName:
		if slices.Contains(r.Reasons, byAddedAffinity) {
			return "give the group that label"
		}
		return "change the pod's selector, or give the group that label"
	case names.NodeUnschedulable:
		return "uncordon the group's nodes, or set --scale-from-unschedulable"
	case names.TaintToleration:
		return "add a toleration, or remove the group's taint"
	case names.PodTopologySpread:
		if slices.Contains(r.Reasons, podtopologyspread.ErrReasonNodeLabelNotMatch) {
			return "give the group that label, or relax the spread constraint"
		}
		return "let a group grow in the least used domain, or relax the spread constraint"
	case names.InterPodAffinity:
		return "relax the pod affinity rule, or add a group in another domain"
	case names.NodePorts:
		return "use a host port that no DaemonSet holds"
	case names.NodeVolumeLimits:
		return "give the pod fewer disks, or use a VM size that attaches more"
	case names.NodeDeclaredFeatures:
		return "upgrade the group's nodes, or do without that feature"
	}
	if slices.Contains(r.Reasons, volumerestrictions.ErrReasonReadWriteOncePodConflict) || slices.Contains(r.Reasons, volumerestrictions.ErrReasonDiskConflict) {
		return "wait until no other pod uses its volume, or give it a volume of its own"
	}
	return "check the pod's claims, their classes and their zones"
}

// FixAmongExisting is Fix for a pod that is to move to another node, which exists.
func (r *FilterStatus) FixAmongExisting() string {
	switch {
	case r.byPodLimit():
		return "add a node that can take it"
	case r.Plugin == names.NodeResourcesFit:
		return "lower its requests"
	}
	return "relax that constraint of the pod"
}

func (r *FilterStatus) byPodLimit() bool { return slices.Contains(r.Reasons, "Too many pods") }
