package check

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// checkTemplates makes a decision on the nodes alone, which compares each node group's newest with its template node.
func checkTemplates(ctx context.Context, f *findings, opts *options.Options, client kubernetes.Interface, groups []cloud.NodeGroup) error {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	profile, err := fit.ParseProfile("")
	if err != nil {
		return err
	}
	observed, err := decide.NewCluster(ctx, decide.Config{Policy: opts.Policy, Profile: profile})
	if err != nil {
		return err
	}
	queue := cluster.NewQueue()
	for i := range nodes.Items {
		queue.Put(&nodes.Items[i])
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
