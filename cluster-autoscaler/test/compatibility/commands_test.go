package compatibility

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// planInputs are the release's own example.
var planInputs = []string{
	"--cluster", release + "/plan/cluster.yaml", "--add", release + "/plan/workloads.yaml",
	"--azure", release + "/plan/vmss.json", "--azure", release + "/plan/pools.json", "--azure", release + "/plan/skus.json",
}

var (
	flagLine    = regexp.MustCompile(`^ +(-\w, )?(--[\w-]+)( \w+)?(?:.*( \(default .*\))$)?`)
	onlyNames   = regexp.MustCompile(`^( +--[\w-]+)+$`)
	typeDefault = regexp.MustCompile(`^autoscaler (--\S+) \w+ \(default (.*)\)$`)
)

// flagsOf lists each flag of a help text by its name, and again with its type and default, since
// a flag that has no effect is only named and may gain one.
func flagsOf(command, help string) (flags []string) {
	for line := range strings.SplitSeq(help, "\n") {
		if onlyNames.MatchString(line) {
			for name := range strings.FieldsSeq(line) {
				flags = append(flags, command+" "+name)
			}
		} else if match := flagLine.FindStringSubmatch(line); match != nil && !strings.HasPrefix(line, "        ") {
			flags = append(flags, command+" "+match[2], command+" "+strings.Join(match[1:], ""))
		}
	}
	return flags
}

func TestFlagsKeepTheirNamesAndDefaults(t *testing.T) {
	flags := flagsOf("autoscaler", output(t, nil, "--help"))
	for _, name := range []string{"check", "explain", "plan", "serve-provider", "skus"} {
		flags = append(flags, flagsOf(name, output(t, nil, name, "--help"))...)
	}
	// The list is main's. The lines before 1.36 have one other default.
	if version := output(t, nil, "version"); strings.Contains(version, "Kubernetes v1.35.") || strings.Contains(version, "Kubernetes v1.34.") {
		const threshold = "autoscaler --stderrthreshold string (default %s)"
		require.Contains(t, flags, fmt.Sprintf(threshold, "ERROR"))
		flags = append(flags, fmt.Sprintf(threshold, "INFO"))
	}
	assertLinesKept(t, "flags.txt", flags)
}

func TestFlagsTakeTheirReleasedDefaults(t *testing.T) {
	var flags []string
	for line := range strings.SplitSeq(read(t, release+"/flags.txt"), "\n") {
		if match := typeDefault.FindStringSubmatch(line); match != nil {
			flags = append(flags, match[1]+"="+match[2])
		}
	}
	require.Greater(t, len(flags), 50)
	output(t, nil, slices.Concat([]string{"plan"}, planInputs, flags)...)
}

// Without Azure's variables, a command line that would start scaling ends with 255.
func TestCommandsKeepTheirExitCodes(t *testing.T) {
	var exits []string
	for _, line := range []string{
		"", "--help", "-h", "help", "help plan", "version", "version extra", "--scan-interval=5s", "--scan_interval 5s", "-v 4", "-v=4",
		"--scan-interval=soon", "--no-such-flag", "--scale-down-enabled false", "--scale-down-enabled plan", "--v=4 plan", "-- plan",
		"./cluster-autoscaler --v=4", "/cluster-autoscaler", "cluster-autoscaler plan", "cluster-autoscaler --help",
		"--leader-elect --namespace check", "--leader-elect --namespace check --help", "completion bash", "help plna",
		"plna", "plna plan", "plna --help", "Plan",
		"plan INPUTS", "plan INPUTS --max_nodes_total=3", "plan INPUTS stray", "plan INPUTS -o xml", "plan --no-such-flag", "plan", "plan -h",
		"explain", "explain pod default/absent INPUTS", "explain node absent INPUTS",
		"check", "check -h", "skus", "skus --no-such-flag", "skus --azure-sku-file " + release + "/plan/skus.json",
		"serve-provider", "serve-provider stray", "serve-provider --no-such-flag",
	} {
		args := strings.Fields(strings.ReplaceAll(line, "INPUTS", strings.Join(planInputs, " ")))
		exits = append(exits, strings.TrimSpace(fmt.Sprintf("exit %d: cluster-autoscaler %s", run(t, nil, args...).code, line)))
	}
	assertLinesKept(t, "commands.txt", exits)
}

func TestAPlanFromFilesKeepsItsJSON(t *testing.T) {
	today := output(t, nil, append([]string{"plan", "-o", "json"}, planInputs...)...)
	old := released(t, "plan/plan.json", today)
	// Files hold no time, so the plan is made at the clock's.
	assertWhole(t, "plan", withoutProse(withoutTimes(t, decode(t, old))), withoutProse(withoutTimes(t, decode(t, today))))
}
