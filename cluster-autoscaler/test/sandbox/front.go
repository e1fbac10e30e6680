package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
)

// front stands before the API server in the kubeconfigs that people get, and makes each autoscaler process look like a pod. A real
// pod would need a Node, and the autoscaler would count both. The API server still sees every request first, so its RBAC decides.
type front struct {
	server *http.Server
	// address is also that of the stand-in kubelet.
	address string

	mutex sync.Mutex
	pods  []*processPod
}

// processPod is a process as upstream's chart would run it.
type processPod struct {
	corev1.Pod
	process *Process
	port    string
}

func (f *front) add(process *Process, namespace string) {
	pod := &processPod{process: process, Pod: corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: process.Name, Labels: map[string]string{
			"app.kubernetes.io/name": "azure-cluster-autoscaler", "app.kubernetes.io/instance": "sandbox",
		}},
		Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "azure-cluster-autoscaler", Command: append([]string{"./cluster-autoscaler"}, process.command.Args[1:]...)}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}}
	for _, arg := range process.command.Args {
		if address, found := strings.CutPrefix(arg, "--address="); found {
			_, pod.port, _ = net.SplitHostPort(address)
		}
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.pods = append(f.pods, pod)
}

// running returns those that match. An empty namespace or name matches all.
func (f *front) running(namespace, name string) (pods []*processPod) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, pod := range f.pods {
		if pod.process.Running() && (namespace == "" || namespace == pod.Namespace) && (name == "" || name == pod.Name) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// KubeletPort is the port, on 127.0.0.1, of a kubelet that can only forward ports. It leads from any pod to the autoscaler
// that listens on the port that is asked for.
func (s *Sandbox) KubeletPort() int32 {
	_, port, _ := net.SplitHostPort(s.front.address)
	number, _ := strconv.ParseInt(port, 10, 32)
	return int32(number)
}

var errNoSuchPod = errors.New("the API server has allowed the request, and does not know the pod")

func (s *Sandbox) startFront() error {
	target, urlErr := url.Parse(s.REST.Host)
	tlsConfig, tlsErr := rest.TLSConfigFor(s.REST)
	if err := errors.Join(urlErr, tlsErr); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	f, quiet := &front{address: listener.Addr().String()}, log.New(io.Discard, "", 0)
	// This transport speaks HTTP/1.1, which upgrades need.
	transport := &http.Transport{TLSClientConfig: tlsConfig, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	through := func(modify func(*http.Response) error, instead http.HandlerFunc) http.Handler {
		return &httputil.ReverseProxy{
			Transport: transport, FlushInterval: -1, ErrorLog: quiet, ModifyResponse: modify,
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(target)
				r.Out.Header.Del("Accept-Encoding")
			},
			ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
				if !errors.Is(err, errNoSuchPod) {
					panic(http.ErrAbortHandler)
				}
				instead(w, r)
			},
		}
	}
	mux := http.NewServeMux()
	mux.Handle("/", through(nil, nil))
	mux.Handle("GET /api/v1/pods", through(f.addToList, nil))
	mux.Handle("GET /api/v1/namespaces/{namespace}/pods", through(f.addToList, nil))
	mux.Handle("GET /api/v1/namespaces/{namespace}/pods/{name}", through(f.claimMissing, f.servePod))
	mux.Handle("/api/v1/namespaces/{namespace}/pods/{name}/portforward", through(f.claimMissing, f.forwardPort))
	mux.HandleFunc("/portForward/", f.forwardPort)
	f.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	go func() { _ = f.server.ServeTLS(listener, s.path("server.crt"), s.path("server.key")) }()
	s.front = f
	return nil
}

func (f *front) named(r *http.Request) []*processPod {
	return f.running(r.PathValue("namespace"), r.PathValue("name"))
}

func (f *front) claimMissing(response *http.Response) error {
	if response.StatusCode == http.StatusNotFound && len(f.named(response.Request)) > 0 {
		return errNoSuchPod
	}
	return nil
}

func (f *front) servePod(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	for _, pod := range f.named(r) {
		_ = json.NewEncoder(w).Encode(pod.Pod)
	}
}

// addToList shows the pods only to those who select them by label or by name, so that no count of all pods changes.
func (f *front) addToList(response *http.Response) error {
	query := response.Request.URL.Query()
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	if errors.Join(labelErr, fieldErr) != nil || response.StatusCode != http.StatusOK || query.Has("watch") || response.Header.Get("Content-Type") != "application/json" {
		return nil
	}
	var added []corev1.Pod
	for _, pod := range f.named(response.Request) {
		_, byName := byField.RequiresExactMatch("metadata.name")
		if (byName || !byLabel.Empty()) && byLabel.Matches(labels.Set(pod.Labels)) && byField.Matches(fields.Set{"metadata.name": pod.Name, "status.phase": string(pod.Status.Phase)}) {
			added = append(added, pod.Pod)
		}
	}
	if len(added) == 0 {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	var list corev1.PodList
	if err = errors.Join(err, response.Body.Close()); err == nil && json.Unmarshal(body, &list) == nil && list.Kind == "PodList" {
		list.Items = append(list.Items, added...)
		body, err = json.Marshal(list)
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
	response.Header.Del("Content-Length")
	return err
}
