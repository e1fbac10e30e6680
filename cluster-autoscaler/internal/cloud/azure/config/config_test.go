package config

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/klog/v2/textlogger"

	"tideline.internal/cluster-autoscaler/internal/options"
)

type env = map[string]string

func loadWith(t *testing.T, file string, variables env, opts options.Cloud) (*Config, error) {
	t.Helper()
	all := env{"ARM_RESOURCE_GROUP": "nodes", "ARM_TENANT_ID": "tenant", "ARM_CLIENT_ID": "client", "ARM_CLIENT_SECRET": "s3cret"}
	maps.Copy(all, variables)
	if file != "" {
		opts.ConfigFile = filepath.Join(t.TempDir(), "azure.json")
		require.NoError(t, os.WriteFile(opts.ConfigFile, []byte(file), 0o600))
	}
	return Load(opts, func(name string) string { return all[name] })
}

func TestSpotPeriod(t *testing.T) {
	const variable = "AZURE_GET_VMSS_SIZE_REFRESH_PERIOD"
	for _, test := range []struct {
		file      string
		variables env
		want      time.Duration
	}{
		{"", nil, 30 * time.Second},
		{`{"getVmssSizeRefreshPeriod": 0, "vmssCacheTTL": 0}`, nil, 30 * time.Second},
		{`{"getVmssSizeRefreshPeriod": "0s", "vmssCacheTTL": 60}`, nil, time.Minute},
		{"", env{"AZURE_VMSS_CACHE_TTL": "15"}, 15 * time.Second},
		{`{"getVmssSizeRefreshPeriod": "1m30s"}`, nil, 90 * time.Second},
		{`{"getVmssSizeRefreshPeriod": 5}`, env{variable: " 7s "}, 7 * time.Second},
		{`{"getVmssSizeRefreshPeriod": 5}`, env{variable: " "}, 5 * time.Second},
		{`{"getVmssSizeRefreshPeriod": 45000000000}`, nil, 45 * time.Second},
		{"", env{variable: "45000000000"}, 45 * time.Second},
	} {
		cfg, err := loadWith(t, test.file, test.variables, options.Cloud{Nodes: []string{"0:1:a"}})
		require.NoError(t, err)
		assert.Equal(t, test.want, cfg.SpotPeriod, "%v", test)
		assert.Equal(t, test.want == 45*time.Second, len(cfg.warnings) == 1, "only nanoseconds get a warning: %v", test)
	}
}

func TestPrecedence(t *testing.T) {
	const file = `{"VMSSCACHETTL": 2, "vmssCacheTTLInSeconds": 1, "unknown": {"a": [1]}, "location": "East US", "cloud": null}`
	for want, variables := range map[time.Duration]env{
		2: nil,
		3: {"AZURE_VMSS_CACHE_TTL_IN_SECONDS": "3"},
		4: {"AZURE_VMSS_CACHE_TTL_IN_SECONDS": "3", "AZURE_VMSS_CACHE_TTL": "4", "BACKOFF_RETRIES": "not read while backoff is off"},
	} {
		cfg, err := loadWith(t, file, variables, options.Cloud{})
		require.NoError(t, err)
		assert.Equal(t, want*time.Second, cfg.ListTTL)
		assert.Equal(t, "eastus", cfg.Location)
	}
}

var withPools = env{"AZURE_ENABLE_VMS_AGENT_POOLS": "true", "CLUSTER_NAME": "cluster", "ARM_CLUSTER_RESOURCE_GROUP": "group"}

func TestVMTypeStandardServesVMsPools(t *testing.T) {
	_, err := loadWith(t, `{"vmType": "Standard"}`, withPools, options.Cloud{Nodes: []string{"0:1:pool/small", "0:1:other/large"}})
	assert.NoError(t, err)
}

