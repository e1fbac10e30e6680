package fit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
)

// mismatch is a pod and a node that it does not fit.
type mismatch struct {
	*Snapshot
	pod  *Pod
	node *Node
}

// Facts says what the pod asks for and what the node has, for each obstacle between them. The scheduler's words leave that out.
func (s *Snapshot) Facts(pod *Pod, node *Node) string {
	if pod.Class.invalid {
		return ""
	}
	m, f := mismatch{s, pod, node}, s.filtersFor(pod)
	if !f.rejected.fits() {
		return strings.Join(m.factsOf(f.rejected.plugin, f.rejected.status), "; ")
	}
	var facts []string
	for _, filter := range f.active {
		if status := f.ask(s, filter, pod, node); !status.IsSuccess() {
			facts = append(facts, m.factsOf(filter.name, status)...)
		}
	}
	return strings.Join(lo.Compact(append(facts, m.brokenRule())), "; ")
}

func (m mismatch) factsOf(plugin string, status *fwk.Status) []string {
	switch plugin {
	case names.NodeResourcesFit:
		return m.shortages(status.Reasons())
	case names.TaintToleration:
		return lo.FilterMap(m.node.Object.Spec.Taints, func(taint corev1.Taint, _ int) (string, bool) {
			return "it does not tolerate the taint " + taint.ToString(), !Tolerates(m.pod.object.Spec.Tolerations, []corev1.Taint{taint})
		})
	case names.NodeAffinity:
		return append(m.unmetTerms("the scheduler's added node affinity", m.config.Profile.addedAffinity), m.unmetSelectors()...)
	case names.NodePorts:
		return m.heldPorts()
	case names.VolumeBinding:
		return m.unreachableVolumes()
	case names.VolumeZone:
		return m.volumesOfOtherZones()
	case localStorageName:
		return m.classesOfOtherZones()
	}
	return nil
}

func (m mismatch) isNew() bool { return m.node.added > 0 }

func (m mismatch) nodeName() string {
	return lo.Ternary(m.isNew(), "a new node", "node "+m.node.Name())
}

func (m mismatch) shortages(reasons []string) (facts []string) {
	room := Node{info: m.node.infoFor(m.pod)}
	if room.refresh(); room.freePods < 1 {
		facts = append(facts, fmt.Sprintf("%s has its limit of %d pods", m.nodeName(), room.info.Allocatable.AllowedPodNumber))
	}
	requests := m.pod.Source.Shape.Requests
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if !slices.Contains(reasons, "Insufficient "+string(name)) {
			continue
		}
		asked := requests[name]
		free := "none"
		if amount := room.Free(name); amount > 0 {
			free = formatAmount(name, amount, math.Floor) + lo.Ternary(m.isNew(), "", " free")
		}
		amount := lo.Ternary(name == corev1.ResourceCPU, asked.MilliValue(), asked.Value())
		facts = append(facts, fmt.Sprintf("it asks for %s %s, and %s has %s", formatAmount(name, amount, math.Ceil), name, m.nodeName(), free))
	}
	return facts
}

// formatAmount writes an amount as a manifest could. Rounding requests up and room down keeps a shortage visible.
func formatAmount(name corev1.ResourceName, amount int64, round func(float64) float64) string {
	decimal := func(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
	switch {
	case name == corev1.ResourceCPU:
		return decimal(float64(amount) / 1000)
	case name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		return strconv.FormatInt(amount, 10)
	case amount >= 1<<30:
		return decimal(round(float64(amount)*100/(1<<30))/100) + "Gi"
	case amount >= 1<<20:
		return decimal(round(float64(amount)/(1<<20))) + "Mi"
	}
	return resource.NewQuantity(amount, resource.BinarySI).String()
}

func (m mismatch) has(key string) string {
	if value, labelled := m.node.Object.Labels[key]; labelled {
		return fmt.Sprintf("%s has %s=%s", m.nodeName(), key, value)
	}
	return fmt.Sprintf("%s has no label %s", m.nodeName(), key)
}

func (m mismatch) unmetSelectors() (facts []string) {
	spec := &m.pod.object.Spec
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if value, labelled := m.node.Object.Labels[key]; !labelled || value != spec.NodeSelector[key] {
			facts = append(facts, fmt.Sprintf("it selects %s=%s, and %s", key, spec.NodeSelector[key], m.has(key)))
		}
	}
	return append(facts, m.unmetTerms("its node affinity", lo.FromPtr(lo.FromPtr(spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)...)
}

// unmetTerms describes the term that the node is closest to matching, unless it matches one.
func (m mismatch) unmetTerms(subject string, selector *corev1.NodeSelector) []string {
	matches := func(term corev1.NodeSelectorTerm) bool {
		matched, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}).Match(m.node.Object)
		return matched
	}
	unmet := lo.Map(lo.FromPtr(selector).NodeSelectorTerms, func(term corev1.NodeSelectorTerm, _ int) (facts []string) {
		for i, r := range term.MatchExpressions {
			if !matches(corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions[i : i+1]}) {
				facts = append(facts, fmt.Sprintf("%s needs %s, and %s", subject, formatRequirement(r), m.has(r.Key)))
			}
		}
		for i, r := range term.MatchFields {
			if !matches(corev1.NodeSelectorTerm{MatchFields: term.MatchFields[i : i+1]}) {
				facts = append(facts, subject+" needs "+formatRequirement(r))
			}
		}
		return facts
	})
	return lo.MinBy(unmet, func(a, b []string) bool { return len(a) < len(b) })
}

func formatRequirement(r corev1.NodeSelectorRequirement) string {
	switch r.Operator {
	case corev1.NodeSelectorOpExists:
		return "the label " + r.Key
	case corev1.NodeSelectorOpDoesNotExist:
		return "no label " + r.Key
	}
	return fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(string(r.Operator)), strings.Join(r.Values, ","))
}

func (m mismatch) heldPorts() (facts []string) {
	hostPorts := func(pod *Pod) []corev1.ContainerPort { return schedutil.GetHostPorts(pod.object) }
	wanted := hostPorts(m.pod)
	for holder := range m.node.Pods {
		held := fwk.HostPortInfo{}
		for _, port := range hostPorts(holder) {
			held.Add(port.HostIP, string(port.Protocol), port.HostPort)
		}
		for _, port := range wanted {
			if held.CheckConflict(port.HostIP, string(port.Protocol), port.HostPort) {
				facts = append(facts, fmt.Sprintf("host port %d/%s is held by %s", port.HostPort, lo.CoalesceOrEmpty(port.Protocol, corev1.ProtocolTCP), holder.Source.Workload()))
			}
		}
	}
	slices.Sort(facts)
	return facts
}
