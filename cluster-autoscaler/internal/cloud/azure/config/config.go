// Package config reads and checks the Azure settings: the --cloud-config file, the variables, the
// identity, and the flags that select node groups.
package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/klog/v2"
	"sigs.k8s.io/cloud-provider-azure/pkg/azclient"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const (
	configFileLimit   = 1 << 20
	defaultSpotPeriod = 30 * time.Second
)

// Config is the checked Azure configuration. The table in settings.go explains each field.
type Config struct {
	arm.Options
	Selection
	Prices
	Identity                               identityKind
	Location                               string
	ListTTL, InstancesTTL, InstancesJitter time.Duration
	SpotPeriod                             time.Duration
	Flexible, VMsPools, ForceDelete        bool
	FastDelete, ExtensionErrors            bool
	PredictLabels                          bool
	Backoff                                Backoff
	FileSKUs                               []sku.SKU

	cloudName, environmentFile, vmType string
	currentAPIsOnStack                 bool
	tenant, authMethod                 string
	auth                               azclient.AzureAuthConfig
	// unlistedKeys are the keys of the file that auth took without a row in the table.
	unlistedKeys []string

	// sources says where each setting that is not at its default came from, by its name.
	sources  map[string]string
	warnings []string
}

// Backoff spaces out the retries of a failed read.
type Backoff struct {
	Enabled        bool
	Steps          int
	First          time.Duration
	Factor, Jitter float64
}

// Load reads and checks the --cloud-config file, the variables, the node group flags and the SKU
// file. It uses no network. Its error names the culprit and the right form.
func Load(opts options.Cloud, getenv func(string) string) (*Config, error) {
	c, err := LoadAccount(opts.ConfigFile, getenv)
	if err != nil {
		return nil, err
	}
	if err := c.loadGroups(opts); err != nil {
		return nil, err
	}
	// AKS writes standard into the azure.json of a cluster that has only VMs pools.
	standard := strings.EqualFold(c.vmType, "standard")
	switch {
	case c.ResourceGroup == "":
		return nil, errors.New("no resource group: set ARM_RESOURCE_GROUP, or resourceGroup in the --cloud-config file, to the one that holds the nodes")
	case standard && !c.namesOnlyVMsPools():
		return nil, fmt.Errorf("%s: vmType standard (availability sets) is not supported unless --nodes names every node group as POOL/SIZE, with no discovery; "+
			"set ARM_VM_TYPE=vmss, which covers scale sets and VMs pools", c.sources["vmType"])
	case !standard && !strings.EqualFold(c.vmType, "vmss"):
		return nil, fmt.Errorf("%s: %q is not a vmType; use vmss", c.sources["vmType"], c.vmType)
	case c.VMsPools && !c.KnowsCluster():
		return nil, fmt.Errorf("%s: VMs pools also need CLUSTER_NAME and ARM_CLUSTER_RESOURCE_GROUP (clusterName and clusterResourceGroup in the file)", c.sources["enableVMsAgentPool"])
	}
	for _, d := range c.Specs {
		if d.VMSize != "" && !c.VMsPools {
			return nil, fmt.Errorf("--nodes names %s, a size of a VMs pool: set AZURE_ENABLE_VMS_AGENT_POOLS=true (enableVMsAgentPool in the file)", d.ID)
		}
	}
	if len(c.Specs) == 0 && c.Discovery == nil {
		c.warnings = append(c.warnings, "neither --nodes nor --node-group-auto-discovery is given, so there is nothing to scale")
	}
	return c, nil
}

// namesOnlyVMsPools is false with discovery, which may find a scale set at any time.
func (c *Config) namesOnlyVMsPools() bool {
	return c.Discovery == nil && len(c.Specs) > 0 && !slices.ContainsFunc(c.Specs, func(d NodeGroupSpec) bool { return d.VMSize == "" })
}

