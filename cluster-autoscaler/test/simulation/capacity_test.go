package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// This file plays the users of ProvisioningRequests, CapacityBuffers and CapacityQuotas, and judges what they get.

// feature is what a world has besides plain pods.
type feature int

const (
	withClaims feature = iota
	withRequests
	withBuffer
	withQuota
	withPrices
	withConsolidation
	// features is the number to draw from, which leaves most worlds plain.
	features = 12
)

// spare is a buffer or a request: room for pods of a workload that do not exist.
type spare struct {
	*workload
	request *autoscaling.ProvisioningRequest
	// asked is when it last asked for nodes, and for how many pods at most.
	asked time.Time
	most  int
}

// setUpFeature returns the flags that it needs.
func (w *world) setUpFeature() []string {
	switch w.feature {
	case withClaims:
		w.put("class", scene.NewDeviceClass(deviceDriver))
	case withRequests:
		return []string{"--enable-provisioning-requests", "--provisioning-request-initial-backoff-time=20s", "--provisioning-request-max-backoff-time=80s"}
	case withBuffer:
		w.resizeBuffer(w.addSpare("buffer"))
		return []string{"--capacity-buffer-pod-injection-enabled"}
	case withQuota:
		if g := pick(w.random, w.groups...); g.flaw == sound {
			g.quota = 1 + w.random.IntN(g.max)
			w.note("a quota of %d nodes on %s", g.quota, g.id)
			w.put("quota", scene.NewQuota("quota", map[string]string{"group": g.resource}, autoscaling.ResourceNodes, fmt.Sprint(g.quota)))
		}
		return []string{"--capacity-quotas-enabled"}
	case withPrices, withConsolidation:
		return w.setUpPrices()
	}
	return nil
}

func (w *world) addSpare(name string) *spare {
	s := &spare{workload: &workload{name: name, milliCPU: pick[int64](w.random, 700, 1200, 1700)}}
	w.spares = append(w.spares, s)
	w.put("template "+name, scene.NewPodTemplate(name, scene.CPU(fmt.Sprint(s.milliCPU, "m"))))
	return s
}

func (w *world) resizeBuffer(s *spare) {
	s.replicas = w.random.IntN(5)
	w.note("the buffer wants %d of %dm", s.replicas, s.milliCPU)
	w.put("buffer", scene.NewBuffer(s.name, s.replicas))
}

func (w *world) disturbSpares() {
	switch {
	case w.feature == withBuffer && w.oneIn(40):
		w.resizeBuffer(w.spares[0])
	case w.feature == withRequests && len(w.spares) < 3 && w.oneIn(30):
		s := w.addSpare(fmt.Sprint("request", len(w.spares)))
		s.replicas = 1 + w.random.IntN(6)
		s.request = scene.NewRequest(s.name, pick(w.random, autoscaling.AtomicScaleUpClass, autoscaling.AtomicScaleUpClass, autoscaling.CheckCapacityClass), s.replicas, time.Now())
		w.note("%s of class %s wants %d of %dm", s.name, s.request.Spec.ProvisioningClassName, s.replicas, s.milliCPU)
		w.put(s.name, s.request)
	}
}

func (s *spare) has(condition string) bool {
	return s.request != nil && meta.IsStatusConditionTrue(s.request.Status.Conditions, condition)
}

// mayBuy is false for a check, and for a request that has been provisioned.
func (s *spare) mayBuy() bool {
	return s.request == nil || s.request.Spec.ProvisioningClassName == autoscaling.AtomicScaleUpClass && !s.has(autoscaling.Provisioned)
}

func (w *world) runSpares() {
	for _, s := range w.spares {
		if s.mayBuy() && (s.replicas >= s.most || time.Since(s.asked) > longestStaleness) {
			s.asked, s.most = time.Now(), s.replicas
		}
		// The cluster is not at rest while a booking has yet to expire.
		if s.has(autoscaling.Provisioned) && !s.has(autoscaling.BookingExpired) {
			w.acted = time.Now()
		}
	}
}

// placeholders returns pods for those that a purchase made now can be for.
func (w *world) placeholders() (pods []*pod) {
	for _, s := range w.spares {
		if time.Since(s.asked) <= longestStaleness {
			pods = append(pods, slices.Repeat([]*pod{{workload: s.workload}}, s.most)...)
		}
	}
	return pods
}

// statusWriter writes the conditions of requests, unless the API server is down.
type statusWriter struct{ *process }

func (p statusWriter) Publish(decision *plan.Plan) {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.ctx.Err() != nil || p.lease.Check() != nil || time.Now().Before(w.apiDownUntil) {
		return
	}
	for _, outcome := range decision.ProvisioningRequests {
		s, _ := lo.Find(w.spares, func(s *spare) bool { return s.name == outcome.Name })
		shown := s.request.Status.Conditions
		for _, condition := range outcome.Changed {
			if !autoscaling.IsNews(condition, shown) {
				continue
			}
			w.note("%s: %s=%s, %s: %s", s.name, condition.Type, condition.Status, condition.Reason, condition.Message)
			s.request = new(*s.request)
			s.request.Status.Conditions = autoscaling.WithCondition(s.request.Status.Conditions, condition)
			w.put(s.name, s.request)
			w.occurred[provisionedRequest] = w.occurred[provisionedRequest] || condition.Reason == autoscaling.CapacityIsProvisioned
		}
		if s.has(autoscaling.Failed) {
			w.violated("%s has failed for good, although every fault passes", s.name)
		}
	}
}

func (w *world) checkQuota(g *group, machines []armsim.Machine) {
	if size := count(machines, func(m armsim.Machine) bool { return m.Group == g.id && w.isPaidFor(m) }); g.quota > 0 && size > g.quota {
		w.violated("%s was taken to %d, above its quota of %d", g.id, size, g.quota)
	} else if size == g.quota {
		w.occurred[reachedQuota] = true
	}
}

// roomFor returns how many more pods of the workload the node can take, if expendable ones make way.
func (w *world) roomFor(l *workload, n *node) (room int) {
	pods := slices.DeleteFunc(slices.Clone(n.pods), func(p *pod) bool { return p.workload.priority == expendable })
	for ; n.admits(l) && w.holds(n, l, pods); room++ {
		pods = append(pods, &pod{workload: l})
	}
	return room
}

// unmetSpare returns a buffer that lacks room, or an atomic request that has none, for which a group could grow.
func (w *world) unmetSpare(machines []armsim.Machine) *spare {
	for _, s := range w.spares {
		room := lo.SumBy(sorted(w.nodes), func(n *node) int { return w.roomFor(s.workload, n) })
		if s.request == nil && room >= s.replicas {
			w.occurred[heldBuffer] = w.occurred[heldBuffer] || s.replicas > 0
			continue
		}
		if s.mayBuy() && slices.ContainsFunc(w.groups, func(g *group) bool {
			// A buffer takes any part, and a request only all.
			nodes := lo.Ternary(s.request == nil, 1, s.replicas)
			return g.flaw == sound && w.canGrow(g, nodes, machines) && w.suits(s.workload, g.sample)
		}) {
			return s
		}
	}
	return nil
}

// buffered returns the placeholders that may keep a node at rest.
func (w *world) buffered() []*pod {
	if w.feature != withBuffer {
		return nil
	}
	return slices.Repeat([]*pod{{workload: w.spares[0].workload}}, w.spares[0].replicas)
}
