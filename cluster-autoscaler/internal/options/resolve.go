package options

import (
	"cmp"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
)

// TimeLimitFlags bound the time that a decision takes.
var TimeLimitFlags = []string{"max-binpacking-time", "max-nodegroup-binpacking-duration", "scale-down-simulation-timeout"}

// resolve checks the values and fills the settings that are derived from them.
func (c *commandLine) resolve() {
	o, u := c.options, &c.unparsed
	for _, row := range c.flags {
		c.note(row.check())
		if row.effect == effectIgnored && c.set.Changed(row.name) {
			o.ignored = append(o.ignored, row.name)
		}
	}
	slices.Sort(o.ignored)

	if u.provider != "azure" {
		c.note(invalid("cloud-provider", u.provider, "only azure is supported"))
	}
	if estimator := c.set.Lookup("estimator").Value.String(); estimator != "binpacking" {
		c.note(invalid("estimator", estimator, "want binpacking"))
	}
	if o.Loop.ScanInterval == 0 {
		c.note(invalid("scan-interval", "0s", "want more than zero, such as 10s"))
	}
	if o.Policy.ScaleUp.MaxUnusedNodes == 0 {
		c.note(invalid("max-unused-nodes-per-workload", "0", "want 1 or more"))
	}
	if o.Policy.ScaleUp.WorkloadBackoff == 0 {
		c.note(invalid("workload-backoff-duration", "0s", "want more than zero, such as 30m"))
	}
	if o.Drain.MaxConcurrentTainting == 0 {
		c.note(invalid("max-concurrent-nodes-tainting", "0", "want 1 or more"))
	}
	if c.set.Changed("max-empty-bulk-delete") && !c.set.Changed("max-scale-down-parallelism") {
		o.Policy.ScaleDown.MaxParallelism = u.emptyBulkDelete
	}
	o.Loop.TimeLimitGiven = slices.ContainsFunc(TimeLimitFlags, c.set.Changed)
	o.Policy.Nodes.StartupTaints = append(o.Policy.Nodes.StartupTaints, u.ignoreTaints...)
	o.Server.MaxStartupTime = max(o.Server.MaxStartupTime, o.Server.MaxInactivity, o.Server.MaxFailingTime)

	c.resolveLimits()
	c.note(c.resolveExpanders())
	c.resolvePrices()
	c.note(c.resolveDrainPriorities())
	c.note(c.checkSchedulers())
	c.note(c.checkElection())
	c.note(c.checkNames())
	c.note(c.checkAddress())
	c.note(o.logging.resolve(u.stderrThreshold))
}

func (c *commandLine) note(problem error) {
	if problem != nil {
		c.problems = append(c.problems, problem)
	}
}

func (c *commandLine) resolveLimits() {
	const rule = "whole numbers with 0 <= MIN <= MAX"
	limits, u := &c.options.Policy.Limits, &c.unparsed
	var ok bool
	if limits.Cores, ok = parseRange(u.cores); !ok {
		c.note(invalid("cores-total", u.cores, "want MIN:MAX, %s, such as 0:512", rule))
	}
	memory, ok := parseRange(u.memory)
	if !ok {
		c.note(invalid("memory-total", u.memory, "want MIN:MAX in GiB with no suffix, %s, such as 0:2048", rule))
	}
	limits.MemoryBytes = policy.Range{Min: gibibytes(memory.Min), Max: gibibytes(memory.Max)}

	for _, text := range u.gpus {
		kind, bounds, _ := strings.Cut(text, ":")
		count, ok := parseRange(bounds)
		if !ok || kind == "" {
			c.note(invalid("gpu-total", text, "want TYPE:MIN:MAX, %s, such as nvidia:0:16", rule))
			continue
		}
		if limits.GPUs == nil {
			limits.GPUs = map[string]policy.Range{}
		}
		limits.GPUs[kind] = count
	}
}

func parseRange(text string) (policy.Range, bool) {
	first, second, _ := strings.Cut(text, ":")
	low, lowErr := strconv.ParseInt(first, 10, 64)
	high, highErr := strconv.ParseInt(second, 10, 64)
	if lowErr != nil || highErr != nil || low < 0 || high < low {
		return policy.Range{}, false
	}
	return policy.Range{Min: low, Max: high}, true
}

// gibibytes saturates, so that a huge "no limit" does not wrap into a small one.
func gibibytes(count int64) int64 {
	return min(count, math.MaxInt64>>30) << 30
}

