package arm

import (
	"cmp"
	"net/http"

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
	if status := login.RawResponse.StatusCode; status >= 500 || status == http.StatusTooManyRequests {
		class = cloud.Unreachable
	}
	return Errorf(class, "cannot log in to Azure: %s", OneLine(cmp.Or(body.Description, login.RawResponse.Status)))
}
