package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// disturb makes one thing happen: a change of load, a fault, or someone else's action.
func (w *world) disturb() {
	switch kind := w.random.IntN(24); {
	case kind < 7:
		load := pick(w.random, w.workloads...)
		load.replicas = pick(w.random, 0, 1, w.random.IntN(9), w.random.IntN(9))
		w.note("scale %s to %d", load.name, load.replicas)
	case kind < 12:
		w.disturbProcess()
	case kind < 19:
		w.disturbAzure(pick(w.random, w.groups...))
	case len(w.nodes) > 0:
		w.disturbNode(pick(w.random, sorted(w.nodes)...))
	}
}

func (w *world) disturbProcess() {
	if len(w.processes) == 0 {
		return
	}
	switch p, kind := pick(w.random, w.processes...), w.random.IntN(16); {
	case kind < 5:
		p.crashIn = 1 + w.random.IntN(25)
	case kind < 9:
		p.pauseIn, p.pauseFor = 1+w.random.IntN(12), w.seconds(60)
	case kind < 12:
		w.conflicts = w.random.IntN(12)
	case kind < 15:
		w.apiDownUntil = time.Now().Add(w.seconds(15))
		w.note("the API server is down until %s", w.apiDownUntil.Format(time.TimeOnly))
	default:
		w.stalledUntil = time.Now().Add(w.seconds(180))
		w.note("the watch stalls until %s", w.stalledUntil.Format(time.TimeOnly))
	}
}

var writeRoutes = []armsim.Route{armsim.PutScaleSet, armsim.DeleteInstances, armsim.PutPool, armsim.DeleteMachines, armsim.DeallocateInstances, armsim.StartInstances}

// hang holds up one call to Azure, before Azure gets it or after.
type hang struct {
	write, afterEffect bool
	length             time.Duration
}

func (w *world) disturbAzure(g *group) {
	random := w.random
	switch kind := random.IntN(18); {
	case kind >= 16:
		w.beginUpgrade(g)
	case kind < 4:
		fault := armsim.Fault{
			Routes: pick(random, nil, armsim.Reads, writeRoutes, writeRoutes), Group: pick(random, "", g.resource), Times: 1 + random.IntN(6),
			Error: pick(random, armsim.Error{}, armsim.ServerError, armsim.Conflict, armsim.Throttled(w.seconds(40))),
		}
		if fault.Error.Status == 0 || fault.Error.Status == 500 {
			if fault.AfterEffect = w.oneIn(3); !fault.AfterEffect && len(fault.Routes) == len(writeRoutes) && w.oneIn(2) {
				fault.EffectAfter = w.seconds(10)
			}
		}
		w.note("fault %+v", fault)
		w.azure.Inject(fault)
	case kind < 6:
		fault := armsim.Fault{Routes: armsim.Reads, Group: pick(random, "", g.resource), Times: 1 + random.IntN(6)}
		*pick(random, &fault.EmptyList, &fault.EmptyList, &fault.EmptyBody, &fault.NoPoolStatus) = true
		w.note("lie %+v", fault)
		w.azure.Inject(fault)
		w.occurred[lied] = true
	case kind < 8:
		w.hangs = append(w.hangs, hang{write: w.oneIn(2), afterEffect: w.oneIn(2), length: w.seconds(90)})
	case kind < 12:
		failure := armsim.OperationFailure{Group: g.resource, Times: 1, Error: armsim.AllocationFailed, Spare: random.IntN(2), LeaveNothing: w.oneIn(2)}
		if w.oneIn(3) {
			failure = armsim.OperationFailure{Group: g.resource, Times: 1, Delete: true, Error: pick(random, armsim.Preempted, armsim.NetworkFailed)}
		}
		w.note("failure %+v", failure)
		w.azure.FailOperations(failure)
	case kind < 14:
		w.nextFates = []fate{pick(random, fate{mute: true}, fate{broken: true})}
	case kind == 14:
		cores := random.IntN(40)
		w.note("quota %d", cores)
		w.azure.SetQuota(armsim.RegionalQuota, cores)
	case w.options.Policy.Limits.MaxNodes == 0 && g.quota == 0 && w.azure.Capacity(g.id) < g.max && g.id == g.resource:
		w.note("someone grows %s", g.id)
		w.checkWrites()
		w.azure.Resize(g.id, w.azure.Capacity(g.id)+1)
		w.meetMachines(false)
	}
}

