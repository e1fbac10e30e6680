package sandbox

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const autoscalerName = "autoscaler"

// DefaultAccount is created with ExamplesRBAC, the narrower of upstream's two sets of
// permissions, when an autoscaler first needs it.
var DefaultAccount = Account{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler"}

// QuickFlags shorten the timers from minutes to seconds. All of them are upstream's flags.
func QuickFlags() []string {
	return []string{
		"--scan-interval=1s", "--scale-down-unneeded-time=3s", "--scale-down-delay-after-add=3s",
		"--scale-down-delay-after-failure=3s", "--unremovable-node-recheck-timeout=2s", "--node-delete-delay-after-taint=1s",
		"--kube-client-qps=100", "--kube-client-burst=200",
	}
}

// AutoscalerConfig says how to start an autoscaler.
type AutoscalerConfig struct {
	// Args come after --cloud-provider, --kubeconfig and --address, and so override them.
	Args []string
	// Env, as NAME=VALUE, comes after armsim's variables, and so overrides them.
	Env []string
	// Account is DefaultAccount if empty. Any other must exist: see Grant.
	Account Account
	// Kubeconfig is the account's, from KubeconfigFor. If it is empty, the API server is asked for one.
	Kubeconfig string
	// Binary is AutoscalerBinary if empty.
	Binary string
	// Provider, if set, is its cloud provider, and it gets none of Azure's variables.
	Provider *Provider
	// Dir is the working directory. It is the sandbox's if empty.
	Dir string
	// SysProcAttr can, for one, run the process as another user.
	SysProcAttr *syscall.SysProcAttr
}

// Autoscaler is a running autoscaler process.
type Autoscaler struct {
	*Process
	// URL is the root of its HTTP endpoints.
	URL     string
	Account Account
}

// AzureVariables are those of AzureEnv that a shell lacks.
func (s *Sandbox) AzureVariables() []string { return s.proxy.Env() }

// AzureEnv returns the variables that point a process at the sandbox's Azure.
func (s *Sandbox) AzureEnv() []string {
	return slices.Concat(childEnv(), []string{"HOME=" + s.Dir}, s.proxy.Env())
}

// StartAutoscaler starts a process, and does not wait for it to be ready. The kubectl plugin finds it as a pod of the process's name.
func (s *Sandbox) StartAutoscaler(ctx context.Context, config AutoscalerConfig) (_ *Autoscaler, err error) {
	if config.Binary == "" {
		if config.Binary, err = AutoscalerBinary(); err != nil {
			return nil, err
		}
	}
	if config.Account == (Account{}) {
		config.Account = DefaultAccount
		if err := s.grantDefault(); err != nil {
			return nil, err
		}
	}
	if config.Kubeconfig == "" {
		if config.Kubeconfig, err = s.kubeconfigAt(ctx, config.Account, s.REST.Host); err != nil {
			return nil, err
		}
	}
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	cloud, env := []string{"--cloud-provider=azure"}, s.AzureEnv()
	if config.Provider != nil {
		cloud, env = []string{"--cloud-provider=externalgrpc", "--cloud-config=" + config.Provider.cloudConfig}, append(childEnv(), "HOME="+s.Dir)
	}
	command := exec.Command(config.Binary, slices.Concat(cloud, []string{"--kubeconfig=" + config.Kubeconfig, "--address=" + address}, config.Args)...)
	command.Env = append(env, config.Env...)
	command.SysProcAttr = config.SysProcAttr
	if command.Dir = config.Dir; command.Dir == "" {
		command.Dir = s.Dir
	}
	process, err := s.start(autoscalerName, command)
	if err != nil {
		return nil, err
	}
	s.front.add(process, config.Account.Namespace)
	return &Autoscaler{Process: process, URL: "http://" + address, Account: config.Account}, nil
}

// Get fetches a path such as /metrics. Any status but 200 is an error, which quotes the body.
func (a *Autoscaler) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}
