package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/version"
)

// printed returns both outputs of a command line.
func printed(t *testing.T, args ...string) (code int, text string) {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	defer func(stdout, stderr *os.File) { os.Stdout, os.Stderr = stdout, stderr }(os.Stdout, os.Stderr)
	os.Stdout, os.Stderr = out, out
	code = execute(t.Context(), args)
	require.NoError(t, out.Close())
	written, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	return code, string(written)
}

func TestVersionIsAFlagToo(t *testing.T) {
	for _, args := range [][]string{{"--version"}, {"--v=4", "--version"}, {"./cluster-autoscaler", "--version"}} {
		code, text := printed(t, args...)
		assert.Zero(t, code, args)
		assert.Equal(t, version.String()+"\n", text)
	}
}

func TestAnErrorCarriesNoEscapeOfAFile(t *testing.T) {
	const example = "../../../examples/plan/"
	file := filepath.Join(t.TempDir(), "pod.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"kind": "Pod", "metadata": {"name": "a\u001b[2Jb"}, "spec": 1}`), 0o600))
	code, text := printed(t, "plan", "--cluster", file, "--azure", example+"vmss.json", "--azure", example+"skus.json")
	assert.Equal(t, exitFailed, code)
	assert.Contains(t, text, "Pod a [2Jb: spec must be")
}
