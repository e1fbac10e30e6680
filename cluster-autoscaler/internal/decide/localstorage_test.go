package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/report"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const (
	topoLVM     = "topolvm.io"
	defaultPool = "topolvm.io/00default"
	nvme        = "localdisk.csi.acstor.io"
	dataDog     = "nodegroups.datadoghq.com/"
	fsType      = "csi.storage.k8s.io/fstype"
	persistent  = "--local-storage-scale-up-persistent"
)

// storage adds the classes and a group "a" that declares nothing.
func storage(s *Scene, options ...NodeOption) *Group {
	immediate := NewClass("immediate", topoLVM)
	immediate.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	s.Put(immediate, NewClass("lvm", topoLVM, fsType, "xfs"), NewClass("ext4", topoLVM, fsType, "ext4"),
		NewClass("ssd", topoLVM, fsType, "xfs", topoLVM+"/device-class", "ssd"), NewClass("hdd", topoLVM, fsType, "xfs", topoLVM+"/device-class", "hdd"),
		NewClass("ephemeral-local-data", topoLVM, fsType, "xfs"), NewClass("legacy", "topolvm.cybozu.com", fsType, "xfs"),
		NewClass("local-data", "kubernetes.io/no-provisioner"), NewClass("nvme", nvme),
		&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: topoLVM}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}})
	return s.Group("a", options...)
}

func tagged(s *Scene) *Group { return storage(s).Tagged(defaultPool, "100Gi") }

func e(size string) PodOption { return Ephemeral("lvm", size) }

// withClaims adds pods that each have a persistent claim of their own.
func withClaims(s *Scene, count int, class, size string) {
	for i := range count {
		s.Put(NewClaim(fmt.Sprint("data-", i), class, size))
		s.Pod("web", Uses(fmt.Sprint("data-", i)))
	}
}

// usedNode adds n1, with some free space and one persistent volume.
func usedNode(s *Scene, g *Group, free, used string) {
	g.Node("n1", Publishes("00default", free))
	s.Bind(NewClaim("old", "lvm", used), topoLVM, TopoLVMNode, "n1")
}

func capacityOf(name, class, size string, labels map[string]string) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}, StorageClassName: class,
		Capacity: new(resource.MustParse(size)), NodeTopology: &metav1.LabelSelector{MatchLabels: labels},
	}
}

