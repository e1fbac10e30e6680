package compatibility

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	release = "testdata/386a181"
	root    = "../../.."
)

var record = flag.Bool("record", false, "write the files that are missing from "+release+"; only for a checkout of that commit")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// released returns what the release wrote where today's build wrote today.
func released(t *testing.T, name, today string) string {
	t.Helper()
	path := filepath.Join(release, name)
	if _, err := os.Stat(path); *record && err != nil {
		require.NoError(t, os.WriteFile(path, []byte(today), 0o600))
	}
	return read(t, path)
}

// missingLines returns the lines of a released list that today's lacks.
func missingLines(t *testing.T, name string, today []string) []string {
	t.Helper()
	today = slices.Compact(slices.Sorted(slices.Values(today)))
	lines := strings.Split(strings.TrimSpace(released(t, name, strings.Join(today, "\n")+"\n")), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(today, line) })
}

func assertLinesKept(t *testing.T, name string, today []string) {
	t.Helper()
	if missing := missingLines(t, name, today); len(missing) > 0 {
		t.Errorf("these lines of %s no longer hold:\n%s", name, strings.Join(missing, "\n"))
	}
}

type result struct {
	code           int
	stdout, stderr string
}

// command returns the autoscaler's command, with only these variables.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the built binary")
	}
	binary, err := sandbox.AutoscalerBinary()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = append([]string{"HOME=" + t.TempDir()}, env...)
	return cmd
}

func run(t *testing.T, env []string, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := command(t, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func output(t *testing.T, env []string, args ...string) string {
	t.Helper()
	ended := run(t, env, args...)
	require.Zero(t, ended.code, "%v: %s%s", args, ended.stdout, ended.stderr)
	return ended.stdout
}
