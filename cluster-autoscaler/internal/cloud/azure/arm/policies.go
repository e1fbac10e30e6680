package arm

import (
	"bytes"
	"io"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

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

// bomTrimmer drops an answer's byte order mark, on which the SDK's UnmarshalAsJSON fails.
type bomTrimmer struct{}

func (bomTrimmer) Do(request *policy.Request) (*http.Response, error) {
	answer, err := request.Next()
	if err != nil {
		return answer, err
	}
	payload, err := runtime.Payload(answer)
	answer.Body = io.NopCloser(bytes.NewReader(bytes.TrimPrefix(payload, []byte("\ufeff"))))
	return answer, err
}
