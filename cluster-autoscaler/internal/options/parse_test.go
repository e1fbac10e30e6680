package options

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
)

func mustParse(t *testing.T, args ...string) *Options {
	t.Helper()
	got, _, err := Parse(args, nil)
	require.NoError(t, err)
	return got
}

func TestParseFollowsUpstreamSyntax(t *testing.T) {
	var output string
	got, positional, err := Parse(strings.Fields(`plan -o json -v 3 --scan_interval 1s --scan-interval=2s
		--balance-similar-node-groups false --expendable-pods-priority-cutoff -5
		--nodes=0:3:a,b --nodes 1:2:c --bypassed-scheduler-names=x,y --bypassed-scheduler-names z -- --file`),
		func(set *pflag.FlagSet) { set.StringVarP(&output, "output", "o", "text", "") })
	require.NoError(t, err)
	assert.Equal(t, []string{"plan", "false", "--file"}, positional)
	assert.Equal(t, "json", output)
	assert.Equal(t, 3, got.logging.verbosity)
	assert.Equal(t, 2*time.Second, got.Loop.ScanInterval)
	assert.True(t, got.Policy.ScaleUp.Balance)
	assert.Equal(t, -5, got.Policy.Pods.ExpendableCutoff)
	assert.Equal(t, []string{"0:3:a,b", "1:2:c"}, got.Cloud.Nodes)
	assert.Equal(t, []string{"x", "y", "z"}, got.Policy.Pods.BypassedSchedulers)

	for _, help := range []string{"-h", "--help"} {
		_, _, err = Parse([]string{"--nonsense", help}, nil)
		assert.ErrorIs(t, err, pflag.ErrHelp)
	}
}

func TestDerivedSettings(t *testing.T) {
	got := mustParse(t, "--memory-total=1:9223372036854775807", "--gpu-total=a100:1:8", "--expander=priority,random",
		"--drain-priority-config=1000:20,-5:60", "--startup-taint=a", "--ignore-taint=b", "--max-failing-time=1h",
		"--max-empty-bulk-delete=50")
	assert.Equal(t, policy.Range{Min: 1 << 30, Max: 1<<63 - 1<<30}, got.Policy.Limits.MemoryBytes)
	assert.Equal(t, map[string]policy.Range{"a100": {Min: 1, Max: 8}}, got.Policy.Limits.GPUs)
	assert.Equal(t, []string{"priority", "random"}, got.Policy.ScaleUp.Expanders)
	assert.Equal(t, []DrainPriority{{-5, 60}, {1000, 20}}, got.Drain.Priorities)
	assert.Equal(t, []string{"a", "b"}, got.Policy.Nodes.StartupTaints)
	assert.Equal(t, time.Hour, got.Server.MaxStartupTime)
	assert.Equal(t, 50, got.Policy.ScaleDown.MaxParallelism)

	assert.Equal(t, 4, mustParse(t, "--max-scale-down-parallelism=4", "--max-empty-bulk-delete=50").Policy.ScaleDown.MaxParallelism)
	assert.Equal(t, policy.Range{Max: 320000}, Defaults().Policy.Limits.Cores)
	mustParse(t, "--leader-elect=false", "--leader-elect-resource-lock=endpoints", "--enable-provisioning-requests=false")
}

