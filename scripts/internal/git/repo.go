package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Repo is a repository that someone works in, bare or not.
type Repo struct {
	runner
	// Dir is the absolute path by which it was opened.
	Dir     string
	gitDir  string
	objects string
	format  string
	bare    bool
	// shallow lists the commits whose parents were cut off.
	shallow []string
}

// Open finds the repository that dir is in.
func Open(ctx context.Context, dir string) (*Repo, error) {
	if err := checkVersion(); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("repository %s: no such folder", dir)
	}
	r := &Repo{runner: userRunner(ctx, dir), Dir: dir}
	facts, err := r.run("rev-parse", "--path-format=absolute", "--git-dir", "--git-path", "objects", "--git-path", "shallow",
		"--show-object-format", "--is-bare-repository")
	if err != nil {
		return nil, fmt.Errorf("repository %s: %w", dir, err)
	}
	fact := strings.Split(facts, "\n")
	if len(fact) != 5 {
		return nil, fmt.Errorf("repository %q: its path must not hold a line break", dir)
	}
	r.gitDir, r.objects, r.format, r.bare = fact[0], fact[1], fact[3], fact[4] == "true"
	shallow, err := os.ReadFile(fact[2])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	r.shallow = strings.Fields(string(shallow))
	return r, nil
}

// Mirror keeps a bare copy of a remote repository in the user's cache folder. If the remote
// cannot be reached, an earlier copy is used, and warn is told.
func Mirror(ctx context.Context, url string, warn func(string)) (*Repo, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "series", fmt.Sprintf("%x.git", sha256.Sum256([]byte(url))))
	if err := isolatedRunner(ctx, "").do("init", "--quiet", "--bare", "--template=", dir); err != nil {
		return nil, err
	}
	mirror := userRunner(ctx, dir)
	if err := mirror.do("fetch", "--quiet", "--force", "--", url, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"); err != nil {
		if refs, _ := mirror.run("for-each-ref", "--count=1"); refs == "" {
			return nil, fmt.Errorf("fetch %s: %w", WithoutCredentials(url), err)
		}
		warn(fmt.Sprintf("%s cannot be fetched, so the copy from an earlier run is used", WithoutCredentials(url)))
	}
	return Open(ctx, dir)
}

// Resolve returns the hash of the commit that a ref or an expression names.
func (r *Repo) Resolve(ref string) (string, error) {
	hash, err := r.run("rev-parse", "--quiet", "--verify", "--end-of-options", ref+"^{commit}")
	if exitCode(err) != 1 {
		return hash, err
	}
	if len(r.shallow) > 0 {
		return "", fmt.Errorf("unknown ref %q in %s, which is a shallow clone: try `git fetch --unshallow`", ref, r.Dir)
	}
	return "", fmt.Errorf("unknown ref %q in %s", ref, r.Dir)
}

// IsName reports whether ref is the name of a tag or a branch, and not HEAD or an expression.
func (r *Repo) IsName(ref string) bool {
	full, err := r.run("rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", ref)
	return err == nil && strings.HasPrefix(full, "refs/") && strings.HasSuffix("/"+full, "/"+ref)
}

// Refs returns the names of all branches and tags, and what they point at.
func (r *Repo) Refs() (names, hashes []string, err error) {
	list, err := r.run("for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads", "refs/remotes", "refs/tags")
	for line := range strings.Lines(list) {
		name, hash, _ := strings.Cut(strings.TrimSpace(line), " ")
		names, hashes = append(names, name), append(hashes, hash)
	}
	return names, hashes, err
}

// Branch returns the tip of a local branch, or "" if there is none of that name. A branch that
// is checked out is an error, since moving it would change the user's checkout.
func (r *Repo) Branch(name string) (string, error) {
	if valid, err := r.holds("check-ref-format", "refs/heads/"+name); err != nil || !valid {
		return "", errors.Join(err, fmt.Errorf("%q is not a valid branch name", name))
	}
	trees, err := r.run("worktree", "list", "--porcelain", "-z")
	if err != nil {
		return "", err
	}
	if slices.Contains(splitNUL(trees), "branch refs/heads/"+name) {
		return "", fmt.Errorf("branch %s is checked out, and no checkout is ever changed: switch away from it first", name)
	}
	tip, err := r.run("rev-parse", "--quiet", "--verify", "refs/heads/"+name)
	if exitCode(err) == 1 {
		return "", nil
	}
	return tip, err
}

// MoveBranch sets a branch, provided that it is still at old, which is "" for a new one.
func (r *Repo) MoveBranch(name, old, commit string) error {
	return r.do("update-ref", "--create-reflog", "-m", "series", "refs/heads/"+name, commit, old)
}

// CheckCommitted returns an error if the commit is checked out here with edits on top of it.
func (r *Repo) CheckCommitted(commit string) error {
	if head, _ := r.Resolve("HEAD"); r.bare || head != commit {
		return nil
	}
	for _, marker := range []string{"rebase-merge", "rebase-apply", "sequencer", "CHERRY_PICK_HEAD", "MERGE_HEAD"} {
		if _, err := os.Stat(filepath.Join(r.gitDir, marker)); err == nil {
			return fmt.Errorf("%s is in the middle of a git rebase, am, merge or cherry-pick: finish or abort that first", r.Dir)
		}
	}
	status, err := r.run("status", "--porcelain", "--untracked-files=no")
	if err == nil && status != "" {
		err = fmt.Errorf("the work tree of %s is dirty; commit or undo these edits first:\n%s", r.Dir, status)
	}
	return err
}

// Root returns the top folder of the work tree, or the repository itself if it has none.
func (r *Repo) Root() string {
	root, _ := r.run("rev-parse", "--show-toplevel")
	return cmp.Or(root, r.gitDir)
}

// StateDir is where the tool keeps what belongs to this repository. All its work trees share it.
func (r *Repo) StateDir() string { return filepath.Join(filepath.Dir(r.objects), "series") }

// Committer returns the user's identity with the present time, or "" if none is configured.
func (r *Repo) Committer() string {
	identity, _ := r.run("var", "GIT_COMMITTER_IDENT")
	return identity
}

// OriginURL returns the URL of the remote named origin, or "".
func (r *Repo) OriginURL() string {
	url, _ := r.run("config", "--get", "remote.origin.url")
	return WithoutCredentials(url)
}
