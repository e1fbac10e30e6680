package arm

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

func classifyLogin(login *azidentity.AuthenticationFailedError) *cloud.Error {
	if login.RawResponse == nil {
		return Errorf(cloud.Unreachable, "cannot log in to Azure: %s", OneLine(login.Error()))
	}
	var body struct {
		Description string `json:"error_description"`
	}
	_ = runtime.UnmarshalAsJSON(login.RawResponse, &body)
	class := cloud.Forbidden
	if status := login.RawResponse.StatusCode; status >= 500 || status == http.StatusTooManyRequests || metadataNotReady(login.RawResponse) {
		class = cloud.Unreachable
	}
	return Errorf(class, "cannot log in to Azure: %s", OneLine(cmp.Or(body.Description, login.RawResponse.Status)))
}

// metadataNotReady recognises the answers of the instance metadata service while it is being updated.
// From a login host, the same statuses mean a wrong tenant or endpoint.
func metadataNotReady(answer *http.Response) bool {
	return (answer.StatusCode == http.StatusNotFound || answer.StatusCode == http.StatusGone) &&
		answer.Request != nil && strings.HasPrefix(answer.Request.URL.Path, "/metadata/identity/")
}