func TestBadCommandLines(t *testing.T) {
	for _, c := range []struct {
		args, want string
		usage      bool
	}{
		{"--secret=hunter2", "unknown flag --secret; --help", true},
		{"--version", "unknown flag --version", true},
		{"-nodes=0:1:a", "write --nodes, with two dashes", true},
		{"--nodes 0:1:a", "write --nodes=VALUE", true},
		{"--scan-interval=10", `--scan-interval="10": want a duration with a unit`, true},
		{"--scan-interval", "--scan-interval needs a value", true},
		{"--leader-elect=no", "want true or false", true},
		{"--max-nodes-total=1.5", "want a whole number", true},
		{"--scan-interval=0", "want more than zero", false},
		{"--scale-down-unneeded-time=-1m", `--scale-down-unneeded-time="-1m": want zero or more`, false},
		{"--scale-down-utilization-threshold=NaN", "want a finite number", false},
		{"--cloud-provider=aws", "only azure", false},
		{"--cores-total=5:4", "--cores-total=\"5:4\": want MIN:MAX", false},
		{"--cores-total=-1:4", "want MIN:MAX", false},
		{"--memory-total=0:64Gi", "in GiB with no suffix", false},
		{"--gpu-total=a:1:2:3", "want TYPE:MIN:MAX", false},
		{"--gpu-total=:1:2", "want TYPE:MIN:MAX", false},
		{"--expander=priority, random", `unknown name " random"`, false},
		{"--expander=", `unknown name ""`, false},
		{"--expander=priority,priority", "named twice", false},
		{"--expander=random,priority", "must come last", false},
		{"--price-currency=euro", "three letters", false},
		{"--price-discount=100", "below 100", false},
		{"--consolidate-budget=101", "from 0 to 100", false},
		{"--consolidate-quiet-hours=0 9 * * 1-5", "must end in a duration", false},
		{"--consolidate-quiet-hours=0 25 * * * 8h", "want five cron fields", false},
		{"--consolidate-quiet-hours=0 9 30 2 * 8h", "ever comes", false},
		{"--consolidate-quiet-hours=@every 1h 8h", "ever comes", false},
		{"--consolidate-quiet-hours=TZ=UTC 8h", "want five cron fields", false},
		{"--expander=grpc", "grpc needs --grpc-expander-url and --grpc-expander-cert", false},
		{"--drain-priority-config=10", "want PRIORITY:SECONDS", false},
		{"--drain-priority-config=1:2,1:3", "given twice", false},
		{"--drain-priority-config=1:2;--max-graceful-termination-sec=600", "give only one", false},
		{"--allowed-scheduler-names=a;--bypassed-scheduler-names=b", `must include "b"`, false},
		{"--leader-elect-renew-deadline=20s", "--leader-elect-lease-duration", false},
		{"--leader-elect-retry-period=9s", "--leader-elect-renew-deadline", false},
		{"--namespace=", "--namespace", false},
		{"--address=8085", "want HOST:PORT", false},
		{"--address=:99999", "want HOST:PORT", false},
		{"--logging-format=yaml", "want text or json", false},
		{"--stderrthreshold=loud", "want INFO", false},
		{"--max-concurrent-nodes-tainting=0", "want 1 or more", false},
	} {
		_, _, err := Parse(strings.Split(c.args, ";"), nil)
		require.ErrorContains(t, err, c.want, c.args)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Equal(t, c.usage, errors.As(err, new(*UsageError)), c.args)
	}
}

func TestParseAllReportsEveryProblem(t *testing.T) {
	got, _, problems := ParseAll([]string{"--one", "--nodes", "0:1:a", "--two=2", "--scan-interval=x",
		"--pod-injection-limit=-1", "--max-nodes-total=-1", "--expander=grpc", "--regional"})
	require.Len(t, problems, 6)
	for i, name := range []string{"one", "two", "scan-interval", "pod-injection-limit", "max-nodes-total", "expander"} {
		assert.ErrorContains(t, problems[i], "--"+name)
	}
	assert.Equal(t, []string{"0:1:a"}, got.Cloud.Nodes)
	assert.Equal(t, []string{"regional"}, got.IgnoredFlags())
	assert.Equal(t, "For another cloud.", Describe("regional"))
}

// logged returns what standard error and the log file get under the given flags.
func logged(t *testing.T, args ...string) (stderr, file string) {
	t.Helper()
	defer klog.CaptureState().Restore()
	dir := t.TempDir()
	capture, err := os.Create(filepath.Join(dir, "stderr"))
	require.NoError(t, err)
	defer func(original *os.File) { os.Stderr = original }(os.Stderr)
	os.Stderr = capture

	path := filepath.Join(dir, "new", "folder", "log")
	require.NoError(t, mustParse(t, append(args, "--log-file="+path)...).SetUpLogging())
	klog.V(2).InfoS("routine", "group", "a")
	klog.V(3).InfoS("detail")
	klog.ErrorS(errors.New("cause"), "trouble")
	klog.Flush()

	fromStderr, err := os.ReadFile(capture.Name())
	require.NoError(t, err)
	fromFile, _ := os.ReadFile(path)
	return string(fromStderr), string(fromFile)
}

func TestLogging(t *testing.T) {
	stderr, file := logged(t, "-v=2")
	assert.Contains(t, stderr, `"routine" group="a"`)
	assert.NotContains(t, stderr, "detail")
	assert.Empty(t, file)

	stderr, file = logged(t, "-v=2", "--logtostderr=false", "--stderrthreshold=error")
	assert.NotContains(t, stderr, "routine")
	assert.Contains(t, stderr, "trouble")
	assert.Contains(t, file, "routine")

	stderr, file = logged(t, "-v=2", "--logging-format=json", "--logtostderr=false", "--alsologtostderr")
	assert.Equal(t, stderr, file)
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	require.Len(t, lines, 2)
	var entry struct{ Msg, Group string }
	require.NoError(t, json.Unmarshal([]byte(lines[0]), &entry))
	assert.Equal(t, struct{ Msg, Group string }{"routine", "a"}, entry)

	assert.ErrorContains(t, mustParse(t, "--logtostderr=false", "--log-file="+t.TempDir()).SetUpLogging(), "--log-file")
}
