package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// startTimeout is long because CI machines run several sandboxes on few cores.
const startTimeout = 3 * time.Minute

var controllers = []string{
	"deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "job", "cronjob",
	"disruption", "garbage-collector", "pod-garbage-collector", "namespace", "serviceaccount",
	"node-lifecycle", "taint-eviction", "ephemeral-volume", "persistentvolume-binder",
	"persistentvolume-protection", "persistentvolumeclaim-protection", "clusterrole-aggregation", "resourceclaim", "resourcequota",
}

func (s *Sandbox) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Sandbox) startControlPlane(ctx context.Context) error {
	etcdAddress, etcdErr := freeAddress()
	peerAddress, peerErr := freeAddress()
	apiAddress, apiErr := freeAddress()
	if err := errors.Join(etcdErr, peerErr, apiErr); err != nil {
		return err
	}
	if err := s.writeCredentials("https://" + apiAddress); err != nil {
		return err
	}
	if _, err := s.startProgram("etcd", s.path("etcd"), "http://"+etcdAddress, "http://"+peerAddress); err != nil {
		return err
	}
	// The API server would back off for a second if it came first.
	err := s.WaitFor(ctx, startTimeout, "etcd to listen", func() error {
		connection, err := net.Dial("tcp", etcdAddress)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	if err != nil {
		return err
	}
	s.etcd = sync.OnceValues(func() (*clientv3.Client, error) { return s.connectToEtcd(etcdAddress) })
	s.apiServerArgs = s.apiServerFlags(etcdAddress, apiAddress)
	if err := s.StartAPIServer(ctx); err != nil || s.config.APIOnly {
		return err
	}

	kubeconfig, err := s.writeKubeconfig("control-plane", s.REST.BearerToken, s.REST.Host)
	if err != nil {
		return err
	}
	common := []string{"--kubeconfig=" + kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000"}
	if _, err := s.startProgram("kube-scheduler", common...); err != nil {
		return err
	}
	if _, err := s.startProgram("kube-controller-manager", append(common,
		"--controllers="+strings.Join(controllers, "-controller,")+"-controller",
		"--node-monitor-period=1s", "--pvclaimbinder-sync-period=2s", "--controller-start-interval=0s")...); err != nil {
		return err
	}
	return s.WaitFor(ctx, startTimeout, "the controllers to start", func() error {
		_, err := s.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (s *Sandbox) apiServerFlags(etcdAddress, address string) []string {
	host, port, _ := net.SplitHostPort(address)
	flags := []string{
		"--etcd-servers=http://" + etcdAddress,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		// A loopback address is not a valid endpoint of the kubernetes Service.
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/16",
		"--tls-cert-file=" + s.path("server.crt"), "--tls-private-key-file=" + s.path("server.key"),
		"--token-auth-file=" + s.path("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + s.path("accounts.key"), "--service-account-signing-key-file=" + s.path("accounts.key"),
		"--audit-policy-file=" + s.path("audit-policy.yaml"), "--audit-log-path=" + s.path(auditLog),
		"--allow-privileged", "--enable-priority-and-fairness=false",
		"--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
	}
	if s.config.APIOnly {
		// Each of these waits for a controller to follow up.
		flags = append(flags, "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection")
	}
	return append(flags, s.config.APIServerFlags...)
}

// StopAPIServer kills the API server. etcd keeps its data.
func (s *Sandbox) StopAPIServer() {
	s.apiServer.Kill()
}

// StartAPIServer starts it again on the same port, and waits until it is ready.
func (s *Sandbox) StartAPIServer(ctx context.Context) (err error) {
	if s.apiServer != nil && s.apiServer.Running() {
		return errors.New("the API server is running already")
	}
	if s.apiServer, err = s.startProgram("kube-apiserver", s.apiServerArgs...); err != nil {
		return err
	}
	return s.WaitFor(ctx, startTimeout, "the API server to be ready", func() error {
		return s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Timeout(5 * time.Second).Do(ctx).Error()
	})
}

func (s *Sandbox) startProgram(name string, args ...string) (*Process, error) {
	path, err := controlPlaneBinary()
	if err != nil {
		return nil, err
	}
	command := exec.Command(path, append([]string{name}, args...)...)
	// Trade memory for the CPU that the tests need.
	command.Env = append(childEnv(), "GOGC=200")
	process, err := s.start(name, command)
	if err == nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.essential = append(s.essential, process)
	}
	return process, err
}

func (s *Sandbox) writeCredentials(server string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return fmt.Errorf("make the API server's certificate: %w", err)
	}
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return fmt.Errorf("make the service account key: %w", err)
	}
	token := rand.Text()
	for name, content := range map[string][]byte{
		"server.crt": certificate, "server.key": key, "accounts.key": accountKey,
		"tokens.csv":        []byte(token + ",admin,admin,system:masters\n"),
		"audit-policy.yaml": []byte(auditPolicy),
	} {
		if err := os.WriteFile(s.path(name), content, 0o600); err != nil {
			return err
		}
	}

	s.REST = &rest.Config{Host: server, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}, QPS: -1}
	fast := rest.CopyConfig(s.REST)
	fast.ContentType = runtime.ContentTypeProtobuf
	fast.WarningHandler = rest.NoWarnings{}
	if s.Client, err = kubernetes.NewForConfig(fast); err != nil {
		return err
	}
	if err := s.startFront(); err != nil {
		return err
	}
	s.Kubeconfig, err = s.writeKubeconfig("admin", token, "https://"+s.front.address)
	return err
}

func (s *Sandbox) writeKubeconfig(user, token, server string) (string, error) {
	path := s.path(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"sandbox": {Server: server, CertificateAuthorityData: s.REST.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: user}},
		CurrentContext: "sandbox",
	}, path)
}
