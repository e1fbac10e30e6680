package decide_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// remedy carries out a suggestion. It does not know the obstacle, only what the reason says, which facts picks out of "message | detail".
// found has what both patterns have matched.
type remedy struct {
	suggestion, facts string
	apply             func(c *troubledCluster, found []string)
}

func number(text string) int { return lo.Must(strconv.Atoi(text)) }

func by(changes ...obstacle) func(*troubledCluster, []string) {
	return func(c *troubledCluster, _ []string) { all(changes...)(c) }
}

func onPod(options ...PodOption) func(*troubledCluster, []string) { return by(podWith(options...)) }

func without(apps ...string) obstacle {
	return func(c *troubledCluster) {
		c.removePods(func(p *corev1.Pod) bool { return slices.Contains(apps, p.Labels["app"]) })
	}
}

func deletePod(c *troubledCluster) { c.removePods(func(p *corev1.Pod) bool { return p.Name == c.pod }) }

func deleteNode(c *troubledCluster) {
	c.dropNode(c.node, "spare")
	delete(c.Input.Deleting, c.node)
}

var remedies = slices.Concat(flagRemedies, podRemedies, groupRemedies, storageRemedies, deviceRemedies, nodeRemedies, replacementRemedies)

var (
	highValues = map[string]string{
		"--cores-total": "0:9999", "--memory-total": "0:99999", "--gpu-total": "nvidia:0:99", "--max-total-unready-percentage": "100", "--consolidate-budget": "100",
		"--scale-down-utilization-threshold": "1", "--scale-down-gpu-utilization-threshold": "1",
		"--max-binpacking-time": "99h", "--max-nodegroup-binpacking-duration": "99h", "--scale-down-simulation-timeout": "99h", "--local-storage-publish-timeout": "99h",
	}
	lowValues = map[string]string{"--cores-total": "0:9999", "--memory-total": "0:99999", "--gpu-total": "nvidia:0:99", "--expendable-pods-priority-cutoff": "-9999"}
)

const (
	flagName    = `(--[a-z-]+)`
	overrideTag = `the group's tag \S+_autoscaling-options_`
)

var flagRemedies = []remedy{
	{`raise (?:the maximum of )?` + flagName + `(?: and ` + flagName + `)?`, ``, func(c *troubledCluster, f []string) {
		for _, flag := range lo.Compact(f[1:]) {
			c.set(flag, lo.ValueOr(highValues, flag, "1000"))
		}
	}},
	{`(?:lower|shorten) (?:the minimum of )?` + flagName + `(?: from \d+)?`, ``, func(c *troubledCluster, f []string) { c.set(f[1], lo.ValueOr(lowValues, f[1], "0")) }},
	{`set ` + flagName + `(?:=(\w+)| to hold only that group|, and keep the plugin .*)?`, ``, func(c *troubledCluster, f []string) { c.set(f[1], cmp.Or(f[2], "true")) }},
	{`remove ` + flagName + `(?:=\w+)?`, ``, func(c *troubledCluster, f []string) { c.set(f[1], "") }},
	{`add it to ` + flagName, `scheduler (\S+) `, func(c *troubledCluster, f []string) { c.set(f[1], f[2]+",other") }},
	{`take grpc out of --expander`, ``, func(c *troubledCluster, _ []string) { clear(c.flags); c.set("--expander", "") }},
	{`check --nodes and --node-group-auto-discovery|add its scale set or pool to --nodes or to discovery`, ``, func(c *troubledCluster, _ []string) { c.undiscovered = false }},
	{`raise ` + overrideTag + `scaledownutilizationthreshold`, ``, func(c *troubledCluster, _ []string) { c.group.Overrides.UtilizationThreshold = new(1.0) }},
	{`raise ` + overrideTag + `scaledowngpuutilizationthreshold`, ``, func(c *troubledCluster, _ []string) { c.group.Overrides.GPUUtilizationThreshold = new(1.0) }},
	{`shorten ` + overrideTag + `scaledownunneededtime`, ``, func(c *troubledCluster, _ []string) { c.group.Overrides.UnneededTime = new(time.Duration) }},
	{`shorten ` + overrideTag + `scaledownunreadytime`, ``, func(c *troubledCluster, _ []string) { c.group.Overrides.UnreadyTime = new(time.Duration) }},
	{`allow list and watch on .*`, ``, func(c *troubledCluster, _ []string) {
		for kind := range c.view().Unreadable {
			c.Queue.Replace(kind, nil)
		}
	}},
}

