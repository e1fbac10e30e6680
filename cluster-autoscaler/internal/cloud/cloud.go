// Package cloud is the boundary between deciding and Azure: node groups, instances and templates
// as plain values, typed errors, and the one interface that changes them.
package cloud

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Provider reads and resizes node groups. It is safe for concurrent use, and no method waits
// for a long-running operation to end.
type Provider interface {
	// Refresh re-reads whatever has expired. A fault in one node group goes to its Err.
	// The returned error is a fault common to all; NodeGroups stays valid after it. A slow read
	// goes on in the background, and Changed signals what it finds.
	Refresh(ctx context.Context) error

	// NodeGroups answers from the cache, sorted by ID, and includes the effect of every accepted
	// write. Neither side modifies what it returns, so unchanged parts may be shared.
	NodeGroups() []NodeGroup

	// IncreaseSize carries out the increases together, with one write per Azure resource, and returns
	// one outcome for each, in order, once Azure has accepted or refused them. It starts deallocated
	// instances before it creates any.
	IncreaseSize(ctx context.Context, increases []Increase) []Outcome

	// DeleteInstances removes the named instances, which lowers the target, and returns once Azure has
	// accepted. Instances that are gone or already deleting are skipped. The caller is
	// responsible for the node group's minimum. confirm may be nil.
	DeleteInstances(ctx context.Context, nodeGroupID string, providerIDs []string, confirm Confirm) error

	// DeallocateInstances is DeleteInstances for a node group that Deallocates. The instances stay,
	// with their disks, but leave the target.
	DeallocateInstances(ctx context.Context, nodeGroupID string, providerIDs []string, confirm Confirm) error

	// WatchPower names all the instances whose nodes are not ready. The refreshes that follow find
	// out whether they have been stopped, which Azure's usual lists show late or not at all.
	WatchPower(providerIDs []string)

	// WatchNodes names all the nodes that match no instance. Their node groups are listed at the next refresh, so the others
	// need be listed only now and then while they wait for their nodes.
	WatchNodes(providerIDs []string)

	// WatchQuota says that a pod waits for a core quota, which is then read more often.
	WatchQuota()

	// Changed signals, without queueing, that a background operation has ended.
	Changed() <-chan struct{}
}

// Confirm returns those of the instances that may still be deleted. A provider calls it straight
// before each request, when it has nothing left to wait for. That includes a request that it
// repeats in the background, after DeleteInstances has returned.
type Confirm func(ctx context.Context, providerIDs []string) []string

// Increase asks for a node group that was seen at target From to reach To. If a fresh read shows To
// or more, nothing is written, so repeating an increase is harmless. If it shows less than
// From, the node group is increased by To-From.
type Increase struct {
	NodeGroupID string
	From, To    int
	// Unusable are the provider IDs of deallocated instances that it must not start.
	Unusable []string
	// Timeout, if set, gives up early on any one step that hangs: a request to Azure, or the wait
	// for an earlier write. It is for a caller that has other node groups to turn to.
	Timeout time.Duration
}

// Outcome is the result of one Increase. When a quota leaves room for only part of it, Added
// is that part and Err is the quota error.
type Outcome struct {
	Added int
	Err   *Error
	// Unsent is true if Err came before the write, which Azure therefore never saw.
	Unsent bool
}

// InDoubt reports whether the write got no clear answer, so that Azure may yet carry it out.
func (o Outcome) InDoubt() bool { return o.Err != nil && o.Err.Class == Unreachable && !o.Unsent }

// LateDelete is how long Azure may take to show a delete or a deallocation that it did not answer.
const LateDelete = 30 * time.Second

// Kind is the Azure resource behind a node group.
type Kind string

// The kinds of node group.
const (
	UniformScaleSet  Kind = "Uniform"
	FlexibleScaleSet Kind = "Flexible"
	VMsPool          Kind = "VMsPool"
)

