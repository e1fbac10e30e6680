package series

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"tideline.internal/scripts/internal/git"
)

// Session serves one command. Close it when done.
type Session struct {
	// RepoDir, if set, is used in place of each pin's upstream.
	RepoDir  string
	Progress func(step string)
	Warn     func(message string)
	// Output gets what the pin's commands print.
	Output io.Writer

	ctx     context.Context
	scratch *git.Scratch
}

// NewSession returns a session that is silent until its fields are set.
func NewSession(ctx context.Context) *Session {
	return &Session{ctx: ctx, Progress: func(string) {}, Warn: func(string) {}, Output: io.Discard}
}

// Close removes the session's temporary files.
func (s *Session) Close() {
	if s.scratch != nil {
		s.scratch.Close()
	}
}

// MismatchError is a series that is well-formed but does not fit its upstream.
type MismatchError struct{ Message string }

func (e *MismatchError) Error() string { return e.Message }

// CommandError is a pin's command that failed.
type CommandError struct{ Message string }

func (e *CommandError) Error() string { return e.Message }

func (s *Session) open(dir string) (*git.Repo, error) {
	repo, err := git.Open(s.ctx, dir)
	if err != nil {
		return nil, err
	}
	return repo, s.borrow(repo)
}

func (s *Session) borrow(repo *git.Repo) (err error) {
	if s.scratch == nil {
		s.scratch, err = git.NewScratch(repo)
		return err
	}
	return s.scratch.Borrow(repo)
}

var remote = regexp.MustCompile(`^([a-z+]+://|[^/]+:)`)

func (s *Session) upstreamOf(series *Series) (*git.Repo, error) {
	upstream := series.Pin.Upstream
	switch {
	case s.RepoDir != "":
		return s.open(s.RepoDir)
	case remote.MatchString(upstream):
		s.Progress("fetching " + git.WithoutCredentials(upstream))
		repo, err := git.Mirror(s.ctx, upstream, s.Warn)
		if err != nil {
			return nil, err
		}
		return repo, s.borrow(repo)
	case !filepath.IsAbs(upstream):
		dir, err := filepath.EvalSymlinks(series.Dir)
		if err != nil {
			return nil, err
		}
		upstream = filepath.Join(dir, upstream)
	}
	repo, err := s.open(upstream)
	if err != nil {
		return nil, fmt.Errorf("the upstream of %s: %w", series.pinFile.Path, err)
	}
	return repo, nil
}

// line is a series whose patches have been applied.
type line struct {
	*Series
	repo    *git.Repo
	base    git.Commit
	commits []git.Commit
}

func (l *line) tip() git.Commit {
	if len(l.commits) == 0 {
		return l.base
	}
	return l.commits[len(l.commits)-1]
}

// pinned reads and applies a series, whose ref must still point at its commit.
func (s *Session) pinned(dir string) (*line, error) {
	l, err := s.load(dir)
	if err != nil || l.Pin.Ref == "" {
		return l, err
	}
	now, err := l.repo.Resolve(l.Pin.Ref)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.pinFile.Path, err)
	}
	if now != l.Pin.Commit {
		return nil, &MismatchError{fmt.Sprintf("%s: ref %s has moved: it is at %s, but %s is pinned. If that is right, rebase the series onto it",
			l.pinFile.Path, l.Pin.Ref, git.Short(now), git.Short(l.Pin.Commit))}
	}
	return l, nil
}

// load reads and applies a series, wherever its ref is now.
func (s *Session) load(dir string) (*line, error) {
	series, err := Read(dir)
	if err != nil {
		return nil, err
	}
	return s.applySeries(series)
}

func (s *Session) applySeries(series *Series) (l *line, err error) {
	l = &line{Series: series}
	if l.repo, err = s.upstreamOf(series); err != nil {
		return nil, err
	}
	if _, err := l.repo.Resolve(l.Pin.Commit); err != nil {
		return nil, fmt.Errorf("%s: %w", l.pinFile.Path, err)
	}
	if l.base, err = s.scratch.Commit(l.Pin.Commit); err != nil {
		return nil, err
	}
	s.Progress("applying " + l.Dir)
	l.commits, err = s.applyPatches(l.base, l.Patches)
	return l, err
}

