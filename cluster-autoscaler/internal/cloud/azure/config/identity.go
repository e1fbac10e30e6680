package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

type identityKind string

const (
	workloadIdentity  identityKind = "workload identity"
	managedIdentity   identityKind = "managed identity"
	clientSecret      identityKind = "client secret"
	clientCertificate identityKind = "client certificate"
	azureCLI          identityKind = "az login"
)

func (c *Config) onStack() bool { return strings.EqualFold(c.cloudName, "AzureStackCloud") }

func (c *Config) chooseCloud() error {
	switch strings.TrimSuffix(strings.ToLower(c.cloudName), "cloud") {
	case "azure", "azurepublic":
		c.Cloud = arm.CloudAt("https://management.azure.com", "https://login.microsoftonline.com/", "https://management.core.windows.net/")
	case "azurechina":
		c.Cloud = arm.CloudAt("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn/", "https://management.core.chinacloudapi.cn/")
	case "azureusgovernment":
		c.Cloud = arm.CloudAt("https://management.usgovcloudapi.net", "https://login.microsoftonline.us/", "https://management.core.usgovcloudapi.net/")
	case "azuregerman":
		c.Cloud = arm.CloudAt("https://management.microsoftazure.de", "https://login.microsoftonline.de/", "https://management.core.cloudapi.de/")
	default:
		if c.onStack() {
			c.OldAPIs = !c.currentAPIsOnStack
			return c.readStackEndpoints()
		}
		return fmt.Errorf("%s is %q, but must be AzurePublicCloud, AzureChinaCloud, AzureUSGovernmentCloud or AzureStackCloud", c.sources["cloud"], c.cloudName)
	}
	return nil
}

func (c *Config) readStackEndpoints() error {
	if c.environmentFile == "" {
		return fmt.Errorf("%s: AzureStackCloud needs AZURE_ENVIRONMENT_FILEPATH, the path of its endpoint file", c.sources["cloud"])
	}
	file, err := readConfigFile(c.environmentFile)
	if err != nil {
		return fmt.Errorf("AZURE_ENVIRONMENT_FILEPATH: %w", err)
	}
	var urls []string
	for _, key := range []string{"resourceManagerEndpoint", "activeDirectoryEndpoint", "tokenAudience"} {
		text, _ := file.text(key)
		if text = strings.TrimSpace(text); parse(new(baseURL), text) != nil {
			return fmt.Errorf("AZURE_ENVIRONMENT_FILEPATH: key %s in %s must be an https URL", key, file.name)
		}
		urls = append(urls, text)
	}
	c.Cloud = arm.CloudAt(urls[0], urls[1], urls[2])
	return nil
}

func (c *Config) chooseIdentity() error {
	cli := strings.EqualFold(c.authMethod, "cli")
	switch {
	case !cli && !strings.EqualFold(c.authMethod, "principal"):
		return fmt.Errorf("%s is %q, but must be principal or cli", c.sources["authMethod"], c.authMethod)
	case c.workloadIdentity && c.managedIdentity:
		return fmt.Errorf("%s and %s are both true; choose one identity", c.sources["useManagedIdentityExtension"], c.sources["useFederatedWorkloadIdentityExtension"])
	case c.workloadIdentity, c.sources["aadFederatedTokenFile"] == "variable "+federatedTokenVariable:
		c.Identity = workloadIdentity
	case c.managedIdentity:
		c.Identity = managedIdentity
		return nil
	case cli:
		c.Identity = azureCLI
		return nil
	case c.clientSecret != "":
		c.Identity, c.Secret = clientSecret, string(c.clientSecret)
	case c.certificateFile != "":
		c.Identity = clientCertificate
	default:
		return errors.New("no Azure credential: set one of AZURE_FEDERATED_TOKEN_FILE, ARM_USE_MANAGED_IDENTITY_EXTENSION=true, " +
			"ARM_CLIENT_SECRET and ARM_CLIENT_CERT_PATH, or its key in the --cloud-config file")
	}
	switch {
	case c.tenant == "":
		return fmt.Errorf("a %s needs ARM_TENANT_ID (tenantId in the --cloud-config file)", c.Identity)
	case c.clientID == "":
		return fmt.Errorf("a %s needs ARM_CLIENT_ID (aadClientId in the --cloud-config file)", c.Identity)
	case c.Identity == workloadIdentity && c.federatedTokenFile == "":
		return errors.New("a workload identity needs AZURE_FEDERATED_TOKEN_FILE, which its webhook sets on pods labelled azure.workload.identity/use=true")
	}
	return nil
}

// NewCredential builds the one credential that every client uses. It logs in on first use.
func (c *Config) NewCredential(transport policy.Transporter) (azcore.TokenCredential, error) {
	client := azcore.ClientOptions{Cloud: c.Cloud, Transport: transport, Retry: policy.RetryOptions{MaxRetries: 1, RetryDelay: 200 * time.Millisecond, MaxRetryDelay: time.Second}}
	// A private cloud cannot ask the public one about its login host.
	private := c.onStack()
	switch c.Identity {
	case workloadIdentity:
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: client, DisableInstanceDiscovery: private, TenantID: c.tenant, ClientID: c.clientID, TokenFilePath: c.federatedTokenFile,
		})
	case managedIdentity:
		opts := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: client}
		if strings.Contains(strings.ToLower(c.userAssignedIdentity), "/subscriptions/") {
			opts.ID = azidentity.ResourceID(c.userAssignedIdentity)
		} else if c.userAssignedIdentity != "" {
			opts.ID = azidentity.ClientID(c.userAssignedIdentity)
		}
		return azidentity.NewManagedIdentityCredential(opts)
	case azureCLI:
		return azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{TenantID: c.tenant})
	case clientSecret:
		return azidentity.NewClientSecretCredential(c.tenant, c.clientID, string(c.clientSecret),
			&azidentity.ClientSecretCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: private})
	}
	data, err := os.ReadFile(c.certificateFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.sources["aadClientCertPath"], err)
	}
	chain, key, err := azidentity.ParseCertificates(data, []byte(c.certificatePassword))
	if err != nil {
		return nil, fmt.Errorf("%s: %s must hold a certificate and its key, as PEM or PKCS #12: %w", c.sources["aadClientCertPath"], c.certificateFile, err)
	}
	return azidentity.NewClientCertificateCredential(c.tenant, c.clientID, chain, key,
		&azidentity.ClientCertificateCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: private, SendCertificateChain: true})
}