func TestCloudsGoByEverySpellingAndNoOther(t *testing.T) {
	for endpoints, names := range map[string][]string{
		"https://management.azure.com https://login.microsoftonline.com/ https://management.core.windows.net/":              {"Azure", "AzureCloud", "azurepublic", "AzurePublicCloud"},
		"https://management.chinacloudapi.cn https://login.chinacloudapi.cn/ https://management.core.chinacloudapi.cn/":     {"AzureChina", "AZURECHINACLOUD"},
		"https://management.usgovcloudapi.net https://login.microsoftonline.us/ https://management.core.usgovcloudapi.net/": {"AzureUSGovernment", "AzureUSGovernmentCloud"},
		"https://management.microsoftazure.de https://login.microsoftonline.de/ https://management.core.cloudapi.de/":       {"AzureGerman", "AzureGermanCloud"},
	} {
		for _, name := range names {
			cfg, err := loadWith(t, "", env{"ARM_CLOUD": name}, options.Cloud{})
			require.NoError(t, err)
			manager := cfg.Cloud.Services[azcloud.ResourceManager]
			assert.Equal(t, endpoints, manager.Endpoint+" "+cfg.Cloud.ActiveDirectoryAuthorityHost+" "+manager.Audience, name)
		}
	}
	_, err := loadWith(t, `{"cloud": "AzureChinaCluod"}`, nil, options.Cloud{})
	assert.ErrorContains(t, err, `is "AzureChinaCluod", but must be`)
}

func TestKeysOfANewerAzclientNeedNoRow(t *testing.T) {
	type vault struct {
		Name string `json:"vaultName,omitempty"`
	}
	type newer struct {
		Use    bool   `json:"useNewIdentity,omitempty"`
		Path   string `json:"newIdentityPath,omitempty"`
		Vault  *vault `json:"newVault,omitempty"`
		Blank  *vault `json:"blank,omitempty"`
		Listed string `json:"aadClientId,omitempty"`
	}
	file, err := parseConfigFile("azure.json", []byte(`{"USENEWIDENTITY": "True", "newidentitypath": " /file\n", "newVault": {"VAULTNAME": "v"}, "blank": "", "aadClientId": "c", "other": 1}`))
	require.NoError(t, err)
	var got newer
	keys, err := new(Config).readUnlistedKeys(file, &got)
	require.NoError(t, err)
	assert.Equal(t, newer{Use: true, Path: "/file", Vault: &vault{"v"}}, got)
	assert.Equal(t, []string{"newIdentityPath", "newVault", "newVault.vaultName", "useNewIdentity"}, keys)
}

func TestBadInputNamesItsCulprit(t *testing.T) {
	nodes := func(flags ...string) options.Cloud { return options.Cloud{Nodes: flags} }
	discovery := func(flags ...string) options.Cloud { return options.Cloud{AutoDiscovery: flags} }
	for _, test := range []struct {
		file      string
		variables env
		opts      options.Cloud
		want      string
	}{
		{file: `{"getVmssSizeRefreshPeriod": -3}`, want: `key getVmssSizeRefreshPeriod in .*azure.json is "-3", but must be whole seconds or a duration`},
		{file: `{"vmssVmsCacheTTL": 1.5}`, want: `key vmssVmsCacheTTL .* whole seconds`},
		{file: `{"aadClientSecret": ["s3cret"]}`, want: `key aadClientSecret .* must be text`},
		{file: "{\n\"aadClientSecret\": s3cret}", want: `--cloud-config: .*azure.json, line 2`},
		{file: `[]`, want: `one JSON object`},
		{file: strings.Repeat(" ", 2<<20), want: `larger than the limit of 1 MiB`},
		{file: `{"virtualMachineRateLimit": {"cloudProviderRateLimitQPS": "x"}}`, want: `cloudProviderRateLimitQPS in virtualMachineRateLimit`},
		{file: `{"cloudProviderBackoff": true, "cloudProviderBackoffRetries": 0}`, want: `cloudProviderBackoffRetries .* 1 or more`},
		{file: `{"authMethod": "magic"}`, want: `authMethod .* principal or cli`},
		{variables: env{"AZURE_GET_VMSS_SIZE_REFRESH_PERIOD": "soon"}, want: `variable AZURE_GET_VMSS_SIZE_REFRESH_PERIOD is "soon"`},
		{variables: env{"AZURE_VMSS_CACHE_TTL": "30s"}, want: `AZURE_VMSS_CACHE_TTL .* whole seconds`},
		{variables: env{"AZURE_VMSS_CACHE_TTL": "99999999999"}, want: `AZURE_VMSS_CACHE_TTL .* a year`},
		{variables: env{"RATE_LIMIT_READ_QPS": "NaN"}, want: `RATE_LIMIT_READ_QPS`},
		{variables: env{"AZURE_ENABLE_VMSS_ETAG": "yes"}, want: `AZURE_ENABLE_VMSS_ETAG .* true or false`},
		{variables: env{"HOSTED_RESOURCE_PROXY_URL": "ftp://user:s3cret@host"}, want: `HOSTED_RESOURCE_PROXY_URL must be an http or https URL`},
		{variables: env{"ARM_RESOURCE_GROUP": ""}, want: `set ARM_RESOURCE_GROUP`},
		{variables: env{"ARM_VM_TYPE": "Standard"}, want: `ARM_VM_TYPE: vmType standard .* not supported`},
		{file: `{"vmType": "standard"}`, variables: withPools, opts: nodes("0:1:pool/size", "0:1:set"), want: `key vmType .* not supported .* ARM_VM_TYPE=vmss`},
		{file: `{"vmType": "standard"}`, variables: withPools, opts: options.Cloud{Nodes: []string{"0:1:pool/size"}, AutoDiscovery: []string{"label:a=b"}}, want: `key vmType .* ARM_VM_TYPE=vmss`},
		{file: `{"aadMSIDataPlaneIdentityPath": {"a": "s3cret"}}`, want: `key aadMSIDataPlaneIdentityPath in .*azure.json`},
		{variables: env{"ARM_VM_TYPE": "vmssflex"}, want: `ARM_VM_TYPE: .* use vmss`},
		{variables: env{"ARM_CLOUD": "Mars"}, want: `ARM_CLOUD is "Mars"`},
		{variables: env{"ARM_CLOUD": "AzureStackCloud"}, want: `AZURE_ENVIRONMENT_FILEPATH`},
		{variables: env{"ARM_CLIENT_SECRET": ""}, want: `no Azure credential`},
		{variables: env{"ARM_TENANT_ID": ""}, want: `ARM_TENANT_ID`},
		{variables: env{"ARM_USE_WORKLOAD_IDENTITY_EXTENSION": "1"}, want: `AZURE_FEDERATED_TOKEN_FILE`},
		{variables: env{"ARM_USE_WORKLOAD_IDENTITY_EXTENSION": "1", "ARM_USE_MANAGED_IDENTITY_EXTENSION": "T"}, want: `both true`},
		{variables: env{"AZURE_ENABLE_VMS_AGENT_POOLS": "true"}, want: `CLUSTER_NAME`},
		{opts: nodes("1:a"), want: `--nodes=1:a: .* MIN:MAX:SCALESET`},
		{opts: nodes("-1:2:a"), want: `MIN is "-1"`},
		{opts: nodes("3:2:a"), want: `MAX is below MIN`},
		{opts: nodes("1:2:a/"), want: `not the name of a node group`},
		{opts: nodes("1:2:a", "1:3:A"), want: `already given`},
		{opts: nodes("1:2:a/b"), want: `AZURE_ENABLE_VMS_AGENT_POOLS`},
		{opts: discovery("asg:tag=a"), want: `--node-group-auto-discovery=asg:tag=a: .* label:`},
		{opts: discovery("label:a"), want: `"a" is not KEY=VALUE`},
		{opts: discovery("label:a=b,min=x"), want: `min is "x"`},
		{opts: discovery("label:a=b,min=3", "label:c=d,max=2"), want: `max is below min`},
		{opts: options.Cloud{SKUFile: "absent.json"}, want: `--azure-sku-file: .*absent.json`},
		{opts: options.Cloud{ConfigFile: "absent.json"}, want: `--cloud-config: .*absent.json`},
	} {
		_, err := loadWith(t, test.file, test.variables, test.opts)
		require.Error(t, err, test.want)
		assert.Regexp(t, test.want, err.Error())
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "{\n  \"clusterName\": \"köln\",\n  \"enableForceDelete\": true\n}\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, file := range []string{clean, "\xef\xbb\xbf" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), wide} {
		cfg, err := loadWith(t, file, nil, options.Cloud{})
		require.NoError(t, err)
		assert.Equal(t, "köln", cfg.ClusterName)
		assert.True(t, cfg.ForceDelete)
	}
}