func (w *world) beginUpgrade(g *group) {
	if g.ofAKS && g.upgradeEnds.IsZero() && w.options.Policy.Limits.MaxNodes == 0 && g.quota == 0 && w.azure.Capacity(g.id) < g.max {
		g.upgradeBegan, g.upgradeEnds = time.Now(), time.Now().Add(30*time.Second+w.seconds(120))
		w.note("AKS upgrades %s until %s", g.id, g.upgradeEnds.Format(time.TimeOnly))
		w.checkWrites()
		w.azure.BeginUpgrade(g.id)
		w.meetMachines(false)
	}
}

func (w *world) endUpgrades() {
	for _, g := range w.groups {
		if !g.upgradeEnds.IsZero() && time.Now().After(g.upgradeEnds) {
			w.note("AKS removes the surge VM of %s", g.id)
			w.azure.EndUpgrade(g.id)
			g.upgradeEnds, g.evicted, w.acted = time.Time{}, time.Now(), time.Now()
		}
	}
}

func (w *world) disturbNode(n *node) {
	switch kind := w.random.IntN(12); {
	case !n.off.IsZero():
	case kind < 3 && n.machine.Group == "spot":
		w.note("azure evicts %s", n.Name)
		w.azure.Evict(n.Spec.ProviderID)
		w.group("spot").evicted = time.Now()
	case kind < 3 && !n.Spec.Unschedulable:
		w.note("someone cordons %s", n.Name)
		n.cordonedByHand = true
		w.changeNode(n, scene.Cordoned)
	case kind < 3:
	case kind < 5:
		w.protect(n)
	case kind < 9 && n.broken.IsZero():
		w.note("%s breaks", n.Name)
		n.broken = time.Now()
	case kind < 10:
		w.note("%s works", n.Name)
		n.broken = time.Time{}
	// A volume comes with a pod, which a node that is being removed or is not watched would not let go unnoticed.
	case kind == 10 && !n.closed() && time.Now().After(w.stalledUntil) && !n.hasVolume:
		w.note("%s gets a local volume", n.Name)
		n.hasVolume = true
		w.changeNode(n, scene.Label(scene.TopoLVMNode, n.Name))
		w.addVolume("data-"+n.machine.VMID, "lvm", "topolvm.io", scene.TopoLVMNode, n.Name)
		for _, p := range w.processes {
			p.deliver()
		}
	case kind == 11 && w.oneIn(2) && !n.hasVolume:
		w.note("someone deletes the Node object %s", n.Name)
		w.fates[n.machine.VMID].lost = true
		w.deleteNode(n)
	}
}

func (w *world) protect(n *node) {
	if n.protected == 0 {
		w.note("someone protects %s", n.Name)
		w.changeNode(n, func(object *corev1.Node) { scene.Annotation(wellknown.ScaleDownDisabled, "true")(object) })
		n.protected = w.version
	}
}

const intruder = "intruder"

// intrude gives a node that is being removed a pod, as a late scheduler or a person can, or the
// annotation that calls the removal off.
func (w *world) intrude() {
	for _, n := range sorted(w.nodes) {
		switch {
		case !n.closed() || !w.oneIn(30):
		case w.oneIn(4):
			w.protect(n)
		default:
			w.note("a pod lands on %s", n.Name)
			w.addPod(&workload{name: intruder, undrainable: true, priority: 1000}, n, scene.OwnedBy(""))
		}
	}
}

// calm ends the faults. One broken node stays so, for the autoscaler to deal with.
func (w *world) calm() {
	w.note("the faults stop")
	w.azure.ClearFaults()
	w.azure.SetQuota(armsim.RegionalQuota, -1)
	w.conflicts, w.nextFates, w.hangs, w.acted = 0, nil, nil, time.Now()
	if w.stalledUntil.After(time.Now()) {
		w.stalledUntil = time.Now()
	}
	for _, p := range w.processes {
		p.crashIn, p.pauseIn = 0, 0
	}
	spared := false
	for _, n := range sorted(w.nodes) {
		if spared {
			n.broken = time.Time{}
		}
		spared = spared || !n.broken.IsZero()
	}
}
