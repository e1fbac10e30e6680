// Command series applies, rebases, picks, diffs and reviews patch series on any git repository.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"tideline.internal/scripts/internal/render"
	"tideline.internal/scripts/internal/series"
)

const (
	exitDone = iota
	exitAttention
	exitError
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	status := newStatusLine(stderr)
	session := series.NewSession(ctx)
	session.Progress, session.Warn, session.Output = status.set, status.warn, status
	// The result waits until no more progress can be printed.
	var output bytes.Buffer
	root := newRoot(session)
	root.SetArgs(args)
	root.SetOut(&output)
	err := root.ExecuteContext(ctx)
	session.Close()
	status.stop()
	if _, writeErr := output.WriteTo(stdout); writeErr != nil {
		err = writeErr
	}
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errAttention):
		return exitAttention
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	}
	_, _ = fmt.Fprintln(stderr, "series:", render.Plain(err.Error()))
	if _, failedCheck := errors.AsType[*series.CommandError](err); failedCheck {
		return exitAttention
	}
	return exitError
}
