package azure_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/scaleset"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// wiretap records what is sent to a simulator, and plays the metadata service. It opens no socket.
type wiretap struct {
	sim  *armsim.Sim
	mu   sync.Mutex
	sent strings.Builder
}

func (w *wiretap) Do(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
		req.Body = io.NopCloser(strings.NewReader(string(body)))
	}
	w.mu.Lock()
	w.sent.WriteString(req.URL.String() + " " + req.UserAgent() + " " + string(body) + "\n")
	w.mu.Unlock()
	if req.URL.Path == "/metadata/instance/compute/subscriptionId" && req.Header.Get("Metadata") == "true" {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(w.sim.Options().Subscription))}, nil
	}
	return w.sim.Do(req)
}

// logIn reads a scale set, a pool and the SKUs with the configured identity, and returns what was sent.
func logIn(t *testing.T, opts armsim.Options, env variables) (string, error) {
	t.Helper()
	tap := &wiretap{sim: armsim.New(opts)}
	tap.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
	tap.sim.AddPool(twoSizes())
	cfg, err := config.Load(options.Cloud{Nodes: []string{"0:9:a", "0:9:" + small}}, getenv(tap.sim.Variables(), env))
	require.NoError(t, err)
	p, err := azure.New(cfg, azure.Deps{Transport: tap})
	require.NoError(t, err)
	defer p.Close()
	require.Empty(t, tap.sent.String(), "Load and New use no network")
	if err := p.Refresh(t.Context()); err != nil {
		return tap.sent.String(), err
	}
	for _, g := range p.NodeGroups() {
		require.Nil(t, g.Err)
		require.Nil(t, g.Template.SizeErr)
	}
	return tap.sent.String(), nil
}

func certificateFile(t *testing.T) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	return writeFile(t, "client.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
}

func TestEveryKindOfIdentityServesEveryClient(t *testing.T) {
	t.Setenv("IDENTITY_ENDPOINT", "http://127.0.0.1"+armsim.IdentityPath)
	t.Setenv("IDENTITY_HEADER", armsim.IdentityHeader)
	// The SDK keeps managed identity tokens for the whole process, so each run needs a new identity.
	const managed = "ARM_USE_MANAGED_IDENTITY_EXTENSION"
	id := strings.ToLower(rand.Text())
	for want, env := range map[string]variables{
		"client_secret=" + armsim.ClientSecret: {"ARM_CLIENT_SECRET": "loses", "AZURE_CLIENT_SECRET": armsim.ClientSecret},
		"client_assertion=projected":           {"AZURE_FEDERATED_TOKEN_FILE": writeFile(t, "token", "projected"), managed: "true"},
		"client_assertion=eyJ":                 {"ARM_CLIENT_SECRET": "", "ARM_CLIENT_CERT_PATH": certificateFile(t)},
		"client_id=" + id:                      {managed: "true", "ARM_USER_ASSIGNED_IDENTITY_ID": id},
		"res_id=%2FSubscriptions%2F" + id:      {managed: "true", "ARM_USER_ASSIGNED_IDENTITY_ID": "/Subscriptions/" + id},
	} {
		sent, err := logIn(t, armsim.Options{}, env)
		require.NoError(t, err, want)
		assert.Contains(t, sent, want)
	}
}

func TestSovereignCloudsServeEveryClient(t *testing.T) {
	for name, hosts := range map[string]armsim.Options{
		"azurechinacloud":   {ARMHost: "management.chinacloudapi.cn", LoginHost: "login.chinacloudapi.cn"},
		"AzureUSGovernment": {ARMHost: "management.usgovcloudapi.net", LoginHost: "login.microsoftonline.us"},
	} {
		sent, err := logIn(t, hosts, variables{"ARM_CLOUD": name})
		require.NoError(t, err, name)
		assert.NotContains(t, sent, "management.azure.com")
	}
}

func TestAWrongSecretIsForbiddenAndNotRepeated(t *testing.T) {
	_, err := logIn(t, armsim.Options{}, variables{"ARM_CLIENT_SECRET": "wr0ng"})
	assert.Equal(t, cloud.Forbidden, cloud.ClassOf(err))
	assert.ErrorContains(t, err, "AADSTS7000215")
	assert.NotContains(t, err.Error(), "wr0ng")
}

func TestTheSubscriptionCanComeFromInstanceMetadata(t *testing.T) {
	sent, err := logIn(t, armsim.Options{}, variables{"ARM_SUBSCRIPTION_ID": "", "AZURE_CLUSTER_AUTOSCALER_USER_AGENT_SUFFIX": "-of-a-team"})
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(sent, "/metadata/instance/"))
	assert.Contains(t, sent, " cluster-autoscaler-of-a-team/vdev ")
}

