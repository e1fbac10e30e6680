package chart

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/options"
)

func TestExamples(t *testing.T) {
	files, err := filepath.Glob(examples + "/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	guide := read(t, root+"/docs/chart.md")
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			assert.Contains(t, guide, filepath.Base(file))
			values := []string{read(t, file)}
			if strings.HasPrefix(values[0], "# An add-on") {
				values = []string{read(t, examples+"/aks.yaml"), values[0]}
			}
			_, err := helm(t, []string{"lint", "--strict", chartDir}, values...)
			require.NoError(t, err)
			r := renderChart(t, "ca", chartDir, values...)
			if len(r.pod().Spec.InitContainers) == 0 {
				_, _, err = options.Parse(r.container().Command[1:], nil)
				assert.NoError(t, err)
			}

			// The schema lets unknown keys through, so it would miss a slip in an example.
			var given, known map[string]any
			require.NoError(t, yaml.Unmarshal([]byte(read(t, file)), &given))
			require.NoError(t, json.Unmarshal([]byte(read(t, chartDir+"/values.schema.json")), &known))
			assertKnownKeys(t, given, known)
		})
	}
}

func assertKnownKeys(t *testing.T, values, schema map[string]any) {
	properties, listed := schema["properties"].(map[string]any)
	for key, value := range values {
		if inner, isMap := value.(map[string]any); listed && assert.Contains(t, properties, key) && isMap {
			assertKnownKeys(t, inner, properties[key].(map[string]any))
		}
	}
}

func TestValuesAsEditorsSaveThem(t *testing.T) {
	clean := read(t, examples+"/scale-sets.yaml")
	want := renderChart(t, "ca", chartDir, clean)
	assert.Equal(t, want.objects, renderChart(t, "ca", chartDir, "\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n")).objects)
}

func TestMonitoringIsRenderedUntouched(t *testing.T) {
	r := render(t, read(t, examples+"/monitoring.yaml"))
	r.assertField("PrometheusRule", "spec.groups", "- name: "+fullname+"\n  rules:\n"+regexp.MustCompile("(?m)^").ReplaceAllString(read(t, chartDir+"/files/alerts.yaml"), "  "))
	dashboard := get[corev1.ConfigMap](r, "ConfigMap/"+fullname+"-dashboard")
	assert.JSONEq(t, read(t, chartDir+"/files/dashboard.json"), dashboard.Data["tideline.json"])
	assert.Equal(t, "1", dashboard.Labels["grafana_dashboard"])
}
