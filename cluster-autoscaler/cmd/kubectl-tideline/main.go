// Command kubectl-tideline is the kubectl plugin that asks the running autoscaler.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The same ways to sign in as kubectl.

	"tideline.internal/cluster-autoscaler/internal/plugin"
)

func main() {
	args := os.Args[1:]
	// kubectl completes a plugin's words by running a program of this name.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once, also while it reads standard input.
	context.AfterFunc(ctx, stop)
	os.Exit(plugin.Run(ctx, args, os.Stdin, os.Stdout, os.Stderr))
}
