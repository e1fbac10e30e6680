// Package scripts_test runs the Makefile's release line targets and the shell scripts on a small
// generated project, against a module proxy made of files.
package scripts_test

import (
	"archive/zip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/gittest"
)

const (
	goMod    = "cluster-autoscaler/go.mod"
	mainFile = "cluster-autoscaler/main.go"
	lineFile = "cluster-autoscaler/internal/options/line.go"
)

func publish(t *testing.T, proxy, module, version, requirements string) {
	dir := filepath.Join(proxy, module, "@v")
	mod := "module " + module + "\n\ngo 1.26.0\n" + requirements
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, version+".mod"), []byte(mod), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, version+".info"), fmt.Appendf(nil, `{"Version":%q}`, version), 0o644))
	var archive strings.Builder
	writer := zip.NewWriter(&archive)
	for name, text := range map[string]string{"go.mod": mod, "v.go": fmt.Sprintf("package %s\n\nconst Version = %q\n", filepath.Base(module), version)} {
		file, err := writer.Create(module + "@" + version + "/" + name)
		require.NoError(t, err)
		_, err = file.Write([]byte(text))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(filepath.Join(dir, version+".zip"), []byte(archive.String()), 0o644))
}

// project is a checkout with the real Makefile and scripts, and a tiny program.
type project struct {
	t   *testing.T
	dir string
	env []string
}

func (p project) sh(wantCode int, script string) string {
	p.t.Helper()
	command := exec.Command("bash", "-euc", script)
	command.Dir, command.Env = p.dir, p.env
	output, _ := command.CombinedOutput()
	require.Equal(p.t, wantCode, command.ProcessState.ExitCode(), "%s\n%s", script, output)
	return string(output)
}