// NodeGroup is a set of identical instances with one target size.
type NodeGroup struct {
	// ID names the node group in status, events, metrics and the priority expander.
	ID      string `json:"id"`
	AzureID string `json:"azureID,omitempty"`
	Kind    Kind   `json:"kind,omitempty"`
	VMSize  string `json:"vmSize,omitempty"`
	Spot    bool   `json:"spot,omitempty"`
	// Deallocates is set if the node group scales down by stopping instances, and up by starting them.
	Deallocates bool `json:"deallocates,omitempty"`

	Min int `json:"min"`
	Max int `json:"max"`
	// Target is how many instances the node group has or is creating. InstanceState.InTarget says
	// which states it includes.
	Target    int        `json:"target"`
	Instances []Instance `json:"instances,omitempty"`
	// InstancesUnknown is set on a node group from files that do not list its VMs. Its Nodes are then
	// those whose provider ID starts with "azure://" + AzureID + "/" (Uniform), whose VM name
	// starts with the scale set's name and "_" (Flexible), or with its pool label and size.
	InstancesUnknown bool `json:"instancesUnknown,omitempty"`
	// PowerUnknown is set on a node group from files that do not say which of its VMs run.
	PowerUnknown bool `json:"powerUnknown,omitempty"`

	// Err excludes the node group from scaling: it was not found, its size or instances are unknown, or, with
	// the class Invalid, it must be left alone. Target and Instances hold the last known values, if any.
	Err *Error `json:"error,omitempty"`
	// Busy says what AKS is doing to the node group, if anything. It may then add, drain and reimage nodes by itself.
	Busy string `json:"busy,omitempty"`

	Template  Template  `json:"template"`
	Overrides Overrides `json:"overrides,omitzero"`

	// Price is nil if it is unknown. PricePending is then set until the prices API has answered.
	Price        *Price `json:"price,omitempty"`
	PricePending bool   `json:"pricePending,omitempty"`
	// Quotas are those that a new VM draws on, as far as they have been read.
	Quotas []CoreQuota `json:"quotas,omitempty"`

	// IncreaseFailure and DeleteFailure are the latest accepted operations that failed afterwards.
	IncreaseFailure *Failure `json:"growFailure,omitempty"`
	DeleteFailure   *Failure `json:"deleteFailure,omitempty"`
}

// Template is what the node group's configuration says that a new node will look like.
type Template struct {
	// Nodes has one entry for each zone in which Azure may put a new instance, in zone order.
	// They differ only in their zone labels. It is empty only when the node group has an Err.
	Nodes []*corev1.Node `json:"nodes,omitempty"`
	// SizeErr says why Nodes lack CPU and memory. A live node of the node group can stand in.
	SizeErr *Error `json:"sizeError,omitempty"`
	// Declared lists the resources that tags set, which override what live nodes report.
	Declared []corev1.ResourceName `json:"declared,omitempty"`
	// AllTaints is set if the configuration names every taint that a new node registers with.
	AllTaints bool `json:"allTaints,omitempty"`
	// Incomplete is set while a part of the configuration has yet to be read.
	Incomplete bool `json:"incomplete,omitempty"`
	// Largest is set if Azure picks among several VM sizes, and is the most of each resource that any
	// of them has. Nodes then have the least.
	Largest corev1.ResourceList `json:"largest,omitempty"`
	// GPUs counts the cards of the size, in whatever form Nodes offer them.
	GPUs int `json:"gpus,omitempty"`
	// Unavailable says why Azure will create no instance of this size here at all.
	Unavailable *Error `json:"unavailable,omitempty"`
	// MaxDataDisks is the attach limit of the size, or 0 if it is unknown.
	MaxDataDisks int `json:"maxDataDisks,omitempty"`
	// NVMeBytes is the size's local NVMe space, or 0 if it has none or the OS disk lives there.
	NVMeBytes int64 `json:"nvmeBytes,omitempty"`
	// LocalStorage holds the unparsed resource tags whose decoded name starts with "capacity.",
	// such as "capacity.topolvm.io/ssd": "100Gi". They are not resources of Nodes.
	LocalStorage map[string]string `json:"localStorage,omitempty"`
	// Devices has one pool for each DRA driver that a tag declares.
	Devices []resourcev1.ResourceSliceSpec `json:"devices,omitempty"`
}

