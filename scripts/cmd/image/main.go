// Command image builds and pushes the autoscaler's image, with no daemon and no base image.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	root := &cobra.Command{
		Use: "image", SilenceErrors: true, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return errors.New("no command given\n" + cmd.UsageString())
		},
	}
	root.AddCommand(
		buildCommand(),
		command("push FILE REGISTRY/NAME[:TAG]", "Upload an image archive", cobra.ExactArgs(2), func(args []string) (string, error) {
			return push(ctx, args[0], args[1])
		}),
		command("archive OUT.tar.gz FILE...", "Pack files for a release", cobra.MinimumNArgs(2), func(args []string) (string, error) {
			return "Wrote " + args[0], writeArchive(args[0], args[1:])
		}),
	)
	root.SetArgs(args)
	root.SetOut(stdout)
	return root.Execute()
}

// command prints what work says it has done.
func command(use, summary string, check cobra.PositionalArgs, work func(args []string) (string, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: summary, RunE: func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w\n%s", err, cmd.UsageString())
		}
		done, err := work(args)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), done)
		}
		return err
	}}
}

func buildCommand() *cobra.Command {
	var r release
	var out, created string
	cmd := command("build --out FILE --tag TAG --license FILE BINARY...", "Write an image archive", cobra.MinimumNArgs(1), func(binaries []string) (_ string, err error) {
		if out == "" || r.tag == "" || r.license == "" {
			return "", errors.New("build needs --out, --tag and --license")
		}
		// A tree outside git has no commit time, and the clock would make each build differ.
		if r.created = time.Unix(0, 0).UTC(); created != "unknown" {
			if r.created, err = time.Parse(time.RFC3339, created); err != nil {
				return "", fmt.Errorf("--created: %w", err)
			}
		}
		digest, err := r.write(out, binaries)
		return fmt.Sprintf("Wrote %s: %s:%s, %s", out, localName, r.tag, digest), err
	})
	flags := cmd.Flags()
	flags.StringVar(&out, "out", "", "the archive to write")
	flags.StringVar(&r.tag, "tag", "", "the tag that the archive gives the image")
	flags.StringVar(&r.license, "license", "", "the licence file")
	flags.StringVar(&r.version, "version", "dev", "for the labels")
	flags.StringVar(&r.commit, "commit", "unknown", "for the labels")
	flags.StringVar(&created, "created", "unknown", "the commit's time")
	return cmd
}
