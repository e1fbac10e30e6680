package actuate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

var errHasNode = errors.New("it has a node after all")

// startInstanceDeletions deletes instances that have no node. Each node group has one call under way at most.
func (a *Actuator) startInstanceDeletions(ctx context.Context, deletions []plan.InstanceDeletion) {
	byGroup := lo.GroupBy(deletions, func(deletion plan.InstanceDeletion) string { return deletion.Group })
	for busy := range a.deletingInstances.Range {
		delete(byGroup, busy.(string))
	}
	if len(byGroup) == 0 {
		return
	}
	// The budget that they use is stored first, or each crash would renew it.
	write := a.State.Persist(ctx)
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		a.deletingInstances.Store(group, true)
		a.background.Go(func() {
			if write.Stored(ctx); !a.deleteInstances(ctx, group, byGroup[group]) {
				a.State.Update(func(c *checkpoint.Checkpoint) { c.RecordInstanceDeletionFailed(group, time.Now()) })
			}
			a.deletingInstances.Delete(group)
			a.signalChange()
		})
	}
}

// deleteInstances deletes one node group's instances that have no node, and reports whether all of them went.
func (a *Actuator) deleteInstances(ctx context.Context, group string, deletions []plan.InstanceDeletion) (done bool) {
	ids := lo.Map(deletions, func(deletion plan.InstanceDeletion, _ int) string { return deletion.Instance.ProviderID })
	kept, err := a.deleteChecked(ctx, batchKey{group: group}, ids, func(ctx context.Context, _ []string) map[string]error {
		known, err := a.knownNodes(ctx)
		objections := map[string]error{}
		for _, deletion := range deletions {
			if key := cloud.Key(deletion.Instance.ProviderID); known[key] || known[deletion.Instance.Hostname] {
				objections[key] = errHasNode
			} else if err != nil {
				objections[key] = fmt.Errorf("list the nodes: %w", err)
			}
		}
		return objections
	})
	if ctx.Err() != nil {
		return false
	}
	for _, deletion := range deletions {
		a.Report.InstanceDeleted(ctx, deletion, cmp.Or(kept[cloud.Key(deletion.Instance.ProviderID)], err))
	}
	return err == nil && len(kept) == 0
}

// knownNodes returns the provider IDs' keys and the names of all nodes. These instances get no drain,
// so the API server is asked too: a stalled watch would make every new node look absent.
func (a *Actuator) knownNodes(ctx context.Context) (map[string]bool, error) {
	known := map[string]bool{}
	note := func(node *corev1.Node) {
		// The name counts too, in case the provider ID is missing or in a form that we do not know.
		known[cloud.Key(node.Spec.ProviderID)], known[strings.ToLower(node.Name)] = true, true
	}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return a.Unlimited.CoreV1().Nodes().List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		note(object.(*corev1.Node))
		return nil
	})
	for _, node := range a.State.Nodes() {
		note(node)
	}
	delete(known, "")
	return known, err
}
