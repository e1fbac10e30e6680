package check

import (
	"cmp"
	"context"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

func checkNodes(ctx context.Context, f *findings, opts *options.Options, client kubernetes.Interface, groups []cloud.NodeGroup) error {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	checkMembership(f, groups, nodes.Items)
	return checkTemplates(ctx, f, opts, groups, nodes.Items)
}

// checkMembership finds node groups that belong to another cluster, whose size would follow this cluster's pods.
func checkMembership(f *findings, groups []cloud.NodeGroup, nodes []corev1.Node) {
	known := map[string]bool{}
	for _, node := range nodes {
		// A name counts only until the node has a provider ID, since two clusters can have the same names.
		known[cloud.Key(cmp.Or(node.Spec.ProviderID, node.Name))] = true
	}
	for _, group := range groups {
		running := lo.Filter(group.Instances, func(instance cloud.Instance, _ int) bool { return instance.State == cloud.Running })
		strangers := lo.Reject(running, func(instance cloud.Instance, _ int) bool {
			return known[cloud.Key(instance.ProviderID)] || known[instance.Hostname]
		})
		switch {
		case group.Err != nil:
		case len(running) == 0:
			f.note("group %s has no running VM, so whether its VMs join this cluster is not known", group.ID)
		case len(strangers) == len(running):
			f.problem("group %s: none of its %d running VMs is a node of this cluster; check the kubeconfig and the resource group, or ask again if they have just booted", group.ID, len(running))
		case len(strangers) > 0:
			f.note("group %s: %d of its %d running VMs are not nodes of this cluster, such as %s", group.ID, len(strangers), len(running), strangers[0].Name)
		default:
			f.ok("group %s: its VMs are nodes of this cluster", group.ID)
		}
	}
}

// checkTemplates makes a decision on the nodes alone, which compares each node group's newest with its template node.
func checkTemplates(ctx context.Context, f *findings, opts *options.Options, groups []cloud.NodeGroup, nodes []corev1.Node) error {
	profile, err := fit.ParseProfile("")
	if err != nil {
		return err
	}
	observed, err := decide.NewCluster(ctx, decide.Config{Policy: opts.Policy, Profile: profile})
	if err != nil {
		return err
	}
	queue := cluster.NewQueue()
	for i := range nodes {
		queue.Put(&nodes[i])
	}
	observed.Apply(queue.Take())
	decision, _ := decide.Decide(observed, decide.Input{Groups: groups}, &checkpoint.Checkpoint{}, time.Now())
	for _, group := range decision.NodeGroups {
		for _, d := range group.TemplateDifferences {
			f.note("group %s: %s %s is %s on node %s, and %s in the template node", group.ID, d.Kind, d.Name, d.Actual, d.Node, d.Predicted)
		}
	}
	return nil
}
