package armsim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
)

// Route is a kind of ARM request.
type Route string

// The routes. PutScaleSet covers PATCH too.
const (
	ListScaleSets   Route = "ListScaleSets"
	GetScaleSet     Route = "GetScaleSet"
	PutScaleSet     Route = "PutScaleSet"
	DeleteInstances Route = "DeleteInstances"
	ListInstances   Route = "ListInstances"
	ListVMs         Route = "ListVMs"
	DeleteVM        Route = "DeleteVM"
	ListSKUs        Route = "ListSKUs"
	ListUsages      Route = "ListUsages"
	ListPools       Route = "ListPools"
	GetPool         Route = "GetPool"
	PutPool         Route = "PutPool"
	DeleteMachines  Route = "DeleteMachines"
	GetOperation    Route = "GetOperation"

	DeallocateInstances Route = "DeallocateInstances"
	StartInstances      Route = "StartInstances"
	GetInstanceView     Route = "GetInstanceView"
	GetResourceGroup    Route = "GetResourceGroup"
	ListPermissions     Route = "ListPermissions"
)

// Reads lists the routes that change nothing, for a Fault that spares writes.
var Reads = []Route{ListScaleSets, GetScaleSet, ListInstances, ListVMs, ListSKUs, ListUsages, ListPools, GetPool, GetOperation, GetInstanceView, GetResourceGroup, ListPermissions}

type object = map[string]any

type request struct {
	*http.Request
	body  []byte
	route Route
	// name is the resource that the path addresses.
	name string
	aks  bool
	// fault is the one that caught the request, or else the zero Fault.
	fault Fault
}

type response struct {
	status int
	header http.Header
	body   any
	// afterHang gives the answer of a request that has not been served yet.
	afterHang func() response
}

const (
	compute = "resourcegroups/{nodes}/providers/microsoft.compute/"
	cluster = "resourcegroups/{clusters}/providers/microsoft.containerservice/managedclusters/{cluster}/"
)

// routes match the path after the subscription.
var routes = []struct {
	method, pattern string
	route           Route
	serve           func(*Sim, *request) response
}{
	{"GET", compute + "virtualmachinescalesets", ListScaleSets, (*Sim).listScaleSets},
	{"GET", compute + "virtualmachinescalesets/{name}", GetScaleSet, (*Sim).getScaleSet},
	{"PUT", compute + "virtualmachinescalesets/{name}", PutScaleSet, (*Sim).putScaleSet},
	{"PATCH", compute + "virtualmachinescalesets/{name}", PutScaleSet, (*Sim).putScaleSet},
	{"POST", compute + "virtualmachinescalesets/{name}/delete", DeleteInstances, (*Sim).deleteInstances},
	{"GET", compute + "virtualmachinescalesets/{name}/virtualmachines", ListInstances, (*Sim).listInstances},
	{"POST", compute + "virtualmachinescalesets/{name}/deallocate", DeallocateInstances, (*Sim).deallocateInstances},
	{"POST", compute + "virtualmachinescalesets/{name}/start", StartInstances, (*Sim).startInstances},
	{"GET", compute + "virtualmachines/{name}/instanceview", GetInstanceView, (*Sim).getInstanceView},
	{"GET", "resourcegroups/{nodes}", GetResourceGroup, (*Sim).getResourceGroup},
	{"GET", compute + "virtualmachines", ListVMs, (*Sim).listVMs},
	{"DELETE", compute + "virtualmachines/{name}", DeleteVM, (*Sim).deleteVM},
	{"GET", "providers/microsoft.compute/skus", ListSKUs, (*Sim).listSKUs},
	{"GET", "providers/microsoft.compute/locations/{}/usages", ListUsages, (*Sim).listUsages},
	{"GET", cluster + "agentpools", ListPools, (*Sim).listPools},
	{"GET", cluster + "agentpools/{name}", GetPool, (*Sim).getPool},
	{"PUT", cluster + "agentpools/{name}", PutPool, (*Sim).putPool},
	{"POST", cluster + "agentpools/{name}/deletemachines", DeleteMachines, (*Sim).deleteMachines},
	{"GET", compute + "virtualmachinescalesets/{name}/" + permissions, ListPermissions, (*Sim).listPermissions},
	{"GET", cluster + "agentpools/{name}/" + permissions, ListPermissions, (*Sim).listPermissions},
	{"GET", "providers/{}/locations/{}/operations/{name}", GetOperation, (*Sim).getOperation},
	{"GET", "providers/{}/locations/{}/operationresults/{name}", GetOperation, (*Sim).getOperation},
}

// Do makes a Sim a transport of the Azure SDK.
func (s *Sim) Do(req *http.Request) (*http.Response, error) { return s.RoundTrip(req) }

