package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"sigs.k8s.io/cloud-provider-azure/pkg/azclient/utils"
)

type identityKind string

const (
	workloadIdentity  identityKind = "workload identity"
	managedIdentity   identityKind = "managed identity"
	clientSecret      identityKind = "client secret"
	clientCertificate identityKind = "client certificate"
	azureCLI          identityKind = "az login"
)

var errNoCredential = errors.New("no Azure credential: set one of AZURE_FEDERATED_TOKEN_FILE, ARM_USE_MANAGED_IDENTITY_EXTENSION=true, " +
	"ARM_CLIENT_SECRET and ARM_CLIENT_CERT_PATH, or its key in the --cloud-config file")

// readUnlistedKeys fills the fields of an azclient struct that have no row in the table of settings,
// so that the keys of a newer azclient need no code here. It returns the keys that the struct took.
func (c *Config) readUnlistedKeys(file configFile, into any) ([]string, error) {
	unlisted := map[string]any{}
	for key, raw := range file.values {
		text, isScalar := file.text(key)
		if text = strings.TrimSpace(text); text != "" {
			unlisted[key] = text
		} else if value := any(nil); !isScalar && json.Unmarshal(raw, &value) == nil {
			unlisted[key] = value
		}
	}
	for _, section := range c.sections() {
		for _, s := range section.settings {
			for key := range strings.FieldsSeq(s.keys) {
				delete(unlisted, strings.ToLower(key))
			}
		}
	}
	var decoded mapstructure.Metadata
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: into, TagName: "json", WeaklyTypedInput: true, Metadata: &decoded})
	if err == nil {
		err = decoder.Decode(unlisted)
	}
	// The decoder's own words may quote a secret.
	if bad, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		return nil, fmt.Errorf("key %s in %s has a value of the wrong type", bad.Name(), file.name)
	}
	return slices.Sorted(slices.Values(decoded.Keys)), err
}

// chooseIdentity names the identity that azclient will take, and says which setting it lacks.
// azclient reports neither.
func (c *Config) chooseIdentity() error {
	for _, key := range []string{networkTenantKey, auxiliaryTokenKey} {
		if source := c.sources[key]; source != "" {
			c.warnings = append(c.warnings, source+" has no effect: Tideline calls no network resource, and sends no token of a second tenant")
		}
	}
	cli := strings.EqualFold(c.authMethod, "cli")
	switch {
	case !cli && !strings.EqualFold(c.authMethod, "principal"):
		return fmt.Errorf("%s is %q, but must be principal or cli", c.sources["authMethod"], c.authMethod)
	case c.auth.UseFederatedWorkloadIdentityExtension && c.auth.UseManagedIdentityExtension:
		return fmt.Errorf("%s and %s are both true; choose one identity", c.sources["useManagedIdentityExtension"], c.sources["useFederatedWorkloadIdentityExtension"])
	case c.auth.UseFederatedWorkloadIdentityExtension, c.sources["aadFederatedTokenFile"] == "variable "+utils.AzureFederatedTokenFile:
		c.Identity = workloadIdentity
	case c.auth.UseManagedIdentityExtension:
		c.Identity = managedIdentity
		return nil
	case cli:
		c.Identity = azureCLI
		return nil
	case c.auth.AADClientSecret != "":
		c.Identity, c.Secret = clientSecret, c.auth.AADClientSecret
	case c.auth.AADClientCertPath != "":
		c.Identity = clientCertificate
	case len(c.unlistedKeys) > 0:
		c.Identity = identityKind("identity of key " + strings.Join(c.unlistedKeys, ", "))
		return nil
	default:
		return errNoCredential
	}
	switch {
	case c.tenant == "":
		return fmt.Errorf("a %s needs ARM_TENANT_ID (tenantId in the --cloud-config file)", c.Identity)
	case c.auth.AADClientID == "":
		return fmt.Errorf("a %s needs ARM_CLIENT_ID (aadClientId in the --cloud-config file)", c.Identity)
	case c.Identity == workloadIdentity && c.auth.AADFederatedTokenFile == "":
		return errors.New("a workload identity needs AZURE_FEDERATED_TOKEN_FILE, which its webhook sets on pods labelled azure.workload.identity/use=true")
	}
	return nil
}