const (
	shortage = `asks for (\S+) (\S+), and (?:a new node|node \S+) has (\S+)`
	selects  = `selects ([^=]+)=(\S+), and`
)

// schedulePod binds the pod where the decision expects it, or else to a node of the node group.
func schedulePod(c *troubledCluster) {
	c.withPod(On(cmp.Or(c.pods[c.pod].Status.NominatedNodeName, lo.FromPtr(lo.FirstOrEmpty(c.groupNodes())).Name)))
}

func withoutClaim(name string) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = slices.DeleteFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return lo.FromPtr(v.PersistentVolumeClaim).ClaimName == name })
	}
}

var podRemedies = []remedy{
	{`lower the pod's requests|lower its requests`, shortage, func(c *troubledCluster, f []string) {
		c.withPod(Request(corev1.ResourceName(f[2]), strings.Replace(f[3], "none", "0", 1)))
	}},
	{`correct the pod`, `it has (\d+) (\S+), and`, func(c *troubledCluster, f []string) { c.withPod(Request(corev1.ResourceName(f[2]), f[1])) }},
	{`add a toleration|relax that constraint of the pod`, `tolerate the taint ([^=:]+)`, func(c *troubledCluster, f []string) { c.withPod(Tolerates(f[1])) }},
	{`change the pod's selector|relax that constraint of the pod`, selects, func(c *troubledCluster, f []string) {
		c.withPod(func(p *corev1.Pod) { delete(p.Spec.NodeSelector, f[1]) })
	}},
	{`change the pod's selector`, `node affinity needs (\S+) in`, onPod(func(p *corev1.Pod) { p.Spec.Affinity.NodeAffinity = nil })},
	{`use a host port that no DaemonSet holds`, `host port (\d+)/TCP is held by DaemonSet`, func(c *troubledCluster, f []string) { c.withPod(HostPort(int32(number(f[1]) + 1))) }},
	{`relax the spread constraint`, `nodeTaintsPolicy: Honor`, onPod(func(p *corev1.Pod) { HonoursTaints(&p.Spec.TopologySpreadConstraints[0]) })},
	{`relax the spread constraint`, `has (\d+) of the pods .*, and maxSkew`, func(c *troubledCluster, f []string) {
		c.withPod(func(p *corev1.Pod) { p.Spec.TopologySpreadConstraints[0].MaxSkew = int32(number(f[1]) + 1) })
	}},
	{`relax the spread constraint`, `where minDomains is|has no label`, onPod(func(p *corev1.Pod) { p.Spec.TopologySpreadConstraints = nil })},
	{`relax the pod affinity rule`, `anti-affinity of other pods`, func(c *troubledCluster, _ []string) { c.withApp("shy", func(p *corev1.Pod) { p.Spec.Affinity = nil }) }},
	{`do without that feature`, ``, onPod(func(p *corev1.Pod) {
		p.Spec.Containers[0] = corev1.Container{Resources: p.Spec.Containers[0].Resources}
	})},
	{`relax the pod affinity rule`, `it avoids pods`, onPod(func(p *corev1.Pod) { p.Spec.Affinity.PodAntiAffinity = nil })},
	{`relax the pod affinity rule`, `it must run near`, onPod(func(p *corev1.Pod) { p.Spec.Affinity.PodAffinity = nil })},
	{`give the pod fewer disks`, ``, onPod(withoutClaim("logs"))},
	{`wait until no other pod uses its volume`, ``, by(without("holder"))},
	{`give it a volume of its own`, ``, by(podWith(withoutClaim("data")), withDisks("z1", "own"))},
	{`raise its priority`, `cut-off of (-?\d+)`, func(c *troubledCluster, f []string) { c.withPod(Priority(int32(number(f[1])))) }},
	{`remove the gate`, ``, onPod(func(p *corev1.Pod) { p.Spec.SchedulingGates = nil })},
	{`check that the scheduler runs|wait for it to be scheduled again`, ``, onPod(manifest.MarkUnschedulable, func(p *corev1.Pod) { p.Status.NominatedNodeName = "" })},
	{`wait for it to be scheduled|mend what the pod's events object to`, ``, by(schedulePod)},
	{`(?:shorten|remove) its annotation (\S+)`, ``, func(c *troubledCluster, f []string) { c.withPod(func(p *corev1.Pod) { delete(p.Annotations, f[1]) }) }},
	{`make room on that node|make room there`, ``, by(without("busy"))},
	{`wait until it is provisioned`, `ProvisioningRequest`, func(c *troubledCluster, _ []string) { c.group.Node("provisioned") }},
}

