package arm

import (
	"cmp"
	"context"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Cluster names an AKS cluster.
type Cluster struct{ Name, ResourceGroup string }

// Known reports whether the cluster is named in full.
func (c Cluster) Known() bool { return c.Name != "" && c.ResourceGroup != "" }

// Cluster returns the cluster that the settings name, or else the one that FindCluster has found.
func (c *Client) Cluster() Cluster {
	return *cmp.Or(c.found.Load(), &Cluster{c.ClusterName, c.ClusterResourceGroup})
}

// FindCluster reads the cluster's name from the tags that AKS gives its node resource group.
func (c *Client) FindCluster(ctx context.Context) *cloud.Error {
	return c.Do(ctx, getResourceGroup, "", func(ctx context.Context, sdk *SDK) error {
		answer, err := sdk.groups.Get(ctx, c.ResourceGroup, nil)
		if err != nil || answer.Name == nil {
			return cmp.Or(err, ErrEmptyReply)
		}
		var found Cluster
		found.Name, _ = TagsOf(answer.Tags).Get("aks-managed-cluster-name")
		found.ResourceGroup, _ = TagsOf(answer.Tags).Get("aks-managed-cluster-rg")
		c.found.Store(&found)
		return nil
	})
}
