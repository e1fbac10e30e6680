package fit

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// EquivalenceClass is the pods that the filters cannot tell apart, whoever owns them. What is learned
// about one member holds for all.
type EquivalenceClass struct {
	key     string
	members []*Pod
	// exclusive is set if a member's claim admits one pod in the whole cluster.
	exclusive bool

	filters  *nodeFilters
	topology *topology
	// groupsSeen is how many kins there were when none was found to repel the class.
	groupsSeen int
	// rejectedNodes has a bit for each Node object that a nodeOnly filter has ruled out.
	rejectedNodes bitSet
	cursors       []cursor
	rejection     filterResult
}

// ID names the class, also across restarts.
func (c *EquivalenceClass) ID() string { return cluster.Digest([]byte(c.key)) }

// DependsOnOtherPods reports whether placing other pods can make a node fit that did not before.
func (c *EquivalenceClass) DependsOnOtherPods() bool {
	return c.HasPodAffinity() || c.HasTopologySpread()
}

// Rejection returns the most telling refusal that searches have met, or nil if every node was
// simply full.
func (c *EquivalenceClass) Rejection() *FilterStatus { return c.rejection.filterStatus() }

func (c *EquivalenceClass) note(v filterResult) {
	if c.rejection.fits() || filters[v.plugin] >= filters[c.rejection.plugin] {
		c.rejection = v
	}
}

// HasTopologySpread reports whether the class has a spread constraint.
func (c *EquivalenceClass) HasTopologySpread() bool {
	return len(c.members[0].object.Spec.TopologySpreadConstraints) > 0
}

// HasPodAffinity reports whether the class has required affinity to other pods.
func (c *EquivalenceClass) HasPodAffinity() bool { return len(c.members[0].RequiredAffinityTerms) > 0 }

// TopologyKeys returns the node labels, hostname aside, that the class's constraints compare.
func (c *EquivalenceClass) TopologyKeys() (keys []string) {
	spec := &c.members[0].object.Spec
	for _, term := range affinityTerms(spec) {
		keys = append(keys, term.TopologyKey)
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		keys = append(keys, constraint.TopologyKey)
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == corev1.LabelHostname })
}

func (s *Snapshot) classOf(pod *Pod) *EquivalenceClass {
	key := append(append(append(s.key[:0], pod.Source.Shape.ID...), pod.selectorGroup.key...), 0)
	if s.config.Profile.SpreadsByDefault {
		// Default constraints take their selector from any label, and from the owner.
		key = fmt.Append(key, pod.Source.Workload(), pod.object.Labels)
	}
	key = pod.LocalVolumes.AppendSignature(key)
	exclusive := false
	for i := range pod.object.Spec.Volumes {
		volume := &pod.object.Spec.Volumes[i]
		if name, ok := pod.Source.ClaimOf(volume); ok {
			claim := s.claim(name)
			key = s.appendClaim(append(key, 0), pod.Source, name, claim, volume.Ephemeral != nil)
			exclusive = exclusive || claim != nil && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) && s.view.ClaimUsers(name) > 1
		} else if volume.EmptyDir == nil && volume.HostPath == nil {
			key = append(key, volume.VolumeSource.String()...)
		}
	}
	s.key = key
	class := s.classes[string(key)]
	if class == nil {
		class = &EquivalenceClass{key: string(key), exclusive: exclusive}
		s.classes[class.key] = class
	}
	class.members = append(class.members, pod)
	return class
}

// appendClaim appends what the volume plugins read of a claim. Its name counts only if pods
// share it, or if something is wrong with it and the message will name it.
func (s *Snapshot) appendClaim(key []byte, pod *cluster.Pod, name cluster.Key, claim *corev1.PersistentVolumeClaim, ephemeral bool) []byte {
	if claim == nil || claim.DeletionTimestamp != nil || claim.Status.Phase == corev1.ClaimLost ||
		s.view.ClaimUsers(name) > 1 || ephemeral && !metav1.IsControlledBy(claim, pod) {
		return append(key, name.Name...)
	}
	if claim.Spec.VolumeName == "" {
		class := volumehelper.GetPersistentVolumeClaimClass(claim)
		key = append(append(append(key, class...), 0), claim.Annotations[wellknown.SelectedNode]...)
		if s.reservedClaims()[name] {
			key = append(key, name.Name...)
		}
		spec, _ := claim.Spec.Marshal()
		return append(key, spec...)
	}
	volume := s.view.Volumes.Named(claim.Spec.VolumeName)
	if volume == nil || volume.Spec.CSI == nil {
		return append(key, name.Name...)
	}
	key = strconv.AppendBool(append(key, volume.Spec.CSI.Driver...), claim.Annotations[volumehelper.AnnBindCompleted] != "")
	for _, label := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion} {
		key = append(append(key, 0), volume.Labels[label]...)
	}
	if volume.Spec.NodeAffinity != nil {
		affinity, _ := volume.Spec.NodeAffinity.Marshal()
		key = append(key, affinity...)
	}
	return key
}

// reservedClaims returns the claims that an unbound volume has been set aside for.
func (s *Snapshot) reservedClaims() map[cluster.Key]bool {
	if s.reserved == nil {
		s.reserved = map[cluster.Key]bool{}
		for _, volume := range s.view.Volumes {
			if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase != corev1.VolumeBound {
				s.reserved[cluster.Key{Namespace: ref.Namespace, Name: ref.Name}] = true
			}
		}
	}
	return s.reserved
}

type bitSet []uint64

func (b bitSet) has(i int) bool { return i/64 < len(b) && b[i/64]&(1<<(i%64)) != 0 }

func (b *bitSet) add(i int) {
	*b = extend(*b, i/64+1)
	(*b)[i/64] |= 1 << (i % 64)
}