func repairNodes(c *troubledCluster) {
	for _, node := range c.groupNodes() {
		c.Change(node, Born(node.CreationTimestamp.Time))
	}
}

// deleteMachines leaves those that are ready nodes.
func deleteMachines(c *troubledCluster) {
	for _, node := range c.groupNodes() {
		if node.Status.Conditions[0].Status != corev1.ConditionTrue {
			c.group.Drop(node)
		}
	}
	c.group.Instances = lo.Filter(c.group.Instances, func(i cloud.Instance, _ int) bool { return c.view().Nodes.Named(i.Hostname) != nil })
	c.group.Target = len(c.group.Instances)
}

func registerMachines(c *troubledCluster) {
	missing := c.group.Target - len(c.group.Instances)
	for i := range c.group.Instances {
		if instance := &c.group.Instances[i]; c.view().Nodes.Named(instance.Hostname) == nil {
			instance.State = cloud.Creating
		}
	}
	c.group.Target -= missing
	c.group.Create(missing)
	c.group.Boot()
}

// sampleNode gives the node group a node, which is full.
func sampleNode(c *troubledCluster) string {
	c.addPod("filler", On("sample"), CPU("8"))
	return c.group.Node("sample").Name
}

func labelGroup(c *troubledCluster, found []string) { c.withGroup(Label(found[1], found[2])) }