func TestLocalStorageScaleUp(t *testing.T) {
	pods := func(count int, options ...PodOption) func(*Scene) {
		return func(s *Scene) { tagged(s); s.Pods("web", count, options...) }
	}
	sized := func(pool, size string, count int, options ...PodOption) func(*Scene) {
		return func(s *Scene) { storage(s).Tagged(pool, size); s.Pods("web", count, options...) }
	}
	dataDogPool := func(s *Scene) *Group {
		defer s.Pods("web", 5, Ephemeral("ephemeral-local-data", "40Gi"))
		return storage(s, Label(dataDog+"local-storage-provisioner", "topolvm"), Label(dataDog+"initial-storage-capacity", "100Gi"))
	}
	static := func(s *Scene) {
		storage(s, Label(dataDog+"local-storage", "true"), Label(dataDog+"local-storage-capacity", "500Gi"))
	}
	add := func(n int) Added { return Added{"a": n} }
	none := Added{}
	runGrowth(t, []growthCase{
		{name: "three to a node", build: pods(10, e("30Gi")), want: add(4)},
		{name: "an exact fit", build: pods(4, e("50Gi")), want: add(2)},
		{name: "larger than a node", build: pods(1, e("101Gi")), want: none, why: why.LocalStorageTooSmall},
		{name: "a pod's claims add up", build: pods(3, e("40Gi"), e("20Gi")), want: add(3)},
		{name: "to more than a node", build: pods(1, e("60Gi"), e("60Gi")), want: none, why: why.LocalStorageTooSmall},
		{name: "CPU runs out first", build: pods(12, e("10Gi"), CPU("3")), want: add(6)},
		{name: "largest first", build: func(s *Scene) { pods(3, e("30Gi"))(s); s.Pods("zebra", 3, e("70Gi")) }, want: add(3)},
		{name: "the minimum of xfs", build: sized(defaultPool, "1Gi", 10, e("100Mi")), want: add(4)},
		{name: "the minimum of ext4", build: sized(defaultPool, "1Gi", 10, Ephemeral("ext4", "100Mi")), want: add(1)},
		{name: "whole extents", build: sized(defaultPool, "3075Mi", 3, e("1025Mi")), want: add(2)},
		{name: "decimal gigabytes", build: sized(defaultPool, "100G", 2, e("50Gi")), want: add(2)},
		{name: "two device classes", want: add(3), build: func(s *Scene) {
			storage(s).Tagged(topoLVM+"/ssd", "100Gi").Tagged(topoLVM+"/hdd", "500Gi")
			s.Pods("web", 6, Ephemeral("ssd", "20Gi"), Ephemeral("hdd", "200Gi"))
		}},
		{name: "the only class is the default", want: add(2), build: func(s *Scene) {
			sized(topoLVM+"/ssd", "100Gi", 1, Ephemeral("ssd", "60Gi"))(s)
			s.Pod("other", e("60Gi"))
		}},
		{name: "an undeclared class", build: sized(topoLVM+"/ssd", "100Gi", 1, Ephemeral("hdd", "1Gi")), want: none, why: why.LocalCapacityUnknown},
		{name: "disks alone promise nothing", want: none, why: why.LocalCapacityUnknown, build: func(s *Scene) { storage(s).Template.NVMeBytes = 1 << 40; s.Pod("web", e("1Gi")) }},
		{name: "learned from a node", want: add(3), build: func(s *Scene) { usedNode(s, storage(s), "20Gi", "80Gi"); s.Pods("web", 5, e("50Gi")) }},
		{name: "learned from a thin pool", want: add(3), build: func(s *Scene) { usedNode(s, storage(s), "100Gi", "400Gi"); s.Pods("web", 6, e("200Gi")) }},
		{name: "a live node's space is used", want: add(1), build: func(s *Scene) { usedNode(s, tagged(s), "70Gi", "30Gi"); s.Pods("web", 4, e("30Gi")) }},
		{name: "estimated from the size", want: add(3), build: func(s *Scene) {
			storage(s).Tagged(defaultPool, "auto").Template.NVMeBytes = 1831420 << 20
			s.Pods("web", 9, e("440Gi"))
		}},
		{name: "DataDog's labels", build: func(s *Scene) { dataDogPool(s) }, want: add(3)},
		{name: "the tag outranks them", build: func(s *Scene) { dataDogPool(s).Tagged(defaultPool, "200Gi") }, want: add(1)},
		{name: "webhook mode", want: add(2), build: func(s *Scene) {
			usedNode(s, tagged(s), "10Gi", "90Gi")
			s.Put(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: topoLVM}})
			s.Pods("web", 2, e("60Gi"), Request(topoLVM+"/capacity", "1"))
		}},
		{name: "the old driver name", build: sized("topolvm.cybozu.com/00default", "100Gi", 3, Ephemeral("legacy", "50Gi")), want: add(2)},
		{name: "a DaemonSet's volume", want: add(4), build: func(s *Scene) { s.Put(NewDaemonSet("agent", e("20Gi"))); pods(4, e("45Gi"))(s) }},
		{name: "the group that is large enough", want: Added{"b": 1}, build: func(s *Scene) { pods(1, e("200Gi"))(s); s.Group("b").Tagged(defaultPool, "500Gi") }},
		{name: "persistent claims", want: none, why: why.LocalPersistentClaim, build: func(s *Scene) { tagged(s); withClaims(s, 3, "lvm", "60Gi") }},
		{name: "persistent claims, allowed", flags: []string{persistent}, want: add(3), build: func(s *Scene) { tagged(s); withClaims(s, 3, "lvm", "60Gi") }},
		{name: "a claim bound to a full node", flags: []string{persistent}, want: none, why: why.LocalVolumePinned, build: func(s *Scene) {
			usedNode(s, tagged(s), "90Gi", "10Gi")
			s.Pod("busy", On("n1"), CPU("8"))
			s.Pod("web", Uses("old"))
		}},
		{name: "an Immediate class", build: pods(1, Ephemeral("immediate", "10Gi")), want: none},
		{name: "a node that has not published yet", want: add(1), build: func(s *Scene) { tagged(s).Node("n1", Born(s.Now.Add(-2*time.Minute))); s.Pods("web", 3, e("50Gi")) }},
		{name: "one static volume to a node", want: add(3), build: func(s *Scene) { static(s); withClaims(s, 3, "local-data", "100Gi") }},
		{name: "larger than the static volume", want: none, why: why.LocalStorageTooSmall, build: func(s *Scene) { static(s); withClaims(s, 1, "local-data", "600Gi") }},
		{name: "ephemeral on a static class", want: none, why: why.LocalStaticEphemeralClaim, build: func(s *Scene) { static(s); s.Pod("web", Ephemeral("local-data", "10Gi")) }},
		{name: "Azure's NVMe driver", build: sized(nvme+"/00default", "1700Gi", 5, Ephemeral("nvme", "800Gi")), want: add(3)},

		{name: "ephemeral on a static class, allowed", flags: []string{"--local-storage-scale-up-static-ephemeral"}, want: add(1),
			build: func(s *Scene) { static(s); s.Pod("web", Ephemeral("local-data", "10Gi")) }},
		{name: "a label, as VMs pools have", want: add(2), build: func(s *Scene) { storage(s, Label("capacity.topolvm.io/ssd", "100Gi")); s.Pods("web", 3, e("50Gi")) }},
		{name: "an unreadable tag gives way to the label", want: add(2), build: func(s *Scene) {
			storage(s, Label("capacity."+defaultPool, "100Gi")).Tagged(defaultPool, "lots")
			s.Pods("web", 3, e("50Gi"))
		}},
		{name: "a tag of 0 outranks what is learned", want: none, why: why.LocalCapacityUnknown,
			build: func(s *Scene) {
				usedNode(s, storage(s).Tagged(defaultPool, "0"), "1Gi", "99Gi")
				s.Pod("web", e("50Gi"))
			}},
		{name: "a capacity object for templates", want: add(2), build: func(s *Scene) {
			storage(s)
			s.Put(capacityOf("new", "lvm", "100Gi", map[string]string{wellknown.TemplateNodeLabel: "true"}))
			s.Pods("web", 3, e("50Gi"))
		}},
		{name: "the default is published twice", want: add(1), build: func(s *Scene) {
			storage(s).Node("n1", Publishes("00default", "100Gi"), Publishes("ssd", "100Gi"))
			s.Pod("web", e("60Gi"))
			s.Pod("other", Ephemeral("ssd", "60Gi"))
		}},
		{name: "a claim in flight is charged", want: add(1), build: func(s *Scene) {
			tagged(s).Node("n1", Publishes("00default", "100Gi"))
			first := s.Pod("first", e("60Gi"))
			claim := EphemeralClaim(first, first.Spec.Volumes[0])
			claim.Annotations = map[string]string{wellknown.SelectedNode: "n1"}
			s.Put(claim)
			s.Pod("fits", e("40Gi"))
			s.Pod("web", e("1Gi"))
		}},
		{name: "a shared claim counts once and keeps its pods together", flags: []string{persistent}, want: add(1),
			build: func(s *Scene) { s.Put(NewClaim("shared", "lvm", "90Gi")); pods(3, Uses("shared"), CPU("3"))(s) }},
		{name: "a clone", flags: []string{persistent}, want: none, why: why.LocalVolumePinned, build: func(s *Scene) {
			claim := NewClaim("copy", "lvm", "1Gi")
			claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "VolumeSnapshot", Name: "nightly"}
			s.Put(claim)
			pods(1, Uses("copy"))(s)
		}},
		{name: "static volumes are learned, and given out once", want: add(1), build: func(s *Scene) {
			storage(s).Node("n1")
			for i, size := range []string{"200Gi", "100Gi"} {
				volume := NewVolume(fmt.Sprint("disk", i), ClaimSpec("local-data", size), Host, "n1")
				volume.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-n1"}
				s.Put(volume)
			}
			withClaims(s, 4, "local-data", "100Gi")
		}},
		{name: "NVMe space on a live node, for persistent claims", want: add(1), build: func(s *Scene) {
			storage(s).Node("n1")
			s.Put(capacityOf("n1", "nvme", "100Gi", map[string]string{"topology." + nvme + "/node": "n1"}))
			withClaims(s, 4, "nvme", "50Gi")
		}},
		{name: "broken claims affect only their pods", want: add(1), build: func(s *Scene) {
			classless := NewClaim("classless", "", "1Gi")
			classless.Spec.StorageClassName = nil
			s.Put(classless, NewClaim("lost", "no-such-class", "1Gi"))
			tagged(s).Node("n1", Annotation("capacity."+defaultPool, "-x"))
			s.Pod("web", e("1Gi"))
			for _, claim := range []string{"classless", "lost", "missing"} {
				s.Pod(claim, Uses(claim), CPU("8"))
			}
			s.Pod("huge", e("8Ei"), e("8Ei"))
		}},
		{name: "groups with other pools are not balanced", flags: []string{balance}, want: add(2), build: func(s *Scene) {
			tagged(s).Configure(Label("group", ""))
			s.Group("b", Label("group", "")).Tagged(defaultPool, "101Gi")
			s.Pods("web", 2, e("60Gi"))
		}},
	})
}

