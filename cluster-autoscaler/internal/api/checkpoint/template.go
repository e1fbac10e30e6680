package checkpoint

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Template is what a node group's live nodes have shown about its next one.
type Template struct {
	// Config names the node group's configuration, which was first seen at Since. Only a node that
	// was created later is known to have been made from it.
	Config string    `json:"config,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Declared are the labels and taints of that configuration. Withdrawn are those of earlier
	// ones, which older nodes still carry.
	Declared  []string `json:"declared,omitempty"`
	Withdrawn []string `json:"withdrawn,omitempty"`
	// LowAllocatable holds the resources of which nodes have had far less than is declared.
	LowAllocatable map[corev1.ResourceName]LowAllocatable `json:"witnesses,omitempty"`

	// FirstSeen is how the newest nodes looked when we first saw them.
	FirstSeen   map[string]InitialState `json:"firstSeen,omitempty"`
	Learned     *Learned                `json:"learned,omitempty"`
	Corrections []Correction            `json:"corrections,omitempty"`
	// AwaitedDrivers is by the driver's name.
	AwaitedDrivers map[string]AwaitedDriver `json:"awaitedDrivers,omitempty"`
}

// InitialState is a node when it was first seen. A taint that came later is not the node group's.
type InitialState struct {
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Edited is set if someone had already changed the taints by hand.
	Edited bool `json:"edited,omitempty"`
	// JustRegistered is set if the node had only just registered.
	JustRegistered bool `json:"atBirth,omitempty"`
	Cordoned       bool `json:"cordoned,omitempty"`
}

// Learned is how live nodes differ from the configuration.
type Learned struct {
	// Lost is when the node group's last working node went, or zero while it has one.
	Lost time.Time `json:"lost,omitzero"`

	Labels      map[string]string         `json:"labels,omitempty"`
	Absent      []string                  `json:"absent,omitempty"`
	Taints      []corev1.Taint            `json:"taints,omitempty"`
	Capacity    corev1.ResourceList       `json:"capacity,omitempty"`
	Allocatable corev1.ResourceList       `json:"allocatable,omitempty"`
	StaticPods  corev1.ResourceList       `json:"staticPods,omitempty"`
	Drivers     []storagev1.CSINodeDriver `json:"drivers,omitempty"`
	Features    []string                  `json:"features,omitempty"`
	Devices     *DeviceLayout             `json:"devices,omitempty"`
	// ClaimTemplates holds what the claims of DaemonSet pods ask for, by the namespace and name of their template.
	ClaimTemplates map[string]resourcev1.ResourceClaimSpec `json:"claimTemplates,omitempty"`
}

// LowAllocatable is the first node that had far less of a resource than its node group declares.
type LowAllocatable struct {
	Node  string    `json:"node"`
	Since time.Time `json:"since"`
	// Confirmed is set once another node has had that little too.
	Confirmed bool `json:"confirmed,omitempty"`
}

// Correction is a difference that new nodes have shown by failing the pods that they were added
// for. It outranks the configuration, so that no other workload pays to find it out again. Those
// nodes may only have been unlucky, so it lapses.
type Correction struct {
	Difference
	// After is when the last node before those registered. A later one that is as promised refutes it.
	After time.Time `json:"after,omitzero"`
	Until time.Time `json:"until"`
}

// Difference is one way in which a node is not what its node group's configuration promises. It is a
// resource, a taint or a label.
type Difference struct {
	// Resource is one of which the node has only Amount.
	Resource corev1.ResourceName `json:"resource,omitempty"`
	Amount   resource.Quantity   `json:"amount,omitzero"`
	Taint    *corev1.Taint       `json:"taint,omitempty"`
	// Label is one that has Value on the node, or is absent if that is empty.
	Label string `json:"label,omitempty"`
	Value string `json:"value,omitempty"`
}

func (t Template) clone() Template {
	t.Corrections, t.AwaitedDrivers = slices.Clone(t.Corrections), maps.Clone(t.AwaitedDrivers)
	if t.Learned != nil {
		t.Learned = new(*t.Learned)
		t.Learned.Capacity, t.Learned.Allocatable = maps.Clone(t.Learned.Capacity), maps.Clone(t.Learned.Allocatable)
	}
	return t
}
