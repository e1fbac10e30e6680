package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/options"
)

const (
	// namespace is always the same, so that creating it keeps a second run out.
	namespace    = "tideline-test-azure"
	newNodeCount = 2
)

// suite is one run.
type suite struct {
	context, nodeGroup, cloudConfig, image, binary string
	// timeout bounds each wait.
	timeout time.Duration
	rest    *rest.Config
	client  kubernetes.Interface
	azure   *config.Config

	before *baseline
	// annotated are the nodes that may carry our annotation.
	annotated  []string
	autoscaler *autoscaler
	log        *os.File
}

// newSuite reads the variables, and uses no network.
func newSuite() (s *suite, err error) {
	for _, name := range []string{"TEST_AZURE_KUBECONFIG", "TEST_AZURE_CONTEXT", "TEST_AZURE_NODE_GROUP"} {
		if os.Getenv(name) == "" {
			return nil, fmt.Errorf("%s is not set; see docs/testing-on-azure.md", name)
		}
	}
	s = &suite{
		context: os.Getenv("TEST_AZURE_CONTEXT"), nodeGroup: strings.TrimSpace(os.Getenv("TEST_AZURE_NODE_GROUP")),
		cloudConfig: os.Getenv("TEST_AZURE_CLOUD_CONFIG"), image: cmp.Or(os.Getenv("TEST_AZURE_IMAGE"), "mcr.microsoft.com/oss/kubernetes/pause:3.6"),
	}
	if s.timeout, err = time.ParseDuration(cmp.Or(os.Getenv("TEST_AZURE_TIMEOUT"), "20m")); err != nil || s.timeout <= 0 {
		return nil, errors.New("TEST_AZURE_TIMEOUT must be a duration above zero, such as 20m")
	}
	if s.binary, err = exec.LookPath(os.Getenv("AUTOSCALER")); err != nil {
		return nil, fmt.Errorf("AUTOSCALER: %w", err)
	}
	kubeconfig, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: os.Getenv("TEST_AZURE_KUBECONFIG")}).Load()
	if err != nil {
		return nil, fmt.Errorf("TEST_AZURE_KUBECONFIG: %w", err)
	}
	if s.rest, err = clientcmd.NewNonInteractiveClientConfig(*kubeconfig, s.context, &clientcmd.ConfigOverrides{}, nil).ClientConfig(); err != nil {
		return nil, fmt.Errorf("TEST_AZURE_CONTEXT: %w", err)
	}
	s.rest.QPS, s.rest.Burst, s.rest.Timeout = 20, 40, time.Minute
	if s.client, err = kubernetes.NewForConfig(s.rest); err != nil {
		return nil, fmt.Errorf("TEST_AZURE_KUBECONFIG: %w", err)
	}
	if strings.Contains(s.nodeGroup, ":") {
		return nil, errors.New("TEST_AZURE_NODE_GROUP must be the name of a scale set, or POOL/SIZE")
	}
	if s.azure, err = config.Load(options.Cloud{ConfigFile: s.cloudConfig, Nodes: []string{"0:0:" + s.nodeGroup}}, os.Getenv); err != nil {
		return nil, fmt.Errorf("the Azure settings for TEST_AZURE_NODE_GROUP: %w", err)
	}
	if s.azure.Subscription == "" {
		return nil, errors.New("ARM_SUBSCRIPTION_ID is not set")
	}
	return s, nil
}

// fatal marks an error that waiting does not mend.
type fatal struct{ error }

// await calls check until it returns nil. It slows down as it goes, since check may read Azure.
func (s *suite) await(ctx context.Context, what string, check func() error) error {
	for began := time.Now(); ; {
		if s.autoscaler != nil {
			if err := s.autoscaler.checkRunning(); err != nil {
				return err
			}
		}
		err := s.checkNoOtherAutoscaler(ctx)
		if err == nil {
			err = check()
		}
		if _, isFatal := errors.AsType[fatal](err); err == nil || isFatal {
			return err
		}
		if time.Since(began) > s.timeout {
			return fmt.Errorf("waited %v for %s: %w", s.timeout, what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		case <-time.After(min(500*time.Millisecond+time.Since(began)/10, 20*time.Second)):
		}
	}
}

// inOrder stops at the first step that fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }
