// Command cluster-autoscaler is Tideline, a Kubernetes autoscaler for Azure.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	// The image has no base, and a host's certificates may be mounted over ours or not at all.
	_ "golang.org/x/crypto/x509roots/fallback"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/command/check"
	"tideline.internal/cluster-autoscaler/internal/command/plan"
	"tideline.internal/cluster-autoscaler/internal/command/run"
	"tideline.internal/cluster-autoscaler/internal/command/serveprovider"
	"tideline.internal/cluster-autoscaler/internal/command/skus"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/version"
)

type command func(ctx context.Context, args []string, stdout, stderr io.Writer) error

var subcommands = map[string]command{
	"check":          check.Run,
	"explain":        plan.Explain,
	"plan":           plan.Run,
	"serve-provider": serveprovider.Run,
	"skus":           skus.Run,
	"version": func(_ context.Context, _ []string, stdout, _ io.Writer) error {
		_, err := fmt.Fprintln(stdout, version.String())
		return err
	},
	"help": func(context.Context, []string, io.Writer, io.Writer) error { return pflag.ErrHelp },
}

const usage = `Tideline, a Kubernetes autoscaler for Azure.

Usage:
  cluster-autoscaler [flags]                    scale the cluster
  cluster-autoscaler plan [flags]               show what it would do now, and why
  cluster-autoscaler explain pod NAMESPACE/NAME why a pod is pending
  cluster-autoscaler explain node NAME          why a node is still here
  cluster-autoscaler check [flags]              try these flags, permissions and groups
  cluster-autoscaler skus                       list Azure's VM sizes
  cluster-autoscaler serve-provider [flags]     serve Azure to an upstream autoscaler
  cluster-autoscaler version

`

// Exit codes. The autoscaler's own are upstream's.
const (
	exitFailed     = 1
	exitUsage      = 2
	exitAutoscaler = 255
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	code := execute(ctx, os.Args[1:])
	klog.Flush()
	os.Exit(code)
}

func execute(ctx context.Context, args []string) int {
	chosen, failure := command(run.Run), exitAutoscaler
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") && !strings.HasSuffix(args[0], "cluster-autoscaler") {
		// Upstream ignores stray words, but a mistyped `plan` must not start scaling.
		if chosen = subcommands[args[0]]; chosen == nil {
			fmt.Fprintf(os.Stderr, "Error: unknown command %q\n\n%s", args[0], usage)
			return exitUsage
		}
		args, failure = args[1:], exitFailed
	}
	err := chosen(ctx, args, os.Stdout, os.Stderr)
	if err == nil {
		return 0
	}
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Print(usage)
		options.WriteHelp(os.Stdout)
		return 0
	}
	fmt.Fprintln(os.Stderr, "Error:", err)
	if _, ok := errors.AsType[*options.UsageError](err); ok {
		return exitUsage
	}
	return failure
}
