// Package options turns upstream's flags, and a few of ours, into small settings structs.
package options

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
)

// Options is everything that the command line says.
type Options struct {
	Kube     Kube
	Election Election
	Server   Server
	Cloud    Cloud
	Loop     Loop
	Policy   policy.Policy
	Drain    Drain
	Report   Report
	Expander Expander
	Buffers  Buffers

	logging logging
	ignored []string
}

// AddedSinceFirstRelease returns the defaults of the settings that an older snapshot lacks.
func AddedSinceFirstRelease() (added policy.Policy) {
	var o Options
	table(&o, &unparsed{})
	added.Nodes.MaxUnregisteredDeletions = o.Policy.Nodes.MaxUnregisteredDeletions
	added.ScaleUp.MaxUnusedNodes, added.ScaleUp.WorkloadBackoff = o.Policy.ScaleUp.MaxUnusedNodes, o.Policy.ScaleUp.WorkloadBackoff
	added.Demand, added.Consolidation = o.Policy.Demand, o.Policy.Consolidation
	return added
}

// Kube says how to reach the API server.
type Kube struct {
	Kubeconfig string
	Server     string
	QPS        float32
	Burst      int
	// Namespace holds the Lease and both ConfigMaps.
	Namespace string
}

// Election configures the Lease.
type Election struct {
	Enabled       bool
	LeaseName     string
	LeaseDuration time.Duration
	RenewDeadline time.Duration
	RetryPeriod   time.Duration
}

// Server configures the HTTP endpoints.
type Server struct {
	Address        string
	Profiling      bool
	Snapshots      bool
	Questions      bool
	MaxInactivity  time.Duration
	MaxFailingTime time.Duration
	MaxStartupTime time.Duration
}

// Cloud is handed to the Azure provider, which checks it.
type Cloud struct {
	ConfigFile    string
	SKUFile       string
	Nodes         []string
	AutoDiscovery []string

	PriceFile string
	// Currency is in upper case, or "" if no flag names one.
	Currency      string
	PriceDiscount float64
	// WantsPrices and CheckQuota are also set by the features that need them.
	WantsPrices, CheckQuota bool
}

// Loop says how loop iterations run.
type Loop struct {
	ScanInterval        time.Duration
	Frequent            bool
	DryRun              bool
	NodeGroupAPI        bool
	SchedulerConfigFile string
	// TimeLimitGiven is set if a flag names one of the limits on deciding.
	TimeLimitGiven bool
}

// Drain says how a node is drained and deleted.
type Drain struct {
	Cordon                  bool
	DelayAfterTaint         time.Duration
	MaxGracefulSeconds      int
	MaxEvictionTime         time.Duration
	EvictDaemonSetsEmpty    bool
	EvictDaemonSetsOccupied bool
	DeletionDelayTimeout    time.Duration
	BatchInterval           time.Duration
	MaxConcurrentTainting   int
	// Priorities is --drain-priority-config, lowest priority first.
	Priorities []DrainPriority
}

// DrainPriority is the pods from one priority upwards, and the cap on their grace period.
type DrainPriority struct {
	Priority     int32
	GraceSeconds int
}

// Report says what is published.
type Report struct {
	WriteStatus     bool
	StatusName      string
	DuplicateEvents bool
	PerGroupMetrics bool
	RemovalLatency  bool
}

// Expander says how to reach the gRPC expander.
type Expander struct {
	URL      string
	CertFile string
}

// Buffers says what is written to CapacityBuffers.
type Buffers struct {
	Controller    bool
	DryRunPods    bool
	ReadyReplicas bool
}
