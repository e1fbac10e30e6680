package compatibility

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const unreachableCluster = `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]}`

var (
	codeSpan      = regexp.MustCompile("`([^`]+)`")
	loggedSetting = regexp.MustCompile(`\w+="[^"]*"`)

	valueByForm = map[string]string{
		"text": "example", "anything": "example", "true or false": "true", "a whole number, 0 or more": "7", "a number, 0 or more": "2.5",
		"whole seconds, from 0 to a year": "70", "whole seconds or a duration such as 30s, from 0 to a year": "2m", "an http or https URL": "https://127.0.0.1:1",
	}
	// valueByKey is for the settings that take only certain texts, or that exclude another.
	valueByKey = map[string]string{"cloud": "AzureChinaCloud", "vmType": "vmss", "authMethod": "principal", "useManagedIdentityExtension": "false"}
)

// setting is a row of the release's reference page.
type setting struct {
	keys, variables []string
	value           string
}

func releasedSettings(t *testing.T) (settings []setting) {
	spans := func(cell string) (names []string) {
		for _, match := range codeSpan.FindAllStringSubmatch(cell, -1) {
			names = append(names, match[1])
		}
		return names
	}
	for line := range strings.Lines(read(t, release+"/azure-settings.txt")) {
		cells := strings.Split(line, "|")
		s := setting{spans(cells[0]), spans(cells[1]), valueByForm[strings.TrimSpace(cells[2])]}
		require.NotEmpty(t, s.value, line)
		if len(s.keys) > 0 && valueByKey[s.keys[0]] != "" {
			s.value = valueByKey[s.keys[0]]
		}
		settings = append(settings, s)
	}
	return settings
}

// start runs the autoscaler until it has read its settings. A taken address stops it there, before
// it calls anything.
func start(t *testing.T, file map[string]any, env []string) string {
	t.Helper()
	text, err := json.Marshal(file)
	require.NoError(t, err)
	path := tempFile(t, "azure.json", string(text))
	taken := httptest.NewServer(nil)
	defer taken.Close()
	ended := run(t, env, "--cloud-config="+path, "--kubeconfig="+tempFile(t, "kubeconfig", unreachableCluster), "--address="+taken.Listener.Addr().String())
	return strings.ReplaceAll(ended.stderr, path, "azure.json")
}

func leastFile() map[string]any {
	return map[string]any{"subscriptionId": "s", "resourceGroup": "g", "tenantId": "t", "aadClientId": "c", "aadClientSecret": "secret"}
}

// The log gives each setting's value, and the key or variable that it came from.
func TestAzureKeysAndVariablesKeepTheirMeaning(t *testing.T) {
	var effective []string
	observe := func(given string, file map[string]any, env []string) {
		log := start(t, file, env)
		_, line, found := strings.Cut(log, `"Azure settings"`)
		require.True(t, found, log)
		line, _, _ = strings.Cut(line, "\n")
		for _, pair := range loggedSetting.FindAllString(line, -1) {
			effective = append(effective, given+": "+pair)
		}
	}
	observe("defaults", leastFile(), nil)
	for spelling := range 2 {
		file, env := map[string]any{}, []string(nil)
		for _, s := range releasedSettings(t) {
			if len(s.keys) > 0 {
				file[s.keys[spelling%len(s.keys)]] = s.value
			}
			if len(s.variables) > 0 {
				env = append(env, s.variables[spelling%len(s.variables)]+"="+s.value)
			}
		}
		observe("keys", file, nil)
		observe("variables", file, env)
	}
	assertLinesKept(t, "azure-settings-read.txt", effective)
}

// The log leaves these out, but only a key that is read can be refused.
func TestRateLimitsOfOneClientAreStillRead(t *testing.T) {
	for _, block := range []string{"virtualMachineScaleSetRateLimit", "virtualMachineRateLimit"} {
		for _, suffix := range []string{"", "QPS", "Bucket", "QPSWrite", "BucketWrite"} {
			file, key := leastFile(), "cloudProviderRateLimit"+suffix
			file[block] = map[string]string{key: "wrong"}
			assert.Regexp(t, fmt.Sprintf(`Error: .*%s .*%s`, key, block), start(t, file, nil))
		}
	}
}
