package git

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// Commit is a commit's header and message.
type Commit struct {
	Hash    string
	Tree    string
	Parents []string
	Author  string
	Email   string
	// Date is the author's, in the author's zone.
	Date    time.Time
	Subject string
	Body    string
	// standIn, if set, is a commit whose change counts in place of this one's.
	standIn *Commit
}

// Content returns the commit whose diff against its first parent is this one's change. That is
// the commit itself, unless Narrow or ChangeFrom made it.
func (c Commit) Content() Commit {
	if c.standIn != nil {
		return *c.standIn
	}
	return c
}

// Parent returns the first parent, or "" for a root.
func (c Commit) Parent() string {
	if len(c.Parents) == 0 {
		return ""
	}
	return c.Parents[0]
}

// Log returns the commits that git log lists for the arguments, oldest first.
func (s *Scratch) Log(args ...string) ([]Commit, error) { return s.log("", args...) }

func (s *Scratch) log(input string, args ...string) ([]Commit, error) {
	const fields = 8
	output, err := s.pipe(input, append([]string{"log", "-z", "--format=%H%x00%T%x00%P%x00%an%x00%ae%x00%aI%x00%s%x00%b"}, args...)...)
	var commits []Commit
	for f := range slices.Chunk(strings.Split(output, "\x00"), fields) {
		if len(f) == fields {
			// Old histories hold dates that do not parse. The epoch does for them.
			date, _ := time.Parse(time.RFC3339, f[5])
			commits = append(commits, Commit{
				Hash: f[0], Tree: f[1], Parents: strings.Fields(f[2]), Author: f[3], Email: f[4],
				Date: cmp.Or(date, time.Unix(0, 0).UTC()), Subject: f[6], Body: strings.Trim(f[7], "\r\n"),
			})
		}
	}
	slices.Reverse(commits)
	return commits, err
}

// Steps returns the first-parent line of tip, less what exclude has, oldest first. With paths,
// it keeps at least the steps that touch them.
func (s *Scratch) Steps(exclude, tip string, paths []string) ([]Commit, error) {
	line, err := s.run("rev-list", "--first-parent", "--parents", tip, "^"+exclude)
	if err != nil || line == "" {
		return nil, err
	}
	// With paths, git drops a merge whose first parent is excluded, unless that very commit is named.
	args := []string{"--first-parent", "--full-history", tip}
	if oldest := strings.Fields(line[strings.LastIndexByte(line, '\n')+1:]); len(oldest) > 1 {
		args = append(args, "^"+oldest[1])
	}
	return s.Log(append(args, pathspecs(paths)...)...)
}

// MergedCommits returns, for each step of the first-parent line from exclude to tip, the commits that it merged in.
func (s *Scratch) MergedCommits(exclude, tip string) (map[string][]Commit, error) {
	all, err := s.Log(tip, "^"+exclude, "--")
	unseen := map[string]Commit{}
	for _, commit := range all {
		unseen[commit.Hash] = commit
	}
	var steps []Commit
	for step, found := unseen[tip]; found; step, found = unseen[step.Parent()] {
		steps = append(steps, step)
		delete(unseen, step.Hash)
	}
	merged := map[string][]Commit{}
	for _, step := range slices.Backward(steps) {
		for queue := slices.Clone(step.Parents); len(queue) > 0; queue = queue[1:] {
			if commit, found := unseen[queue[0]]; found {
				delete(unseen, commit.Hash)
				merged[step.Hash], queue = append(merged[step.Hash], commit), append(queue, commit.Parents...)
			}
		}
	}
	return merged, err
}

// Credit gives each merge the author of the last ordinary commit on the branch that it merged, since whoever merges is often a bot.
func (s *Scratch) Credit(commits []Commit) error {
	// merges has, by a commit on a merged branch, the merges whose author is looked for there.
	merges := map[string][]*Commit{}
	for i, commit := range commits {
		if len(commit.Parents) > 1 {
			merges[commit.Parents[1]] = append(merges[commit.Parents[1]], &commits[i])
		}
	}
	for len(merges) > 0 {
		found, err := s.log(strings.Join(slices.Collect(maps.Keys(merges)), "\n")+"\n", "--no-walk", "--stdin")
		if err != nil {
			return err
		}
		deeper := map[string][]*Commit{}
		for _, commit := range found {
			if len(commit.Parents) > 1 {
				deeper[commit.Parent()] = append(deeper[commit.Parent()], merges[commit.Hash]...)
				continue
			}
			for _, merge := range merges[commit.Hash] {
				merge.Author, merge.Email = commit.Author, commit.Email
			}
		}
		merges = deeper
	}
	return nil
}

// Commit reads one commit.
func (s *Scratch) Commit(hash string) (Commit, error) {
	commits, err := s.Log("-1", hash, "--")
	if err != nil {
		return Commit{}, err
	}
	return commits[0], nil
}

// Write stores a commit with the author and message of like. If committer is "", the author
// commits too, so the hash depends on nothing but the arguments.
func (s *Scratch) Write(like Commit, tree, parent, committer string) (Commit, error) {
	plain := strings.NewReplacer("<", "", ">", "", "\n", " ")
	author := fmt.Sprintf("%s <%s> %d %s", plain.Replace(like.Author), plain.Replace(like.Email), max(0, like.Date.Unix()), like.Date.Format("-0700"))
	text := "tree " + tree + "\n"
	like.Tree, like.Parents, like.standIn = tree, nil, nil
	if parent != "" {
		text, like.Parents = text+"parent "+parent+"\n", []string{parent}
	}
	text += fmt.Sprintf("author %s\ncommitter %s\n\n%s\n", author, cmp.Or(committer, author), strings.TrimRight(like.Subject+"\n\n"+like.Body, "\n"))
	hash, err := s.pipe(text, "hash-object", "-t", "commit", "-w", "--literally", "--stdin")
	like.Hash = strings.TrimSpace(hash)
	return like, err
}

// pathspecs turns paths into git's last arguments. Git is slow with many, so a long list is
// widened to its folders; Under narrows the result again.
func pathspecs(paths []string) []string {
	for len(paths) > 300 {
		var folders []string
		for _, p := range paths {
			folders = append(folders, path.Dir(p))
		}
		slices.Sort(folders)
		paths = slices.Compact(folders)
	}
	args := []string{"--"}
	for _, p := range paths {
		if p == "." {
			return args[:1]
		}
		args = append(args, ":(literal)"+p)
	}
	return args
}

// Under returns a test of whether a file is one of the paths or inside one. No paths is all.
func Under(paths []string) func(file string) bool {
	set := map[string]bool{".": len(paths) == 0}
	for _, p := range paths {
		set[p] = true
	}
	return func(file string) bool {
		for ; !set[file]; file = path.Dir(file) {
			if file == "." || file == "/" {
				return false
			}
		}
		return true
	}
}
