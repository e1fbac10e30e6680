package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"
)

const auditLog = "audit.log"

// The control plane, the stand-ins and the tests are all in system:masters, so the log holds
// little but the autoscalers' requests.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, userGroups: ["system:masters"]}
- {level: Metadata}
`

// Request is one request that the API server answered.
type Request struct {
	Time time.Time
	Verb string
	// Resource includes the subresource, as in "pods/eviction".
	Resource        string
	Namespace, Name string
	URI             string
	Code            int
}

func (r Request) String() string { return fmt.Sprintf("%s %s: %d", r.Verb, r.URI, r.Code) }

// Requests is a part of the audit log, oldest first.
type Requests []Request

// Requests returns what the account has asked of the API server so far. A request is logged
// just after it is answered.
func (s *Sandbox) Requests(account Account) (Requests, error) {
	log, err := os.ReadFile(s.path(auditLog))
	if err != nil {
		return nil, err
	}
	var requests Requests
	seen := map[string]bool{}
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // Still being written.
		}
		var event struct {
			AuditID, Verb, RequestURI string
			RequestReceivedTimestamp  time.Time
			User                      struct{ Username string }
			ObjectRef                 struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus            struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		// A watch is logged when it starts and again when it ends.
		if event.User.Username != account.User() || seen[event.AuditID] {
			continue
		}
		seen[event.AuditID] = true
		object := event.ObjectRef
		if object.Subresource != "" {
			object.Resource += "/" + object.Subresource
		}
		requests = append(requests, Request{
			Time: event.RequestReceivedTimestamp, Verb: event.Verb, Resource: object.Resource,
			Namespace: object.Namespace, Name: object.Name, URI: event.RequestURI, Code: event.ResponseStatus.Code,
		})
	}
	return requests, nil
}

// Where keeps the requests that match.
func (r Requests) Where(match func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(r), func(request Request) bool { return !match(request) })
}

// Forbidden keeps the requests that were refused for lack of permission.
func (r Requests) Forbidden() Requests {
	return r.Where(func(request Request) bool { return request.Code == http.StatusForbidden })
}

// Writes keeps the attempts to change something. Asking for one's own permissions is a create,
// but stores nothing.
func (r Requests) Writes() Requests {
	return r.Where(func(request Request) bool {
		return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, request.Verb) &&
			!slices.Contains([]string{"selfsubjectaccessreviews", "selfsubjectrulesreviews", "selfsubjectreviews"}, request.Resource)
	})
}