// LoadAccount reads what it takes to call Azure at all.
func LoadAccount(path string, getenv func(string) string) (*Config, error) {
	file := configFile{name: path}
	if path != "" {
		var err error
		if file, err = readConfigFile(path); err != nil {
			return nil, fmt.Errorf("--cloud-config: %w", err)
		}
	}
	c := &Config{}
	if err := c.readSettings(file, getenv); err != nil {
		return nil, err
	}
	var err error
	if c.unlistedKeys, err = c.readUnlistedKeys(file, &c.auth); err != nil {
		return nil, err
	}
	if c.Backoff.Enabled && c.Backoff.Steps == 0 {
		return nil, fmt.Errorf("%s: backoff is on, so this must be 1 or more", c.sources["cloudProviderBackoffRetries"])
	}
	if err := c.chooseCloud(); err != nil {
		return nil, err
	}
	return c, c.chooseIdentity()
}

// ForDocuments is the configuration for node groups that come from files, which needs no account.
// If opts select no node group, it selects all that have the tags min and max.
func ForDocuments(opts options.Cloud) (*Config, error) {
	c := &Config{Flexible: true, VMsPools: true, PredictLabels: true}
	err := c.loadGroups(opts)
	if len(c.Specs) == 0 && c.Discovery == nil {
		c.Discovery = &Discovery{everyBounded: true}
	}
	return c, err
}

func (c *Config) loadGroups(opts options.Cloud) (err error) {
	if c.Selection, err = parseSelection(opts); err != nil {
		return err
	}
	if opts.SKUFile != "" {
		if c.FileSKUs, err = offline.ReadSKUFile(opts.SKUFile); err != nil {
			return fmt.Errorf("--azure-sku-file: %w", err)
		}
	}
	return c.LoadPrices(opts, nil)
}

// KnowsCluster reports whether the AKS cluster is named, so that its agent pools can be read.
func (c *Config) KnowsCluster() bool { return c.ClusterName != "" && c.ClusterResourceGroup != "" }

func (s setting) name() string { return strings.Fields(s.keys + " " + s.variables)[0] }

func (c *Config) readSettings(file configFile, getenv func(string) string) error {
	c.sources = map[string]string{}
	for _, section := range c.sections() {
		for _, s := range section.settings {
			if strings.HasPrefix(s.variables, "BACKOFF_") && !c.Backoff.Enabled {
				s.variables = ""
			}
			source, err := c.read(s, file, getenv)
			if err != nil {
				return err
			}
			if source != "" {
				c.sources[s.name()] = source
			}
		}
	}
	if c.SpotPeriod == 0 {
		c.SpotPeriod = defaultSpotPeriod
		if source := c.sources["vmssCacheTTLInSeconds"]; source != "" {
			c.SpotPeriod, c.sources[periodKey] = c.ListTTL, source
		}
	}
	c.Location = arm.RegionName(c.Location)
	return cmp.Or(
		c.readRateLimit(&c.ScaleSetRateLimit, file, "virtualMachineScaleSetRateLimit"),
		c.readRateLimit(&c.VMRateLimit, file, "virtualMachineRateLimit"),
	)
}

// read fills in one setting and returns where its value came from, or "" for the default.
// A value that another one overrides is checked all the same.
func (c *Config) read(s setting, file configFile, getenv func(string) string) (source string, err error) {
	type candidate struct{ source, text string }
	var candidates []candidate
	for key := range strings.FieldsSeq(s.keys) {
		text, isScalar := file.text(key)
		if !isScalar {
			if form(s.into) != "anything" {
				return "", fmt.Errorf("key %s in %s must be %s", key, file.name, form(s.into))
			}
			text = string(file.values[strings.ToLower(key)])
		}
		candidates = append(candidates, candidate{"key " + key + " in " + file.name, text})
	}
	for variable := range strings.FieldsSeq(s.variables) {
		candidates = append(candidates, candidate{"variable " + variable, getenv(variable)})
	}

	winner := ""
	for _, given := range candidates {
		text := strings.TrimSpace(given.text)
		if text == "" {
			continue
		}
		if parse(s.into, text) != nil {
			if _, mayHoldPassword := s.into.(*baseURL); mayHoldPassword {
				return "", fmt.Errorf("%s must be %s", given.source, form(s.into))
			}
			return "", fmt.Errorf("%s is %q, but must be %s", given.source, text, form(s.into))
		}
		source, winner = given.source, text
	}
	if _, isPeriod := s.into.(*period); isPeriod && isNanoseconds(winner) {
		c.warnings = append(c.warnings, fmt.Sprintf("%s is read as nanoseconds; write %s instead", source, show(s.into)))
	}
	if zeroMeansDefault(s.into) {
		source = ""
	}
	if source == "" && s.byDefault != "" {
		return "", parse(s.into, s.byDefault)
	}
	return source, nil
}

func zeroMeansDefault(into any) bool {
	switch into.(type) {
	case *seconds, *period:
		return reflect.ValueOf(into).Elem().IsZero()
	}
	return false
}

// readRateLimit reads a client's own block, whose gaps the general limit fills.
func (c *Config) readRateLimit(limit *arm.RateLimit, file configFile, key string) error {
	*limit = c.RateLimit
	raw, found := file.values[strings.ToLower(key)]
	if !found || string(raw) == "null" {
		return nil
	}
	block, err := parseConfigFile(key+" of "+file.name, raw)
	if err != nil {
		return err
	}
	for _, s := range rateLimitSettings(limit) {
		s.variables, s.byDefault = "", ""
		if _, err := c.read(s, block, nil); err != nil {
			return err
		}
	}
	return nil
}

// LogSettings logs the effective settings and their sources, without secrets.
func (c *Config) LogSettings(logger klog.Logger) {
	pairs := []any{"identity", string(c.Identity)}
	for _, section := range c.sections() {
		for _, s := range section.settings {
			if source := c.sources[s.name()]; source != "" || s.byDefault != "" || s.name() == periodKey {
				pairs = append(pairs, s.name(), show(s.into)+" ("+cmp.Or(source, "default")+")")
			}
		}
	}
	for _, key := range c.unlistedKeys {
		// Any of them may be a secret.
		pairs = append(pairs, key, "<hidden> (key "+key+")")
	}
	logger.Info("Azure settings", pairs...)
	for _, warning := range c.warnings {
		logger.Info("Check the Azure settings", "warning", warning)
	}
}

// configFile is a JSON object whose keys match in any letter case.
type configFile struct {
	name   string
	values map[string]json.RawMessage
}

func readConfigFile(path string) (configFile, error) {
	data, err := textfile.Read(path, configFileLimit)
	if err != nil {
		return configFile{}, err
	}
	return parseConfigFile(path, data)
}

func parseConfigFile(name string, data []byte) (configFile, error) {
	file := configFile{name: name, values: map[string]json.RawMessage{}}
	if len(bytes.TrimSpace(data)) == 0 {
		return file, nil
	}
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return file, offline.JSONError(name, data, err)
	}
	// Tokens keep the file's order, so that the last spelling of a key wins.
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return file, fmt.Errorf("%s must be one JSON object, {\"key\": value, ...}", name)
	}
	for decoder.More() {
		key, err := decoder.Token()
		var value json.RawMessage
		if err = cmp.Or(err, decoder.Decode(&value)); err != nil {
			return file, offline.JSONError(name, data, err)
		}
		file.values[strings.ToLower(strings.TrimSpace(fmt.Sprint(key)))] = value
	}
	return file, nil
}

// text returns a key's value without its quotes, or "" if it is absent or null.
func (f configFile) text(key string) (text string, isScalar bool) {
	raw := f.values[strings.ToLower(key)]
	switch {
	case len(raw) == 0, json.Unmarshal(raw, &text) == nil:
		return text, true
	case raw[0] == '{' || raw[0] == '[':
		return "", false
	}
	// Some writers spell the whole number 60 as 60.0.
	return strings.TrimSuffix(string(raw), ".0"), true
}
