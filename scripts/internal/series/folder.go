// Package series keeps a patch series: a folder with a pin and ordered patches.
package series

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"tideline.internal/scripts/internal/files"
	"tideline.internal/scripts/internal/yamlfile"
)

const (
	pinName = "pin.yaml"
	// stagedName holds a complete new content until it has been copied into place.
	stagedName  = ".staged"
	stagingName = ".staging"
	maxPatch    = 256 << 20
)

// Pin says what a series applies to.
type Pin struct {
	// Upstream is a URL, or a path from the series' folder.
	Upstream string `yaml:"upstream"`
	// Ref, if set, must point at Commit.
	Ref    string `yaml:"ref"`
	Commit string `yaml:"commit"`
	// Regenerate and Check are shell commands, run at the root of the patched tree.
	Regenerate string `yaml:"regenerate"`
	Check      string `yaml:"check"`
}

// Series is a folder as it was read.
type Series struct {
	Dir string
	// Name is the folder's.
	Name    string
	Pin     Pin
	Patches []Patch
	pinFile *yamlfile.File
}

var fullHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// Exists reports whether the folder holds a series.
func Exists(dir string) bool {
	return exists(filepath.Join(dir, pinName)) || exists(filepath.Join(dir, stagedName))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Read reads a series, after finishing a write that was interrupted.
func Read(dir string) (s *Series, err error) {
	if !Exists(dir) {
		return nil, fmt.Errorf("%s is not a series: it has no %s", dir, pinName)
	}
	if err := finishWrite(dir); err != nil {
		return nil, err
	}
	s = &Series{Dir: dir, Name: filepath.Base(absolute(dir))}
	if s.pinFile, err = yamlfile.Read(filepath.Join(dir, pinName)); err != nil {
		return nil, err
	}
	if err := s.pinFile.Decode(&s.Pin); err != nil {
		return nil, err
	}
	if s.Pin.Commit = strings.ToLower(s.Pin.Commit); !fullHash.MatchString(s.Pin.Commit) {
		return nil, fmt.Errorf("%s: commit is %q; want a full hash", s.pinFile.Path, s.Pin.Commit)
	}
	if s.Pin.Upstream == "" {
		return nil, fmt.Errorf("%s: upstream is missing; want a URL, or a path from this folder", s.pinFile.Path)
	}
	names, err := patchNames(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		text, err := files.ReadText(path, maxPatch)
		if err != nil {
			return nil, err
		}
		patch, err := parsePatch(text)
		if err != nil {
			return nil, fmt.Errorf("patch %s is damaged: %w", path, err)
		}
		patch.File = path
		s.Patches = append(s.Patches, patch)
	}
	return s, nil
}

// absolute fails only without a working folder, and then no relative path can be read either.
func absolute(path string) string {
	full, _ := filepath.Abs(path)
	return full
}

func patchNames(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".patch") && name[0] != '.' {
			names = append(names, name)
		}
	}
	return names, err
}

// write replaces the patches, and the pin if it has changed. The new content is staged first,
// and one rename decides whether a reader sees the old series or the new.
func (s *Series) write(pin Pin, patches []Patch) error {
	content := map[string]string{}
	for i, patch := range patches {
		content[fmt.Sprintf("%04d-%s.patch", i+1, slug(patch.Subject))] = patch.text
	}
	if pin != s.Pin {
		for _, key := range [][3]string{
			{"upstream", s.Pin.Upstream, pin.Upstream}, {"ref", s.Pin.Ref, pin.Ref}, {"commit", s.Pin.Commit, pin.Commit},
			{"regenerate", s.Pin.Regenerate, pin.Regenerate}, {"check", s.Pin.Check, pin.Check},
		} {
			if key[1] != key[2] {
				yamlfile.Set(s.pinFile.Root(), key[0], key[2])
			}
		}
		text, err := s.pinFile.Text()
		if err != nil {
			return err
		}
		content[pinName] = text
	}
	staging := filepath.Join(s.Dir, stagingName)
	if err := errors.Join(os.RemoveAll(staging), os.MkdirAll(staging, 0o755)); err != nil {
		return err
	}
	for name, text := range content {
		if err := files.Write(filepath.Join(staging, name), text); err != nil {
			return err
		}
	}
	if err := os.Rename(staging, filepath.Join(s.Dir, stagedName)); err != nil {
		return err
	}
	s.Pin, s.Patches = pin, patches
	return finishWrite(s.Dir)
}

// finishWrite copies the staged files into place. It may be interrupted and repeated.
func finishWrite(dir string) error {
	staged, staging := filepath.Join(dir, stagedName), filepath.Join(dir, stagingName)
	entries, err := os.ReadDir(staged)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(staged, entry.Name()))
		if err == nil {
			err = files.Write(filepath.Join(dir, entry.Name()), text)
		}
		if err != nil {
			return err
		}
	}
	// The old patches go last, so that the folder never lacks one, even to a reader other than this tool.
	old, err := patchNames(dir)
	for _, name := range old {
		// The file system decides whether names that differ only in letter case are one file.
		if !exists(filepath.Join(staged, name)) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(staging), os.Rename(staged, staging), os.RemoveAll(staging))
}

var notSlug = regexp.MustCompile(`[^a-z0-9]+`)

func slug(subject string) string {
	text := notSlug.ReplaceAllString(strings.ToLower(subject), "-")
	if text = strings.Trim(text[:min(len(text), 52)], "-"); text == "" {
		return "change"
	}
	return text
}
