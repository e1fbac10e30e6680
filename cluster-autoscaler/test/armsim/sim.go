// Package armsim simulates the parts of Azure Resource Manager that an autoscaler uses: scale
// sets, AKS VMs pools, SKUs, long-running operations, tokens, throttling, quota and retail prices.
//
// A Sim has no goroutine of its own, and no timer but that of Fault.Hang. Its state catches up
// with Options.Now whenever it is asked something, so it runs the same on a real clock, a fake
// one or under synctest.
// Use it in-process as an http.RoundTripper or an SDK transport, or call Serve.
//
// Methods that name a group panic if it does not exist: that is a mistake in the test.
package armsim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

// The made-up identity that a Sim accepts.
const (
	TenantID     = "11111111-1111-1111-1111-111111111111"
	ClientID     = "22222222-2222-2222-2222-222222222222"
	ClientSecret = "made-up-secret"
	// Token is the bearer token that the login routes hand out and ARM routes require.
	Token = "made-up-token"
)

// Forever is a Timing that never ends, until SetTiming shortens it.
const Forever = time.Duration(math.MaxInt64)

// Timing says how long things take. Zero is at once.
type Timing struct {
	// Boot runs from a VM's creation until its kubelet can register.
	Boot time.Duration
	// Operation runs from the acceptance of a resize until it succeeds or fails.
	Operation time.Duration
	// Delete runs from the acceptance of a delete until the VMs are gone.
	Delete time.Duration
	// Stale is how long reads still show a scale set's old capacity and ETag, and how long
	// lists omit a new VM.
	Stale time.Duration
	// PoolPoll is the Retry-After with which AKS answers about an operation.
	PoolPoll time.Duration
}

// Quirks switch behaviours that Azure is reported to have, or that no source settles.
type Quirks struct {
	// LateCapacityDrop lowers capacity when a delete ends, not when it is accepted.
	LateCapacityDrop bool
	// DeletesKeepETag leaves the ETag alone on deletes and evictions.
	DeletesKeepETag bool
	// NoETags leaves them out of scale sets, as old API versions do.
	NoETags bool
	// ResizePreempts makes a resize cancel the scale set's running operations. The VMs of a
	// cancelled delete stay, and count towards the new capacity.
	ResizePreempts bool
	// PreemptedFails ends a preempted operation as Failed, not Canceled.
	PreemptedFails bool
	// IgnoreUnknownInstances deletes the rest of a batch that names an unknown instance.
	IgnoreUnknownInstances bool
	// BlankDeletingIDs lists deleting Uniform instances with an empty id.
	BlankDeletingIDs bool
	// ReuseInstanceIDs gives a new Uniform instance the lowest free ID.
	ReuseInstanceIDs bool
	// VaryCase spells the resource group in IDs differently from call to call.
	VaryCase bool
	// EmptyLastPage ends every list with a nextLink to an empty page.
	EmptyLastPage bool
	// PoolDeleteKeepsCount leaves a scale profile's count alone on deleteMachines.
	PoolDeleteKeepsCount bool
	// PoolKeepsOmitted keeps all settings that a pool PUT leaves out, and not only the labels, taints and tags.
	PoolKeepsOmitted bool
	// PoolQuotaFailsLate accepts a pool PUT that passes a quota. Its counts stay, but it creates
	// nothing, and its operation fails.
	PoolQuotaFailsLate bool
	// SucceededWithError adds an error to the status of AKS operations that succeeded.
	SucceededWithError bool
}

// Options configure a Sim. Every field has a default.
type Options struct {
	Now                  func() time.Time
	Subscription         string
	ResourceGroup        string
	Location             string
	ClusterName          string
	ClusterResourceGroup string
	// ARMHost and LoginHost are the only names that the Sim answers to, besides PricesHost.
	ARMHost, LoginHost string
	// PageSize is the length of a list's pages.
	PageSize int
	// Throttle turns on Azure's documented token buckets.
	Throttle bool
	Timing   Timing
	Quirks   Quirks
	// SKUs replaces DefaultSKUs.
	SKUs []SKU
	// OnDelete is called, with no lock held, for each VM that an accepted delete or deallocation names,
	// before the caller gets its answer.
	OnDelete func(Machine)
}

// Call is one ARM request and its answer.
type Call struct {
	At     time.Time
	Route  Route
	Method string
	// Group is the scale set or pool that was addressed, if any.
	Group   string
	URL     string
	IfMatch string
	Body    string
	// Status is 0 if the connection was dropped, or the request hung before it was served.
	Status int
}

// Write is a resize, a delete, a deallocation or a start that was accepted.
type Write struct {
	At    time.Time
	Route Route
	// Group is a scale set's name or POOL/SIZE. A pool PUT gives one Write per changed size.
	Group string
	// From and To are the capacity before and after a resize.
	From, To int
	// Deleted holds the provider IDs that a delete named.
	Deleted []string
	Force   bool
	// Deallocated and Started hold those that the other two named.
	Deallocated, Started []string
}

