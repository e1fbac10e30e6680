package arm

import (
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// fence holds back a write that the process may no longer make. As a policy it runs after the
// wait for a token, which can outlast a Lease.
type fence struct{ mayWrite func() error }

func (f fence) Do(request *policy.Request) (*http.Response, error) {
	if f.mayWrite != nil && request.Raw().Method != http.MethodGet {
		if err := f.mayWrite(); err != nil {
			return nil, Errorf(cloud.Conflict, "not sent to Azure: %v", err)
		}
	}
	return request.Next()
}
