package main

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// allows is what keeps even a faulty autoscaler from evicting other people's pods. It also keeps
// it from deleting a node that was there before, since every such deletion starts with a taint.
func (b *baseline) allows(method, urlPath string) bool {
	urlPath = path.Clean(urlPath)
	if node, isNode := strings.CutPrefix(urlPath, "/api/v1/nodes/"); isNode && method == http.MethodPut {
		return !strings.Contains(node, "/") && !b.hasNode(node)
	}
	isEvent, _ := path.Match("/api/v1/namespaces/*/events", urlPath)
	isRepeatedEvent, _ := path.Match("/api/v1/namespaces/*/events/*", urlPath)
	return method == http.MethodGet ||
		strings.HasPrefix(urlPath, "/api/v1/namespaces/"+namespace+"/") ||
		strings.HasPrefix(urlPath, "/apis/coordination.k8s.io/v1/namespaces/"+namespace+"/") ||
		method == http.MethodPost && (isEvent || strings.HasPrefix(urlPath, "/apis/authorization.k8s.io/v1/selfsubject")) ||
		method == http.MethodPatch && isRepeatedEvent
}

// startProxy serves the API on loopback, and writes a kubeconfig for it. The user's credentials
// stay in this process, so an autoscaler that outlives it loses its Lease and exits.
func (s *suite) startProxy(kubeconfig string) (stop func(), err error) {
	target, _, err := rest.DefaultServerUrlFor(s.rest)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(s.rest)
	if err != nil {
		return nil, err
	}
	token, quiet := rand.Text(), log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Authorization")
	}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1:
			http.Error(w, "the token is wrong", http.StatusUnauthorized)
		case !s.before.allows(r.Method, r.URL.Path):
			http.Error(w, "make test-azure changes only what it has created", http.StatusForbidden)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = quiet
	server.StartTLS()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"proxy": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
		CurrentContext: "proxy",
	}, kubeconfig); err != nil {
		server.Close()
		return nil, err
	}
	return server.Close, nil
}
