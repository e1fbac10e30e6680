package config

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"sigs.k8s.io/cloud-provider-azure/pkg/azclient"
	"sigs.k8s.io/cloud-provider-azure/pkg/azclient/utils"
)

// NewCredential builds the one credential that every client uses. It logs in on first use.
func (c *Config) NewCredential(transport policy.Transporter) (credential azcore.TokenCredential, err error) {
	client := policy.ClientOptions{Cloud: c.Cloud, Transport: transport}
	// The SDK's own retries for the metadata service are made to outlast its restarts.
	if c.Identity != managedIdentity {
		client.Retry = policy.RetryOptions{MaxRetries: 1, RetryDelay: 200 * time.Millisecond, MaxRetryDelay: time.Second}
	}
	switch {
	case c.Identity == azureCLI:
		// azclient has no such login.
		return azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{TenantID: c.tenant})
	case c.onStack() && (c.Identity == workloadIdentity || c.Identity == clientSecret || c.Identity == clientCertificate):
		credential, err = c.stackCredential(client)
	default:
		credential, err = c.azclientCredential(client)
	}
	if err != nil && c.Identity == clientCertificate {
		return nil, fmt.Errorf("%s (%s must hold a certificate and its key, as PEM or PKCS #12): %w", c.sources["aadClientCertPath"], c.auth.AADClientCertPath, err)
	}
	return credential, err
}

func (c *Config) azclientCredential(client policy.ClientOptions) (_ azcore.TokenCredential, err error) {
	defer hideVariables(utils.AzureTenantID, utils.AzureClientID, utils.AzureClientSecret, utils.AzureFederatedTokenFile)()
	defer func() {
		// An identity file of the MSI data plane without not_before makes its reader panic.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its settings or its file are incomplete: %v", cause)
		}
	}()
	auth := c.auth
	auth.UseFederatedWorkloadIdentityExtension = c.Identity == workloadIdentity
	// azclient gets only the tenant. Given resourceManagerEndpoint it would send a GET with no timeout,
	// and given that or Azure Stack it would change the SDK's global public cloud. Its client options
	// are replaced whole, since they allow tokens over HTTP and add retries and a throttle.
	provider, err := azclient.NewAuthProvider(&azclient.ARMClientConfig{TenantID: c.tenant}, &auth,
		azclient.WithClientOptionsMutFn(func(options *policy.ClientOptions) { *options = client }))
	if err != nil {
		return nil, err
	}
	if provider.GetAzIdentity() == nil {
		return nil, errNoCredential
	}
	return provider.GetAzIdentity(), nil
}

var hidingVariables sync.Mutex

// hideVariables keeps azclient from preferring the process's raw values to those that the settings
// have read. It would take a blank one for set, and the newline at the end of a secret for part of it.
func hideVariables(names ...string) (restore func()) {
	hidingVariables.Lock()
	hidden := map[string]string{}
	for _, name := range names {
		if value, set := os.LookupEnv(name); set {
			hidden[name] = value
			_ = os.Unsetenv(name)
		}
	}
	return func() {
		defer hidingVariables.Unlock()
		for name, value := range hidden {
			_ = os.Setenv(name, value)
		}
	}
}

// stackCredential turns instance discovery off, which azclient cannot do. A private cloud cannot ask
// the public one about its login host.
func (c *Config) stackCredential(client policy.ClientOptions) (azcore.TokenCredential, error) {
	switch c.Identity {
	case workloadIdentity:
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: client, DisableInstanceDiscovery: true, TenantID: c.tenant, ClientID: c.auth.AADClientID, TokenFilePath: c.auth.AADFederatedTokenFile,
		})
	case clientSecret:
		return azidentity.NewClientSecretCredential(c.tenant, c.auth.AADClientID, c.auth.AADClientSecret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: true})
	}
	data, err := os.ReadFile(c.auth.AADClientCertPath)
	if err != nil {
		return nil, err
	}
	chain, key, err := azidentity.ParseCertificates(data, []byte(c.auth.AADClientCertPassword))
	if err != nil {
		return nil, err
	}
	return azidentity.NewClientCertificateCredential(c.tenant, c.auth.AADClientID, chain, key,
		&azidentity.ClientCertificateCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: true, SendCertificateChain: true})
}
