// Package policy holds the settings that a decision depends on. Flags set them, and a debugging
// snapshot stores them as JSON.
package policy

import (
	"slices"
	"strings"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// Policy is all of those settings.
type Policy struct {
	Pods         Pods         `json:"pods"`
	Demand       Demand       `json:"demand,omitzero"`
	Nodes        Nodes        `json:"nodes"`
	Limits       Limits       `json:"limits"`
	ScaleUp      ScaleUp      `json:"scaleUp"`
	ScaleDown    ScaleDown    `json:"scaleDown"`
	LocalStorage LocalStorage `json:"localStorage"`

	Consolidation Consolidation `json:"consolidation,omitzero"`
}

// UsesPrices reports whether prices can change a decision.
func (p *Policy) UsesPrices() bool {
	return p.Consolidation.Enabled || slices.Contains(p.ScaleUp.Expanders, "price")
}

// Pods says which pending pods ask for a node.
type Pods struct {
	ExpendableCutoff   int           `json:"expendableCutoff"`
	NewPodDelay        time.Duration `json:"newPodDelay"`
	BypassedSchedulers []string      `json:"bypassedSchedulers,omitempty"`
	AllowedSchedulers  []string      `json:"allowedSchedulers,omitempty"`
	// DynamicResources says whether resource claims are simulated.
	DynamicResources bool `json:"dynamicResources,omitempty"`
}

// Demand says what else asks for room.
type Demand struct {
	// Requests is for ProvisioningRequests, of which those for ProcessorInstance are served.
	Requests              bool          `json:"requests,omitempty"`
	ProcessorInstance     string        `json:"processorInstance,omitempty"`
	InitialRequestBackoff time.Duration `json:"initialRequestBackoff"`
	MaxRequestBackoff     time.Duration `json:"maxRequestBackoff"`
	// Buffers is for CapacityBuffers.
	Buffers bool `json:"buffers,omitempty"`
	// Proactive is for the pods that controllers have yet to create.
	Proactive      bool `json:"proactive,omitempty"`
	InjectionLimit int  `json:"injectionLimit"`
}

// Nodes says how nodes and node groups are judged, and what a new node is assumed to look like.
type Nodes struct {
	// StartupTaints includes the keys given by --ignore-taint.
	StartupTaints           []string      `json:"startupTaints,omitempty"`
	StartupTaintPrefixes    []string      `json:"startupTaintPrefixes,omitempty"`
	StatusTaints            []string      `json:"statusTaints,omitempty"`
	MaxProvisionTime        time.Duration `json:"maxProvisionTime"`
	MaxStartupTime          time.Duration `json:"maxStartupTime"`
	OKUnreadyCount          int           `json:"okUnreadyCount"`
	MaxUnreadyPercentage    float64       `json:"maxUnreadyPercentage"`
	ScaleUpFromZero         bool          `json:"scaleUpFromZero"`
	InitialBackoff          time.Duration `json:"initialBackoff"`
	MaxBackoff              time.Duration `json:"maxBackoff"`
	BackoffReset            time.Duration `json:"backoffReset"`
	ForceDeleteFailed       bool          `json:"forceDeleteFailed"`
	ForceDeleteUnregistered bool          `json:"forceDeleteUnregistered"`
	ForceDaemonSets         bool          `json:"forceDaemonSets"`
	ScaleFromUnschedulable  bool          `json:"scaleFromUnschedulable"`
	TemplateCacheLifetime   time.Duration `json:"templateCacheLifetime"`
	// MaxUnregisteredDeletions is per hour, and counts only instances that we did not see being created.
	MaxUnregisteredDeletions int `json:"maxUnregisteredDeletions"`
}

// Range is an inclusive pair of bounds.
type Range struct {
	Min int64 `json:"min"`
	Max int64 `json:"max"`
}

// Limits bound the whole cluster.
type Limits struct {
	// MaxNodes is 0 for no limit.
	MaxNodes       int              `json:"maxNodes"`
	Cores          Range            `json:"cores"`
	MemoryBytes    Range            `json:"memoryBytes"`
	GPUs           map[string]Range `json:"gpus,omitempty"`
	CapacityQuotas bool             `json:"capacityQuotas,omitempty"`
}

// ScaleUp says how node groups are chosen and scaled up.
type ScaleUp struct {
	// Expanders is the checked chain of --expander.
	Expanders           []string `json:"expanders"`
	MaxNodesPerScaleUp  int      `json:"maxNodesPerScaleUp"`
	EnforceMinSize      bool     `json:"enforceMinSize"`
	Balance             bool     `json:"balance"`
	BalancingLabels     []string `json:"balancingLabels,omitempty"`
	BalancingIgnored    []string `json:"balancingIgnored,omitempty"`
	MemoryRatio         float64  `json:"memoryRatio"`
	MaxAllocatableRatio float64  `json:"maxAllocatableRatio"`
	MaxFreeRatio        float64  `json:"maxFreeRatio"`
	// MaxUnusedNodes is how many new nodes of a node group may fail a workload before it is backed off.
	MaxUnusedNodes  int           `json:"maxUnusedNodes"`
	WorkloadBackoff time.Duration `json:"workloadBackoff"`
	// These are 0 for no limit.
	MaxBinpackingTime          time.Duration `json:"maxBinpackingTime,omitempty"`
	MaxNodeGroupBinpackingTime time.Duration `json:"maxNodeGroupBinpackingTime,omitempty"`
}

// ScaleDown says which nodes may go, and when.
type ScaleDown struct {
	Enabled                 bool          `json:"enabled"`
	UnreadyEnabled          bool          `json:"unreadyEnabled"`
	UtilizationThreshold    float64       `json:"utilizationThreshold"`
	GPUUtilizationThreshold float64       `json:"gpuUtilizationThreshold"`
	IgnoreDaemonSets        bool          `json:"ignoreDaemonSets"`
	IgnoreMirrorPods        bool          `json:"ignoreMirrorPods"`
	UnneededTime            time.Duration `json:"unneededTime"`
	UnreadyTime             time.Duration `json:"unreadyTime"`
	DelayAfterAdd           time.Duration `json:"delayAfterAdd"`
	DelayAfterDelete        time.Duration `json:"delayAfterDelete"`
	DelayAfterFailure       time.Duration `json:"delayAfterFailure"`
	DelaysPerGroup          bool          `json:"delaysPerGroup"`
	RecheckTimeout          time.Duration `json:"recheckTimeout"`
	CandidateTTL            time.Duration `json:"candidateTTL"`
	MaxParallelism          int           `json:"maxParallelism"`
	MaxDrainParallelism     int           `json:"maxDrainParallelism"`
	MaxSoftTaints           int           `json:"maxSoftTaints"`
	SkipSystemPods          bool          `json:"skipSystemPods"`
	SystemPodTimeout        time.Duration `json:"systemPodTimeout"`
	SkipLocalStorage        bool          `json:"skipLocalStorage"`
	SkipCustomControllers   bool          `json:"skipCustomControllers"`
	MinReplicaCount         int           `json:"minReplicaCount"`
	KeepGangs               bool          `json:"keepGangs,omitempty"`
	SimulationTimeout       time.Duration `json:"simulationTimeout,omitempty"`
}

// LocalStorage is the policy for node-local volumes.
type LocalStorage struct {
	ScaleUpPersistent      bool          `json:"scaleUpPersistent"`
	ScaleUpStaticEphemeral bool          `json:"scaleUpStaticEphemeral"`
	ProtectVolumes         bool          `json:"protectVolumes"`
	PublishTimeout         time.Duration `json:"publishTimeout"`
}

// IsStartupTaint reports whether a node with that taint is still starting.
func (n *Nodes) IsStartupTaint(key string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return hasPrefix(wellknown.StartupTaintPrefix) || hasPrefix(wellknown.IgnoreTaintPrefix) ||
		slices.Contains(n.StartupTaints, key) || slices.ContainsFunc(n.StartupTaintPrefixes, hasPrefix)
}

// IsStatusTaint reports whether the taint concerns one ready node only.
func (n *Nodes) IsStatusTaint(key string) bool {
	return strings.HasPrefix(key, wellknown.StatusTaintPrefix) || slices.Contains(n.StatusTaints, key)
}
