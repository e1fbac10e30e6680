package config

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

var tokenRequest = policy.TokenRequestOptions{Scopes: []string{"https://management.invalid/.default"}}

// loginTap records what is sent to a simulator. It opens no socket.
type loginTap struct {
	sim  *armsim.Sim
	sent string
	// tokenStatus, if set, answers each request for a token.
	tokenStatus, tokenRequests int
}

func (l *loginTap) Do(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
		req.Body = io.NopCloser(strings.NewReader(string(body)))
	}
	l.sent += req.URL.String() + " " + string(body) + "\n"
	if strings.HasSuffix(req.URL.Path, "/token") {
		if l.tokenRequests++; l.tokenStatus != 0 {
			return &http.Response{StatusCode: l.tokenStatus, Header: http.Header{"Retry-After": {"1"}}, Body: http.NoBody, Request: req}, nil
		}
	}
	return l.sim.Do(req)
}

func (l *loginTap) logIn(t *testing.T, file string, variables ...env) error {
	t.Helper()
	all := l.sim.Variables()
	for _, layer := range variables {
		maps.Copy(all, layer)
	}
	cfg, err := loadWith(t, file, all, options.Cloud{})
	require.NoError(t, err)
	credential, err := cfg.NewCredential(l)
	require.NoError(t, err)
	_, err = credential.GetToken(t.Context(), tokenRequest)
	return err
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func certificate(t *testing.T) []byte {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})...)
}

// onStack returns the variables of an Azure Stack whose endpoint file names this login host.
func onStack(t *testing.T, loginHost string) env {
	return env{"ARM_CLOUD": "AzureStackCloud", "AZURE_ENVIRONMENT_FILEPATH": tempFile(t, `{"resourceManagerEndpoint": "https://arm.stack.invalid",
		"activeDirectoryEndpoint": "https://`+loginHost+`/", "tokenAudience": "https://audience.stack.invalid/"}`)}
}

func TestSettingsThatSelectNoCredentialAreAnError(t *testing.T) {
	// Load lets any key pass that azclient knows, and such a key need not select an identity.
	_, err := (&Config{Identity: "identity of key aadOther"}).NewCredential(&loginTap{})
	assert.ErrorContains(t, err, "no Azure credential")
}

func TestTheLoginOfAzWinsOverASecret(t *testing.T) {
	cfg, err := loadWith(t, `{"authMethod": "CLI"}`, nil, options.Cloud{})
	require.NoError(t, err)
	credential, err := cfg.NewCredential(&loginTap{})
	require.NoError(t, err)
	assert.IsType(t, &azidentity.AzureCLICredential{}, credential)
}

func TestAzureStackNeverAsksThePublicCloudAboutItsLoginHost(t *testing.T) {
	for want, identity := range map[string]env{
		"client_secret=":             nil,
		"client_assertion=projected": {"AZURE_FEDERATED_TOKEN_FILE": tempFile(t, "projected")},
		"client_assertion=eyJ":       {"ARM_CLIENT_SECRET": "", "ARM_CLIENT_CERT_PATH": tempFile(t, string(certificate(t)))},
	} {
		tap := &loginTap{sim: armsim.New(armsim.Options{LoginHost: "login.stack.invalid"})}
		assert.NoError(t, tap.logIn(t, "", onStack(t, "login.stack.invalid"), identity), want)
		assert.Contains(t, tap.sent, want)
		assert.NotContains(t, tap.sent, "discovery/instance")
	}
}

func TestVariablesCountOnlyAsTheSettingsReadThem(t *testing.T) {
	for _, process := range []env{
		{"AZURE_TENANT_ID": armsim.TenantID + "\n"},
		{"AZURE_CLIENT_ID": " " + armsim.ClientID},
		{"AZURE_CLIENT_SECRET": armsim.ClientSecret + "\r\n"},
		{"AZURE_FEDERATED_TOKEN_FILE": " "},
	} {
		for name, value := range process {
			t.Run(name, func(t *testing.T) {
				t.Setenv(name, value)
				assert.NoError(t, (&loginTap{sim: armsim.New(armsim.Options{})}).logIn(t, "", process))
				assert.Equal(t, value, os.Getenv(name))
			})
		}
	}
}

func TestResourceManagerEndpointIsNeverCalled(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, "[]")
	}))
	defer server.Close()
	assert.NoError(t, (&loginTap{sim: armsim.New(armsim.Options{})}).logIn(t, `{"resourceManagerEndpoint": "`+server.URL+`"}`))
	assert.Zero(t, calls.Load())
}

