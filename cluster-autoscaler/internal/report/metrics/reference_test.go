package metrics_test

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/metrics"
	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/reference"
)

const introduction = `# Metrics

<!-- Generated from the code by "make docs". -->

Tideline serves these metrics at '/metrics' on '--address', beside the 'go_*', 'process_*' and 'rest_client_*' metrics of its libraries.
Those that Cluster Autoscaler also has keep its names and labels, so its dashboards and alerts still work.
A standby replica exports no metrics about scaling. The series of single node groups need '--emit-per-nodegroup-metrics'.

Every name starts with 'cluster_autoscaler_'.

| Name | Type | Labels | Meaning |
|---|---|---|---|
`

type metric struct {
	kind, help string
	labels     []string
}

// declarations is a registry that only notes what is registered. A scrape would leave out the
// metrics that have no series yet.
type declarations struct {
	prometheus.Registerer
	t       *testing.T
	metrics map[string]metric
}

func (d declarations) MustRegister(collectors ...prometheus.Collector) {
	pattern := regexp.MustCompile(`fqName: "(\w+)", help: "(.*?)", .*variableLabels: \{(.*)\}\}`)
	for _, collector := range collectors {
		descriptions := make(chan *prometheus.Desc, 1)
		collector.Describe(descriptions)
		match := pattern.FindStringSubmatch((<-descriptions).String())
		require.NotNil(d.t, match)
		kind := strings.TrimSuffix(reflect.TypeOf(collector).Elem().Name(), "Vec")
		d.metrics[match[1]] = metric{kind: strings.ToLower(kind), help: match[2], labels: strings.Split(match[3], ",")}
	}
}

func declaredMetrics(t *testing.T) map[string]metric {
	registry := declarations{t: t, metrics: map[string]metric{}}
	metrics.New(registry, options.Defaults())
	settings := armsim.New(armsim.Options{}).Variables()
	cfg, err := config.Load(options.Cloud{Nodes: []string{"0:1:web"}}, func(name string) string { return settings[name] })
	require.NoError(t, err)
	provider, err := azure.New(cfg, azure.Deps{Registerer: registry})
	require.NoError(t, err)
	provider.Close()
	return registry.metrics
}

func TestReferenceIsCurrent(t *testing.T) {
	page, declared := strings.ReplaceAll(introduction, "'", "`"), declaredMetrics(t)
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		m := declared[name]
		labels := strings.ReplaceAll("`"+strings.Join(m.labels, "`, `")+"`", "``", "")
		page += fmt.Sprintf("| `%s` | %s | %s | %s |\n", strings.TrimPrefix(name, "cluster_autoscaler_"), m.kind, labels, m.help)
	}
	reference.AssertCurrent(t, "metrics.md", page)
}

func TestAlertsAndDashboardUseMetricsThatExist(t *testing.T) {
	declared := declaredMetrics(t)
	for _, suffix := range []string{"_sum", "_count"} {
		const histogram = "cluster_autoscaler_function_duration_seconds"
		declared[histogram+suffix] = declared[histogram]
	}
	metric, label := regexp.MustCompile(`cluster_autoscaler_\w+`), regexp.MustCompile(`(?:by \(|[{,])(\w+)(?:\)|=)`)
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		content, err := os.ReadFile("../../../../charts/cluster-autoscaler/files/" + file)
		require.NoError(t, err)
		text := string(content)
		require.Regexp(t, metric, text)
		for query := range strings.Lines(text) {
			for _, name := range metric.FindAllString(query, -1) {
				assert.Contains(t, declared, name, "%s: there is no %s", file, name)
				for _, used := range label.FindAllStringSubmatch(query, -1) {
					assert.Contains(t, append(declared[name].labels, "job"), used[1], "%s: the labels of %s", file, name)
				}
			}
		}
	}
}
