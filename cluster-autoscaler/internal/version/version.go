// Package version says which build this is.
package version

import (
	"fmt"
	"runtime/debug"
)

// The linker sets these; see mk/build.mk.
var (
	Version   = "dev"
	Commit    = "unknown"
	BuildTime = "unknown"
)

// Kubernetes returns the release whose scheduler is embedded, such as "v1.37.2".
func Kubernetes() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "k8s.io/kubernetes" {
				return module.Version
			}
		}
	}
	return "unknown"
}

// String is the line that `cluster-autoscaler version` prints.
func String() string {
	return fmt.Sprintf("Tideline %s, commit %s, built %s, Kubernetes %s", Version, Commit, BuildTime, Kubernetes())
}
