// Command sandbox runs the autoscaler against a real control plane and a simulated Azure.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

const usage = `Usage: sandbox COMMAND [-- AUTOSCALER_FLAG...]

  demo    Grow and shrink a cluster, and check how it ends
  up      Keep a cluster running for your own manifests
            --mode provider  for both: AUTOSCALER reaches Azure through our serve-provider
  bench   Measure the autoscaler on large clusters
            --cases LIST   some of burst,anti-affinity,mixed,idle
            --scale SHARE  a smaller cluster, such as 0.1

AUTOSCALER=path runs another autoscaler binary.
`

func main() {
	// The stand-ins' clients would complain on the terminal while the sandbox stops.
	klog.SetLogger(logr.Discard())
	// A closed terminal pipe must not end us before we clean up. Nor can the signal mean "stop":
	// a write to the socket of a client that has gone raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err == nil:
	case errors.Is(err, pflag.ErrHelp):
		fmt.Print(usage)
	case interrupted:
		os.Exit(130)
	default:
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	flags := pflag.NewFlagSet("sandbox", pflag.ContinueOnError)
	flags.Usage = func() {}
	cases := flags.String("cases", "", "")
	scale := flags.Float64("scale", 1, "")
	mode := flags.String("mode", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	words, extra := flags.Args(), []string(nil)
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		words, extra = words[:dash], words[dash:]
	}
	how := setup{viaProvider: *mode == "provider", extra: extra}
	if *mode != "" && !how.viaProvider {
		return fmt.Errorf("unknown mode %q: want provider, or none", *mode)
	}
	if how.viaProvider && os.Getenv("AUTOSCALER") == "" {
		return errors.New("provider mode needs AUTOSCALER=path, a binary that supports --cloud-provider=externalgrpc")
	}
	switch command := strings.Join(words, " "); command {
	case "demo":
		return demo(ctx, how)
	case "up":
		return up(ctx, how)
	case "bench":
		return bench(ctx, strings.Fields(strings.ReplaceAll(*cases, ",", " ")), *scale, extra)
	case "":
		return pflag.ErrHelp
	default:
		return fmt.Errorf("unknown command %q: want demo, up or bench", command)
	}
}
