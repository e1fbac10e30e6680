package sandbox

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"
)

var providerBinary = sync.OnceValues(func() (string, error) { return binary("PROVIDER", "cmd/cluster-autoscaler") })

// Provider is a running `cluster-autoscaler serve-provider`.
type Provider struct {
	*Process
	// cloudConfig is the file that tells an autoscaler where it listens.
	cloudConfig string
}

// StartProvider starts ours, or the program that the variable PROVIDER names, and waits until
// it listens. args name its groups. Hand it to an autoscaler in AutoscalerConfig.
func (s *Sandbox) StartProvider(ctx context.Context, args ...string) (*Provider, error) {
	program, err := providerBinary()
	if err != nil {
		return nil, err
	}
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, append([]string{"serve-provider", "--listen=" + address, "--address="}, args...)...)
	command.Env, command.Dir = s.AzureEnv(), s.Dir
	process, err := s.start("provider", command)
	if err != nil {
		return nil, err
	}
	provider := &Provider{Process: process, cloudConfig: s.path(process.Name + ".yaml")}
	if err := os.WriteFile(provider.cloudConfig, []byte("address: "+address+"\n"), 0o600); err != nil {
		return nil, err
	}
	err = s.WaitFor(ctx, time.Minute, "the provider to listen", func() error {
		if !process.Running() {
			return nil
		}
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return provider, errors.Join(err, process.Err())
}
