package fit

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// EquivalenceClass is a set of pods that the scheduler's filters cannot tell apart, whoever owns them. Scale-up
// builds its pod equivalence groups on it.
type EquivalenceClass struct {
	Constraints *Constraints

	key, id string
	members []*Pod
	// requests are those that any node must have room for. hasAllRequests is set if NodeResourcesFit asks for no more.
	requests       []cluster.Amount
	hasAllRequests bool
	spread         []spreadConstraint
	hasPodAffinity bool
	// sharesRWOPClaim is set if several pods use one ReadWriteOncePod claim. PreFilter state is then not cached.
	sharesRWOPClaim bool
	// invalid is set if a selector does not parse. The plugins are left to say so.
	invalid bool

	resourcesState *framework.CycleState
	topology       *topologyRules
}

// ID names the class, also across restarts.
func (c *EquivalenceClass) ID() string {
	if c.id == "" {
		c.id = cluster.Digest([]byte(c.key))
	}
	return c.id
}

// SharesClaims reports whether a pod on one node can take a volume or a device away from the class on another.
func (c *EquivalenceClass) SharesClaims() bool { return c.Constraints.sharesClaims }

// DependsOnOtherPods reports whether placing other pods can make a node fit that did not before.
func (c *EquivalenceClass) DependsOnOtherPods() bool {
	return c.HasPodAffinity() || c.HasTopologySpread()
}

// DependsOnAny is DependsOnOtherPods for those pods alone.
func (p *Pod) DependsOnAny(others []*cluster.Pod) bool {
	return p.Class.DependsOnOtherPods() && slices.ContainsFunc(others, func(other *cluster.Pod) bool {
		set := labels.Set(other.Labels)
		return other != p.Source && (slices.ContainsFunc(p.Class.spread, func(c spreadConstraint) bool { return c.selector.Matches(set) }) ||
			slices.ContainsFunc(p.RequiredAffinityTerms, func(term fwk.AffinityTerm) bool { return term.Selector.Matches(set) }))
	})
}

// HasTopologySpread reports whether the class has a spread constraint, of its own or by default.
func (c *EquivalenceClass) HasTopologySpread() bool { return len(c.spread) > 0 }

// HasPodAffinity reports whether the class has required affinity to other pods.
func (c *EquivalenceClass) HasPodAffinity() bool { return c.hasPodAffinity }

// NeedsOwnNode reports whether anti-affinity keeps any two pods of the class off the same node.
func (c *EquivalenceClass) NeedsOwnNode() bool {
	pod := c.members[0]
	return slices.ContainsFunc(pod.RequiredAntiAffinityTerms, func(term fwk.AffinityTerm) bool { return term.Matches(pod.object, nil) })
}

// TopologyKeys returns the node labels, hostname aside, that the class's constraints compare.
func (c *EquivalenceClass) TopologyKeys() (keys []string) {
	spec := &c.members[0].object.Spec
	for _, term := range affinityTerms(spec) {
		keys = append(keys, term.TopologyKey)
	}
	for _, constraint := range c.spread {
		keys = append(keys, constraint.TopologyKey)
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == corev1.LabelHostname })
}

func (s *Snapshot) classOf(pod *Pod) *EquivalenceClass {
	key := append(append(s.key[:0], pod.Source.Shape.ID...), pod.selectorGroup.labelsKey...)
	if len(pod.RequiredAntiAffinityTerms) > 0 {
		// This tells no classes apart, but checkpoints hold IDs that were made with it.
		key = append(append(key, ' '), pod.Source.Shape.ID...)
	}
	key = append(key, 0)
	defaultSelector := s.defaultSelectorOf(pod)
	if defaultSelector != nil {
		key = append(append(key, defaultSelector.String()...), 0)
	}
	claimsFrom := len(key)
	key = append(pod.LocalVolumes.AppendSignature(key), pod.Devices.Signature()...)
	sharesRWOPClaim := false
	for i := range pod.object.Spec.Volumes {
		volume := &pod.object.Spec.Volumes[i]
		if name, ok := pod.Source.ClaimOf(volume); ok {
			claim := s.claim(name)
			key = s.appendClaim(append(key, 0), pod.Source, name, claim, volume.Ephemeral != nil)
			if isRWOP(claim) && s.view.ClaimUsers(name) > 1 {
				sharesRWOPClaim = true
			} else if isRWOP(claim) && s.view.ClaimUsers(name) == 1 && pod.Placeholder {
				// This is a second user, which the view does not count.
				key, sharesRWOPClaim = append(key, name.Name...), true
			}
		} else if isScheduled(*volume) {
			key = append(key, volume.VolumeSource.String()...)
		}
	}
	s.key = key
	class := s.classes[string(key)]
	if class == nil {
		class = &EquivalenceClass{key: string(key), sharesRWOPClaim: sharesRWOPClaim, Constraints: s.constraintsOf(pod, key[claimsFrom:], sharesRWOPClaim)}
		class.hasPodAffinity = len(pod.RequiredAffinityTerms) > 0
		class.requests, class.hasAllRequests = s.requestsOf(pod)
		spread, valid := ownSpreadConstraints(pod.object)
		class.spread, class.invalid = spread, !valid || pod.invalid
		for i := 0; defaultSelector != nil && i < len(s.config.Profile.defaultSpread); i++ {
			class.spread = append(class.spread, spreadConstraint{&s.config.Profile.defaultSpread[i], defaultSelector})
		}
		s.classes[class.key] = class
	}
	class.members = append(class.members, pod)
	return class
}

func (s *Snapshot) claim(name cluster.Key) *corev1.PersistentVolumeClaim {
	return cmp.Or(s.view.Claims[name], s.newClaims[name])
}

func isRWOP(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod)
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
		if s.preBoundClaims()[name] {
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
	for _, label := range zoneKeys {
		key = append(append(key, 0), volume.Labels[label]...)
	}
	if volume.Spec.NodeAffinity != nil {
		affinity, _ := volume.Spec.NodeAffinity.Marshal()
		key = append(key, affinity...)
	}
	return key
}

// preBoundClaims returns the claims that a volume names in its claimRef without being bound yet.
func (s *Snapshot) preBoundClaims() map[cluster.Key]bool {
	if s.preBound == nil {
		s.preBound = map[cluster.Key]bool{}
		for _, volume := range s.view.Volumes {
			if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase != corev1.VolumeBound {
				s.preBound[cluster.Key{Namespace: ref.Namespace, Name: ref.Name}] = true
			}
		}
	}
	return s.preBound
}
