package series

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/review"
)

// Review explains the diff between the request's ends, which need only their refs. Each names a
// commit or else a series, whose regenerate command is not run.
func (s *Session) Review(request review.Request, webURL func(*git.Repo) string) (*review.Report, error) {
	ends := []*review.End{&request.From, &request.To}
	here, noRepo := git.Open(s.ctx, cmp.Or(s.RepoDir, "."))
	var repo *git.Repo
	for _, end := range ends {
		if !Exists(end.Ref) && !isStored(end.Ref) || noRepo == nil && here.IsName(end.Ref) {
			continue
		}
		l, err := s.pinnedOrStored(end.Ref)
		if err != nil {
			return nil, err
		}
		end.Commit, repo = l.tip().Hash, l.repo
		for _, patch := range l.commits {
			request.Patches = append(request.Patches, patch.Hash)
		}
	}
	if repo == nil {
		if repo = here; noRepo != nil {
			return nil, noRepo
		}
	}
	err := s.borrow(repo)
	for _, end := range ends {
		if err == nil && end.Commit == "" {
			end.Commit, err = repo.Resolve(end.Ref)
		}
	}
	if err != nil {
		return nil, err
	}
	request.WebURL, request.Progress = webURL(repo), s.Progress
	return review.Explain(repo, s.scratch, request)
}

// isStored reports whether a name has the form REF:FOLDER. git itself reads :/TEXT as a commit.
func isStored(name string) bool {
	ref, _, found := strings.Cut(name, ":")
	return found && ref != "" && !strings.Contains(ref, "{") && !Exists(name)
}

// pinnedOrStored reads and applies a series' folder, or with REF:FOLDER, the series that a commit
// of the current repository has there. The folder is then a path from the repository's root.
func (s *Session) pinnedOrStored(name string) (*line, error) {
	if !isStored(name) {
		return s.pinned(name)
	}
	ref, folder, _ := strings.Cut(name, ":")
	repo, err := s.open(".")
	if err != nil {
		return nil, err
	}
	commit, err := repo.Resolve(ref)
	if err != nil {
		return nil, err
	}
	folder = path.Clean(folder)
	blobs, err := s.scratch.Blobs(commit, []string{folder})
	if err != nil {
		return nil, err
	}
	if blobs[path.Join(folder, pinName)] == "" {
		return nil, fmt.Errorf("%s has no series in %s; give the folder from the repository's root", ref, folder)
	}
	copied, err := os.MkdirTemp("", "series-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(copied) }()
	for file, blob := range blobs {
		if path.Dir(file) != folder {
			continue
		}
		texts, err := s.scratch.Read([]string{blob})
		if err == nil {
			err = os.WriteFile(filepath.Join(copied, path.Base(file)), []byte(texts[blob]), 0o644)
		}
		if err != nil {
			return nil, err
		}
	}
	series, err := Read(copied)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	series.Dir, series.Name, series.pinFile.Path = name, notFileName.Replace(ref)+"-"+path.Base(folder), name+"/"+pinName
	if upstream := series.Pin.Upstream; !remote.MatchString(upstream) && !filepath.IsAbs(upstream) {
		series.Pin.Upstream = filepath.Join(repo.Root(), folder, upstream)
	}
	return s.applySeries(series)
}

var notFileName = strings.NewReplacer("/", "-", "..", "-")
