package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"tideline.internal/scripts/internal/files"
	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/render"
	"tideline.internal/scripts/internal/review"
)

func defineReview(flags *pflag.FlagSet) work {
	paths := pathsFlag(flags, "path", "a `PATH` from the repository's root; may be repeated (default: all)")
	withDiff := flags.Bool("diff", false, "add the whole annotated diff to text and Markdown")
	html := flags.String("html", "", "also write the review as a web page to `FILE`")
	url := flags.String("url", "", "the project's `URL`, for links (default: origin's, if that is on GitHub)")
	verdictsFile := flags.String("verdicts", "", "the `FILE` that keeps your verdicts and topics")
	edits := []edit{
		{"verdict", flags.StringArray("verdict", nil, "record a verdict, as `CHANGE,...=pick|never|later`")},
		{"topic", flags.StringArray("topic", nil, "record a topic, as `CHANGE,...=TEXT`")},
		{"comment", flags.StringArray("comment", nil, "record a comment, as `CHANGE,...=TEXT`")},
	}
	exitCode := flags.Bool("exit-code", false, "exit with 1 if the versions differ")
	return func(call *invocation) (*result, error) {
		report, err := explain(call, *paths, *url)
		if err != nil {
			return nil, err
		}
		if err := keepVerdicts(report, *verdictsFile, edits); err != nil {
			return nil, err
		}
		r := &result{data: report, describe: func(p *render.Page) { p.Review(report, *withDiff) }, attention: *exitCode && len(report.Diff) > 0}
		if *html == "" && call.format != "html" {
			return r, nil
		}
		page, err := render.HTML(report)
		if call.format == "html" {
			r.raw = page
		}
		if err == nil && *html != "" {
			err = files.Write(*html, page)
		}
		return r, err
	}
}

var (
	githubRemote = regexp.MustCompile(`^(?:https://|ssh://git@|git@)github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$`)
	webURL       = regexp.MustCompile(`^https?://[\w.:~/%-]+$`)
)

func explain(call *invocation, paths []string, url string) (*review.Report, error) {
	if url != "" && !webURL.MatchString(url) {
		return nil, errors.New("--url: want a plain web address, such as https://example.com/owner/project")
	}
	request := review.Request{From: review.End{Ref: call.args[0]}, To: review.End{Ref: call.args[1]}, Paths: paths}
	return call.session.Review(request, func(repo *git.Repo) string {
		if match := githubRemote.FindStringSubmatch(repo.OriginURL()); match != nil && url == "" {
			return "https://github.com/" + match[1]
		}
		return strings.TrimRight(url, "/")
	})
}

// edit is the uses of a flag that sets one key of the verdicts file.
type edit struct {
	key  string
	uses *[]string
}

func keepVerdicts(report *review.Report, file string, edits []edit) (err error) {
	var verdicts *review.Verdicts
	if file != "" {
		if verdicts, err = review.ReadVerdicts(file); err != nil {
			return err
		}
	}
	edited := false
	for _, e := range edits {
		for _, use := range *e.uses {
			names, value, found := strings.Cut(use, "=")
			if !found || file == "" {
				return fmt.Errorf("--%s %s: want CHANGE=VALUE, and a file in --verdicts", e.key, use)
			}
			for name := range strings.SplitSeq(names, ",") {
				if err := verdicts.Set(report, strings.TrimSpace(name), e.key, value); err != nil {
					return fmt.Errorf("--%s %s: %w", e.key, use, err)
				}
			}
			edited = true
		}
	}
	if file != "" {
		verdicts.Apply(report)
	}
	if edited {
		return verdicts.Save()
	}
	return nil
}
