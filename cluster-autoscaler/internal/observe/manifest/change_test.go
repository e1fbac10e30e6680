package manifest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChangeTravelsWithoutItsSecrets(t *testing.T) {
	path := filepath.Join(t.TempDir(), "all.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`{kind: Secret, metadata: {name: s}, stringData: {a: hunter2}}
---
{kind: ConfigMap, metadata: {name: c}, data: {a: hunter2}}
---
{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {maxReplicas: 3, targetCPUUtilizationPercentage: 50}}
---
apiVersion: apps/v1
kind: DeploymentList
items:
- metadata: {name: d, annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}}
  spec: {template: {spec: {initContainers: [{name: c, command: [hunter2], args: [hunter2], env: [{name: A, value: hunter2}]}]}}}
`), 0o600))
	change, err := ReadChange([]string{path}, "shop", t.Logf)
	require.NoError(t, err)
	change.Conceal("salt")
	sent, err := json.Marshal(change)
	require.NoError(t, err)
	require.NotContains(t, string(sent), "hunter2")

	var received Change
	require.NoError(t, json.Unmarshal(sent, &received))
	require.Len(t, received.Objects, 2)
	require.Equal(t, "shop", received.Objects[1].GetNamespace())
	again, err := json.Marshal(received)
	require.NoError(t, err)
	require.JSONEq(t, string(sent), string(again))
}
