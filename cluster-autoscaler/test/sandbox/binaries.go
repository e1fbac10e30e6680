package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var (
	controlPlaneBinary = sync.OnceValues(func() (string, error) { return binary("CONTROLPLANE", "test/controlplane") })
	autoscalerBinary   = sync.OnceValues(func() (string, error) { return binary("AUTOSCALER", "cmd/cluster-autoscaler") })
	pluginBinary       = sync.OnceValues(func() (string, error) { return binary("PLUGIN", "cmd/kubectl-tideline") })
)

// AutoscalerBinary returns the program that the variable AUTOSCALER names, or else builds ours.
func AutoscalerBinary() (string, error) { return autoscalerBinary() }

// PluginBinary returns the program that the variable PLUGIN names, or else builds the kubectl plugin.
func PluginBinary() (string, error) { return pluginBinary() }

// binary builds into .cache/, where the go command leaves a binary that is current alone.
func binary(variable, pkg string) (string, error) {
	if path := os.Getenv(variable); path != "" {
		found, err := exec.LookPath(path)
		if err != nil {
			return "", fmt.Errorf("%s does not name a program: %w", variable, err)
		}
		return filepath.Abs(found)
	}
	module, err := goCommand("", "list", "-f", "{{.Module.Dir}}", "tideline.internal/cluster-autoscaler/test/sandbox")
	if err != nil {
		return "", fmt.Errorf("set %s, or run inside the cluster-autoscaler folder: %w", variable, err)
	}
	path := filepath.Join(module, "..", ".cache", "sandbox", filepath.Base(pkg))
	_, err = goCommand(module, "build", "-ldflags=-s -w", "-o", path, "./"+pkg)
	return path, err
}

func goCommand(dir string, args ...string) (string, error) {
	var problems strings.Builder
	command := exec.Command("go", args...)
	command.Dir, command.Stderr = dir, &problems
	// The Makefile's settings, so that the build cache is shared with it.
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false")
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, problems.String())
	}
	return strings.TrimSpace(string(output)), nil
}
