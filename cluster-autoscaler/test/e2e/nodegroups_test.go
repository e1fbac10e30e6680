package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/integration/nodegroupapi"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	// onlyOnRequest keeps ordinary scale-down from taking any node.
	onlyOnRequest = "--scale-down-unneeded-time=1h"
)

// groupRig is a rig on a cluster that has the two resources.
type groupRig struct {
	*rig
	*v1alpha1.Client
	granted sandbox.Account
}

func TestNodeGroups(t *testing.T) {
	box, runPlain := suite(t, sandbox.Config{})
	client, err := v1alpha1.NewClient(box.REST)
	require.NoError(t, err)
	account, rbac := sandbox.Account{Namespace: metav1.NamespaceSystem, Name: "with-resources"}, sandbox.ExamplesRBAC()
	for _, p := range nodegroupapi.Permissions(false) {
		rbac.Cluster = append(rbac.Cluster, rbacv1.PolicyRule{APIGroups: []string{p.Group}, Resources: []string{p.Resource}, Verbs: []string{p.Verb}})
	}
	require.NoError(t, box.Grant(t.Context(), account, rbac))
	run := func(name string, body func(groupRig)) {
		runPlain(name, func(r *rig) {
			g := groupRig{rig: r, Client: client, granted: account}
			g.install()
			body(g)
		})
	}
	run("decisions are the same with and without them", sameDecisions)
	run("kubectl shows them, and an idle cluster writes nothing", shownAndIdle)
	run("bounds only narrow", boundsNarrow)
	run("a removal that a budget blocks names it", blockedRemoval)
	run("a removal outlasts a change of leader", interruptedRemoval)
	run("deleting the objects or their definitions deletes no machine", deletedResources)
	run("without permission it scales on flags", forbiddenResources)
}

func (g groupRig) install() {
	files, err := filepath.Glob("../../../charts/cluster-autoscaler/files/crds/*.yaml")
	g.must(err)
	require.Len(g.t, files, 2)
	g.eventually("the definitions to be served", func() error {
		for _, file := range files {
			text, err := os.ReadFile(file)
			g.must(err)
			name := strings.TrimSuffix(file[strings.LastIndex(file, "_")+1:], ".yaml") + "." + v1alpha1.GroupVersion.Group
			g.must(g.Sandbox.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath(definitionsPath, name).
				Param("fieldManager", "test").Body(text).Do(g.ctx).Error())
		}
		return g.deleteObjects()
	})
}

