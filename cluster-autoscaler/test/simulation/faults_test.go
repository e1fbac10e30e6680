package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cluster"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

func (w *world) seconds(most int) time.Duration {
	return time.Duration(1+w.random.IntN(most)) * time.Second
}

// disturb makes one thing happen: a change of load, a fault, or someone else's action.
func (w *world) disturb() {
	random := w.random
	g, load := pick(random, w.groups...), pick(random, w.workloads...)
	var n *node
	if len(w.nodes) > 0 {
		n = pick(random, sorted(w.nodes)...)
	}
	switch kind := random.IntN(20); {
	case kind < 7:
		load.replicas = pick(random, 0, 1, random.IntN(9), random.IntN(9))
		w.note("scale %s to %d", load.name, load.replicas)
	case kind < 9:
		w.process.crashIn = 1 + random.IntN(25)
	case kind < 11:
		fault := armsim.Fault{
			Routes: pick(random, nil, armsim.Reads, writeRoutes, writeRoutes), Group: pick(random, "", g.resource), Times: 1 + random.IntN(6),
			Error: pick(random, armsim.Error{}, armsim.ServerError, armsim.Conflict, armsim.Throttled(w.seconds(40))),
		}
		fault.AfterEffect = (fault.Error.Status == 0 || fault.Error.Status == 500) && random.IntN(2) == 0
		w.note("fault %+v", fault)
		w.azure.Inject(fault)
	case kind < 13:
		failure := armsim.OperationFailure{Group: g.resource, Times: 1, Error: armsim.AllocationFailed, Spare: random.IntN(2), LeaveNothing: random.IntN(2) == 0}
		if random.IntN(3) == 0 {
			failure = armsim.OperationFailure{Group: g.resource, Times: 1, Delete: true, Error: pick(random, armsim.Preempted, armsim.NetworkFailed)}
		}
		w.note("failure %+v", failure)
		w.azure.FailOperations(failure)
	case kind == 13:
		w.conflicts = random.IntN(12)
	case kind == 14:
		w.apiDownUntil = time.Now().Add(w.seconds(15))
		w.note("the API server is down until %s", w.apiDownUntil.Format(time.TimeOnly))
	case kind == 15 && random.IntN(3) == 0:
		w.stalledUntil = time.Now().Add(w.seconds(240))
		w.note("the watch stalls until %s", w.stalledUntil.Format(time.TimeOnly))
	case kind == 16:
		w.muteNext = 1
	case kind == 17 && random.IntN(2) == 0:
		cores := random.IntN(40)
		w.note("quota %d", cores)
		w.azure.SetQuota(armsim.RegionalQuota, cores)
	case kind == 17 && w.options.Policy.Limits.MaxNodes == 0 && w.azure.Capacity(g.id) < g.max && g.id == g.resource:
		w.note("someone grows %s", g.id)
		w.azure.Resize(g.id, w.azure.Capacity(g.id)+1)
	case n == nil:
	case kind == 18 && n.machine.Group == "spot":
		w.note("azure evicts %s", n.Name)
		w.azure.Evict(n.Spec.ProviderID)
		w.group("spot").evicted = time.Now()
	case kind == 18 && !n.Spec.Unschedulable:
		w.note("someone cordons %s", n.Name)
		n.cordonedByHand = true
		w.changeNode(n, scene.Cordoned)
	case kind == 19 && cluster.FindTaint(n.Node, cluster.DeletionTaint) == nil:
		w.note("someone protects %s", n.Name)
		w.changeNode(n, func(object *corev1.Node) { scene.Annotation(cluster.ScaleDownDisabled, "true")(object) })
	}
}

var writeRoutes = []armsim.Route{armsim.PutScaleSet, armsim.DeleteInstances, armsim.PutPool, armsim.DeleteMachines}

// intrude binds a pod to a node that is being removed, as a late scheduler or a person can.
func (w *world) intrude() {
	for _, n := range sorted(w.nodes) {
		if cluster.FindTaint(n.Node, cluster.DeletionTaint) != nil && w.random.IntN(25) == 0 {
			w.note("a pod lands on %s", n.Name)
			w.addPod(&workload{name: "visitor", undrainable: true}, scene.On(n.Name), scene.OwnedBy(""))
		}
	}
}
