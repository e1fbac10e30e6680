// Command image builds and pushes the autoscaler's image, with no daemon and no base image.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

const usage = `Usage:
  image build --out FILE --tag TAG --license FILE [--version V --commit C --created TIME] BINARY...
  image push FILE REGISTRY/NAME[:TAG]
  image archive OUT.tar.gz FILE...`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) (err error) {
	var done string
	switch {
	case len(args) > 1 && args[0] == "build":
		done, err = runBuild(args[1:])
	case len(args) == 3 && args[0] == "push":
		done, err = push(ctx, args[1], args[2])
	case len(args) > 2 && args[0] == "archive":
		done, err = "Wrote "+args[1], writeArchive(args[1], args[2:])
	default:
		err = fmt.Errorf("unknown command, or too few arguments\n%s", usage)
	}
	if err == nil {
		_, err = fmt.Fprintln(stdout, done)
	}
	return err
}

func runBuild(args []string) (string, error) {
	var r release
	flags := pflag.NewFlagSet("build", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	out := flags.String("out", "", "the archive to write")
	flags.StringVar(&r.tag, "tag", "", "the tag that the archive gives the image")
	flags.StringVar(&r.license, "license", "", "the licence file")
	flags.StringVar(&r.version, "version", "dev", "for the labels")
	flags.StringVar(&r.commit, "commit", "unknown", "for the labels")
	created := flags.String("created", "unknown", "the commit's time")
	if err := flags.Parse(args); err != nil {
		return "", fmt.Errorf("%w\n%s", err, usage)
	}
	if *out == "" || r.tag == "" || r.license == "" || flags.NArg() == 0 {
		return "", fmt.Errorf("build needs --out, --tag, --license and a binary\n%s", usage)
	}
	// A tree outside git has no commit time, and the clock would make each build differ.
	if r.created = time.Unix(0, 0).UTC(); *created != "unknown" {
		var err error
		if r.created, err = time.Parse(time.RFC3339, *created); err != nil {
			return "", fmt.Errorf("--created: %w", err)
		}
	}
	digest, err := r.write(*out, flags.Args())
	return fmt.Sprintf("Wrote %s: %s:%s, %s", *out, localName, r.tag, digest), err
}