// DeclaresGPUDevices reports whether a tag says that the GPUs come through DRA.
func (t *Template) DeclaresGPUDevices() bool {
	return slices.ContainsFunc(t.Devices, func(pool resourcev1.ResourceSliceSpec) bool { return cluster.IsGPUDriver(pool.Driver) })
}

// TemplateTagPrefix begins the names of the tags that describe a node group's next node.
const TemplateTagPrefix = "k8s.io_cluster-autoscaler_node-template_"

// DeviceTagPrefix and a driver's name make up the tag that declares the devices that the driver publishes.
const DeviceTagPrefix = TemplateTagPrefix + "dra_"

// OverrideTag returns the name of the tag that takes the place of a flag for one node group.
func OverrideTag(flag string) string {
	return TemplateTagPrefix + "autoscaling-options_" + strings.ReplaceAll(flag, "-", "")
}

// ResourceTag returns the name of the tag that declares a resource.
func ResourceTag(name corev1.ResourceName) string {
	return TemplateTagPrefix + "resources_" + strings.ReplaceAll(string(name), "/", "_")
}

// Overrides are a node group's own scale-down settings. Nil means the flag's value.
type Overrides struct {
	UtilizationThreshold    *float64       `json:"utilizationThreshold,omitempty"`
	GPUUtilizationThreshold *float64       `json:"gpuUtilizationThreshold,omitempty"`
	UnneededTime            *time.Duration `json:"unneededTime,omitempty"`
	UnreadyTime             *time.Duration `json:"unreadyTime,omitempty"`
}

// InstanceState is where an instance is in its life.
type InstanceState string

// The states of an instance.
const (
	Creating InstanceState = "Creating"
	Running  InstanceState = "Running"
	Deleting InstanceState = "Deleting"
	// Failed is an instance whose creation failed, as Instance.Err explains. One that has a
	// working Node is still drained before it is deleted.
	Failed InstanceState = "Failed"
	// Stopped is a deallocated instance that will not come back, such as an evicted Spot VM.
	Stopped InstanceState = "Stopped"
	// Deallocating and Deallocated take the place of Stopped in a node group that Deallocates. A scale-up
	// makes such an instance Creating again. Instance.Err is set if its last start failed.
	Deallocating InstanceState = "Deallocating"
	Deallocated  InstanceState = "Deallocated"
)

// InTarget reports whether an instance in this state counts towards its node group's target.
func (s InstanceState) InTarget() bool { return s != Deleting && s != Deallocating && s != Deallocated }

// Off reports whether an instance in this state is shut down, and costs nothing but its disks.
func (s InstanceState) Off() bool { return s == Stopped || s == Deallocating || s == Deallocated }

// Instance is one VM.
type Instance struct {
	// ProviderID is spelt as the cloud controller writes it on the Node. Compare by Key.
	ProviderID string `json:"providerID"`
	// Name is the instance ID in a Uniform scale set and the VM's name elsewhere.
	Name string `json:"name"`
	// VMID tells apart two instances that had the same name at different times.
	VMID string `json:"vmID,omitempty"`
	// Hostname, in lower case, finds a Node that has no provider ID yet.
	Hostname string `json:"hostname,omitempty"`
	// Zone is the value of the Node's zone label, or empty outside zones.
	Zone    string        `json:"zone,omitempty"`
	Created time.Time     `json:"created,omitzero"`
	State   InstanceState `json:"state"`
	Err     *Error        `json:"error,omitempty"`
}

// Key makes provider IDs comparable: Azure and Kubernetes spell them in varying case.
func Key(providerID string) string { return strings.ToLower(providerID) }

// Failure is an operation that Azure accepted and that then failed.
type Failure struct {
	At  time.Time `json:"at"`
	Err *Error    `json:"error"`
	// ProviderIDs are the instances that a failed delete named.
	ProviderIDs []string `json:"providerIDs,omitempty"`
}
