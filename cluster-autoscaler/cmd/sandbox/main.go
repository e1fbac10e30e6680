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
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
)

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
	case interrupted:
		os.Exit(130)
	default:
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	root := &cobra.Command{
		Use: "sandbox", Long: "AUTOSCALER=path runs another autoscaler binary.",
		SilenceErrors: true, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	flags := root.PersistentFlags()
	mode := flags.String("mode", "", "for demo and up: with provider, AUTOSCALER reaches Azure through our serve-provider")
	cases := flags.String("cases", "", "for bench: some of burst,anti-affinity,mixed,idle,empty-nodes,churn,limit")
	scale := flags.Float64("scale", 1, "for bench: a smaller cluster, such as 0.1")
	pictureFile := flags.String("file", "docs/watch.svg", "for picture: the file to write")
	var cost costSetup
	flags.IntVar(&cost.seeds, "seeds", 5, "for bench-cost: how many days to play")
	flags.IntVar(&cost.parallel, "parallel", 10, "for bench-cost: how many clusters run at a time")
	flags.DurationVar(&cost.day, "day", 15*time.Minute, "for bench-cost: the real time that a day takes")
	flags.StringVar(&cost.out, "out", "dist/cost", "for bench-cost: the folder for the autoscaler's logs and a picture of the first day")
	add := func(name, summary string, work func(context.Context, setup) error) {
		root.AddCommand(&cobra.Command{Use: name + " [flags] [-- AUTOSCALER_FLAG...]", Short: summary, RunE: func(cmd *cobra.Command, extra []string) error {
			how := setup{viaProvider: *mode == "provider", extra: extra}
			switch {
			case len(extra) > 0 && cmd.ArgsLenAtDash() != 0:
				return fmt.Errorf("unexpected argument %q: the autoscaler's own go after --", extra[0])
			case *mode != "" && !how.viaProvider:
				return fmt.Errorf("unknown mode %q: want provider, or none", *mode)
			case how.viaProvider && os.Getenv("AUTOSCALER") == "":
				return errors.New("provider mode needs AUTOSCALER=path, a binary that supports --cloud-provider=externalgrpc")
			}
			return work(ctx, how)
		}})
	}
	add("demo", "Scale a cluster up and down, and check how it ends", demo)
	add("up", "Keep a cluster running for your own manifests", up)
	add("bench", "Measure the autoscaler on large clusters", func(ctx context.Context, how setup) error {
		return bench(ctx, strings.Fields(strings.ReplaceAll(*cases, ",", " ")), *scale, how.extra)
	})
	add("bench-cost", "Measure what a day costs", func(ctx context.Context, how setup) error { return benchCost(ctx, cost, how.extra) })
	add("picture", "Draw the live view during the demo, for the README", func(ctx context.Context, how setup) error { return picture(ctx, how, *pictureFile) })
	root.SetArgs(args)
	return root.Execute()
}