func TestANodeThatNeverPublishes(t *testing.T) {
	s := New(t)
	g := tagged(s)
	s.Pod("web", e("50Gi"))
	require.Equal(t, Added{"a": 1}, s.Grow().Added())
	g.Boot()
	warnings := 0
	for range 25 {
		result := s.After(time.Minute)
		require.Empty(t, result.Added())
		warnings += len(result.Notices)
	}
	require.Equal(t, 1, warnings)
	require.Equal(t, why.LocalStorageNotPublished, codeOf(s.Decide().Pod("web-0")))

	// Half an hour after the time-out, one node is tried, however many pods wait.
	s.Pods("web", 5, e("50Gi"))
	s.Now = s.Now.Add(15 * time.Minute)
	require.Equal(t, Added{"a": 1}, s.Grow().Added())
	require.Empty(t, s.After(time.Minute).Added())
	g.Boot(Publishes("00default", "100Gi"))
	require.Equal(t, Added{"a": 2}, s.Decide().Added())
}

func TestANodeThatPublishesLessThanPromised(t *testing.T) {
	s := New(t)
	g := storage(s).Tagged(defaultPool, "200Gi")
	s.Pod("web", e("150Gi"))
	require.Equal(t, Added{"a": 1}, s.Grow().Added())
	node := g.Boot(Publishes("00default", "100Gi"))[0]
	result := s.After(time.Minute)
	require.Empty(t, result.Added())
	require.Equal(t, "LocalCapacityCorrected", result.Notices[0].Reason)
	require.Contains(t, report.NotTriggerScaleUpMessage(result.Pod("web-0")),
		"1 LocalStorageTooSmall: the pod needs 150Gi in pool topolvm.io/00default, and a new node has 100Gi; claims: default/web-0-v0")

	g.Drop(node)
	s.Restart(true)
	require.Empty(t, s.Decide().Added(), "the correction outlives the node and the process")
	g.Tagged(defaultPool, "300Gi")
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
}