func (c *commandLine) resolveExpanders() error {
	text := c.unparsed.expander
	chain := strings.Split(text, ",")
	for i, name := range chain {
		switch name {
		case "least-waste", "least-nodes", "most-pods", "priority", "price", "random":
		case "grpc":
			if server := c.options.Expander; server.URL == "" || server.CertFile == "" {
				return invalid("expander", text, "grpc needs --grpc-expander-url and --grpc-expander-cert")
			}
		default:
			return invalid("expander", text, "unknown name %q; want least-waste, least-nodes, most-pods, priority, price, grpc or random, joined by commas with no spaces", name)
		}
		if slices.Contains(chain[:i], name) {
			return invalid("expander", text, "%s is named twice", name)
		}
		if name == "random" && i < len(chain)-1 {
			return invalid("expander", text, "random leaves one node group, so it must come last")
		}
	}
	c.options.Policy.ScaleUp.Expanders = chain
	return nil
}

func (c *commandLine) resolveDrainPriorities() error {
	const name = "drain-priority-config"
	text := c.unparsed.drainPriorities
	if text == "" {
		return nil
	}
	if c.set.Changed("max-graceful-termination-sec") {
		return invalid(name, text, "it replaces --max-graceful-termination-sec; give only one of them")
	}
	var groups []DrainPriority
	for pair := range strings.SplitSeq(text, ",") {
		first, second, _ := strings.Cut(pair, ":")
		priority, priorityErr := strconv.ParseInt(first, 10, 32)
		seconds, secondsErr := strconv.ParseInt(second, 10, 32)
		if priorityErr != nil || secondsErr != nil || seconds < 0 {
			return invalid(name, text, "want PRIORITY:SECONDS pairs of whole numbers, such as 1000:100,0:60")
		}
		if slices.ContainsFunc(groups, func(group DrainPriority) bool { return group.Priority == int32(priority) }) {
			return invalid(name, text, "priority %d is given twice", priority)
		}
		groups = append(groups, DrainPriority{Priority: int32(priority), GraceSeconds: int(seconds)})
	}
	slices.SortFunc(groups, func(a, b DrainPriority) int { return cmp.Compare(a.Priority, b.Priority) })
	c.options.Drain.Priorities = groups
	return nil
}

func (c *commandLine) checkSchedulers() error {
	pods := c.options.Policy.Pods
	for _, name := range pods.BypassedSchedulers {
		if len(pods.AllowedSchedulers) > 0 && !slices.Contains(pods.AllowedSchedulers, name) {
			return invalid("allowed-scheduler-names", strings.Join(pods.AllowedSchedulers, ","),
				"it must include %q, which is in --bypassed-scheduler-names", name)
		}
	}
	return nil
}

// checkElection applies client-go's rules early, with messages that name the flags.
func (c *commandLine) checkElection() error {
	const jitter = 1.2
	e := c.options.Election
	switch {
	case !e.Enabled:
		return nil
	case c.unparsed.lock != "leases":
		return invalid("leader-elect-resource-lock", c.unparsed.lock, "want leases")
	case e.RetryPeriod == 0:
		return invalid("leader-elect-retry-period", "0s", "want more than zero")
	case e.RenewDeadline <= time.Duration(jitter*float64(e.RetryPeriod)):
		return invalid("leader-elect-renew-deadline", e.RenewDeadline.String(),
			"want more than %v times --leader-elect-retry-period (%v)", jitter, e.RetryPeriod)
	case e.LeaseDuration <= e.RenewDeadline:
		return invalid("leader-elect-lease-duration", e.LeaseDuration.String(),
			"want more than --leader-elect-renew-deadline (%v)", e.RenewDeadline)
	}
	return nil
}

func (c *commandLine) checkNames() error {
	const form = "want a Kubernetes name of lower-case letters, digits and dashes"
	o := c.options
	switch {
	case len(validation.IsDNS1123Label(o.Kube.Namespace)) > 0:
		return invalid("namespace", o.Kube.Namespace, form)
	case o.Election.Enabled && len(validation.IsDNS1123Subdomain(o.Election.LeaseName)) > 0:
		return invalid("leader-elect-resource-name", o.Election.LeaseName, form)
	case o.Report.WriteStatus && len(validation.IsDNS1123Subdomain(o.Report.StatusName)) > 0:
		return invalid("status-config-map-name", o.Report.StatusName, form)
	}
	return nil
}

func (c *commandLine) checkAddress() error {
	address := c.options.Server.Address
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		return invalid("address", address, "want HOST:PORT or :PORT, such as :8085")
	}
	return nil
}
