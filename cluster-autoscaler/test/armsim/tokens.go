package armsim

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// A managed identity is simulated only in its redirected form: IDENTITY_ENDPOINT is a loopback
// URL that ends in IdentityPath, and IDENTITY_HEADER is IdentityHeader.
const (
	IdentityPath   = "/identity/token"
	IdentityHeader = "made-up-header"
)

const tokenLife = 24 * time.Hour

// Credential hands out the Sim's token without a login, for clients in the same process.
type Credential struct{}

// GetToken implements azcore.TokenCredential.
func (Credential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: Token, ExpiresOn: time.Now().Add(tokenLife)}, nil
}

func (s *Sim) login(r *request) response {
	tenant, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	host := "https://" + s.opts.LoginHost + "/"
	switch {
	case rest == "discovery/instance":
		return response{status: http.StatusOK, body: object{
			"tenant_discovery_endpoint": host + TenantID + "/v2.0/.well-known/openid-configuration",
			"metadata":                  []object{{"preferred_network": s.opts.LoginHost, "preferred_cache": s.opts.LoginHost, "aliases": []string{s.opts.LoginHost}}},
		}}
	case strings.HasSuffix(rest, ".well-known/openid-configuration"):
		return response{status: http.StatusOK, body: object{
			"token_endpoint":         host + tenant + "/oauth2/v2.0/token",
			"authorization_endpoint": host + tenant + "/oauth2/v2.0/authorize",
			"issuer":                 host + tenant + "/v2.0",
		}}
	case rest != "oauth2/v2.0/token" || r.Method != http.MethodPost:
		return r.fail(NotFound)
	}
	form, _ := url.ParseQuery(string(r.body))
	switch {
	case form.Get("grant_type") != "client_credentials" || !strings.Contains(form.Get("scope"), "/.default"):
		return loginError(http.StatusBadRequest, "invalid_request", "The grant or the scope is not valid.")
	case form.Get("client_id") != ClientID || form.Get("client_secret") != ClientSecret && form.Get("client_assertion") == "":
		return loginError(http.StatusUnauthorized, "invalid_client", "AADSTS7000215: The client or its secret is not valid.")
	}
	return response{status: http.StatusOK, body: object{"access_token": Token, "token_type": "Bearer", "expires_in": int(tokenLife.Seconds())}}
}

func (s *Sim) managedIdentity(r *request) response {
	resource := r.URL.Query().Get("resource")
	if r.Header.Get("X-IDENTITY-HEADER") != IdentityHeader || resource == "" {
		return loginError(http.StatusBadRequest, "invalid_request", "The identity header or the resource is missing.")
	}
	// The client checks the expiry against its own clock, not the Sim's.
	expires := strconv.FormatInt(time.Now().Add(tokenLife).Unix(), 10)
	return response{status: http.StatusOK, body: object{"access_token": Token, "token_type": "Bearer", "resource": resource, "expires_on": expires}}
}

func loginError(status int, code, description string) response {
	return response{status: status, body: object{"error": code, "error_description": description}}
}
