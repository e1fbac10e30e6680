// Package released keeps the name of the field that scene.Group embeds, which is exported API.
package released

import "tideline.internal/cluster-autoscaler/internal/cloud"

// Group is a node group.
type Group = cloud.NodeGroup
