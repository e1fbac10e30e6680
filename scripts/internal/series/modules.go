package series

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// OlderModule is a Go module of which a series has an older version than the branch, or another copy.
type OlderModule struct {
	// File is the go.mod that requires it.
	File    string `json:"file"`
	Module  string `json:"module"`
	Version string `json:"version"`
	Newer   string `json:"newer"`
	// Reason is what follows "// held:" on its line of the series' go.mod.
	Reason string `json:"reason,omitempty"`
}

// olderModules compares each go.mod of the branch with the series' own, after its regenerate command.
func (s *Session) olderModules(l *line, tip string, counts func(path string) bool) ([]OlderModule, error) {
	theirs, err := s.scratch.Blobs(tip, nil)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(theirs, func(file, _ string) bool {
		return path.Base(file) != "go.mod" || !counts(file) || strings.Contains("/"+file, "/testdata/")
	})
	older, names := []OlderModule{}, slices.Sorted(maps.Keys(theirs))
	if len(names) == 0 {
		return older, nil
	}
	regenerated, err := s.finish(l, false)
	if err != nil {
		return nil, err
	}
	ours, err := s.scratch.Blobs(regenerated.Hash, names)
	if err != nil {
		return nil, err
	}
	for _, file := range names {
		if ours[file] == "" || ours[file] == theirs[file] {
			continue
		}
		texts, err := s.scratch.Read([]string{ours[file], theirs[file]})
		if err != nil {
			return nil, err
		}
		have, haveErr := usedModules(l.Dir+": "+file, texts[ours[file]])
		want, wantErr := usedModules(file, texts[theirs[file]])
		if err := cmp.Or(haveErr, wantErr); err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(want)) {
			// Versions of different copies, such as a fork with a fix, cannot be compared.
			if own, used := have[name]; used && (own.Path != want[name].Path || semver.Compare(own.Version.Version, want[name].Version.Version) < 0) {
				older = append(older, OlderModule{File: file, Module: name, Version: own.describe(name), Newer: want[name].describe(name), Reason: own.held})
			}
		}
	}
	return older, nil
}

// usedModule is what a requirement comes to after any replacement.
type usedModule struct {
	module.Version
	held string
}

func (m usedModule) describe(required string) string {
	return strings.TrimPrefix(m.String(), required+"@")
}

func usedModules(name, text string) (map[string]usedModule, error) {
	file, err := modfile.Parse(name, []byte(text), nil)
	if err != nil {
		return nil, fmt.Errorf("compare the modules: %w", err)
	}
	used := map[string]usedModule{}
	for _, required := range file.Require {
		result := usedModule{required.Mod, heldReason(required.Syntax)}
		for _, replaced := range file.Replace {
			// A replacement of this very version wins over one of all.
			if exact := replaced.Old == required.Mod; exact || replaced.Old == (module.Version{Path: required.Mod.Path}) {
				if result = (usedModule{replaced.New, heldReason(replaced.Syntax)}); exact {
					break
				}
			}
		}
		used[required.Mod.Path] = result
	}
	return used, nil
}

func heldReason(line *modfile.Line) string {
	for _, comment := range line.Suffix {
		if _, reason, found := strings.Cut(comment.Token, " held:"); found {
			return strings.TrimSpace(reason)
		}
	}
	return ""
}