func TestAzureStackLeavesThePublicCloudOfTheSDKAlone(t *testing.T) {
	variables := onStack(t, "login.other-stack.invalid")
	t.Setenv("AZURE_ENVIRONMENT_FILEPATH", variables["AZURE_ENVIRONMENT_FILEPATH"])
	variables["ARM_USE_MANAGED_IDENTITY_EXTENSION"] = "true"
	cfg, err := loadWith(t, "", variables, options.Cloud{})
	require.NoError(t, err)
	_, err = cfg.NewCredential(&loginTap{})
	require.NoError(t, err)
	assert.Equal(t, "https://arm.stack.invalid", cfg.Cloud.Services[azcloud.ResourceManager].Endpoint)
	assert.Equal(t, "https://management.azure.com", azcloud.AzurePublic.Services[azcloud.ResourceManager].Endpoint)
	assert.Equal(t, "https://login.microsoftonline.com/", azcloud.AzurePublic.ActiveDirectoryAuthorityHost)
}

func TestAFailedLoginIsRetriedOnceAndSoon(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusTooManyRequests} {
		synctest.Test(t, func(t *testing.T) {
			tap, began := &loginTap{sim: armsim.New(armsim.Options{}), tokenStatus: status}, time.Now()
			assert.Error(t, tap.logIn(t, `{"cloudProviderBackoff": true, "enableMinimumRetryAfter": true}`))
			assert.Equal(t, 2, tap.tokenRequests, status)
			assert.Equal(t, time.Second, time.Since(began), status)
		})
	}
}

func TestKeysOfAnotherTenantGetAWarningAndNoCall(t *testing.T) {
	t.Setenv("IDENTITY_ENDPOINT", "http://127.0.0.1"+armsim.IdentityPath)
	t.Setenv("IDENTITY_HEADER", armsim.IdentityHeader)
	for key, value := range map[string]string{"networkResourceTenantID": `"other"`, "auxiliaryTokenProvider": `{"vaultName": "v"}`} {
		cfg, err := loadWith(t, `{"useManagedIdentityExtension": true, "`+key+`": `+value+`}`, nil, options.Cloud{Nodes: []string{"0:1:a"}})
		require.NoError(t, err)
		assert.Regexp(t, "^key "+key+" in .*azure.json has no effect", strings.Join(cfg.warnings, "\n"))
		_, err = cfg.NewCredential(&loginTap{})
		assert.NoError(t, err)
	}
	cfg, err := loadWith(t, `{"networkResourceTenantID": "", "auxiliaryTokenProvider": null}`, nil, options.Cloud{Nodes: []string{"0:1:a"}})
	require.NoError(t, err)
	assert.Empty(t, cfg.warnings)
}

// azclient gives this credential no transport of ours, so the test sees only where it connects.
func TestAnIdentityFileOfTheMSIDataPlaneIsServed(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.StartTLS()
	defer server.Close()
	identity := env{
		"client_id": "client", "tenant_id": "tenant", "authentication_endpoint": server.URL,
		"client_secret": base64.StdEncoding.EncodeToString(certificate(t)), "not_before": "2020-01-01T00:00:00Z",
	}
	load := func() *Config {
		text, err := json.Marshal(identity)
		require.NoError(t, err)
		file := fmt.Sprintf(`{"AADMSIDATAPLANEIDENTITYPATH": %q}`, tempFile(t, string(text)))
		cfg, err := loadWith(t, file, env{"ARM_CLIENT_SECRET": "", "ARM_TENANT_ID": "", "ARM_CLIENT_ID": ""}, options.Cloud{})
		require.NoError(t, err)
		return cfg
	}

	cfg := load()
	assert.EqualValues(t, "identity of key aadMSIDataPlaneIdentityPath", cfg.Identity)
	credential, err := cfg.NewCredential(nil)
	require.NoError(t, err)
	_, err = credential.GetToken(policy.WithRetryOptions(t.Context(), policy.RetryOptions{MaxRetries: -1}), tokenRequest)
	assert.ErrorContains(t, err, "certificate")
	assert.NotZero(t, connections.Load())

	for _, key := range []string{"not_before", "client_id"} {
		delete(identity, key)
		_, err = load().NewCredential(nil)
		assert.Error(t, err, "without %s", key)
	}
}