var groupRemedies = []remedy{
	{`use a larger VM size`, shortage, func(c *troubledCluster, f []string) { c.withGroup(Has(corev1.ResourceName(f[2]), f[1])) }},
	{`use a VM size that attaches more`, ``, func(c *troubledCluster, _ []string) { c.group.Template.MaxDataDisks *= 2 }},
	{`correct the group`, `it has \d+ (\S+), and`, func(c *troubledCluster, f []string) { c.withGroup(Has(corev1.ResourceName(f[1]), "8")) }},
	{`remove the group's taint`, `tolerate the taint ([^=:]+)`, func(c *troubledCluster, f []string) {
		c.withGroup(func(n *corev1.Node) {
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == f[1] })
		})
	}},
	{`uncordon the group's nodes`, ``, by(groupWith(func(n *corev1.Node) { n.Spec.Unschedulable = false }))},
	{`give the group that label`, selects, labelGroup},
	{`give the group that label`, `node affinity needs (\S+) in \((\w+)`, labelGroup},
	{`check the pod's claims, their classes and their zones`, `volume \S+ needs (\S+) in \((\w+)`, labelGroup},
	{`check the pod's claims, their classes and their zones`, `class \S+ of its claim \S+ needs (\S+) in \((\w+)`, labelGroup},
	{`check the pod's claims, their classes and their zones`, `"(\S+)" not found|claim (\S+) (?:is of the class|waits for the class)`, func(c *troubledCluster, f []string) {
		c.Bind(NewClaim(f[1]+f[2], "disk", "1Gi"), DiskDriver, Zone, c.group.Template.Nodes[0].Labels[Zone])
	}},
	{`give the group that label`, `it is placed by (\S+), and a new node has no (label)`, labelGroup},
	{`let a group grow in the least used domain`, `where minDomains is`, by(groupWith(Label(Zone, "z3")))},
	{`raise the group's limit of pods`, ``, by(groupWith(Has(corev1.ResourcePods, "110")))},
	{`run fewer DaemonSets`, ``, func(c *troubledCluster, _ []string) { c.Queue.Remove(NewDaemonSet("agent")) }},
	{`upgrade the group's nodes`, `features`, func(c *troubledCluster, _ []string) {
		c.node = sampleNode(c)
		c.withNode(func(n *corev1.Node) { cluster.SetDeclaredFeatures(n, []string{"RestartAllContainersOnContainerExits"}) })
	}},
	{`let a group grow in the least used domain`, `the emptiest domain, ([^=]+)=(\w+),`, labelGroup},
	{`add a group in another domain`, `it must run near .*, and ([^=]+)=\w+ has none, unlike (\w+)`, labelGroup},
	{`add a group in another domain`, `(?:it avoids pods|anti-affinity of other pods) .*, and ([^=]+)=(\w+) has`, func(c *troubledCluster, f []string) { c.withGroup(Label(f[1], f[2]+"b")) }},
	{`use one scale set per zone`, ``, func(c *troubledCluster, _ []string) { zonalGroups(c.Scene, 3) }},
	{`raise the maximum of (\d+)`, ``, func(c *troubledCluster, f []string) { c.group.Max = number(f[1]) + 5 }},
	{`lower the minimum`, `minimum of (\d+)`, func(c *troubledCluster, f []string) { c.group.Min = number(f[1]) - 1 }},
	{`raise its limit`, `CapacityQuota/(\w+)", resources: (\S+)`, func(c *troubledCluster, f []string) { c.Put(NewQuota(f[1], nil, corev1.ResourceName(f[2]), "9999")) }},
	{`ask Azure to raise it`, ``, func(c *troubledCluster, _ []string) {
		c.group.Quotas = []cloud.CoreQuota{{Name: "cores", Limit: 999, Free: 999, PerNode: 8}}
	}},
	{`repair them|repair or remove them`, `unready`, by(repairNodes)},
	{`repair or remove them|if they do, repair the machines or delete them yourself|lower its size in Azure by that many`, ``, by(deleteMachines)},
	{`if they do, repair the machines or delete them yourself|wait for them`, `have no node|have not come`, by(registerMachines)},
	{`give the autoscaler's identity that permission|correct --nodes|change the group|wait until Azure answers`, ``, func(c *troubledCluster, _ []string) { c.group.Err = nil }},
	{`use another VM size|ask Azure to offer this one`, `not ready`, func(c *troubledCluster, _ []string) { c.group.Template.Unavailable = nil }},
	{`give the group one node`, `size is unknown`, func(c *troubledCluster, _ []string) { sampleNode(c) }},
	{`give it CPU and memory tags|list the size in --azure-sku-file`, ``, func(c *troubledCluster, _ []string) { c.group.Template.SizeErr = nil }},
	{`wait for it to be read`, ``, func(c *troubledCluster, _ []string) { c.group.Template = New(c.TB).Group("g").Template }},
	{`wait for the next delete to end`, ``, func(c *troubledCluster, _ []string) {
		c.group.Instances = slices.DeleteFunc(c.group.Instances, func(i cloud.Instance) bool { return i.State == cloud.Deleting })
	}},
	{`wait for AKS to finish`, ``, func(c *troubledCluster, _ []string) { c.group.Busy = "" }},
	{`wait for the next loop iteration`, ``, func(c *troubledCluster, _ []string) { c.Grow() }},
	{`wait for the one node that is being tried`, ``, by((*troubledCluster).letNodesCome)},
	{`raise its maximum price|set it to -1`, ``, func(c *troubledCluster, _ []string) { c.group.Price = dollars(0.1) }},
	{`make the server at --grpc-expander-url return an option`, ``, func(c *troubledCluster, _ []string) {
		c.expander = func(request *plan.ExpanderRequest, _ int) plan.ExpanderResponse {
			return plan.ExpanderResponse{NodeGroups: []string{request.Options[0].NodeGroup}}
		}
	}},
}

