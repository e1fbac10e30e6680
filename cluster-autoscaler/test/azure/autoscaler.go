package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/samber/lo"
)

// unneededTime is short, because the present nodes are kept by other means.
const unneededTime = 2 * time.Second

// autoscaler is the binary under test, while it runs.
type autoscaler struct {
	address string
	command *exec.Cmd
	cancel  context.CancelFunc
	exited  chan struct{}
}

// startAutoscaler lets the node group grow by so many nodes.
func (s *suite) startAutoscaler(room int) (err error) {
	if s.log == nil {
		if s.log, err = os.CreateTemp("", namespace+"-*.log"); err != nil {
			return err
		}
		fmt.Println("The autoscaler logs to", s.log.Name())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	a := &autoscaler{address: listener.Addr().String(), exited: make(chan struct{})}
	_ = listener.Close()
	kubeconfig := s.log.Name() + ".kubeconfig"
	stopProxy, err := s.startProxy(kubeconfig)
	if err != nil {
		return err
	}
	release := func() {
		stopProxy()
		_ = os.Remove(kubeconfig)
		close(a.exited)
	}

	ctx, cancel := context.WithCancel(context.Background())
	size := s.before.group.Target
	a.cancel, a.command = cancel, exec.CommandContext(ctx, s.binary,
		"--kubeconfig="+kubeconfig, "--cloud-config="+s.cloudConfig, "--namespace="+namespace, "--address="+a.address, "--v=2",
		fmt.Sprintf("--nodes=%d:%d:%s", size, size+room, s.nodeGroup),
		"--scan-interval=2s", "--scale-down-unneeded-time="+unneededTime.String(), "--scale-down-delay-after-add=0s",
		"--scale-down-delay-after-failure=30s", "--unremovable-node-recheck-timeout=2s", "--node-delete-delay-after-taint=2s",
		"--scale-down-unready-time=1m", "--max-pod-eviction-time=5s", "--kube-client-qps=20", "--kube-client-burst=40",
		// A workstation's network is less steady than a cluster's.
		"--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=45s",
		// DaemonSets alone can fill most of a small VM.
		"--scale-down-utilization-threshold=1", "--scale-down-gpu-utilization-threshold=1",
		// No pod may go down with its node unasked, and nothing that was there before may be touched.
		"--expendable-pods-priority-cutoff="+strconv.Itoa(math.MinInt32), "--daemonset-eviction-for-occupied-nodes=false",
		"--max-unregistered-deletions-per-hour=0", "--max-bulk-soft-taint-count=0")
	a.command.Stdout, a.command.Stderr = s.log, s.log
	// Ctrl-C must reach only the suite, which stops things in order.
	a.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	a.command.Cancel, a.command.WaitDelay = func() error { return a.command.Process.Signal(syscall.SIGTERM) }, time.Minute
	if err := a.command.Start(); err != nil {
		cancel()
		release()
		return err
	}
	go func() {
		_ = a.command.Wait()
		release()
	}()
	s.autoscaler = a
	return nil
}

func (s *suite) stopAutoscaler() {
	if s.autoscaler != nil {
		s.autoscaler.cancel()
		<-s.autoscaler.exited
		s.autoscaler = nil
	}
}

func (a *autoscaler) checkRunning() error {
	select {
	case <-a.exited:
		return fmt.Errorf("the autoscaler has ended (%s); see its log", a.command.ProcessState)
	default:
		return nil
	}
}

// metric adds up the series of a metric whose labels hold all these texts, such as code="2.
func (a *autoscaler) metric(name string, labels ...string) (sum float64, err error) {
	response, err := (&http.Client{Timeout: time.Minute}).Get("http://" + a.address + "/metrics")
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		series, number, _ := strings.Cut(strings.TrimSpace(line), "} ")
		if strings.HasPrefix(series, "cluster_autoscaler_"+name+"{") && lo.EveryBy(labels, func(label string) bool { return strings.Contains(series, label) }) {
			value, err := strconv.ParseFloat(number, 64)
			if err != nil {
				return 0, err
			}
			sum += value
		}
	}
	return sum, nil
}
