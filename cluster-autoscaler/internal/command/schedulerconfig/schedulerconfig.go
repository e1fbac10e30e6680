// Package schedulerconfig reads the file that --scheduler-config-file names.
package schedulerconfig

import (
	"fmt"

	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

// Load reads a KubeSchedulerConfiguration. An empty path gives the default profile.
func Load(path string) (*fit.Profile, error) {
	if path == "" {
		return fit.ParseProfile("")
	}
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, fmt.Errorf("--scheduler-config-file: %w", err)
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("--scheduler-config-file: %s is empty; it must hold a KubeSchedulerConfiguration", path)
	}
	profile, err := fit.ParseProfile(string(text))
	if err != nil {
		return nil, fmt.Errorf("--scheduler-config-file: %s: %w", path, err)
	}
	return profile, nil
}