// RoundTrip answers a request in-process. It refuses any host but the Sim's own.
func (s *Sim) RoundTrip(req *http.Request) (*http.Response, error) {
	r := &request{Request: req}
	if req.Body != nil {
		var err error
		r.body, err = io.ReadAll(req.Body)
		_ = req.Body.Close()
		if err != nil {
			return nil, err
		}
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}

	answer, body, err := s.respond(func() (response, error) { return s.dispatch(r) })
	if r.fault.Hang > 0 {
		if gaveUp := r.hang(); gaveUp != nil {
			return nil, gaveUp
		}
		if serve := answer.afterHang; serve != nil {
			answer, body, err = s.respond(func() (response, error) { return serve(), nil })
		}
	}
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json; charset=utf-8"}}
	maps.Copy(header, answer.header)
	return &http.Response{
		StatusCode: answer.status, Status: fmt.Sprintf("%d %s", answer.status, http.StatusText(answer.status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header, Request: req,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}, nil
}

// respond serves and encodes under the lock, and then calls OnDelete.
func (s *Sim) respond(serve func() (response, error)) (answer response, body []byte, err error) {
	unlock := s.lock()
	if answer, err = serve(); err == nil && answer.body != nil {
		body, err = json.Marshal(answer.body)
	}
	named, hook := s.named, s.opts.OnDelete
	s.named = nil
	unlock()

	if hook != nil {
		for _, machine := range named {
			hook(machine)
		}
	}
	return answer, body, err
}

func (s *Sim) dispatch(r *request) (response, error) {
	switch host := r.URL.Hostname(); {
	case r.URL.Path == IdentityPath:
		return s.managedIdentity(r), nil
	case strings.EqualFold(host, s.opts.LoginHost):
		return s.login(r), nil
	case strings.EqualFold(host, PricesHost):
		return s.listPrices(r), nil
	case !strings.EqualFold(host, s.opts.ARMHost):
		return response{}, fmt.Errorf("armsim: host %s is not simulated", host)
	case r.URL.Path == "/metadata/endpoints":
		return response{status: http.StatusOK, body: []any{}}, nil
	}

	serve := s.match(r)
	call := Call{At: s.now, Route: r.route, Method: r.Method, URL: r.URL.String(), IfMatch: r.Header.Get("If-Match"), Body: string(r.body)}
	if r.route != GetOperation {
		call.Group = r.name
	}
	answer, err := s.serveARM(r, serve)
	call.Status = answer.status
	s.calls = append(s.calls, call)
	return answer, err
}

func (s *Sim) serveARM(r *request, serve func(*Sim, *request) response) (response, error) {
	switch {
	case r.Header.Get("Authorization") != "Bearer "+Token:
		return r.fail(Error{Status: http.StatusUnauthorized, Code: "InvalidAuthenticationToken", Message: "The access token is not valid."}), nil
	case !r.URL.Query().Has("api-version"):
		return r.fail(Error{Status: http.StatusBadRequest, Code: "MissingApiVersionParameter", Message: "The api-version is required."}), nil
	case serve == nil:
		return r.fail(Error{Status: http.StatusNotFound, Code: "ResourceGroupNotFound", Message: "Nothing is at " + r.URL.Path + "."}), nil
	}
	if fault := s.takeFault(r); fault != nil {
		r.fault = *fault
		return s.serveFaulty(r, serve)
	}
	if !s.opts.Throttle {
		return serve(s, r), nil
	}
	var answer response
	header := http.Header{}
	if refusal := s.throttle(r, header); refusal != nil {
		answer = r.fail(*refusal)
	} else {
		answer = serve(s, r)
	}
	maps.Copy(header, answer.header)
	answer.header = header
	return answer, nil
}

// match finds the request's route, in any letter case.
func (s *Sim) match(r *request) func(*Sim, *request) response {
	segments := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	if len(segments) < 3 || !strings.EqualFold(segments[0]+"/"+segments[1], "subscriptions/"+s.opts.Subscription) {
		return nil
	}
	segments = segments[2:]
	for _, candidate := range routes {
		if candidate.method != r.Method || strings.Count(candidate.pattern, "/")+1 != len(segments) {
			continue
		}
		name, matches := "", true
		for i, want := range strings.Split(candidate.pattern, "/") {
			switch want {
			case "{name}":
				name, want = segments[i], segments[i]
			case "{}":
				want = segments[i]
			case "{nodes}":
				want = s.opts.ResourceGroup
			case "{clusters}":
				want = s.opts.ClusterResourceGroup
			case "{cluster}":
				want = s.opts.ClusterName
			}
			matches = matches && strings.EqualFold(want, segments[i])
		}
		if matches {
			r.route, r.name = candidate.route, name
			r.aks = strings.Contains(strings.ToLower(r.URL.Path), "/microsoft.containerservice/")
			return candidate.serve
		}
	}
	return nil
}

// fail words an error as the addressed service does: AKS, and Compute when it throttles, put
// the fields at the top level.
func (r *request) fail(e Error) response {
	answer := response{status: e.Status, header: http.Header{}, body: object{"error": e.document()}}
	if r.aks || e.Bucket != "" {
		answer.body = e.document()
	}
	if e.RetryAfter > 0 {
		answer.header.Set("Retry-After", strconv.Itoa(int(e.RetryAfter.Seconds())))
	}
	return answer
}

// page answers with one page of a list.
func page[T any](s *Sim, r *request, items []T, document func(T) any) response {
	if r.fault.EmptyList {
		items = nil
	}
	query := r.URL.Query()
	start, _ := strconv.Atoi(query.Get("$skiptoken"))
	start = min(max(start, 0), len(items))
	end := min(start+s.opts.PageSize, len(items))
	value := make([]any, 0, end-start)
	for _, item := range items[start:end] {
		value = append(value, document(item))
	}
	body := object{"value": value}
	if end < len(items) || s.opts.Quirks.EmptyLastPage && start < end {
		query.Set("$skiptoken", strconv.Itoa(end))
		body["nextLink"] = "https://" + s.opts.ARMHost + r.URL.EscapedPath() + "?" + query.Encode()
	}
	return response{status: http.StatusOK, body: body}
}
