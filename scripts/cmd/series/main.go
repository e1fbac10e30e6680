// Command series applies, rebases, picks, diffs and reviews patch series on any git repository.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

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

// command is a subcommand. Its define adds its flags and returns its work.
type command struct {
	name, arguments, summary string
	// most is -1 for any number of arguments.
	least, most int
	define      func(*pflag.FlagSet) func(*invocation) (*result, error)
}

var commands = []command{
	{"init", "SERIES --base REF --tip REF", "Make a series of the commits from a base to a tip", 1, 1, defineInit},
	{"export", "SERIES --tip REF", "Replace a series' patches with the commits from its base to a tip", 1, 1, defineExport},
	{"apply", "SERIES [--dir DIR] [--branch NAME]", "Give the patched tree, as a checkout or a branch", 1, 1, defineApply},
	{"rebase", "SERIES --onto REF | --continue | --skip | --abort\n       series rebase --base REF --tip REF --onto REF --dry-run", "Move a series to a new base, and drop what upstream took", 0, 1, defineRebase},
	{"pick", "CHANGE... --onto SERIES|BRANCH...", "Put commits, pull requests (123) or ranges (A..B) on series or branches", 1, -1, definePick},
	{"diff", "SERIES... --out DIR", "Write each series' diff against its base, and against the series before it", 1, -1, defineDiff},
	{"review", "FROM TO [--path PATH]", "Explain every hunk between two versions by the change that it came from", 2, 2, defineReview},
	{"verify", "SERIES...", "Check each pin, apply each series, and run its check command", 1, -1, defineVerify},
}

// invocation is what every command gets.
type invocation struct {
	ctx     context.Context
	args    []string
	format  string
	session *series.Session
}

// result is what a command found.
type result struct {
	// data is written as JSON; describe writes it as text or Markdown; raw replaces both.
	data     any
	describe func(*render.Page)
	raw      string
	// attention is a conflict, a failed check, or a difference under --exit-code.
	attention bool
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	status := newStatusLine(stderr)
	output, attention, err := dispatch(ctx, args, status)
	status.stop()
	if err == nil {
		_, err = io.WriteString(stdout, output)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		_, _ = fmt.Fprintln(stderr, "series:", render.Plain(err.Error()))
		if _, failedCheck := errors.AsType[*series.CommandError](err); !failedCheck {
			return exitError
		}
	}
	if attention || err != nil {
		return exitAttention
	}
	return exitDone
}

func dispatch(ctx context.Context, args []string, status *statusLine) (output string, attention bool, err error) {
	if len(args) == 2 && args[0] == "help" {
		args = []string{args[1], "--help"}
	}
	if len(args) == 0 {
		return "", false, errors.New("no command given\n\n" + overview())
	}
	if slices.Contains([]string{"help", "-h", "--help"}, args[0]) {
		return overview(), false, nil
	}
	at := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if at < 0 {
		return "", false, fmt.Errorf("unknown command %q; `series help` lists them, and flags go after the command", args[0])
	}
	c, call := commands[at], &invocation{ctx: ctx, session: series.NewSession(ctx)}
	defer call.session.Close()
	call.session.Progress, call.session.Warn, call.session.Output = status.set, status.warn, status

	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.Usage, flags.SortFlags = func() {}, false
	work := c.define(flags)
	flags.StringVar(&call.session.RepoDir, "repo", "", "the repository `DIR` (default: the pin's upstream, or else the current folder)")
	flags.StringVarP(&call.format, "output", "o", "text", "`FORMAT`: text, markdown or json")
	usage := fmt.Sprintf("Usage: series %s %s", c.name, c.arguments)
	if err := flags.Parse(args[1:]); errors.Is(err, pflag.ErrHelp) {
		return fmt.Sprintf("%s.\n\n%s\n\n%s", c.summary, usage, flags.FlagUsagesWrapped(110)), false, nil
	} else if err != nil {
		return "", false, fmt.Errorf("%w\n%s", err, usage)
	}
	if call.args = flags.Args(); len(call.args) < c.least || c.most >= 0 && len(call.args) > c.most {
		return "", false, fmt.Errorf("wrong number of arguments\n%s", usage)
	}
	if call.format = strings.ToLower(call.format); call.format == "md" {
		call.format = "markdown"
	}
	if !slices.Contains([]string{"text", "markdown", "json"}, call.format) && (call.format != "html" || c.name != "review") {
		return "", false, fmt.Errorf("-o %s: want text, markdown or json, or html for a review", call.format)
	}

	r, err := work(call)
	if err != nil {
		return "", false, err
	}
	output, err = r.format(call.format)
	return output, r.attention, err
}

func (r *result) format(format string) (string, error) {
	switch {
	case r.raw != "":
		return r.raw, nil
	case format == "json":
		text, err := json.MarshalIndent(r.data, "", "  ")
		return string(text) + "\n", err
	}
	page := &render.Page{Markdown: format == "markdown"}
	r.describe(page)
	return page.String(), nil
}

func overview() string {
	var text strings.Builder
	text.WriteString("Usage: series COMMAND ...\n\nA series is a folder with a pin.yaml and ordered patches.\n\n")
	for _, c := range commands {
		fmt.Fprintf(&text, "  %-7s %s\n", c.name, c.summary)
	}
	text.WriteString("\n`series help COMMAND` gives the flags. Exit codes: 0 done; 1 a conflict or a failed check; 2 an error.\n")
	return text.String()
}
