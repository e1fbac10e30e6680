package chart

import (
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// declaredMetrics returns each metric's labels. A scrape would leave out those with no series yet.
func declaredMetrics(t *testing.T) map[string][]string {
	registry := prometheus.NewRegistry()
	report.NewMetrics(registry, options.Defaults())
	settings := armsim.New(armsim.Options{}).Variables()
	cfg, err := config.Load(options.Cloud{Nodes: []string{"0:1:web"}}, func(name string) string { return settings[name] })
	require.NoError(t, err)
	provider, err := azure.New(cfg, azure.Deps{Registerer: registry})
	require.NoError(t, err)
	defer provider.Close()

	descriptions := make(chan *prometheus.Desc)
	go func() {
		registry.Describe(descriptions)
		close(descriptions)
	}()
	pattern := regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*)\}\}`)
	declared := map[string][]string{}
	for description := range descriptions {
		match := pattern.FindStringSubmatch(description.String())
		require.NotNil(t, match, description.String())
		declared[match[1]] = append(strings.Split(match[2], ","), "job")
	}
	for _, suffix := range []string{"_sum", "_count"} {
		const histogram = "cluster_autoscaler_function_duration_seconds"
		declared[histogram+suffix] = declared[histogram]
	}
	return declared
}

func TestAlertsAndDashboardUseMetricsThatExist(t *testing.T) {
	declared := declaredMetrics(t)
	metric, label := regexp.MustCompile(`cluster_autoscaler_\w+`), regexp.MustCompile(`(?:by \(|[{,])(\w+)(?:\)|=)`)
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text := read(t, chartDir+"/files/"+file)
		require.Regexp(t, metric, text)
		for query := range strings.Lines(text) {
			for _, name := range metric.FindAllString(query, -1) {
				assert.NotEmpty(t, declared[name], "%s: there is no %s", file, name)
				for _, used := range label.FindAllStringSubmatch(query, -1) {
					assert.Contains(t, declared[name], used[1], "%s: the labels of %s", file, name)
				}
			}
		}
	}
}
