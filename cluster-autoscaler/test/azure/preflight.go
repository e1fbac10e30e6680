package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// inspect only reads. It returns an error if a run could do harm, or could not undo its work.
func (s *suite) inspect(ctx context.Context) (*baseline, error) {
	nodes, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the nodes of context %s: %w", s.context, err)
	}
	b := &baseline{nodes: nodes.Items}
	if b.group, err = s.readNodeGroup(ctx); err != nil {
		return nil, err
	}
	return b, errors.Join(s.checkNoEarlierRun(ctx), s.checkNoOtherAutoscaler(ctx), s.checkNoPendingPods(ctx),
		b.checkAtRest(), s.checkSameCluster(b), s.checkAzureSettings(ctx, b))
}

func (s *suite) checkNoEarlierRun(ctx context.Context) error {
	_, err := s.client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if err == nil {
		return fmt.Errorf("namespace %s exists: another run is going on, or one was not cleaned up", namespace)
	}
	return lo.Ternary(apierrors.IsNotFound(err), nil, err)
}

func (s *suite) checkNoOtherAutoscaler(ctx context.Context) error {
	// The two clocks may differ.
	const margin = time.Minute
	leases, err := s.client.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=cluster-autoscaler,metadata.namespace!=" + namespace})
	if err != nil {
		return err
	}
	for _, lease := range leases.Items {
		holder, duration := lo.FromPtr(lease.Spec.HolderIdentity), time.Duration(lo.FromPtr(lease.Spec.LeaseDurationSeconds))*time.Second
		if holder != "" && time.Since(lo.FromPtr(lease.Spec.RenewTime).Time) < duration+margin {
			return fatal{fmt.Errorf("another autoscaler, %s, holds the Lease %s/%s; stop it first", holder, lease.Namespace, lease.Name)}
		}
	}
	return nil
}

func (s *suite) checkNoPendingPods(ctx context.Context) error {
	pods, err := s.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=,status.phase=Pending", Limit: 1})
	if err == nil && len(pods.Items) > 0 {
		err = fmt.Errorf("pod %s/%s is waiting for a node, and could take a new one", pods.Items[0].Namespace, pods.Items[0].Name)
	}
	return err
}

func (b *baseline) checkAtRest() error {
	group, nodes := b.group, b.groupNodes()
	running := lo.CountBy(group.Instances, func(instance cloud.Instance) bool { return instance.State == cloud.Running })
	ready := lo.CountBy(nodes, func(node corev1.Node) bool {
		return !hasTaint(node, wellknown.ToBeDeletedTaint) && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	})
	switch {
	case len(group.Instances) != group.Target || running != group.Target || ready != group.Target:
		return fmt.Errorf("%s has size %d, with %d VMs, %d of them running, and %d ready nodes in this cluster; all four must agree",
			group.ID, group.Target, len(group.Instances), running, ready)
	case group.Spot && group.Target > 0:
		return fmt.Errorf("%s has Spot VMs, and the autoscaler would delete one that Azure evicts; use it only while it is empty", group.ID)
	case group.Overrides != cloud.Overrides{}:
		return fmt.Errorf("%s has autoscaling-options tags, which could keep the new nodes from being deleted", group.ID)
	}
	return nil
}

// checkSameCluster is all that ties an empty node group to the context.
func (s *suite) checkSameCluster(b *baseline) error {
	prefix := cloud.Key("azure:///subscriptions/" + s.azure.Subscription + "/resourceGroups/" + s.azure.ResourceGroup + "/")
	if !slices.ContainsFunc(b.nodes, func(node corev1.Node) bool { return strings.HasPrefix(cloud.Key(node.Spec.ProviderID), prefix) }) {
		return fmt.Errorf("no node of context %s is in resource group %s, so the new VMs may join another cluster", s.context, s.azure.ResourceGroup)
	}
	return nil
}

// checkAzureSettings asks Azure itself, so that these refusals do not rest on the code under test.
func (s *suite) checkAzureSettings(ctx context.Context, b *baseline) error {
	credential, err := s.azure.NewCredential(nil)
	if err != nil {
		return err
	}
	options := &arm.ClientOptions{DisableRPRegistration: true, ClientOptions: policy.ClientOptions{Cloud: s.azure.Cloud}}
	if b.group.Kind != cloud.VMsPool {
		sets, err := armcompute.NewVirtualMachineScaleSetsClient(s.azure.Subscription, credential, options)
		if err != nil {
			return err
		}
		set, err := sets.Get(ctx, s.azure.ResourceGroup, s.nodeGroup, nil)
		if err != nil {
			return err
		}
		if lo.FromPtr(lo.FromPtr(set.Properties).Overprovision) {
			return fmt.Errorf("%s has overprovision on, so Azure would create more than %d VMs", s.nodeGroup, newNodeCount)
		}
	}
	if b.selector()[agentPoolLabel] == "" {
		return nil
	}
	if !s.azure.KnowsCluster() {
		return errors.New("set CLUSTER_NAME and ARM_CLUSTER_RESOURCE_GROUP, which are needed to see whether AKS autoscales the pool")
	}
	pools, err := armcontainerservice.NewAgentPoolsClient(s.azure.Subscription, credential, options)
	if err != nil {
		return err
	}
	for pager := pools.NewListPager(s.azure.ClusterResourceGroup, s.azure.ClusterName, nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, pool := range page.Value {
			if err := checkAgentPool(lo.FromPtr(pool.Name), lo.FromPtr(pool.Properties)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkAgentPool applies to every pool, because AKS's autoscaler uses the same taints as ours.
func checkAgentPool(name string, pool armcontainerservice.ManagedClusterAgentPoolProfileProperties) error {
	profile := pool.VirtualMachinesProfile
	if lo.FromPtr(pool.EnableAutoScaling) || profile != nil && len(lo.FromPtr(profile.Scale).Manual) == 0 {
		return fmt.Errorf("AKS autoscales pool %s; turn that off first", name)
	}
	if state := lo.FromPtr(pool.ProvisioningState); state != "Succeeded" {
		return fmt.Errorf("pool %s is in the state %s; wait until AKS has finished with it", name, state)
	}
	return nil
}