func TestAVolumeCountsBeforeItsNodeHasPublishedTheLoss(t *testing.T) {
	s := New(t)
	tagged(s).Node("n1", Publishes("00default", "100Gi"))
	s.Decide()
	volume := s.Bind(NewClaim("new", "lvm", "60Gi"), topoLVM, TopoLVMNode, "n1")
	volume.CreationTimestamp.Time = s.Now
	s.Put(volume)
	s.Pod("web", e("60Gi"))
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
}

func TestClaimsThatOverbookOneNodeKeepTheOthers(t *testing.T) {
	// A pod stays nominated for a moment after its claim has been handed back.
	for _, handedBack := range []bool{false, true} {
		s := New(t)
		tagged(s).Nodes(5, Publishes("00default", "100Gi"))
		for _, pod := range s.Pods("web", 10, e("30Gi"), func(p *corev1.Pod) { p.Status.NominatedNodeName = "a-0" }) {
			if claim := EphemeralClaim(pod, pod.Spec.Volumes[0]); !handedBack {
				claim.Annotations = map[string]string{wellknown.SelectedNode: "a-0"}
				s.Put(claim)
			}
		}
		result := s.Decide()
		require.Empty(t, result.Added())
		require.Equal(t, []string{"a-4"}, result.UnneededNodes)
	}
}

