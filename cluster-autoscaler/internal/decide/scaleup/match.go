package scaleup

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
)

// match is which template nodes can hold a pod. Equivalence groups that get the same answers share one, so it is never modified.
type match struct {
	// suits holds the zones whose template node can hold one pod. unsuited says why not, for
	// each node group that has none.
	suits    map[*placement.Zone]bool
	unsuited map[*nodeGroup]*why.Reason
	// deviceShares is how much of a node group's devices one pod takes. unproven says why a node group may add only one
	// node for them.
	deviceShares map[*nodeGroup]float64
	unproven     map[*nodeGroup]*why.Reason
}

func (m *match) suitsAnyZone(g *nodeGroup) bool {
	return slices.ContainsFunc(g.Zones, func(zone *placement.Zone) bool { return m.suits[zone] })
}

// templateNode is a zone's, in the snapshot.
type templateNode struct {
	*fit.Node
	group *nodeGroup
	zone  *placement.Zone
	// alike numbers it among those that differ in more than their labels.
	alike int
}

// matcher keeps the work from growing with the number of pods times the number of node groups.
type matcher struct {
	*solver
	templates []templateNode
	// distinct has one template node of each number.
	distinct []*fit.Node

	// labelKeys are those of all template nodes, and numbers caches numberBy.
	labelKeys  sets.Set[string]
	numbers    map[string][]int
	byQuestion map[question]*match
	byAnswers  map[string]*match
	// reasons holds each distinct rejection once, after a nil. reasonByText has their positions.
	reasons      []*why.Reason
	reasonByText map[string]int
	// selectorVerdicts is scratch space.
	selectorVerdicts []string
}

// question is equal for pods that every template node treats alike.
type question struct {
	constraints *fit.Constraints
	shortages   string
}

// matchNodeGroups tries one pod of each equivalence group on each template node. Node groups that
// cannot scale up are tried too, so that the explanation can say which of them would have helped.
func (s *solver) matchNodeGroups(attempts *workloadbackoff.Tracker) {
	savepoint := s.snapshot.Savepoint()
	m := s.newMatcher()
	zonal := lo.Filter(s.nodeGroups, func(g *nodeGroup, _ int) bool { return len(g.Zones) > 1 && len(g.Upcoming) > 0 })
	for i, eq := range s.equivalenceGroups {
		if i > 0 && s.timeLimit.Reached() {
			s.deferFrom(i)
			break
		}
		s.guardPods(eq, func() {
			eq.match, eq.domainKeys = m.matchOf(eq.pods[0].Pod), s.snapshot.DomainKeys(eq.pods[0].Pod)
			eq.applyBackoffs(lo.Ternary(eq.Restrictions == nil, zonal, s.nodeGroups), attempts)
		})
	}
	s.snapshot.Rollback(savepoint)
	s.assignEquivalenceGroups()
}

func (s *solver) newMatcher() *matcher {
	m := &matcher{solver: s, labelKeys: sets.New[string](), numbers: map[string][]int{}, byQuestion: map[question]*match{}, byAnswers: map[string]*match{}, reasons: []*why.Reason{nil}, reasonByText: map[string]int{}}
	numbers := map[string]int{}
	for _, g := range s.nodeGroups {
		if !g.usable {
			continue
		}
		s.guardNodeGroup(g, func() {
			templates := lo.Map(g.Zones, func(zone *placement.Zone, _ int) templateNode {
				return templateNode{Node: s.placement.Simulate(zone), group: g, zone: zone}
			})
			keys := lo.Map(templates, func(t templateNode, _ int) string { return t.describe() })
			for i, key := range keys {
				if !lo.HasKey(numbers, key) {
					numbers[key], m.distinct = len(m.distinct), append(m.distinct, templates[i].Node)
				}
				templates[i].alike = numbers[key]
				m.labelKeys.Insert(lo.Keys(templates[i].Object.Labels)...)
			}
			m.templates = append(m.templates, templates...)
		})
	}
	return m
}

// describe is equal for template nodes that differ only in their labels.
func (t templateNode) describe() string {
	shapes := func(pods []*fit.Pod) []string {
		return lo.Map(pods, func(pod *fit.Pod, _ int) string { return pod.Source.Shape.ID })
	}
	return fmt.Sprintln(t.group.describeNodes(), t.Object.Spec.Taints, t.Object.Spec.Unschedulable, t.Object.Status.DeclaredFeatures, t.Object.Status.Allocatable,
		shapes(t.zone.DaemonSetPods), shapes(t.Expendable))
}

func (m *matcher) matchOf(pod *fit.Pod) *match {
	var shortages []byte
	for _, node := range m.distinct {
		shortages = node.AppendShortages(shortages, pod)
	}
	key := question{pod.Class.Constraints, string(shortages)}
	if m.byQuestion[key] == nil {
		// Devices and volumes that have yet to be made read any label, and settings of the node group.
		if keys, known := m.snapshot.VolumeKeys(pod); known && pod.Devices == nil {
			m.byQuestion[key] = m.matchAlike(pod, keys)
		} else {
			m.byQuestion[key] = m.matchEach(pod)
		}
	}
	return m.byQuestion[key]
}

// numberBy gives equal numbers, counting up from 0, to the template nodes that agree in those labels. No selector can name
// a simulated node, so their hostnames count as equal.
func (m *matcher) numberBy(keys []string) []int {
	keys = slices.DeleteFunc(keys, func(key string) bool { return !m.labelKeys.Has(key) })
	slices.Sort(keys)
	name := strings.Join(keys, " ")
	if m.numbers[name] == nil {
		first := map[string]int{}
		m.numbers[name] = lo.Map(m.templates, func(t templateNode, _ int) int {
			text := fmt.Sprint(lo.PickByKeys(t.zone.Template.Labels, keys))
			first[text] = lo.ValueOr(first, text, len(first))
			return first[text]
		})
	}
	return m.numbers[name]
}

