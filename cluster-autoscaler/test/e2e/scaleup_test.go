package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	noScaleDown = "--scale-down-enabled=false"
	diskDriver  = "disk.csi.azure.com"
)

func TestScaleUp(t *testing.T) {
	// The delay lets the scheduler learn a node's attach limit before it places pods there.
	_, run := suite(t, sandbox.Config{ReadyDelay: 500 * time.Millisecond})
	run("fifty pods get five nodes in one write", fiftyPods)
	run("constraints pick the group and the count", constraintsPickGroups)
	run("a missing group holds no other back", missingGroup)
	run("a failed allocation falls back on the next group", failedAllocation)
	run("attach limits count from zero", attachLimits)
	run("a zone spread takes one write for each zone", zoneSpread)
}

func fiftyPods(r *rig) {
	web := r.addSet(armsim.ScaleSet{Name: "web", Size: "Standard_D16s_v3"})
	r.Azure.SetTiming(armsim.Timing{Boot: armsim.Forever, Operation: armsim.Forever})
	r.pending("web", 50, "1500m")
	autoscaler := r.start(web)

	r.awaitWrites(1)
	r.passes(autoscaler, 4)
	require.Equal(r.t, []string{"web 0->5"}, r.azureWrites(), "while the machines boot")
	assert.Equal(r.t, "pod triggered scale-up: [{web 0->5 (max: 30)}]", r.awaitEvent("TriggeredScaleUp", "web-"))

	r.Azure.SetTiming(briskAzure)
	r.awaitRunning("web", 50)
	r.passes(autoscaler, 2)
	assert.Equal(r.t, []string{"web 0->5"}, r.azureWrites())
	r.awaitMetric(autoscaler, `nodes_count{state="ready"}`, 5)
}

func constraintsPickGroups(r *rig) {
	const taintTag, teamTag = sandbox.TagPrefix + "taint_dedicated", sandbox.TagPrefix + "label_team"
	flags := []string{
		noScaleDown,
		r.addSet(armsim.ScaleSet{Name: "picked"}),
		r.addSet(armsim.ScaleSet{Name: "ports"}),
		r.addSet(armsim.ScaleSet{Name: "apart"}),
		r.addSet(armsim.ScaleSet{Name: "unused"}),
		// Only the taint keeps the team's pods off the smaller, less wasteful size.
		r.addSet(armsim.ScaleSet{Name: "tainted", Tags: map[string]string{taintTag: "db:NoSchedule", teamTag: "a"}}),
		r.addSet(armsim.ScaleSet{Name: "open", Size: "Standard_D8s_v3", Tags: map[string]string{teamTag: "a"}}),
	}
	r.pending("picked", 4, "1500m", in("picked"))
	r.pending("ports", 3, "100m", in("ports"), func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	})
	r.pending("apart", 4, "100m", in("apart"), sandbox.OnePerNode)
	r.pending("intolerant", 1, wholeNode, sandbox.OnNodesWith("team", "a"))
	r.pending("tolerant", 2, wholeNode, in("tainted"), func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Value: "db"}}
	})
	r.pending("giant", 1, "100")
	autoscaler := r.start(flags...)

	for name, count := range map[string]int{"picked": 4, "ports": 3, "apart": 4, "intolerant": 1, "tolerant": 2} {
		r.awaitRunning(name, count)
	}
	message := r.awaitEvent("NotTriggerScaleUp", "giant-")
	assert.Regexp(r.t, `^pod didn't trigger scale-up: .*\d Insufficient cpu`, message)
	assert.Contains(r.t, message, "unused")
	r.passes(autoscaler, 2)
	assert.ElementsMatch(r.t, []string{"picked 0->2", "ports 0->3", "apart 0->4", "open 0->1", "tainted 0->2"}, r.azureWrites())
}

func missingGroup(r *rig) {
	autoscaler := r.start("--nodes=0:10:ghost", r.addSet(armsim.ScaleSet{Name: "real"}))
	r.awaitLog(autoscaler, "no scale set ghost")
	r.must(r.Deploy(r.ctx, "app", 1, wholeNode))
	r.awaitRunning("app", 1)
	assert.Equal(r.t, []string{"real 0->1"}, r.azureWrites())
}