func newProject(t *testing.T) project {
	work := t.TempDir()
	proxy, tool := filepath.Join(work, "proxy"), filepath.Join(work, "series")
	output, err := exec.Command("go", "build", "-o", tool, "./cmd/series").CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, version := range []string{"35.4", "36.3", "37.2", "37.3"} {
		publish(t, proxy, "k8s.io/api", "v0."+version, "")
		publish(t, proxy, "k8s.io/kubernetes", "v1."+version, "require k8s.io/api v0.0.0\nreplace (\n\tk8s.io/api => ./staging/src/k8s.io/api\n)\n")
	}
	for _, version := range []string{"v1.0.0", "v1.1.0"} {
		publish(t, proxy, "example.com/sdk", version, "")
	}

	edits := []gittest.Edit{
		gittest.Put(".gitignore", "/bin\n/dist\n/.cache\n"),
		gittest.Put("mk/series.mk", ".PHONY: series\nseries:\n\t@mkdir -p $(BIN) && ln -sf "+tool+" $(BIN)/series\n"),
		gittest.Put("mk/build.mk", ".PHONY: build test dist\nbuild:\n\t@go -C cluster-autoscaler build -o $(BIN)/program .\n"+
			"test:\n\t@$(BIN)/program\ndist:\n\t@mkdir -p dist && scripts/line-of.sh . >dist/line\n"),
		gittest.Put(lineFile, "package options\n\nconst KubernetesMinor = 37\n"),
		gittest.Put("cluster-autoscaler/internal/options/flag.go", "package options\n\nconst newestUpstreamMinor = 36\n"),
		gittest.Put(goMod, "module example.com/program\n\ngo 1.26.0\n\nrequire (\n\texample.com/sdk v1.0.0\n\tk8s.io/api v0.37.2\n\tk8s.io/kubernetes v1.37.2\n)\n\nreplace k8s.io/api => k8s.io/api v0.37.2\n"),
		gittest.Put(mainFile, "package main\n\nimport (\n\t\"example.com/sdk\"\n\t\"k8s.io/api\"\n\t\"k8s.io/kubernetes\"\n)\n\n"+
			"func main() { println(\"runs\", kubernetes.Version, api.Version, sdk.Version) }\n"),
	}
	for _, path := range []string{"Makefile", "mk/lines.mk", "scripts/line-of.sh", "scripts/repin.sh", "scripts/rebase.sh", "scripts/versions.sh"} {
		text, err := os.ReadFile(filepath.Join("..", path))
		require.NoError(t, err)
		edits = append(edits, gittest.PutMode(path, "100755", string(text)))
	}
	repo := gittest.New(t)
	repo.Commit("main", "Start", edits...)
	p := project{t, repo.Clone(), append(git.Environ(),
		"GOPROXY=file://"+proxy, "GOSUMDB=off", "GOWORK=off", "GOMODCACHE="+filepath.Join(work, "modules"), "MAKEFLAGS=-s", "SERIES=",
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")}
	// Go makes what it downloads read-only.
	t.Cleanup(func() { p.sh(0, `chmod -R u+w "$GOMODCACHE"`) })
	p.sh(0, "go -C cluster-autoscaler mod tidy; git add --all; git commit -m Sums; make series")
	return p
}

// addLine follows the steps in docs/releases.md.
func (p project) addLine(minor, release string) {
	p.sh(0, strings.NewReplacer("MINOR", minor, "RELEASE", release).Replace(`
		bin/series init patches/1.MINOR --base HEAD --regenerate scripts/repin.sh --check 'make build'
		bin/series apply patches/1.MINOR --dir .cache/lines/1.MINOR --no-regenerate
		(
			cd .cache/lines/1.MINOR
			echo 'k8s.io/kubernetes RELEASE' >cluster-autoscaler/line.pins
			printf 'package options\n\nconst KubernetesMinor = MINOR\n' >`+lineFile+`
			git add --all && git commit -m 'Pin Kubernetes 1.MINOR'
		)
		bin/series export patches/1.MINOR --repo .cache/lines/1.MINOR --tip HEAD`))
}

func TestReleaseLines(t *testing.T) {
	p := newProject(t)
	p.addLine("36", "v1.36.3")
	p.addLine("35", "v1.35.4")
	p.sh(0, "make versions; git add --all; git commit -m Lines; rm -rf .cache bin")

	matrix := p.sh(0, "make test-lines")
	for _, want := range []string{"runs v1.35.4 v0.35.4 v1.0.0", "runs v1.36.3 v0.36.3 v1.0.0", "runs v1.37.2 v0.37.2 v1.0.0"} {
		assert.Contains(t, matrix, want)
	}
	assert.Contains(t, p.sh(0, "make dist LINE=1.35; cat dist/line"), "\n1.35\n")
	assert.Contains(t, p.sh(0, "make build test LINE=1.37"), "runs v1.37.2")
	assert.Contains(t, p.sh(2, "make build LINE=1.2"), "want one of: 1.37 1.35 1.36")
	assert.Regexp(t, `\| 1.37 \| v1.37.2 \| 1.36 \| main .*\n\| 1.36 \| v1.36.3 \| 1.36 \| .*\n\| 1.35 \| v1.35.4 \| 1.35 \| .\w{12}. \| 1 \|`, p.sh(0, "cat VERSIONS.md"))

	// A fix reaches both lines, and makes VERSIONS.md stale.
	p.sh(0, `sed -i.old s/runs/fixed/ `+mainFile+`; git commit --all -m 'Fix it (#12)'
		make check-versions
		bin/series pick 12 --onto patches/1.36 --onto patches/1.35`)
	assert.Contains(t, p.sh(0, "make build test LINE=1.35"), "fixed v1.35.4")
	assert.Contains(t, p.sh(2, "make check-versions"), "VERSIONS.md is stale")

	// Dependencies change on main, Kubernetes among them, and nothing conflicts.
	p.sh(0, `sed -i.old 's/37\.2/37.3/; s/v1\.0\.0/v1.1.0/' `+goMod+`; go -C cluster-autoscaler mod tidy; git commit --all -m Update`)
	assert.Contains(t, p.sh(0, "scripts/rebase.sh main; make check-versions; cat dist/rebase.md"), "upstream has it as #12")
	assert.Contains(t, p.sh(0, "make verify-lines; make build test LINE=1.36"), "fixed v1.36.3 v0.36.3 v1.1.0")
	p.sh(0, `for line in 1.35 1.36; do
			export GIT_INDEX_FILE=$PWD/.cache/index
			git read-tree main && git apply --cached dist/diffs/$line.diff
			rebuilt=$(git write-tree)
			unset GIT_INDEX_FILE
			bin/series apply patches/$line -o json | grep "\"tree\": \"$rebuilt\""
		done`)

	p.sh(0, `sed -i.old s/37/38/ `+lineFile+`; git commit -m 'Move on' `+lineFile)
	assert.Equal(t, 2, strings.Count(p.sh(1, "scripts/rebase.sh main"), "Stopped."), "each line gets its turn")
	assert.Contains(t, p.sh(2, "scripts/rebase.sh nonsense"), "unknown commit")
}
