package v1alpha1

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// The generator's marker cannot refer to the constant.
func TestTheDefinitionsHaveOurGroupAndVersion(t *testing.T) {
	source, err := os.ReadFile("register.go")
	require.NoError(t, err)
	assert.Contains(t, string(source), "// +groupName="+GroupVersion.Group+"\n")

	for _, resource := range []string{NodeGroups, NodeGroupInstances} {
		text, err := os.ReadFile(filepath.Join("../../../../charts/cluster-autoscaler/files/crds", GroupVersion.Group+"_"+resource+".yaml"))
		require.NoError(t, err)
		var definition struct {
			Spec struct {
				Group, Scope string
				Versions     []struct{ Name string }
			}
		}
		require.NoError(t, yaml.Unmarshal(text, &definition))
		assert.Equal(t, GroupVersion.Group, definition.Spec.Group)
		assert.Equal(t, "Cluster", definition.Spec.Scope)
		assert.Equal(t, GroupVersion.Version, definition.Spec.Versions[0].Name)
	}
}