// Sim is one simulated subscription. It is safe for concurrent use.
type Sim struct {
	mu   sync.Mutex
	opts Options
	now  time.Time

	sets       []*scaleSet
	pools      []*pool
	booting    []*vm
	starting   []*vm
	operations map[string]*operation
	running    []*operation
	serial     int
	// scaleSetsAdded is apart from serial, so that the IDs of VMs stay as recorded files have them.
	scaleSetsAdded int

	quotas   map[string]int
	faults   []*Fault
	late     []lateEffect
	failures []*OperationFailure
	buckets  map[string]*bucket

	prices      []Price
	priceFaults [][2]int
	priceCalls  []PriceCall

	calls  []Call
	writes []Write
	lost   []Machine
	named  []Machine
}

// New returns a subscription with no machines.
func New(opts Options) *Sim {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	opts.Subscription = cmp.Or(opts.Subscription, "00000000-0000-0000-0000-000000000000")
	opts.ResourceGroup = cmp.Or(opts.ResourceGroup, "MC_Sandbox_Nodes")
	opts.Location = cmp.Or(opts.Location, "eastus")
	opts.ClusterName = cmp.Or(opts.ClusterName, "sandbox")
	opts.ClusterResourceGroup = cmp.Or(opts.ClusterResourceGroup, "sandbox-cluster")
	opts.ARMHost = cmp.Or(opts.ARMHost, "management.azure.com")
	opts.LoginHost = cmp.Or(opts.LoginHost, "login.microsoftonline.com")
	opts.PageSize = cmp.Or(opts.PageSize, 100)
	if opts.SKUs == nil {
		opts.SKUs = DefaultSKUs()
	}
	opts.SKUs = slices.Clone(opts.SKUs)
	return &Sim{opts: opts, operations: map[string]*operation{}, quotas: map[string]int{}, buckets: map[string]*bucket{}}
}

// lock takes the lock and brings the state up to the present. It returns the unlock.
func (s *Sim) lock() func() {
	s.mu.Lock()
	now := s.opts.Now()
	for len(s.late) > 0 && !s.late[0].at.After(now) {
		effect := s.late[0]
		s.now, s.late = effect.at, s.late[1:]
		s.advance()
		effect.apply()
	}
	s.now = now
	s.advance()
	return s.mu.Unlock
}

// Options returns the options in force, with their defaults.
func (s *Sim) Options() Options {
	defer s.lock()()
	return s.opts
}

// SetTiming changes how long things take, also for those under way.
func (s *Sim) SetTiming(timing Timing) {
	defer s.lock()()
	s.opts.Timing = timing
}

// SetQuirks changes the switchable behaviours.
func (s *Sim) SetQuirks(quirks Quirks) {
	defer s.lock()()
	s.opts.Quirks = quirks
}

// OnDelete replaces Options.OnDelete.
func (s *Sim) OnDelete(hook func(Machine)) {
	defer s.lock()()
	s.opts.OnDelete = hook
}

// Calls returns every ARM request so far. Logins are not among them.
func (s *Sim) Calls() []Call {
	defer s.lock()()
	return slices.Clone(s.calls)
}

// Writes returns every write that was accepted through the API.
func (s *Sim) Writes() []Write {
	defer s.lock()()
	return slices.Clone(s.writes)
}

// Lost returns the VMs that a client destroyed without naming them, by writing a low capacity.
// Evictions and Resize do not count.
func (s *Sim) Lost() []Machine {
	defer s.lock()()
	return slices.Clone(s.lost)
}

// Variables returns the settings of a client of this Sim, the proxy's aside.
func (s *Sim) Variables() map[string]string {
	opts := s.Options()
	return map[string]string{
		"ARM_SUBSCRIPTION_ID":          opts.Subscription,
		"ARM_RESOURCE_GROUP":           opts.ResourceGroup,
		"LOCATION":                     opts.Location,
		"ARM_TENANT_ID":                TenantID,
		"ARM_CLIENT_ID":                ClientID,
		"ARM_CLIENT_SECRET":            ClientSecret,
		"ARM_VM_TYPE":                  "vmss",
		"CLUSTER_NAME":                 opts.ClusterName,
		"ARM_CLUSTER_RESOURCE_GROUP":   opts.ClusterResourceGroup,
		"AZURE_ENABLE_VMS_AGENT_POOLS": "true",
		"AZURE_ENABLE_VMSS_FLEX":       "true",

		"AZURE_ENABLE_DYNAMIC_INSTANCE_LIST": "true",
	}
}

// Getenv looks a name up in Variables, for a client in the same process.
func (s *Sim) Getenv(name string) string { return s.Variables()[name] }

func find[T any](items []*T, name func(*T) string, want string) *T {
	for _, item := range items {
		if strings.EqualFold(name(item), want) {
			return item
		}
	}
	return nil
}

func (s *Sim) guid() string {
	s.serial++
	return fmt.Sprintf("aaaaaaaa-0000-4000-8000-%012x", s.serial)
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
