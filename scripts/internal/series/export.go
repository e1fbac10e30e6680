package series

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/yamlfile"
)

// Written is a series as init or export left it.
type Written struct {
	Series   string   `json:"series"`
	Base     string   `json:"base"`
	Subjects []string `json:"patches"`
}

func written(series *Series) *Written {
	w := &Written{Series: series.Dir, Base: series.Pin.Commit, Subjects: []string{}}
	for _, patch := range series.Patches {
		w.Subjects = append(w.Subjects, patch.Subject)
	}
	return w
}

// Init makes a series of base..tip. Of the pin, it fills in the ref, the commit and, if that is
// empty, the upstream.
func (s *Session) Init(dir, base, tip string, pin Pin) (*Written, error) {
	if names, _ := patchNames(dir); Exists(dir) || len(names) > 0 {
		return nil, fmt.Errorf("%s holds a series or patches already; export writes to an existing series", dir)
	}
	if git.WithoutCredentials(pin.Upstream) != pin.Upstream {
		return nil, errors.New("--upstream holds credentials, which a pin must not store; use a git credential helper")
	}
	repo, err := s.open(cmp.Or(s.RepoDir, "."))
	if err != nil {
		return nil, err
	}
	if pin, err = pinTo(pin, repo, base); err != nil {
		return nil, err
	}
	commits, err := s.branchPatches(repo, pin.Commit, tip)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if !remote.MatchString(pin.Upstream) {
		if pin.Upstream, err = pathFrom(dir, cmp.Or(pin.Upstream, repo.Dir)); err != nil {
			return nil, err
		}
	}
	series := &Series{Dir: dir, pinFile: yamlfile.New(filepath.Join(dir, pinName))}
	_, err = s.save(series, pin, commits)
	return written(series), err
}

// pinTo records a tag or a branch beside its commit. HEAD or an expression is only a commit.
func pinTo(pin Pin, repo *git.Repo, ref string) (_ Pin, err error) {
	if pin.Commit, err = repo.Resolve(ref); repo.IsName(ref) {
		pin.Ref = ref
	} else {
		pin.Ref = pin.Commit
	}
	return pin, err
}

func pathFrom(dir, target string) (_ string, err error) {
	for _, path := range []*string{&dir, &target} {
		if *path, err = filepath.Abs(*path); err == nil {
			*path, err = filepath.EvalSymlinks(*path)
		}
		if err != nil {
			return "", err
		}
	}
	return filepath.Rel(dir, target)
}

var fromHead = regexp.MustCompile(`^(?i:HEAD|@)($|[~^@{])`)

// Export replaces a series' patches with the commits from its base to tip.
func (s *Session) Export(dir, tip string, force bool) (*Written, error) {
	if err := checkNotStopped(dir); err != nil {
		return nil, err
	}
	series, err := Read(dir)
	if err != nil {
		return nil, err
	}
	repo, err := s.upstreamOf(series)
	if err != nil {
		return nil, err
	}
	if _, err := repo.Resolve(series.Pin.Commit); err != nil {
		return nil, fmt.Errorf("%s: %w", series.pinFile.Path, err)
	}
	mark, marked := readMark(repo.Dir)
	if marked && !force {
		if now, err := s.load(dir); err != nil {
			return nil, err
		} else if now.tip().Hash != mark.Patched {
			return nil, fmt.Errorf("%s has changed since it was applied to %s, and an export would undo that; --force does it anyway", dir, repo.Dir)
		}
	}
	commits, err := s.branchPatches(repo, series.Pin.Commit, tip)
	if err != nil {
		return nil, err
	}
	if !force {
		if err := s.checkNothingLost(series, commits, repo, tip, marked); err != nil {
			return nil, err
		}
	}
	patched, err := s.save(series, series.Pin, commits)
	if err == nil && marked {
		exported, _ := repo.Resolve(tip)
		err = checkoutMark{Patched: patched.tip().Hash, Safe: exported}.write(repo.Dir)
	}
	return written(series), err
}

// checkNothingLost refuses commits that lack a patch of the series. Dropping some in a checkout
// that apply made of it is taken to be meant.
func (s *Session) checkNothingLost(series *Series, commits []git.Commit, repo *git.Repo, tip string, ownCheckout bool) error {
	// Without --repo, HEAD is the upstream's, which is rarely the checkout that was edited.
	upstreamsHead := s.RepoDir == "" && fromHead.MatchString(tip)
	subjects := map[string]int{}
	for _, commit := range commits {
		subjects[commit.Subject]++
	}
	applied := sync.OnceValues(func() (*line, error) { return s.load(series.Dir) })
	for i, patch := range series.Patches {
		if subjects[patch.Subject]--; subjects[patch.Subject] >= 0 {
			continue
		}
		// It may have been reworded or squashed. A series that no longer applies cannot show that.
		if old, err := applied(); err == nil && len(commits) > 0 && !upstreamsHead && s.holds(commits[len(commits)-1].Tree, old, i) {
			continue
		}
		if !ownCheckout || len(commits) == 0 {
			return fmt.Errorf("%s of %s lacks the patch %q; name your checkout with --repo, or drop the patch with --force", tip, repo.Dir, patch.Subject)
		}
		s.Warn(fmt.Sprintf("the patch %q is no longer in the checkout, and leaves the series", patch.Subject))
	}
	return nil
}

// holds reports whether a tree has a line's patch, or the sum of all its patches.
func (s *Session) holds(tree string, l *line, patch int) bool {
	one, err := s.scratch.Pick(tree, l.commits[patch])
	if err == nil && one.Clean && one.Tree == tree {
		return true
	}
	all, err := s.scratch.Merge(l.base.Tree, tree, l.tip().Tree)
	return err == nil && all.Clean && all.Tree == tree
}

// branchPatches returns a branch's commits, without the output of a regenerate command.
func (s *Session) branchPatches(repo *git.Repo, base, ref string) (kept []git.Commit, err error) {
	hash, err := repo.Resolve(ref)
	if err != nil {
		return nil, err
	}
	if err := repo.CheckCommitted(hash); err != nil {
		return nil, err
	}
	tip, err := s.scratch.Commit(base)
	if err != nil {
		return nil, err
	}
	commits, err := s.linear(tip, hash)
	if err != nil {
		return nil, err
	}
	skipped := false
	for _, commit := range commits {
		if commit.Body == generatedMark {
			skipped = true
			continue
		}
		if skipped {
			merged, err := s.scratch.Pick(tip.Tree, commit)
			if err != nil {
				return nil, err
			}
			if !merged.Clean {
				return nil, fmt.Errorf("%q edits what the regenerate command wrote, in %s: change that command's input instead",
					commit.Subject, strings.Join(merged.Conflicts, ", "))
			}
			if commit.Tree = merged.Tree; merged.Tree == tip.Tree {
				continue
			}
		}
		kept, tip = append(kept, commit), commit
	}
	return kept, nil
}
