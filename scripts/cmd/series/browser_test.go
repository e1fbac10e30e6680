package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tab is a web page in a headless browser, which can reach no host.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openPage(t *testing.T, file string) tab {
	var program string
	for _, name := range []string{"chromium", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			program = path
		}
	}
	if program == "" {
		require.Empty(t, os.Getenv("TIDELINE_NO_SKIPS"), "neither chromium nor google-chrome is installed, and TIDELINE_NO_SKIPS forbids skipping")
		t.Skip("neither chromium nor google-chrome is installed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("no-proxy-server", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	page := tab{t, ctx}
	page.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate("file://"+file))
	return page
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	require.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

func (p tab) click(selector string) { p.do(chromedp.Click(chromedp.CSS(selector))) }

// enter types into a field. In a list, that chooses the option that starts so.
func (p tab) enter(selector, text string) { p.do(chromedp.SendKeys(chromedp.CSS(selector), text)) }

// visible returns the text of the elements that can be seen, with single spaces.
func (p tab) visible(selector string) []string {
	p.t.Helper()
	texts, err := chromedp.Run(p.ctx, chromedp.Evaluate[[]string](fmt.Sprintf(
		`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText.trim().replace(/\s+/g, " "))`, selector)))
	require.NoError(p.t, err)
	return texts
}

// download clicks, and returns the file that the browser then saves.
func (p tab) download(selector string) string {
	dir, progress := p.t.TempDir(), chromedp.Events(p.ctx, browser.DownloadProgress)
	_, err := chromedp.Call(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir, EventsEnabled: new(true),
	})
	require.NoError(p.t, err)
	p.click(selector)
	for event, err := range progress {
		if require.NoError(p.t, err); event.State == browser.DownloadProgressStateCompleted {
			break
		}
	}
	return filepath.Join(dir, "verdicts.yaml")
}

func TestTheWebPageInABrowser(t *testing.T) {
	t.Parallel()
	const hostile = `</script><img src=x onerror="document.body.remove()">`
	r := newRepo(t)
	r.Commit("main", "Settings (#1)", after(a, 1, lines("setting", 6)+"timeout = 30\n"))
	r.Author = "Other <other@example.com>"
	r.Commit("main", "More (#3)", replace(a, "timeout = 30\n", "timeout = 30\nmore()\n"))
	r.Commit("main", "Both (#4)", after(b, 1, "one()\ntwo()\nthree()\nfour()\n"), after(c, 1, "rest()\n"))
	r.Author = "Test <test@example.com>"
	r.Commit("main", hostile+" (#5)", put("p/"+strings.ReplaceAll(hostile, "/", ""), hostile+"\n"))
	r.Commit("old", "Backport #1 (#2)", after(a, 1, lines("setting", 6)+"timeout = 60\n"))
	r.Commit("old", "Backport #4 (#6)", after(b, 1, "one()\nthree()\nfour(old)\n"))
	dir := t.TempDir()
	file, verdicts := filepath.Join(dir, "review.html"), filepath.Join(dir, "v.yaml")
	write(t, verdicts, "version: 1\nchanges:\n- {pr: 99, verdict: never, comment: of another review}\n- {pr: 4, verdict: later, comment: \"two\\nlines\"}\n")
	reviewOf(t, r, "--html", file, "--verdicts", verdicts)
	page := openPage(t, file)
	shown := func() (labels string) {
		for _, title := range page.visible(".change h3") {
			labels += strings.Fields(title)[0]
		}
		return labels
	}
	reload := func() { page.do(chromedp.Navigate("file://" + file)) }

	assert.Equal(t, []string{"#3 More", "#5 " + hostile, "#4 Both", "#1 Settings"}, page.visible(".change h3"))
	assert.Empty(t, page.visible("img"))
	assert.Equal(t, []string{"#4 #6 in p/b.go", "3 +one() 3 +one()", "4 +two()", "5 +three() 4 +three()", "6 +four() 5 +four(old)", "#4 #6", "3 +rest()"},
		page.visible(".side-by-side tr"))
	page.click("[data-pr='3'] .hunks > summary")
	assert.Equal(t, []string{"10 +more()"}, page.visible("[data-pr='3'] .add, [data-pr='3'] .del"), "a change shows only its own lines")

	for _, filter := range []struct{ field, text, want string }{
		{"status", "missing", "#3#5"}, {"author", "Other", "#3#4"}, {"path", "A.go", "#3#1"}, {"verdict", "later", "#4"}, {"search", "sett", "#1"},
	} {
		reload()
		page.enter("#filters [name="+filter.field+"]", filter.text)
		assert.Equal(t, filter.want, shown(), filter.field)
	}
	reload()
	page.enter("#filters [name=author]", "Other")
	page.enter("#filters [name=path]", "c.go")
	assert.Equal(t, "#4", shown())
	page.click("[value=diff]")
	assert.Equal(t, []string{"p/c.go"}, page.visible(".file code"))
	page.click("#diff [data-path='p/c.go'] .tag")
	assert.Equal(t, "#4", shown(), "a label leads to its change")

	reload()
	page.click("[value=drift]")
	assert.Equal(t, "#1", shown())
	assert.Equal(t, []string{"9 -timeout = 60", "9 +timeout = 30"}, page.visible(".add, .del"))

	const comment = `yes: "quoted" # and \ é`
	page.click("[value=changes]")
	page.enter("[data-pr='5'] [name=verdict]", "pick")
	page.enter("[data-pr='3'] [name=verdict]", "never")
	page.enter("[data-pr='3'] [name=comment]", comment)
	page.enter("#filters [name=status]", "partly")
	exported := page.download("#export")
	var got []string
	for _, entry := range reviewOf(t, r, "--verdicts", exported).Changes {
		got = append(got, entry.Label+"/"+entry.Verdict+"/"+entry.Comment)
	}
	assert.Equal(t, []string{"#3/never/" + comment, "#5/pick/", "#4/later/two\nlines", "#1//"}, got)
	assert.Contains(t, read(t, exported), "of another review")
	assertPicked(t, 0, "--verdicts "+exported+" --onto old --repo "+r.Dir(), "old: #5 picked, written")
}