// matchAlike checks the pod once for all template nodes that are alike, and that its selectors and volumes treat alike.
func (m *matcher) matchAlike(pod *fit.Pod, volumeKeys []string) *match {
	type labelVerdict struct {
		selectors    string
		volumeLabels int
	}
	type check struct {
		labelVerdict
		answer int
	}
	bySelectorKeys, byVolumeKeys, checkSelectors := m.numberBy(m.snapshot.SelectorKeys(pod)), m.numberBy(volumeKeys), m.snapshot.SelectorCheck(pod)
	checked, answers, key := make([][]check, len(m.distinct)), make([]int, len(m.templates)), make([]byte, 0, len(m.templates))
	m.selectorVerdicts = m.selectorVerdicts[:0]
	for i, t := range m.templates {
		if bySelectorKeys[i] == len(m.selectorVerdicts) {
			m.selectorVerdicts = append(m.selectorVerdicts, checkSelectors(t.Node))
		}
		verdict := labelVerdict{m.selectorVerdicts[bySelectorKeys[i]], byVolumeKeys[i]}
		this, known := lo.Find(checked[t.alike], func(c check) bool { return c.labelVerdict == verdict })
		if !known {
			this = check{verdict, m.positionOf(m.snapshot.CheckAlone(pod, t.Node))}
			checked[t.alike] = append(checked[t.alike], this)
		}
		answers[i], key = this.answer, binary.AppendUvarint(key, uint64(this.answer))
	}
	if m.byAnswers[string(key)] == nil {
		m.byAnswers[string(key)] = m.collect(&match{}, func(i int) *why.Reason { return m.reasons[answers[i]] })
	}
	return m.byAnswers[string(key)]
}

func (m *matcher) matchEach(pod *fit.Pod) *match {
	found := &match{deviceShares: map[*nodeGroup]float64{}, unproven: map[*nodeGroup]*why.Reason{}}
	return m.collect(found, func(i int) (reason *why.Reason) {
		t := m.templates[i]
		rejected := m.snapshot.CheckAlone(pod, t.Node)
		if rejected == nil || rejected.ByLocalStorage() {
			reason = m.snapshot.Storage().CheckTemplate(pod.LocalVolumes, t.group.LocalStorage, t.Object, len(t.group.UpcomingZones) > 0)
		}
		if reason = cmp.Or(reason, m.reasons[m.positionOf(rejected)]); reason == nil && pod.Devices != nil {
			reason = m.matchDevices(found, pod, t)
		}
		return reason
	})
}

// collect fills the match in from what each template node has against the pod.
func (m *matcher) collect(found *match, reasonOf func(template int) *why.Reason) *match {
	found.suits, found.unsuited = map[*placement.Zone]bool{}, map[*nodeGroup]*why.Reason{}
	for i, t := range m.templates {
		if reason := reasonOf(i); reason == nil {
			found.suits[t.zone] = true
		} else if found.unsuited[t.group] == nil {
			found.unsuited[t.group] = reason
		}
	}
	maps.DeleteFunc(found.unsuited, func(g *nodeGroup, _ *why.Reason) bool { return found.suitsAnyZone(g) })
	return found
}

func (m *matcher) positionOf(rejected *fit.FilterStatus) int {
	if rejected == nil {
		return 0
	}
	text := rejected.String() + rejected.Fix()
	if m.reasonByText[text] == 0 {
		m.reasonByText[text], m.reasons = len(m.reasons), append(m.reasons, reasonOf(rejected))
	}
	return m.reasonByText[text]
}

// matchDevices says why the devices that the template node promises the pod cannot be counted on, or returns nil.
func (m *matcher) matchDevices(found *match, pod *fit.Pod, t templateNode) *why.Reason {
	var drivers []string
	drivers, found.deviceShares[t.group] = m.snapshot.Devices().Needs(pod.Devices, t.Object)
	for _, driver := range drivers {
		if reason := t.group.UnpublishedDrivers[driver]; reason != nil && reason.Until.IsZero() {
			found.unproven[t.group] = reason
		} else if reason != nil {
			return reason
		}
	}
	return nil
}

func reasonOf(rejected *fit.FilterStatus) *why.Reason {
	return &why.Reason{Code: cmp.Or(lo.FromPtr(rejected.Explained).Code, rejected.Plugin), Message: rejected.String(), Fix: rejected.Fix()}
}

// applyBackoffs gives the pods a match of their own, without those of the node groups that have failed their workload.
func (eq *equivalenceGroup) applyBackoffs(groups []*nodeGroup, attempts *workloadbackoff.Tracker) {
	shared := eq.match
	for _, g := range groups {
		backoff := lo.FromPtr(eq.Restrictions).BackedOff[g.ID]
		if backoff == nil && eq.suitsAnyZone(g) {
			backoff = attempts.CheckZones(g.NodeGroup, eq.pods[0].Workload, eq.suits)
		}
		if backoff == nil || !g.usable {
			continue
		}
		if eq.match == shared {
			eq.match = &match{maps.Clone(shared.suits), maps.Clone(shared.unsuited), shared.deviceShares, shared.unproven}
		}
		eq.unsuited[g] = backoff
		for _, zone := range g.Zones {
			delete(eq.suits, zone)
		}
	}
}
