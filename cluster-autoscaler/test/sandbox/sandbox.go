// Package sandbox runs a cluster on loopback for the demo, the end-to-end tests and the
// benchmark. etcd, the API server, the scheduler and the controllers are real. Azure is armsim,
// and stand-ins play the kubelets, the cloud controller and TopoLVM.
//
// The control plane is a binary of its own (test/controlplane), so this package links quickly.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	clientv3 "go.etcd.io/etcd/client/v3"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

const (
	pollInterval = 100 * time.Millisecond
	standInLog   = "stand-ins.log"
)

// Config describes a sandbox. The zero value is an empty cluster in which all is instant.
type Config struct {
	Azure armsim.Options

	// BeforeRegister may edit a Node that is about to register. While it returns false, the
	// machine does not register. It is called from several goroutines.
	BeforeRegister func(armsim.Machine, *corev1.Node) bool
	// CloudInitDelay is how long a new Node has the uninitialized taint, and neither a provider
	// ID nor the cloud's labels, as under an external cloud controller.
	CloudInitDelay time.Duration
	// ReadyDelay is how long a new Node is not ready.
	ReadyDelay time.Duration
	// NodeDeleteDelay is how long a Node outlives its VM.
	NodeDeleteDelay time.Duration

	// APIOnly leaves out the scheduler, the controllers, node leases and the running of pods.
	// Machines still register. It is for loading a large cluster that then holds still.
	APIOnly bool
	// APIServerFlags come after the sandbox's own.
	APIServerFlags []string
}

// Sandbox is a running cluster. Add node groups through Azure; each machine that boots there
// becomes a Node.
type Sandbox struct {
	// Dir holds the logs and credentials. Stop removes it.
	Dir string
	// Kubeconfig is the path of the administrator's kubeconfig. REST and Client are the same user, but
	// only through the kubeconfig do the autoscalers look like pods.
	Kubeconfig string
	REST       *rest.Config
	Client     kubernetes.Interface
	Azure      *armsim.Sim

	config        Config
	proxy         *armsim.Server
	front         *front
	apiServer     *Process
	apiServerArgs []string
	etcd          func() (*clientv3.Client, error)
	informers     informers.SharedInformerFactory
	kubelets      *kubelets
	logFile       *os.File
	serial        atomic.Int64
	grantDefault  func() error

	// ctx ends at Stop. The stand-ins run under it.
	ctx      context.Context
	cancel   context.CancelFunc
	standIns sync.WaitGroup

	mutex     sync.Mutex
	stopped   bool
	started   map[string]int
	processes []*Process
	essential []*Process
}

// Start returns once the cluster takes pods. ctx bounds only the start: call Stop to end it.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	dir, err := os.MkdirTemp("", "tideline-sandbox-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir, Azure: armsim.New(config.Azure), config: config, started: map[string]int{}}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.grantDefault = sync.OnceValue(func() error { return s.Grant(s.ctx, DefaultAccount, ExamplesRBAC()) })
	if err := s.boot(ctx); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return s, nil
}

func (s *Sandbox) boot(ctx context.Context) (err error) {
	if s.logFile, err = os.Create(s.path(standInLog)); err != nil {
		return err
	}
	if s.proxy, err = s.Azure.Serve(); err != nil {
		return err
	}
	if err := s.startControlPlane(ctx); err != nil {
		return err
	}
	s.informers = informers.NewSharedInformerFactory(s.Client, 0)
	s.kubelets = &kubelets{sandbox: s, byMachine: map[string]*kubelet{}}
	if err := s.runStandIn(ctx, "nodes", s.kubelets.sync); err != nil || s.config.APIOnly {
		return err
	}
	runner := &podRunner{sandbox: s, pods: s.informers.Core().V1().Pods().Lister()}
	return s.runStandIn(ctx, "pods", runner.sync)
}

// runStandIn calls step over and over until Stop. A step that fails, as all do while the API
// server is down, is simply taken again.
func (s *Sandbox) runStandIn(ctx context.Context, name string, step func(context.Context) error) error {
	s.informers.Start(s.ctx.Done())
	for kind, synced := range s.informers.WaitForCacheSync(ctx.Done()) {
		if !synced {
			return fmt.Errorf("list %v: %w", kind, context.Cause(ctx))
		}
	}
	log := slog.New(slog.NewTextHandler(s.logFile, nil))
	s.standIns.Go(func() {
		wait.UntilWithContext(s.ctx, func(ctx context.Context) {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				log.Info("Will try again", "standIn", name, "err", err)
			}
		}, pollInterval)
	})
	return nil
}

// Stop ends every process and removes Dir. It may be called more than once.
func (s *Sandbox) Stop() {
	s.cancel()
	s.standIns.Wait()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.stopped {
		return
	}
	s.stopped = true
	for _, process := range slices.Backward(s.processes) {
		process.Kill()
	}
	if s.proxy != nil {
		s.proxy.Close()
	}
	if s.front != nil {
		_ = s.front.server.Close()
	}
	_ = s.logFile.Close()
	_ = os.RemoveAll(s.Dir)
}

// Err reports the control plane programs that have ended by themselves.
func (s *Sandbox) Err() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var problems []error
	for _, process := range s.essential {
		problems = append(problems, process.Err())
	}
	return errors.Join(problems...)
}
