package options

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// UsageError is an unknown flag, or a value of the wrong type. Like upstream, main exits with 2.
type UsageError struct {
	Message string
}

func (e *UsageError) Error() string { return e.Message }

// Defaults returns the options of an empty command line.
func Defaults() *Options {
	line := newCommandLine(nil)
	line.resolve()
	return line.options
}

// Parse reads a command line, without the program's name, and returns the words that are not
// flags as well. extra, if not nil, adds a subcommand's own flags. The error is pflag.ErrHelp,
// a *UsageError, or the first value that breaks a rule. Parse changes no global state.
func Parse(args []string, extra func(*pflag.FlagSet)) (*Options, []string, error) {
	line := newCommandLine(extra)
	line.read(args)
	if line.help {
		return nil, nil, pflag.ErrHelp
	}
	line.resolve()
	if len(line.problems) > 0 {
		return nil, nil, line.problems[0]
	}
	return line.options, line.positional, nil
}

// ParseAll is Parse for a command line under review: it goes on after a problem and returns
// them all, with the options that the rest of the line gives.
func ParseAll(args []string) (*Options, []string, []error) {
	line := newCommandLine(nil)
	line.read(args)
	line.resolve()
	return line.options, line.positional, line.problems
}

// IgnoredFlags returns the flags that were given and have no effect, sorted and without dashes.
func (o *Options) IgnoredFlags() []string {
	return slices.Clone(o.ignored)
}

// Describe returns a flag's help. For an ignored flag, that is why it has no effect.
func Describe(name string) string {
	if known := newCommandLine(nil).set.Lookup(name); known != nil {
		return known.Usage
	}
	return ""
}

// commandLine is one parse in progress.
type commandLine struct {
	options    *Options
	unparsed   unparsed
	flags      []flag
	set        *pflag.FlagSet
	positional []string
	problems   []error
	help       bool
}

func newCommandLine(extra func(*pflag.FlagSet)) *commandLine {
	line := &commandLine{options: &Options{}, set: pflag.NewFlagSet("cluster-autoscaler", pflag.ContinueOnError)}
	line.set.SetOutput(io.Discard)
	line.set.Usage = func() {}
	line.set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	for _, topic := range table(line.options, &line.unparsed) {
		for _, row := range topic.flags {
			row.register(line.set)
			line.flags = append(line.flags, row)
		}
	}
	if extra != nil {
		extra(line.set)
	}
	return line
}

// read hands pflag one flag at a time, because pflag stops at its first error.
func (c *commandLine) read(args []string) {
	for len(args) > 0 {
		if args[0] == "--" {
			c.positional = append(c.positional, args[1:]...)
			return
		}
		words := 1
		if len(args) > 1 && c.takesNextWord(args[0]) {
			words = 2
		}
		switch err := c.set.Parse(args[:words]); {
		case err == nil:
			c.positional = append(c.positional, c.set.Args()...)
		case errors.Is(err, pflag.ErrHelp):
			c.help = true
		default:
			c.problems = append(c.problems, c.explain(args[0], err))
		}
		args = args[words:]
	}
}

func (c *commandLine) takesNextWord(word string) bool {
	var known *pflag.Flag
	if name, long := strings.CutPrefix(word, "--"); long {
		known = c.set.Lookup(name)
	} else if len(word) == 2 && word[0] == '-' {
		known = c.set.ShorthandLookup(word[1:])
	}
	return known != nil && known.NoOptDefVal == ""
}

// explain rewrites pflag's error to give the right form. It leaves out the value of an
// unknown flag, which could be a secret.
func (c *commandLine) explain(word string, err error) error {
	written, _, _ := strings.Cut(word, "=")
	name := strings.TrimLeft(written, "-")
	var wrongType *pflag.InvalidValueError
	var noValue *pflag.ValueRequiredError
	switch {
	case len(name) > 1 && written == "-"+name && c.set.Lookup(name) != nil:
		return &UsageError{fmt.Sprintf("unknown flag %s: write --%s, with two dashes", written, name)}
	case errors.As(err, &wrongType):
		known := wrongType.GetFlag()
		if _, list := known.Value.(pflag.SliceValue); !list {
			// pflag leaves a zero behind, which would be reported as a second problem.
			_ = known.Value.Set(known.DefValue)
		}
		return &UsageError{invalid(known.Name, wrongType.GetValue(), "want %s", formOf(known)).Error()}
	case errors.As(err, &noValue):
		return &UsageError{fmt.Sprintf("%s needs a value: want %s", written, formOf(noValue.GetFlag()))}
	case strings.ContainsAny(written, " \t"):
		first := strings.Fields(written)[0]
		return &UsageError{fmt.Sprintf("%s is followed by a space within one argument: write %s=VALUE", first, first)}
	}
	return &UsageError{fmt.Sprintf("unknown flag %s; --help lists the flags", written)}
}
