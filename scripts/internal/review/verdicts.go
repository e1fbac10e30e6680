package review

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"tideline.internal/scripts/internal/yamlfile"
)

// Verdicts is the reviewer's file of decisions. Entries for changes that are not in the present
// review are kept, so one file can serve many.
type Verdicts struct {
	file    *yamlfile.File
	entries []Verdict
}

// Verdict is an entry of the file.
type Verdict struct {
	PR      string `yaml:"pr" json:"pr"`
	Commit  string `yaml:"commit" json:"commit"`
	Verdict string `yaml:"verdict" json:"verdict"`
	Topic   string `yaml:"topic" json:"topic"`
	Comment string `yaml:"comment" json:"comment"`
}

var (
	hashPrefix = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
	prNumber   = regexp.MustCompile(`^[1-9][0-9]*$`)
)

// ReadVerdicts reads the file. One that does not exist yet is empty.
func ReadVerdicts(path string) (*Verdicts, error) {
	file, err := yamlfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, yamlfile.ErrEmpty) {
		return &Verdicts{file: yamlfile.New(path)}, nil
	}
	if err != nil {
		return nil, err
	}
	v := &Verdicts{file: file}
	return v, v.decode()
}

func (v *Verdicts) decode() error {
	var content struct {
		Changes []Verdict `yaml:"changes"`
	}
	if err := v.file.Decode(&content); err != nil {
		return err
	}
	v.entries = content.Changes
	for i := range v.entries {
		e := &v.entries[i]
		e.Commit, e.Verdict = strings.ToLower(e.Commit), strings.ToLower(strings.TrimSpace(e.Verdict))
		e.PR = strings.TrimPrefix(strings.TrimSpace(e.PR), "#")
		switch {
		case e.Commit == "" && !prNumber.MatchString(e.PR), e.Commit != "" && !hashPrefix.MatchString(e.Commit):
			return fmt.Errorf("%s: change %d needs pr, a number with no #, or commit, at least 7 digits of a hash", v.file.Path, i+1)
		case !slices.Contains([]string{"", "pick", "never", "later"}, e.Verdict):
			return fmt.Errorf("%s: change %d has the verdict %q; want pick, never or later", v.file.Path, i+1, e.Verdict)
		}
	}
	return nil
}

// find prefers the commit, since a fork's numbers may collide with upstream's.
func (v *Verdicts) find(entry Ref) int {
	if i := slices.IndexFunc(v.entries, func(e Verdict) bool { return e.Commit != "" && strings.HasPrefix(entry.Commit, e.Commit) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(v.entries, func(e Verdict) bool { return e.Commit == "" && entry.Label == "#"+e.PR })
}

// Set records a verdict, topic or comment for a change of the report, named by number or hash.
func (v *Verdicts) Set(report *Report, name, key, value string) error {
	matches := slices.DeleteFunc(slices.Clone(report.Changes), func(e *Entry) bool {
		return e.Label != "#"+strings.TrimPrefix(name, "#") && (len(name) < 7 || !strings.HasPrefix(e.Commit, name))
	})
	if len(matches) != 1 {
		return fmt.Errorf("%q names %d changes of this review; give a number or a hash that names one", name, len(matches))
	}
	entry, list := matches[0], yamlfile.Child(v.file.Root(), "changes", yaml.SequenceNode)
	at := v.find(entry.Ref)
	if at < 0 {
		at, list.Content = len(list.Content), append(list.Content, &yaml.Node{Kind: yaml.MappingNode})
		if entry.PR != nil {
			yamlfile.Child(list.Content[at], "pr", yaml.ScalarNode).Value = strconv.Itoa(*entry.PR)
		}
		yamlfile.Set(list.Content[at], "commit", entry.Commit)
	}
	yamlfile.Set(list.Content[at], key, value)
	return v.decode()
}

// Save writes the file, with its comments.
func (v *Verdicts) Save() error { return v.file.Save() }

// All returns the entries, in the order of the file.
func (v *Verdicts) All() []Verdict { return v.entries }

// Of returns the entry for a change, which is empty if there is none.
func (v *Verdicts) Of(change Ref) Verdict {
	if i := v.find(change); i >= 0 {
		return v.entries[i]
	}
	return Verdict{}
}

// Apply copies the verdicts into a report.
func (v *Verdicts) Apply(report *Report) {
	used := map[Verdict]bool{}
	for _, entry := range report.Changes {
		own := v.Of(entry.Ref)
		entry.Verdict, entry.Topic, entry.Comment, used[own] = own.Verdict, own.Topic, own.Comment, true
	}
	report.OtherVerdicts = slices.DeleteFunc(slices.Clone(v.entries), func(e Verdict) bool { return used[e] })
}
