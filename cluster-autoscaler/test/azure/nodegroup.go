package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
)

const agentPoolLabel = "kubernetes.azure.com/agentpool"

// baseline is the cluster as it was before the run.
type baseline struct {
	group cloud.NodeGroup
	// nodes are those of the whole cluster.
	nodes []corev1.Node
}

// readNodeGroup uses a new provider each time, so that no answer comes from a cache.
func (s *suite) readNodeGroup(ctx context.Context) (cloud.NodeGroup, error) {
	provider, err := azure.New(s.azure, azure.Deps{MayWrite: func() error { return errors.New("only the autoscaler writes to Azure") }})
	if err != nil {
		return cloud.NodeGroup{}, err
	}
	defer provider.Close()
	err = provider.RefreshFully(ctx)
	group := lo.FirstOrEmpty(provider.NodeGroups())
	if group.Err != nil {
		err = group.Err
	}
	if err != nil {
		return group, fmt.Errorf("read node group %s: %w", s.nodeGroup, err)
	}
	return group, nil
}

// awaitSize waits until Azure and the cluster both have the first VMs and so many more.
func (s *suite) awaitSize(ctx context.Context, added int) error {
	return s.await(ctx, fmt.Sprintf("%s to have %d VMs", s.nodeGroup, s.before.group.Target+added), func() error { return s.checkSize(ctx, added) })
}

func (s *suite) checkSize(ctx context.Context, added int) error {
	nodes, err := s.newNodes(ctx)
	if err != nil {
		return err
	}
	if len(nodes) != added {
		return fmt.Errorf("the new nodes are %v", lo.Map(nodes, func(node corev1.Node, _ int) string { return node.Name }))
	}
	group, err := s.readNodeGroup(ctx)
	if err != nil {
		return err
	}
	gone, came := lo.Difference(providerIDs(s.before.group), providerIDs(group))
	if len(gone) > 0 {
		return fatal{fmt.Errorf("VMs that were there before are gone: %v", gone)}
	}
	if len(came) != added || group.Target != s.before.group.Target+added {
		return fmt.Errorf("its size is %d, and its new VMs are %v", group.Target, came)
	}
	return nil
}

func providerIDs(group cloud.NodeGroup) []string {
	return lo.Map(group.Instances, func(instance cloud.Instance, _ int) string { return cloud.Key(instance.ProviderID) })
}

// selector holds the labels that every node of the node group has.
func (b *baseline) selector() map[string]string {
	return lo.PickByKeys(b.group.Template.Nodes[0].Labels, []string{agentPoolLabel, corev1.LabelInstanceTypeStable})
}

// inNodeGroup needs no call to Azure, so that a node can be tainted as soon as it registers.
func (b *baseline) inNodeGroup(node corev1.Node) bool {
	id := cloud.Key(node.Spec.ProviderID)
	switch b.group.Kind {
	case cloud.UniformScaleSet:
		return strings.HasPrefix(id, cloud.Key("azure://"+b.group.AzureID+"/"))
	case cloud.FlexibleScaleSet:
		rest, found := strings.CutPrefix(path.Base(id), cloud.Key(b.group.ID)+"_")
		return found && !strings.Contains(rest, "_")
	}
	return strings.EqualFold(node.Labels[agentPoolLabel]+"/"+node.Labels[corev1.LabelInstanceTypeStable], b.group.ID)
}

func (b *baseline) hasNode(name string) bool {
	return slices.ContainsFunc(b.nodes, func(node corev1.Node) bool { return node.Name == name })
}

func (b *baseline) groupNodes() []corev1.Node {
	ids := providerIDs(b.group)
	return lo.Filter(b.nodes, func(node corev1.Node, _ int) bool { return slices.Contains(ids, cloud.Key(node.Spec.ProviderID)) })
}