func claimNamed(c *troubledCluster, name string) *corev1.PersistentVolumeClaim {
	return c.view().Claims[cluster.Key{Namespace: "default", Name: name}].DeepCopy()
}

const namesClaim = `claim default/(\S+)`

var storageRemedies = []remedy{
	{`set the tag \S+ to its size|set the node label capacity\.(\S+) to its size`, `pool (\S+)`, func(c *troubledCluster, f []string) {
		if f[1] == "" {
			c.group.Tagged(f[2], "500Gi")
		} else {
			c.withGroup(Label("capacity."+f[1], "500Gi"))
		}
	}},
	{`ask for less`, `a new node has .*?(\d+)Gi`, func(c *troubledCluster, f []string) { c.volume.size = f[1] + "Gi"; c.withVolume(c.volume) }},
	{`add a group with more local storage`, `needs (\d+)Gi in pool (\S+),`, func(c *troubledCluster, f []string) { c.group.Tagged(f[2], fmt.Sprint(2*number(f[1]), "Gi")) }},
	{`add a group with more local storage`, `needs (\d+)Gi,`, func(c *troubledCluster, f []string) { c.withGroup(Label(dataDog+"local-storage-capacity", f[1]+"Gi")) }},
	{`use an? (ephemeral volume|persistent claim)`, ``, func(c *troubledCluster, f []string) {
		c.volume.persistent = f[1] == "persistent claim"
		c.withVolume(c.volume)
	}},
	{`recreate the claim`, ``, func(c *troubledCluster, _ []string) {
		claim := NewClaim("scratch", "", "0")
		claim.UID, claim.Spec = "second", claimNamed(c, "scratch").Spec
		claim.Spec.VolumeName = ""
		c.Put(claim)
	}},
	{`use a claim without a dataSource`, ``, func(c *troubledCluster, _ []string) { c.withVolume(c.volume) }},
	{`label it (\S+)=(\w+)`, ``, labelGroup},
	{`keep one node in the group until its volumes have been seen`, `class (\S+)`, func(c *troubledCluster, f []string) {
		volume := NewVolume("disk", ClaimSpec(f[1], "500Gi"), Host, sampleNode(c))
		volume.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-sample"}
		c.Put(volume)
	}},
	{`check the storage driver on this group's nodes`, ``, func(c *troubledCluster, _ []string) { c.publishStorage(c.groupNodes()[0]) }},
	{`delete the claim`, namesClaim, func(c *troubledCluster, f []string) { c.Queue.Remove(claimNamed(c, f[1])) }},
	{`annotate it (\S+)=(\w+) once no pod uses it`, namesClaim, func(c *troubledCluster, f []string) {
		claim := claimNamed(c, f[3])
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, f[1], f[2])
		c.Put(claim)
	}},
	{`wait`, namesClaim + ` is being provisioned`, func(c *troubledCluster, f []string) { c.Bind(claimNamed(c, f[1]), topoLVM, TopoLVMNode, c.node) }},
	{`delete the volume once its data is not needed`, `local volume (\S+),`, func(c *troubledCluster, f []string) { c.Queue.Remove(c.view().Volumes.Named(f[1])) }},
}