func TestTheLogHasSourcesAndNoSecrets(t *testing.T) {
	cfg, err := loadWith(t, `{"aadClientCertPassword": "s3cret", "vmssCacheTTL": 10}`, env{"HOSTED_RESOURCE_PROXY_URL": "https://user:s3cret@host/?key=s3cret"}, options.Cloud{})
	require.NoError(t, err)
	var log bytes.Buffer
	cfg.LogSettings(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log))))
	assert.NotContains(t, log.String(), "s3cret")
	assert.Contains(t, log.String(), `resourceGroup="nodes (variable ARM_RESOURCE_GROUP)"`)
	assert.Contains(t, log.String(), `getVmssSizeRefreshPeriod="10s (key vmssCacheTTL in `)
	assert.Contains(t, log.String(), `enableForceDelete="false (default)"`)
}

const settingsIntroduction = `# Azure settings

<!-- Generated from internal/cloud/azure/config/settings.go: UPDATE_DOCS=1 go -C cluster-autoscaler test ./internal/cloud/azure/config -->

This page lists the settings that tell Tideline how to reach Azure. [Azure](azure.md) walks through the set-up.
The identity keys of the azclient library work too, even those that are not listed here. [Identity](identity.md) describes them.

You can give a setting as an environment variable, or as a key in the JSON file that ` + "`--cloud-config`" + ` names. That file is
usually the node's ` + "`azure.json`" + `. For example, this file is enough for a VM that has a managed identity:

    {"resourceGroup": "MC_shop_prod_eastus", "useManagedIdentityExtension": true}

If a setting is given in both places, the variable wins. Where a cell below lists two spellings and both are given, the
second wins. Keys match in any letter case, and unknown keys are ignored. A blank value counts as unset, and a time of 0
means the default.

A value that cannot be read stops start-up, with an error that names its key or variable. At start-up, the log shows the
settings in effect and where each came from. It never shows a secret.

To give the calls about scale sets or about VMs a rate limit of their own, repeat the ` + "`cloudProviderRateLimit`" + ` keys inside
an object named ` + "`virtualMachineScaleSetRateLimit`" + ` or ` + "`virtualMachineRateLimit`" + `.
`

func TestTheReferencePageIsCurrent(t *testing.T) {
	code := func(words string) string {
		if words == "" {
			return ""
		}
		return "`" + strings.Join(strings.Fields(words), "`, `") + "`"
	}
	page := bytes.NewBufferString(settingsIntroduction)
	for _, section := range new(Config).sections() {
		fmt.Fprintf(page, "\n## %s\n\n| Key | Variable | Form | Default | Meaning |\n|---|---|---|---|---|\n", section.title)
		for _, s := range section.settings {
			fmt.Fprintf(page, "| %s | %s | %s | %s | %s. |\n", code(s.keys), code(s.variables), form(s.into), code(s.byDefault), s.help)
		}
	}
	const path = "../../../../../docs/azure-settings.md"
	if os.Getenv("UPDATE_DOCS") != "" {
		require.NoError(t, os.WriteFile(path, page.Bytes(), 0o644))
	}
	committed, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, page.String(), string(committed), "run this test with UPDATE_DOCS=1")
}