func TestHostedSettingsRedirectOnlyTheirCalls(t *testing.T) {
	tap := &wiretap{sim: armsim.New(armsim.Options{})}
	cfg, err := config.Load(options.Cloud{Nodes: []string{"0:9:a", "0:9:" + small}}, getenv(tap.sim.Variables(), variables{
		"HOSTED_RESOURCE_PROXY_URL": "https://compute.invalid", "HOSTED_SUBSCRIPTION_ID": "hosted", "HOSTED_RESOURCE_GROUP": "theirs",
		"ARM_BASE_URL_FOR_AP_CLIENT": "http://pools.invalid",
	}))
	require.NoError(t, err)
	p, err := azure.New(cfg, azure.Deps{Transport: tap, Credential: armsim.Credential{}})
	require.NoError(t, err)
	defer p.Close()
	assert.Equal(t, cloud.Unreachable, cloud.ClassOf(p.Refresh(t.Context())), "the simulator has no such hosts")
	assert.Contains(t, tap.sent.String(), "https://compute.invalid/subscriptions/hosted/resourceGroups/theirs/")
	assert.Contains(t, tap.sent.String(), "http://pools.invalid/subscriptions/"+tap.sim.Options().Subscription+"/")
}

func TestABrokenCertificateStopsStartUp(t *testing.T) {
	cfg, err := config.Load(options.Cloud{}, getenv(armsim.New(armsim.Options{}).Variables(), variables{"ARM_CLIENT_SECRET": "", "ARM_CLIENT_CERT_PATH": writeFile(t, "client.pem", "text")}))
	require.NoError(t, err)
	_, err = azure.New(cfg, azure.Deps{})
	assert.ErrorContains(t, err, "ARM_CLIENT_CERT_PATH")
}

// metadataService fails so many requests for a token, as it does while it is updated or while an
// identity is being assigned. It opens no socket.
type metadataService struct {
	sim              *armsim.Sim
	status, failures int
}

func (m *metadataService) Do(req *http.Request) (*http.Response, error) {
	if req.URL.Path != "/metadata/identity/oauth2/token" {
		return m.sim.Do(req)
	}
	status, body := http.StatusOK, `{"access_token": "`+armsim.Token+`", "token_type": "Bearer", "expires_in": "86400"}`
	if m.failures > 0 {
		m.failures--
		status, body = m.status, `{"error": "refused", "error_description": "No token now."}`
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), Request: req}, nil
}

func TestPassingFaultsOfTheMetadataServiceAreRetriedAndUnreachable(t *testing.T) {
	for _, test := range []struct {
		status, failures int
		want             cloud.Class
	}{
		{http.StatusNotFound, 6, "no error"},
		{http.StatusGone, 6, "no error"},
		{http.StatusNotFound, 7, cloud.Unreachable},
		{http.StatusGone, 7, cloud.Unreachable},
		{http.StatusBadRequest, 1, cloud.Forbidden},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := &metadataService{armsim.New(armsim.Options{}), test.status, test.failures}
			cfg, err := config.Load(options.Cloud{}, getenv(service.sim.Variables(), variables{
				"ARM_USE_MANAGED_IDENTITY_EXTENSION": "true", "ARM_USER_ASSIGNED_IDENTITY_ID": rand.Text(),
			}))
			require.NoError(t, err)
			opts := cfg.Options
			opts.Clock, opts.Transport = clock.RealClock{}, service
			opts.Credential, err = cfg.NewCredential(service)
			require.NoError(t, err)
			_, failure := scaleset.New(arm.NewClient(opts, nil)).List(t.Context())
			assert.Equal(t, test.want, classOf(failure), "%v: %v", test, failure)
			assert.Zero(t, service.failures, "%v", test)
		})
	}
}

func TestNoTokenGoesToACloudOverHTTP(t *testing.T) {
	sent, err := logIn(t, armsim.Options{ARMHost: "arm.stack.invalid", LoginHost: "login.stack.invalid"}, variables{
		"ARM_CLOUD": "AzureStackCloud", "AZURE_ENVIRONMENT_FILEPATH": writeFile(t, "stack.json",
			`{"resourceManagerEndpoint": "http://arm.stack.invalid", "activeDirectoryEndpoint": "https://login.stack.invalid/", "tokenAudience": "https://arm.stack.invalid/"}`),
	})
	assert.ErrorContains(t, err, "TLS")
	assert.NotContains(t, sent, "http://")
}