func TestLocalStorageScaleDown(t *testing.T) {
	const goes = why.UnneededTimer
	// n2 stays. n1 has a pod with a bound ephemeral volume of 40Gi.
	ephemeral := func(free string, options ...PodOption) func(*Scene) {
		return func(s *Scene) {
			g := tagged(s)
			g.Node("n1", Publishes("00default", "60Gi"))
			g.Node("n2", Publishes("00default", free))
			s.Pod("busy", On("n2"), CPU("5"))
			pod := s.Pod("web", append([]PodOption{On("n1"), e("40Gi")}, options...)...)
			s.Bind(EphemeralClaim(pod, pod.Spec.Volumes[0]), topoLVM, TopoLVMNode, "n1")
		}
	}
	unused := func(change func(*Scene, *corev1.PersistentVolumeClaim, *corev1.PersistentVolume)) func(*Scene) {
		return func(s *Scene) {
			tagged(s).Node("n1", Publishes("00default", "90Gi"))
			claim := NewClaim("data", "lvm", "10Gi")
			change(s, claim, s.Bind(claim, topoLVM, TopoLVMNode, "n1"))
		}
	}
	bound := unused(func(*Scene, *corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {})
	released := func(policy corev1.PersistentVolumeReclaimPolicy) func(*Scene) {
		return unused(func(s *Scene, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) {
			volume.Status.Phase, volume.Spec.PersistentVolumeReclaimPolicy = corev1.VolumeReleased, policy
			s.Put(volume)
			s.Queue.Remove(claim)
		})
	}
	for _, c := range []struct {
		name, flag string
		build      func(*Scene)
		want       string
	}{
		{name: "a persistent volume that no pod uses", build: bound, want: why.LocalPersistentVolume},
		{name: "an ephemeral volume that fits elsewhere", build: ephemeral("50Gi", evictable), want: goes},
		{name: "that does not fit", build: ephemeral("30Gi", evictable), want: why.NoPlaceForPod},
		{name: "whose pod has not agreed", build: ephemeral("50Gi"), want: why.BlockedByPod},
		{name: "whose pod lists it", build: ephemeral("50Gi", Annotated(wellknown.SafeToEvictVolumes, "v0")), want: goes},
		{name: "whose room goes to another node's pod", want: why.NoPlaceForPod, build: func(s *Scene) {
			ephemeral("50Gi", evictable, CPU("1"))(s)
			s.Group("b").Node("n0", Cordoned)
			s.Pod("first", On("n0"), evictable, e("40Gi"))
		}},
		{name: "protection switched off", flag: "--local-storage-protect-volumes=false", build: bound, want: goes},
		{name: "released and retained", build: released(corev1.PersistentVolumeReclaimRetain), want: why.LocalPersistentVolume},
		{name: "released, to be deleted", build: released(corev1.PersistentVolumeReclaimDelete), want: goes},
		{name: "a claim that is given up", want: goes, build: unused(func(s *Scene, claim *corev1.PersistentVolumeClaim, _ *corev1.PersistentVolume) {
			claim.Annotations[wellknown.SafeToEvict] = "true"
			s.Put(claim)
		})},
		{name: "a class that has been deleted", want: why.LocalPersistentVolume, build: func(s *Scene) { bound(s); s.Queue.Remove(NewClass("lvm", topoLVM)) }},
		{name: "a claim in flight", want: why.LocalPersistentVolume, build: func(s *Scene) {
			tagged(s).Node("n1")
			claim := NewClaim("data", "lvm", "1Gi")
			claim.Annotations = map[string]string{wellknown.SelectedNode: "n1"}
			s.Put(claim)
		}},
		{name: "an available static volume", want: goes, build: func(s *Scene) {
			storage(s).Node("n1")
			s.Put(NewVolume("disk", ClaimSpec("local-data", "1Gi"), Host, "n1"))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := New(t, c.flag)
			c.build(s)
			reason := s.Decide().Node("n1").Reason
			require.Equal(t, c.want, reason.Code, reason)
		})
	}
}
