// Command cluster-autoscaler is Tideline, a Kubernetes autoscaler for Azure.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	// The image has no base, and a host's certificates may be mounted over ours or not at all.
	_ "golang.org/x/crypto/x509roots/fallback"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/command/check"
	"tideline.internal/cluster-autoscaler/internal/command/plan"
	"tideline.internal/cluster-autoscaler/internal/command/run"
	"tideline.internal/cluster-autoscaler/internal/command/serveprovider"
	"tideline.internal/cluster-autoscaler/internal/command/skus"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/render"
	"tideline.internal/cluster-autoscaler/internal/version"
)

const usage = `Tideline, a Kubernetes autoscaler for Azure.

Usage:
  cluster-autoscaler [flags]                    scale the cluster
  cluster-autoscaler plan [flags]               show what it would do now, and why
  cluster-autoscaler explain pod NAMESPACE/NAME why a pod is pending
  cluster-autoscaler explain node NAME          why a node is still here
  cluster-autoscaler check [flags]              try these flags, permissions and node groups
  cluster-autoscaler skus                       list Azure's VM sizes
  cluster-autoscaler serve-provider [flags]     serve Azure to an upstream autoscaler
  cluster-autoscaler version                    or --version

To ask the autoscaler that runs in a cluster, use the plugin: kubectl tideline --help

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
	root, failure := command("cluster-autoscaler", run.Run), exitAutoscaler
	// Only the first word names a subcommand. cobra does not know the flags, and would take a value for one.
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") && !strings.HasSuffix(args[0], "cluster-autoscaler") {
		// Upstream ignores stray words, but a mistyped `plan` must not start scaling.
		root, failure = command("cluster-autoscaler", refuse), exitFailed
		root.AddCommand(
			command("check", check.Run),
			command("explain", plan.Explain),
			command("plan", plan.Run),
			command("serve-provider", serveprovider.Run),
			command("skus", skus.Run),
			command("version", printVersion),
		)
	}
	if failure == exitAutoscaler && slices.Contains(args, "--version") {
		root = command("cluster-autoscaler", printVersion)
	}
	root.SetErr(render.Safe(os.Stderr))
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetHelpFunc(func(*cobra.Command, []string) {
		fmt.Print(usage)
		options.WriteHelp(os.Stdout)
	})
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	} else if _, ok := errors.AsType[*options.UsageError](err); ok {
		return exitUsage
	}
	return failure
}

// command leaves the flags to run, because they follow upstream's rules and not cobra's.
func command(name string, run func(ctx context.Context, args []string, stdout, stderr io.Writer) error) *cobra.Command {
	return &cobra.Command{
		Use: name, Args: cobra.ArbitraryArgs, DisableFlagParsing: true, SilenceUsage: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return run(cmd.Context(), args, render.Safe(os.Stdout), render.Safe(os.Stderr))
		},
	}
}

func refuse(_ context.Context, args []string, _, _ io.Writer) error {
	return &options.UsageError{Message: fmt.Sprintf("unknown command %q\n\n%s", args[0], strings.TrimSpace(usage))}
}

func printVersion(_ context.Context, _ []string, stdout, _ io.Writer) error {
	_, err := fmt.Fprintln(stdout, version.String())
	return err
}
