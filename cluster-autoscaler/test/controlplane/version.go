package main

import (
	_ "unsafe" // For go:linkname.

	kubeversion "k8s.io/component-base/version"

	"tideline.internal/cluster-autoscaler/internal/version"
)

// Kubernetes' own build sets these with the linker. Their defaults are not valid, and kubectl refuses them.
var (
	//go:linkname gitVersion k8s.io/component-base/version.gitVersion
	gitVersion string
	//go:linkname gitCommit k8s.io/component-base/version.gitCommit
	gitCommit string
)

// setVersion makes the programs report the version of the module that they are built from.
func setVersion() error {
	gitVersion, gitCommit = version.Kubernetes(), ""
	return kubeversion.SetDynamicVersion(gitVersion)
}