func failedAllocation(r *rig) {
	r.created(r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(r.ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "cluster-autoscaler-priority-expander"},
		Data:       map[string]string{"priorities": "20: [preferred]\n10: [fallback]\n"},
	}, metav1.CreateOptions{}))
	preferred, fallback := r.addSet(armsim.ScaleSet{Name: "preferred"}), r.addSet(armsim.ScaleSet{Name: "fallback"})
	r.Azure.SetTiming(armsim.Timing{Boot: time.Second, Operation: time.Second})
	r.Azure.FailOperations(armsim.OperationFailure{Group: "preferred", Error: armsim.AllocationFailed})
	r.pending("app", 2, wholeNode)
	// Only the failure itself, not a time-out, can bring the fallback about.
	r.start(preferred, fallback, "--expander=priority", "--max-node-provision-time=1h")

	r.awaitRunning("app", 2)
	r.awaitSize("preferred", 0)
	assert.ElementsMatch(r.t, []string{"preferred 0->2", "fallback 0->2", "preferred -1", "preferred -1"}, r.azureWrites())
	r.awaitStatus("AllocationFailed")
}

func attachLimits(r *rig) {
	flags := []string{noScaleDown, r.addSet(armsim.ScaleSet{Name: "bound"}), r.addSet(armsim.ScaleSet{Name: "unbound"})}
	core := r.Client.CoreV1()
	r.created(r.Client.StorageV1().StorageClasses().Create(r.ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "managed-csi"}, Provisioner: diskDriver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{}))
	r.must(sandbox.InParallel(40, func(i int) error {
		name := fmt.Sprint("disk-", i)
		claim := newClaim(name, "", "1Gi")
		claim.Spec.VolumeName = name
		_, volumeErr := core.PersistentVolumes().Create(r.ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			AccessModes: claim.Spec.AccessModes, Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: diskDriver, VolumeHandle: name}},
		}}, metav1.CreateOptions{})
		_, claimErr := core.PersistentVolumeClaims(metav1.NamespaceDefault).Create(r.ctx, claim, metav1.CreateOptions{})
		return errors.Join(volumeErr, claimErr, r.createPod(name, sandbox.PodTemplate("bound", "10m", in("bound"), withClaim(name))))
	}))
	// Nothing provisions these disks, so their pods get a node but never run.
	r.pending("unbound", 9, "10m", in("unbound"), sandbox.WithEphemeralClaim("managed-csi", "1Gi"))
	r.awaitUnschedulable("bound", 40)
	r.awaitClaims(49, 40)
	autoscaler := r.start(flags...)

	r.awaitRunning("bound", 40)
	r.passes(autoscaler, 2)
	assert.ElementsMatch(r.t, []string{"bound 0->5", "unbound 0->2"}, r.azureWrites())
}

func (r *rig) awaitClaims(total, bound int) {
	r.t.Helper()
	r.eventually("claims", func() error {
		claims, err := r.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault).List(r.ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return errors.Join(want("claims", len(claims.Items), total), want("bound claims", len(slices.DeleteFunc(claims.Items,
			func(claim corev1.PersistentVolumeClaim) bool { return claim.Status.Phase != corev1.ClaimBound })), bound))
	})
}

func zoneSpread(r *rig) {
	flags := []string{noScaleDown, "--balance-similar-node-groups"}
	for _, zone := range []string{"1", "2", "3"} {
		flags = append(flags, r.addSet(armsim.ScaleSet{Name: "zone" + zone, Zones: []string{zone}}))
	}
	r.pending("spread", 60, wholeNode, sandbox.SpreadOverZones)
	autoscaler := r.start(append(flags, "--balancing-ignore-label="+groupLabel)...)

	r.awaitRunning("spread", 60)
	r.passes(autoscaler, 2)
	assert.ElementsMatch(r.t, []string{"zone1 0->20", "zone2 0->20", "zone3 0->20"}, r.azureWrites())
}
