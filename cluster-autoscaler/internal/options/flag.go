package options

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/pflag"
)

// newestUpstreamMinor is the newest upstream release whose flags are known.
const newestUpstreamMinor = 36

// UpstreamMinor is the upstream release whose defaults this build has.
const UpstreamMinor = min(KubernetesMinor, newestUpstreamMinor)

// since picks the default of a flag that upstream changed in the given minor.
func since[T any](minor int, now, before T) T {
	if UpstreamMinor >= minor {
		return now
	}
	return before
}

// effect is what setting a flag does.
type effect string

const (
	effectActs    effect = "acts"
	effectIgnored effect = "ignored"
)

// topic is a heading of the help and of the reference.
type topic struct {
	title string
	flags []flag
}

// flag is one row of the table.
type flag struct {
	name   string
	effect effect
	help   string
	// target points at the variable that the flag sets, which already holds the default.
	target any
	// ours marks a flag that upstream lacks.
	ours bool
	// signed marks a number that may be negative.
	signed bool
}

// repeated is a list that takes one item per use of the flag and is never split on commas.
type repeated []string

type flagValue interface {
	bool | string | int | uint64 | float32 | float64 | time.Duration | []string | repeated
}

func acts[T flagValue](name string, target *T, initial T, help string) flag {
	*target = initial
	return flag{name: name, effect: effectActs, help: help, target: target}
}

func repeats(name string, target *[]string, help string) flag {
	return acts(name, (*repeated)(target), nil, help+" May be repeated.")
}

func ignored[T flagValue](name string, initial T, why string) flag {
	return flag{name: name, effect: effectIgnored, help: why, target: &initial}
}

func (f flag) onlyOurs() flag {
	f.ours = true
	return f
}

func (f flag) maybeNegative() flag {
	f.signed = true
	return f
}

func (f flag) register(set *pflag.FlagSet) {
	switch target := f.target.(type) {
	case *bool:
		set.BoolVar(target, f.name, *target, f.help)
	case *string:
		set.StringVar(target, f.name, *target, f.help)
	case *int:
		set.IntVarP(target, f.name, lo.Ternary(len(f.name) == 1, f.name, ""), *target, f.help)
	case *uint64:
		set.Uint64Var(target, f.name, *target, f.help)
	case *float32:
		set.Float32Var(target, f.name, *target, f.help)
	case *float64:
		set.Float64Var(target, f.name, *target, f.help)
	case *time.Duration:
		set.DurationVar(target, f.name, *target, f.help)
	case *[]string:
		set.StringSliceVar(target, f.name, *target, f.help)
	case *repeated:
		set.StringArrayVar((*[]string)(target), f.name, *target, f.help)
	}
}

// check rejects a value that has the right type but makes no sense for any flag of its kind.
func (f flag) check() error {
	if f.effect == effectIgnored {
		return nil
	}
	var number float64
	switch target := f.target.(type) {
	case *int:
		number = float64(*target)
	case *float32:
		number = float64(*target)
	case *float64:
		number = *target
	case *time.Duration:
		number = float64(*target)
	}
	switch {
	case math.IsNaN(number), math.IsInf(number, 0):
		return invalid(f.name, f.text(), "want a finite number")
	case number < 0 && !f.signed:
		return invalid(f.name, f.text(), "want zero or more")
	}
	return nil
}

// valueTypes has, for each of pflag's types, its name in the help and how to write a value.
var valueTypes = map[string]struct{ name, form string }{
	"bool":        {"bool", "true or false"},
	"int":         {"int", "a whole number"},
	"int64":       {"int", "a whole number"},
	"uint64":      {"int", "a whole number"},
	"float32":     {"float", "a number, such as 0.5"},
	"float64":     {"float", "a number, such as 0.5"},
	"duration":    {"duration", "a duration with a unit, such as 90s or 10m"},
	"stringSlice": {"list", "a comma-separated list"},
}

func formOf(known *pflag.Flag) string { return cmp.Or(valueTypes[known.Value.Type()].form, "text") }

// kind names the type for people.
func (f flag) kind() string { return cmp.Or(valueTypes[f.value().Type()].name, "string") }

func (f flag) value() pflag.Value {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.register(set)
	return set.Lookup(f.name).Value
}

// text is the present value, as one would type it.
func (f flag) text() string {
	value := f.value()
	if list, ok := value.(pflag.SliceValue); ok {
		return strings.Join(list.GetSlice(), ",")
	}
	text := value.String()
	if value.Type() == "duration" {
		if strings.HasSuffix(text, "m0s") {
			text = strings.TrimSuffix(text, "0s")
		}
		if strings.HasSuffix(text, "h0m") {
			text = strings.TrimSuffix(text, "0m")
		}
	}
	return text
}

func invalid(name, value, format string, args ...any) error {
	return fmt.Errorf("--%s=%q: %s", name, value, fmt.Sprintf(format, args...))
}
