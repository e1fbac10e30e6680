package decide_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestAVolumeKeepsItsNodeHoweverItNamesIt(t *testing.T) {
	type change func(*corev1.PersistentVolume, *corev1.PersistentVolumeClaim)
	attribute := func(key, node string) change {
		return func(pv *corev1.PersistentVolume, _ *corev1.PersistentVolumeClaim) {
			pv.Spec.CSI.VolumeAttributes = map[string]string{key: node}
		}
	}
	hostPath := func(pv *corev1.PersistentVolume, _ *corev1.PersistentVolumeClaim) {
		pv.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}
	}
	selected := func(_ *corev1.PersistentVolume, pvc *corev1.PersistentVolumeClaim) {
		pvc.Annotations[wellknown.SelectedNode] = "n1"
	}
	for _, c := range []struct {
		// A volume without a key has no node affinity.
		name, driver, key, value string
		changes                  []change
		goes                     bool
	}{
		{name: "by an attribute", driver: nvme, changes: []change{attribute(nvme+"/selected-initial-node", "n1")}},
		{name: "by an annotation, after a failover", driver: nvme, changes: []change{
			attribute(nvme+"/selected-initial-node", "n2"),
			func(pv *corev1.PersistentVolume, _ *corev1.PersistentVolumeClaim) {
				pv.Annotations = map[string]string{nvme + "/selected-node": "n1"}
			},
		}},
		{name: "by its claim alone", driver: nvme, changes: []change{selected}},
		{name: "another driver's attribute", driver: "lvm.example", changes: []change{attribute("nodeName", "n1")}},
		{name: "another driver, by host name", driver: "lvm.example", key: Host, value: "n1"},
		{name: "by a label that holds the name", driver: "lvm.example", key: "lvm.example/machine", value: "n1"},
		{name: "by a label that holds an ID", driver: "zfs.csi.openebs.io", key: "openebs.io/nodeid", value: "id-1"},
		{name: "a host path", key: Host, value: "n1", changes: []change{hostPath}},
		{name: "a host path, by a label of one node", key: "rack", value: "r1", changes: []change{hostPath}},
		{name: "a host path, by its claim", changes: []change{hostPath, selected}},

		{name: "a disk in the node's zone", driver: DiskDriver, key: Zone, value: "z2", changes: []change{selected}, goes: true},
		{name: "a file share", driver: "file.csi.azure.com", changes: []change{selected, attribute("server", "n1")}, goes: true},
		{name: "another node's", driver: nvme, changes: []change{attribute(nvme+"/selected-initial-node", "n2"), selected}, goes: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := New(t)
			twoNodes(s, Label("lvm.example/machine", "n1"), Label("openebs.io/nodeid", "id-1"), Label("rack", "r1"), Label(Zone, "z2"))
			claim := NewClaim("data", "any", "10Gi")
			volume := s.Bind(claim, c.driver, c.key, c.value)
			if c.key == "" {
				volume.Spec.NodeAffinity = nil
			}
			for _, change := range c.changes {
				change(volume, claim)
			}
			s.Put(volume, claim)
			want := map[bool]string{false: why.LocalPersistentVolume, true: why.UnneededTimer}[c.goes]
			require.Equal(t, want, s.Decide().Node("n1").Reason.Code)
		})
	}
}

func TestASuccessorGetsNewEphemeralVolumes(t *testing.T) {
	const goes = why.UnneededTimer
	for _, c := range []struct {
		name        string
		class       func(*storagev1.StorageClass)
		key, value  string
		pods, slots int
		agrees      bool
		want        string
	}{
		{name: "in another zone", key: Zone, value: "z2", pods: 2, slots: 2, want: goes},
		{name: "each takes an attach slot", key: Zone, value: "z2", pods: 3, slots: 2, want: why.NoPlaceForPod},
		{name: "only where the class allows", key: Zone, value: "z2", pods: 1, slots: 2, want: why.NoPlaceForPod, class: func(c *storagev1.StorageClass) {
			c.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: Zone, Values: []string{"z2"}}}}}
		}},
		{name: "a class that binds at once picks the zone itself", key: Zone, value: "z2", pods: 1, slots: 2, want: why.NoPlaceForPod,
			class: func(c *storagev1.StorageClass) { c.VolumeBindingMode = new(storagev1.VolumeBindingImmediate) }},
		{name: "any driver's local volume is data on the node", key: Host, value: "n1", pods: 1, slots: 2, want: why.BlockedByPod},
		{name: "which the pod can give up", key: Host, value: "n1", pods: 1, slots: 2, agrees: true, want: goes},
	} {
		for _, plain := range []bool{false, true} {
			s := New(t)
			s.Config.Plain = plain
			twoNodes(s, Label(Zone, "z2"))
			class := NewClass("disk", DiskDriver)
			if c.class != nil {
				c.class(class)
			}
			s.Put(class, NewCSINode("n2", int32(c.slots)))
			options := []PodOption{On("n1"), Ephemeral("disk", "1Gi")}
			if c.agrees {
				options = append(options, evictable)
			}
			for _, pod := range s.Pods("web", c.pods, options...) {
				s.Bind(EphemeralClaim(pod, pod.Spec.Volumes[0]), DiskDriver, c.key, c.value)
			}
			reason := s.Decide().Node("n1").Reason
			require.Equal(t, c.want, reason.Code, "%s: %s", c.name, reason)
		}
	}
}
