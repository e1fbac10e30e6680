// Package released holds the types behind fields of package scene, whose names and methods are exported API.
package released

import "tideline.internal/cluster-autoscaler/internal/cloud"

// Group is a node group.
type Group = cloud.NodeGroup