func (g groupRig) deleteObjects() error {
	return errors.Join(g.Groups.DeleteCollection(g.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		g.Instances.DeleteCollection(g.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func (g groupRig) startOn(args ...string) *sandbox.Autoscaler {
	return g.startWith(sandbox.AutoscalerConfig{Account: g.granted, Args: append(args, "--node-group-api")})
}

// resourceRequests returns the account's requests for either resource.
func (g groupRig) resourceRequests(account sandbox.Account) sandbox.Requests {
	return g.requests(account).Where(func(request sandbox.Request) bool { return strings.HasPrefix(request.Resource, "nodegroup") })
}

// awaitTable waits until `kubectl get -o wide` would print these rows, the ages aside.
func (g groupRig) awaitTable(resource string, rows ...string) {
	g.t.Helper()
	g.eventually("the table of "+resource, func() error {
		body, err := g.Groups.GetClient().Get().Resource(resource).SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(g.ctx)
		var table metav1.Table
		if err := errors.Join(err, json.Unmarshal(body, &table)); err != nil {
			return err
		}
		lines := make([]string, 1+len(table.Rows))
		for i, column := range table.ColumnDefinitions {
			if column.Name == "Age" {
				continue
			}
			lines[0] += " " + column.Name
			for j, row := range table.Rows {
				lines[1+j] += fmt.Sprint(" ", row.Cells[i])
			}
		}
		return want("rows", strings.Join(lines, "\n"), " "+strings.Join(rows, "\n "))
	})
}

const (
	groupColumns    = "Name Min Target Max Nodes Ready Reason"
	instanceColumns = "Name Group Node Phase Zone ProviderID"
)

func (g groupRig) setBounds(name, spec string) {
	g.t.Helper()
	g.created(g.Groups.Patch(g.ctx, name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{}))
}

// awaitRemoving waits for a reason of the Removing condition, and returns its message.
func (g groupRig) awaitRemoving(name, reason string) (message string) {
	g.t.Helper()
	g.eventually("the Removing condition of "+name, func() error {
		object, err := g.Instances.Get(g.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		condition := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionRemoving)
		if condition == nil {
			return errors.New("it has none")
		}
		message = condition.Message
		return want("reason", condition.Reason, reason)
	})
	return message
}

func (g groupRig) requestRemoval(machine armsim.Machine) (name string) {
	g.t.Helper()
	name = machine.Group + "-" + machine.Name
	g.awaitRemoving(name, v1alpha1.ReasonNotRequested)
	g.created(g.Instances.Patch(g.ctx, name, types.MergePatchType, []byte(`{"spec":{"remove":true}}`), metav1.PatchOptions{}))
	return name
}

func sameDecisions(g groupRig) {
	g.addSet(armsim.ScaleSet{Name: "web"})
	story := []string{"web 0->3", "web -1", "web -1", "web -1"}
	for i, flag := range []string{"--node-group-api=false", "--node-group-api"} {
		name := fmt.Sprint("app", i)
		g.pending(name, 4, wholeNode)
		autoscaler := g.startWith(sandbox.AutoscalerConfig{Account: g.granted, Args: []string{"--nodes=0:3:web", flag}})
		g.awaitSize("web", 3)
		g.must(g.Scale(g.ctx, name, 0))
		g.awaitSize("web", 0)
		g.stop(autoscaler)
		assert.Equal(g.t, slices.Repeat(story, i+1), g.azureWrites())
		assert.Equal(g.t, i == 0, len(g.resourceRequests(g.granted)) == 0, "no request with %s", flag)
	}
}

func shownAndIdle(g groupRig) {
	flags := append(g.addPool("batch", "Standard_D8s_v3"), g.addSet(armsim.ScaleSet{Name: "Web", Zones: []string{"1"}}))
	g.Azure.SetTiming(armsim.Timing{Boot: armsim.Forever, Operation: armsim.Forever})
	g.pending("app", 1, wholeNode, in("Web"))
	dry := g.startOn(append(flags, "--dry-run")...)
	g.passes(dry, 2)
	g.stop(dry)
	require.Empty(g.t, g.requests(g.granted).Writes(), "in a dry run")

	autoscaler := g.startOn(flags...)
	g.awaitWrites(1)
	machine := g.machines("Web")[0]
	id := strings.ReplaceAll(machine.ProviderID, g.Azure.Options().ResourceGroup, strings.ToLower(g.Azure.Options().ResourceGroup))
	g.awaitTable(v1alpha1.NodeGroupInstances, instanceColumns, "web-0 web <nil> Creating eastus-1 "+id)
	g.Azure.SetTiming(briskAzure)
	g.awaitRunning("app", 1)
	g.awaitTable(v1alpha1.NodeGroupInstances, instanceColumns, "web-0 web "+machine.Hostname+" Ready eastus-1 "+id)
	g.awaitTable(v1alpha1.NodeGroups, groupColumns, "batch-standard-d8s-v3-1e1fd347 0 0 30 0 True Healthy", "web 0 1 30 1 True Healthy")

	g.passes(autoscaler, 2)
	idleSince := time.Now()
	g.passes(autoscaler, 4)
	// A new leader finds nothing to write either.
	g.stop(autoscaler)
	g.passes(g.startOn(flags...), 4)
	assert.Empty(g.t, g.resourceRequests(g.granted).Writes().Where(func(request sandbox.Request) bool { return request.Time.After(idleSince) }))
}

func boundsNarrow(g groupRig) {
	flag := g.addSet(armsim.ScaleSet{Name: "web"})
	autoscaler := g.startOn(flag)
	generations := func() []int64 {
		object, err := g.Groups.Get(g.ctx, "web", metav1.GetOptions{})
		g.must(err)
		return []int64{object.Status.ObservedGeneration, object.Status.LastReadyGeneration}
	}
	g.awaitTable(v1alpha1.NodeGroups, groupColumns, "web 0 0 30 0 True Healthy")
	g.setBounds("web", `{"maxSize":31}`)
	g.awaitTable(v1alpha1.NodeGroups, groupColumns, "web 0 0 30 0 False InvalidBounds")
	assert.Equal(g.t, []int64{2, 1}, generations())
	g.setBounds("web", `{"minSize":1,"maxSize":2}`)
	g.awaitTable(v1alpha1.NodeGroups, groupColumns, "web 1 0 2 0 True Healthy")
	assert.Equal(g.t, []int64{3, 3}, generations())

	// The bounds hold from a new leader's first decision, and for plan.
	g.stop(autoscaler)
	g.pending("app", 3, wholeNode)
	assert.Equal(g.t, []string{"web 0->2"}, g.plan(g.AzureEnv(), flag, "--node-group-api", "--kubeconfig="+g.Kubeconfig).increases())
	autoscaler = g.startOn(flag)
	g.awaitTable(v1alpha1.NodeGroups, groupColumns, "web 1 2 2 2 True Healthy")
	g.setBounds("web", `{"maxSize":1}`)
	g.awaitTable(v1alpha1.NodeGroups, groupColumns, "web 1 2 1 2 True Healthy")
	g.passes(autoscaler, 4)
	assert.Equal(g.t, []string{"web 0->2"}, g.azureWrites())

	g.must(g.Scale(g.ctx, "app", 0))
	g.awaitSize("web", 1)
	g.passes(autoscaler, 4)
	assert.Equal(g.t, []string{"web 0->2", "web -1"}, g.azureWrites())
}

func blockedRemoval(g groupRig) {
	flag := g.addSet(armsim.ScaleSet{Name: "web", Capacity: 2})
	// Far above the utilization threshold, which a request skips.
	g.must(g.Deploy(g.ctx, "app", 1, wholeNode))
	host := g.awaitRunning("app", 1)[0].Spec.NodeName
	g.forbidDisruption("precious", "app")
	g.startOn(flag, onlyOnRequest)

	name := g.requestRemoval(g.machines("web")[slices.Index(g.nodeNames("web"), host)])
	assert.Contains(g.t, g.awaitRemoving(name, "BlockedByDisruptionBudget"), "PodDisruptionBudget precious")
	require.Empty(g.t, g.azureWrites())

	g.must(g.Sandbox.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Delete(g.ctx, "precious", metav1.DeleteOptions{}))
	g.awaitSize("web", 1)
	assert.NotEqual(g.t, host, g.awaitRunning("app", 1)[0].Spec.NodeName)
	assert.Equal(g.t, []string{"web -1"}, g.azureWrites())
	g.eventually("the object to go", func() error {
		_, err := g.Instances.Get(g.ctx, name, metav1.GetOptions{})
		return errors.Join(ignoreNotFound(err), want("exists", err == nil, false))
	})
}

func interruptedRemoval(g groupRig) {
	flag := g.addSet(armsim.ScaleSet{Name: "web", Capacity: 3})
	nodes := g.nodeNames("web")
	pod := g.runOn(nodes[1], "slow", slowToStop)
	first := g.startOn(flag, onlyOnRequest)
	g.awaitRemoving(g.requestRemoval(g.machines("web")[1]), string(v1alpha1.Draining))
	g.awaitEviction(pod)
	g.crash(first)

	second := g.startOn(flag, onlyOnRequest)
	g.passes(second, 2)
	g.endPod(pod)
	g.awaitSize("web", 2)
	g.passes(second, 4)
	assert.Equal(g.t, []string{nodes[0], nodes[2]}, g.nodeNames("web"))
	assert.Equal(g.t, []string{"web -1"}, g.azureWrites())
}

func deletedResources(g groupRig) {
	autoscaler := g.startOn(g.addSet(armsim.ScaleSet{Name: "web", Capacity: 2}), onlyOnRequest)
	awaitObjects := func() {
		g.awaitTable(v1alpha1.NodeGroups, groupColumns, "web 0 2 30 2 True Healthy")
		g.awaitRemoving("web-0", v1alpha1.ReasonNotRequested)
		g.awaitRemoving("web-1", v1alpha1.ReasonNotRequested)
	}
	awaitObjects()
	g.must(g.deleteObjects())
	awaitObjects()

	// A definition that is being deleted refuses new objects.
	g.excused = func(request sandbox.Request) bool {
		return request.Verb == "create" && strings.HasPrefix(request.Resource, "nodegroup")
	}
	g.must(g.Sandbox.Client.Discovery().RESTClient().Delete().AbsPath(definitionsPath).Do(g.ctx).Error())
	g.awaitLog(autoscaler, "missing or forbidden")
	g.passes(autoscaler, 4)
	require.Empty(g.t, g.azureWrites())

	g.must(g.Deploy(g.ctx, "app", 3, wholeNode))
	g.awaitRunning("app", 3)
	assert.Equal(g.t, []string{"web 2->3"}, g.azureWrites())
	assert.Equal(g.t, 1, strings.Count(autoscaler.Log(), "missing or forbidden"))
	g.install()
	g.awaitTable(v1alpha1.NodeGroups, groupColumns, "web 0 3 30 3 True Healthy")
}

func forbiddenResources(g groupRig) {
	g.excused = func(request sandbox.Request) bool {
		return (request.Verb == "list" || request.Verb == "watch") && strings.HasPrefix(request.Resource, "nodegroup")
	}
	flag := g.addSet(armsim.ScaleSet{Name: "web"})
	g.pending("app", 1, wholeNode)
	autoscaler := g.start(flag, "--node-group-api")
	g.awaitRunning("app", 1)
	assert.Equal(g.t, 1, strings.Count(autoscaler.Log(), "missing or forbidden"))

	result := g.command(g.AzureEnv(), "check", flag, "--node-group-api", "--kubeconfig="+g.Kubeconfig, "--as="+autoscaler.Account.User())
	assert.Zero(g.t, result.code, result.stdout)
	assert.Regexp(g.t, `note +no permission to list nodegroups`, result.stdout)
}