func (s *Session) applyPatches(tip git.Commit, patches []Patch) (commits []git.Commit, err error) {
	for _, patch := range patches {
		tree, err := s.scratch.Apply(tip.Tree, patch.Diff)
		if _, refused := errors.AsType[*git.ApplyError](err); refused {
			return nil, &MismatchError{fmt.Sprintf("patch %s does not fit the pinned commit and the patches before it: %v", patch.File, err)}
		} else if err != nil {
			return nil, fmt.Errorf("patch %s: %w", patch.File, err)
		}
		if tip, err = s.scratch.Write(patch.Commit, tree, tip.Hash, ""); err != nil {
			return nil, err
		}
		commits = append(commits, tip)
	}
	return commits, nil
}

// save makes the commits, each of which builds on the last, the series' patches. It writes
// nothing unless the patches give the same tree again. It returns the series as it now applies.
func (s *Session) save(series *Series, pin Pin, commits []git.Commit) (l *line, err error) {
	// The old patches may be large, and need not be in memory beside the new.
	l, series.Patches = &line{Series: series}, nil
	if l.base, err = s.scratch.Commit(pin.Commit); err != nil {
		return nil, err
	}
	var patches []Patch
	previous := l.base
	for _, commit := range commits {
		diff, err := s.scratch.Patch(previous.Tree, commit.Tree)
		if err != nil {
			return nil, err
		}
		patch, err := parsePatch(Patch{Commit: commit, Diff: diff}.format())
		if err != nil {
			return nil, fmt.Errorf("%q cannot be written as a patch: %w", commit.Subject, err)
		}
		patches, previous = append(patches, patch), commit
	}
	if l.commits, err = s.applyPatches(l.base, patches); err != nil {
		return nil, err
	}
	if l.tip().Tree != previous.Tree {
		return nil, fmt.Errorf("the patches would not rebuild the tree, so %s is left as it was", series.Dir)
	}
	return l, series.write(pin, patches)
}

// problemOf runs a line's commands, and says which one failed, if any.
func (s *Session) problemOf(l *line) (string, error) {
	_, err := s.finish(l, true)
	if failure, failed := errors.AsType[*CommandError](err); failed {
		return failure.Message, nil
	}
	return "", err
}

// generatedMark is the body of the commit that holds the regenerate command's output.
const generatedMark = "Series-Generated: true"

// finish runs the regenerate command and, if asked, the check. It returns the line's last commit.
func (s *Session) finish(l *line, check bool) (git.Commit, error) {
	tip := l.tip()
	if check = check && l.Pin.Check != ""; l.Pin.Regenerate == "" && !check {
		return tip, nil
	}
	checkout, err := s.scratch.TempCheckout(tip.Hash, l.base.Hash)
	if err != nil {
		return tip, err
	}
	if l.Pin.Regenerate != "" {
		if err := s.shell(l, "regenerate", l.Pin.Regenerate, checkout.Dir); err != nil {
			return tip, err
		}
		tree, err := checkout.Staged(true, l.base.Hash)
		if err == nil && tree != tip.Tree {
			like := git.Commit{Author: "series", Email: "series@invalid", Date: tip.Date, Subject: "Regenerate files", Body: generatedMark}
			tip, err = s.scratch.Write(like, tree, tip.Hash, "")
		}
		if err != nil {
			return tip, err
		}
	}
	if !check {
		return tip, nil
	}
	if err := checkout.Switch(tip.Hash, l.base.Hash); err != nil {
		return tip, err
	}
	return tip, s.shell(l, "check", l.Pin.Check, checkout.Dir)
}

func (s *Session) shell(l *line, key, script, dir string) error {
	s.Progress(fmt.Sprintf("running the %s command of %s", key, l.Dir))
	command := exec.CommandContext(s.ctx, "sh", "-ec", script)
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = dir, s.Output, s.Output, time.Second
	command.Env = append(git.Environ(), "SERIES_NAME="+l.Name, "PWD="+dir)
	err := command.Run()
	if _, failed := errors.AsType[*exec.ExitError](err); failed && s.ctx.Err() == nil {
		return &CommandError{fmt.Sprintf("the %s command of %s failed: %v", key, l.pinFile.Path, err)}
	}
	return errors.Join(s.ctx.Err(), err)
}