func resourceClaimNamed(c *troubledCluster, name string) *resourcev1.ResourceClaim {
	return c.view().ResourceClaims[cluster.Key{Namespace: "default", Name: name}].DeepCopy()
}

// release takes the pod, or anything else of that name, off the claim.
func release(c *troubledCluster, name, consumer string) {
	claim := resourceClaimNamed(c, name)
	claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.Name == consumer })
	c.Put(claim)
}

var deviceRemedies = []remedy{
	{`create it`, `claim (\S+) does not exist`, func(c *troubledCluster, f []string) {
		c.Put(NewDeviceClass(GPUDriver), &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: f[1]}, Spec: gpus(1)})
	}},
	{`create it again|check that its ResourceClaimTemplate exists|correct the name|correct the claim or its class|use fewer requests, each with a count|` +
		`ask for fewer or other devices|give each pod a claim of its own`, ``, by(claims(gpus(1)))},
	{`install the driver`, `DeviceClass (\S+),`, func(c *troubledCluster, f []string) {
		class := NewDeviceClass(GPUDriver)
		class.Name = f[1]
		c.Put(class)
	}},
	{`run one such pod`, `template (\S+),`, func(c *troubledCluster, f []string) {
		c.pod = c.addPod(f[1]).Name
		c.withDevices(gpus(1))
	}},
	{`use another VM size|if it does, declare them in the tag \S+`, `devices`, by(declaresGPUs(8))},
	{`give the group one node`, `devices`, func(c *troubledCluster, _ []string) { c.Put(NewGPUSlice(sampleNode(c), 4)) }},
	{`check that the driver runs on them`, ``, func(c *troubledCluster, _ []string) { c.Put(NewGPUSlice(c.groupNodes()[0].Name, 4)) }},
	{`repair the driver`, `driver (\S+)`, func(c *troubledCluster, f []string) { c.Put(NewSlice(f[1], c.node, 2)) }},
	{`share it among fewer pods`, `claim (\S+) has`, func(c *troubledCluster, f []string) {
		c.Remove(NewPod("holder", "holder-0", c.Now))
		release(c, f[1], "holder-0")
	}},
	{`wait until it is released`, namesClaim + ` .* \S+/(\S+), which`, func(c *troubledCluster, f []string) { release(c, f[1], f[2]) }},
	{`delete it`, namesClaim, func(c *troubledCluster, f []string) { c.Queue.Remove(resourceClaimNamed(c, f[1])) }},
	{`give pod (\S+) a claim of its own`, namesClaim, func(c *troubledCluster, f []string) {
		c.pod = f[1]
		release(c, f[2], c.pod)
		c.Put(Allocated(c.withDevices(Devices(nicDriver, 1)), nicDriver, []int{1}, c.pods[c.pod]))
	}},
	{`annotate them all (\S+)=(\w+)`, ``, func(c *troubledCluster, f []string) {
		for name := range c.pods {
			c.changePod(name, Annotated(f[1], f[2]))
		}
	}},
}

// addNodeLikeIt adds one of no node group.
func addNodeLikeIt(c *troubledCluster) {
	c.fixedNode("twin", Label("group", c.view().Nodes.Named(c.node).Labels["group"]))
}

