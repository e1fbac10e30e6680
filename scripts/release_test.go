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

func publish(t *testing.T, proxy, module, version, requirements string, imports ...string) {
	dir := filepath.Join(proxy, module, "@v")
	mod := "module " + module + "\n\ngo 1.26.0\n" + requirements
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, version+".mod"), []byte(mod), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, version+".info"), fmt.Appendf(nil, `{"Version":%q}`, version), 0o644))
	source := "package " + filepath.Base(module) + "\n"
	for _, imported := range imports {
		source += fmt.Sprintf("import _ %q\n", imported)
	}
	var archive strings.Builder
	writer := zip.NewWriter(&archive)
	for name, text := range map[string]string{"go.mod": mod, "v.go": source + fmt.Sprintf("const Version = %q\n", version)} {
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
	for _, version := range []string{"34.4", "35.4", "36.3", "37.2", "37.3"} {
		publish(t, proxy, "k8s.io/api", "v0."+version, "")
		publish(t, proxy, "k8s.io/runtime", "v0."+version, "")
		publish(t, proxy, "k8s.io/kubernetes", "v1."+version, "require (\n\tk8s.io/api v0.0.0\n\tgolang.org/x/net v0.1.0\n\texample.com/cel v1.0.0\n)\n"+
			"replace (\n\tk8s.io/api => ./staging/src/k8s.io/api\n\tk8s.io/runtime => ./staging/src/k8s.io/runtime\n\tk8s.io/unpublished => ./staging/src/k8s.io/unpublished\n)\n",
			"golang.org/x/net", "example.com/cel")
	}
	for _, version := range []string{"v1.0.0", "v1.1.0"} {
		publish(t, proxy, "example.com/sdk", version, "")
		publish(t, proxy, "example.com/cel", version, "")
	}
	for _, version := range []string{"v0.1.0", "v0.2.0"} {
		publish(t, proxy, "golang.org/x/net", version, "")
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
	t.Parallel()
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

func TestABumpOnMainReachesEveryLine(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.addLine("36", "v1.36.3")
	p.addLine("35", "v1.35.4")
	p.addLine("34", "v1.34.4")
	p.sh(0, `make versions; mkdir docs; touch docs/page.md; git add --all; git commit -m Lines; make check-lines`)

	// Only Kubernetes imports the two modules that are raised, and main starts to use another of its staging modules.
	p.sh(0, `cd cluster-autoscaler
		printf 'package main\n\nimport _ "k8s.io/runtime"\n' >more.go
		go mod edit -require=k8s.io/runtime@v0.37.2 -require=golang.org/x/net@v0.2.0 -require=example.com/cel@v1.1.0
		go mod tidy; grep 'x/net v0.2.0 // indirect' go.mod; git add --all; git commit -m 'Raise modules (#3)'`)
	behind := p.sh(2, "make check-lines")
	assert.Equal(t, 3, strings.Count(behind, "lacks #3 Raise modules"), behind)
	assert.Equal(t, 3, strings.Count(behind, "has golang.org/x/net v0.1.0, not v0.2.0"), behind)

	p.sh(0, "scripts/rebase.sh main; git add --all; git commit -m Rebase; make check-lines")
	for _, line := range []string{"34.4", "35.4", "36.3"} {
		built := p.sh(0, "make build LINE=1."+line[:2]+"; go version -m bin/program")
		assert.Regexp(t, `golang.org/x/net\s+v0.2.0`, built)
		assert.Regexp(t, `=>\s+k8s.io/runtime\s+v0.`+line, built)
	}

	hold := func(row string) string {
		return `cd .cache/lines/1.34
			printf 'k8s.io/kubernetes v1.34.4\r\n%s\r\n' '` + row + `' >cluster-autoscaler/line.pins; git commit --all -m Hold
			cd -; bin/series export patches/1.34 --repo .cache/lines/1.34 --tip HEAD; make check-lines`
	}
	assert.Contains(t, p.sh(2, hold("example.com/cel v1.0.0")), "has example.com/cel v1.0.0, not v1.1.0")
	assert.Contains(t, p.sh(0, hold("example.com/cel v1.0.0 #Its API has changed")), "holds example.com/cel: Its API has changed")
	assert.Contains(t, p.sh(2, hold("golang.org/x/net v0.1.0 # It is easier")), "no line may hold golang.org/x/net")
}
