package main

import (
	"errors"
	"path"
	"strings"

	"github.com/spf13/pflag"
)

// pathList is a repeated flag whose values are clean paths from a repository's root.
type pathList []string

func pathsFlag(flags *pflag.FlagSet, name, usage string) *pathList {
	paths := new(pathList)
	flags.Var(paths, name, usage)
	return paths
}

func (p *pathList) String() string { return strings.Join(*p, ", ") }
func (p *pathList) Type() string   { return "path" }

func (p *pathList) Set(given string) error {
	clean := path.Clean(given)
	if path.IsAbs(clean) || strings.HasPrefix(clean+"/", "../") {
		return errors.New("want a path from the repository's root")
	}
	*p = append(*p, clean)
	return nil
}

func countTrue(given ...bool) (count int) {
	for _, one := range given {
		if one {
			count++
		}
	}
	return count
}