var nodeRemedies = []remedy{
	{`remove the annotation`, `^pod \S+ is annotated ([^= ]+)`, func(c *troubledCluster, f []string) { c.withPod(func(p *corev1.Pod) { delete(p.Annotations, f[1]) }) }},
	{`remove the annotation`, `^it is annotated ([^=]+)`, func(c *troubledCluster, f []string) { c.withNode(func(n *corev1.Node) { delete(n.Annotations, f[1]) }) }},
	{`annotate it ([^=]+)=(\w+)`, ``, func(c *troubledCluster, f []string) { c.withPod(Annotated(f[1], f[2])) }},
	{`list the volume in its annotation (\S+)`, `in volume (\S+)`, func(c *troubledCluster, f []string) { c.withPod(Annotated(f[1], f[2])) }},
	{`remove the label (\S+)`, ``, func(c *troubledCluster, f []string) { c.withNode(Label(f[1], "")) }},
	{`lower its pods' requests`, ``, onPod(CPU("1m"))},
	{`give it a PodDisruptionBudget`, `pod (\S+)/`, func(c *troubledCluster, f []string) {
		budget := NewBudget("own", c.pods[c.pod].Labels["app"], 1)
		budget.Namespace = f[1]
		c.Put(budget)
	}},
	{`loosen the budget|add replicas`, `PodDisruptionBudget (\w+)`, func(c *troubledCluster, f []string) { withBudget(f[1], 9)(c) }},
	{`narrow one of their selectors`, `PodDisruptionBudgets (\w+)`, func(c *troubledCluster, f []string) { c.Put(NewBudget(f[1], "another", 1)) }},
	{`add replicas`, `is one of only`, func(c *troubledCluster, _ []string) {
		c.Put(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(9))}})
	}},
	{`add a replica`, ``, func(c *troubledCluster, _ []string) { c.addPod(c.pods[c.pod].Labels["app"], On(c.node)) }},
	{`wait for it to finish|delete the pod`, ``, by(deletePod)},
	{`delete it with .*delete-machines.|wait for it to go|delete its VM if that is not wanted`, ``, by(deleteNode)},
	{`wait until that node has gone|wait for those nodes to go`, ``, func(c *troubledCluster, _ []string) { c.dropNode("m", c.node) }},
	{`wait for the scale-up`, ``, func(c *troubledCluster, _ []string) {
		c.Now = c.Now.Add(time.Minute)
		c.Grow()
		if c.cheaper != nil {
			c.cheaper.Boot(Born(c.Now.Add(-time.Hour)))
		}
	}},
	{`add a node that can take it`, ``, by(addNodeLikeIt)},
	{`ask for less room`, ``, func(c *troubledCluster, _ []string) { c.Put(NewBuffer("spare", 0)) }},
	{`wait until it is`, `not ready`, by(repairNodes)},
}

var replacementRemedies = []remedy{
	{`(?:if its price is wrong, )?tag the group \S+_price`, ``, func(c *troubledCluster, _ []string) { c.group.Price = dollars(1) }},
	{`add a (?:cheaper group|group with a price) that can take (?:them|its pods)`, ``, func(c *troubledCluster, _ []string) {
		c.Group("cheapest", Cores(4)).Price = dollars(c.group.Price.PerHour.Units() / 1000)
	}},
	{`drop that preference`, ``, func(c *troubledCluster, _ []string) {
		c.withApp("web", func(p *corev1.Pod) { p.Spec.TopologySpreadConstraints = nil })
	}},
	{`wait until its requests fall by a fifth`, ``, func(c *troubledCluster, _ []string) { c.withApp("web", CPU("500m")) }},
	{`wait until a price changes by a tenth`, ``, func(c *troubledCluster, _ []string) { c.Group("another").Price = dollars(9) }},
	{`wait for a later search`, ``, func(c *troubledCluster, _ []string) {
		for i := 0; i < 5 && lo.FromPtr(c.ask()).Code == why.NotExamined; i++ {
			c.After(time.Minute)
		}
	}},
	{`wait for the replacement to end`, ``, func(c *troubledCluster, _ []string) {
		c.Grow()
		c.cheaper.Boot()
		for _, instance := range c.cheaper.Instances {
			c.Change(c.view().Nodes.Named(instance.Hostname), Born(c.Now))
		}
		c.After(time.Minute)
		c.dropNode("n", cmp.Or(lo.FirstOrEmpty(c.cheaper.Instances).Hostname, "spare"))
		c.After(time.Minute)
	}},
}
