package armsim

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// Server is a loopback HTTPS proxy that plays Azure's hosts itself. It never dials out.
type Server struct {
	// URL is the proxy's address, for HTTPS_PROXY.
	URL string
	// CAFile holds the certificate that clients must trust.
	CAFile string

	sim           *Sim
	hosts         []string
	roots         *x509.CertPool
	proxy, inside *http.Server
	tunnels       *tunnels
}

// Serve starts a proxy on a free loopback port. Close it when done.
func (s *Sim) Serve() (*Server, error) {
	opts := s.Options()
	server := &Server{sim: s, hosts: []string{opts.ARMHost, opts.LoginHost, PricesHost}, roots: x509.NewCertPool()}
	certificate, caPEM, err := newCertificate(server.hosts)
	if err != nil {
		return nil, fmt.Errorf("make the simulator's certificate: %w", err)
	}
	server.roots.AppendCertsFromPEM(caPEM)
	file, err := os.CreateTemp("", "armsim-ca-*.pem")
	if err != nil {
		return nil, err
	}
	server.CAFile = file.Name()
	_, err = file.Write(caPEM)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(server.CAFile))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, os.Remove(server.CAFile))
	}

	quiet := log.New(io.Discard, "", 0)
	server.URL = "http://" + listener.Addr().String()
	server.tunnels = &tunnels{addr: listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	server.proxy = &http.Server{Handler: http.HandlerFunc(server.connect), ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	server.inside = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	secure := tls.NewListener(server.tunnels, &tls.Config{Certificates: []tls.Certificate{certificate}})
	go func() { _ = server.proxy.Serve(listener) }()
	go func() { _ = server.inside.Serve(secure) }()
	return server, nil
}

// Env returns the variables of an autoscaler process that uses this Sim, as NAME=VALUE. Put
// them last: they also blank the variables that could lead it to a real Azure.
func (p *Server) Env() []string {
	variables := p.sim.Variables()
	maps.Copy(variables, map[string]string{"HTTPS_PROXY": p.URL, "HTTP_PROXY": p.URL, "SSL_CERT_FILE": p.CAFile})
	for _, name := range []string{
		"NO_PROXY", "no_proxy", "https_proxy", "http_proxy", "ARM_CLOUD", "AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET",
		"ARM_USE_MANAGED_IDENTITY_EXTENSION", "HOSTED_RESOURCE_PROXY_URL", "ARM_BASE_URL_FOR_AP_CLIENT",
	} {
		variables[name] = ""
	}
	var env []string
	for _, name := range sortedKeys(variables) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

// Client returns a client that goes through the proxy and trusts it.
func (p *Server) Client() *http.Client {
	proxy := func(*http.Request) (*url.URL, error) { return url.Parse(p.URL) }
	return &http.Client{Transport: &http.Transport{Proxy: proxy, TLSClientConfig: &tls.Config{RootCAs: p.roots}}}
}

// Close stops the proxy and removes CAFile.
func (p *Server) Close() {
	_ = p.proxy.Close()
	_ = p.inside.Close()
	_ = p.tunnels.Close()
	_ = os.Remove(p.CAFile)
}

func (p *Server) connect(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && r.URL.Path == IdentityPath {
		p.sim.ServeHTTP(w, r)
		return
	}
	host, isHTTPS := strings.CutSuffix(strings.ToLower(r.Host), ":443")
	if r.Method != http.MethodConnect || !isHTTPS || !slices.Contains(p.hosts, host) {
		http.Error(w, "armsim serves only "+strings.Join(p.hosts, " and "), http.StatusForbidden)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	// If this fails, so does the handshake that follows, which closes the connection.
	_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	select {
	case p.tunnels.conns <- conn:
	case <-p.tunnels.closed:
		_ = conn.Close()
	}
}

// ServeHTTP answers a request that names one of the Sim's hosts in its Host header.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "https", r.Host
	answer, err := s.RoundTrip(r)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer func() { _ = answer.Body.Close() }()
	maps.Copy(w.Header(), answer.Header)
	w.WriteHeader(answer.StatusCode)
	_, _ = io.Copy(w, answer.Body)
}

// tunnels is a listener whose connections come from CONNECT requests.
type tunnels struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (t *tunnels) Addr() net.Addr { return t.addr }

func (t *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-t.conns:
		return conn, nil
	case <-t.closed:
		return nil, net.ErrClosed
	}
}

func (t *tunnels) Close() error {
	t.once.Do(func() { close(t.closed) })
	return nil
}
