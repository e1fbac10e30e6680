// Package azurerole checks calls to Azure against the role definitions in examples/azure.
package azurerole

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// folder is relative to a package in test/, which is where its tests run.
const folder = "../../../examples/azure"

// grant is one action of a role, at the scope where docs/permissions.md assigns that role.
type grant struct{ action, scope string }

func readGrants(t testing.TB, azure armsim.Options) (grants []grant) {
	t.Helper()
	subscription := "/subscriptions/" + azure.Subscription
	cluster := subscription + "/resourceGroups/" + azure.ClusterResourceGroup + "/providers/Microsoft.ContainerService/managedClusters/" + azure.ClusterName
	scopes := map[string]string{
		"subscription.json":        subscription,
		"node-resource-group.json": subscription + "/resourceGroups/" + azure.ResourceGroup,
		"aks-cluster.json":         cluster,
		"vms-pools.json":           cluster,
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.json"))
	assert.NoError(t, err)
	for _, file := range files {
		var role struct{ Actions, NotActions []string }
		text, err := os.ReadFile(file)
		assert.NoError(t, err)
		assert.NoError(t, json.Unmarshal(text, &role), file)
		assert.Empty(t, role.NotActions, "%s must name only what it grants", file)
		assert.Contains(t, scopes, filepath.Base(file), "the role has no scope")
		for _, action := range role.Actions {
			grants = append(grants, grant{action, scopes[filepath.Base(file)]})
		}
	}
	return grants
}

func (g grant) covers(call armsim.Call) bool {
	action, path := actionOf(call)
	return strings.EqualFold(action, g.action) && strings.HasPrefix(strings.ToLower(path)+"/", strings.ToLower(g.scope)+"/")
}

// actionOf words a request that has no action as its error, which no role grants.
func actionOf(call armsim.Call) (action, path string) {
	address, err := url.Parse(call.URL)
	if err != nil {
		return err.Error(), call.URL
	}
	if action, err = Action(call.Method, address.Path); err != nil {
		action = err.Error()
	}
	return action, address.Path
}

func uncovered(grants []grant, calls []armsim.Call) []string {
	return lo.Uniq(lo.FilterMap(calls, func(call armsim.Call, _ int) (string, bool) {
		action, path := actionOf(call)
		return action + " on " + path, !slices.ContainsFunc(grants, func(g grant) bool { return g.covers(call) })
	}))
}

// AssertCovers fails the test if Azure would refuse one of the calls to an identity with the roles.
func AssertCovers(t testing.TB, azure armsim.Options, calls []armsim.Call) {
	t.Helper()
	assert.Empty(t, uncovered(readGrants(t, azure), calls), "calls that the roles in examples/azure do not allow")
}
