package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/prerequisite"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestPackaging(t *testing.T) {
	_, run := suite(t, sandbox.Config{})
	run("the image's binary scales the cluster as the image's user", imageScales)
	run("the binary that a fresh clone installs scales the cluster", installedBinaryScales)
}

// tool runs a program without the settings that a calling make hands down.
func (r *rig) tool(name string, args ...string) string {
	r.t.Helper()
	command := exec.CommandContext(r.ctx, name, args...)
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "VERSION", "DESTDIR", "PREFIX", "GIT_DIR", "GIT_INDEX_FILE"}, name)
	})
	output, err := command.CombinedOutput()
	require.NoError(r.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

// untar unpacks a tar into a new folder that any user may enter.
func (r *rig) untar(archive io.Reader) string {
	dir := r.t.TempDir()
	r.must(os.Chmod(dir, 0o755))
	for reader := tar.NewReader(archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		r.must(err)
		path, mode := filepath.Join(dir, header.Name), header.FileInfo().Mode()
		if mode.IsDir() {
			r.must(os.Mkdir(path, mode))
		} else {
			content, err := io.ReadAll(reader)
			r.must(err)
			// A fork while the file is open for writing would make it "busy" to run.
			syscall.ForkLock.RLock()
			err = os.WriteFile(path, content, mode)
			syscall.ForkLock.RUnlock()
			r.must(err)
		}
		r.must(os.Chmod(path, mode))
	}
}

func (r *rig) contentOf(path ...string) []byte {
	r.t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	r.must(err)
	return content
}

func imageScales(r *rig) {
	prerequisite.Require(r.t, runtime.GOOS == "linux", "the image's binary runs only on Linux")
	dist := r.t.TempDir()
	r.tool("make", "-C", checkoutDir, "image", "ARCH="+runtime.GOARCH, "DIST="+dist)
	layout := r.untar(bytes.NewReader(r.contentOf(dist, "image.tar")))
	var manifests []struct {
		Config string
		Layers []string
	}
	r.must(json.Unmarshal(r.contentOf(layout, "manifest.json"), &manifests))
	var image struct {
		Config struct {
			User, WorkingDir string
			Cmd              []string
		}
	}
	r.must(json.Unmarshal(r.contentOf(layout, manifests[0].Config), &image))
	require.Equal(r.t, "65532:65532", image.Config.User)
	require.Len(r.t, manifests[0].Layers, 1)
	layer, err := gzip.NewReader(bytes.NewReader(r.contentOf(layout, manifests[0].Layers[0])))
	r.must(err)
	root := r.untar(layer)

	config := sandbox.AutoscalerConfig{
		Binary: filepath.Join(root, image.Config.Cmd[0]), Dir: root,
		Args: []string{r.addSet(armsim.ScaleSet{Name: "web"})}, Account: r.account("image", sandbox.ExamplesRBAC()),
	}
	if os.Geteuid() != 0 {
		r.startWith(config)
	} else {
		// As in a container, it sees only the image and the two files that are mounted into it.
		mount := func(source, target string) string {
			r.must(errors.Join(os.WriteFile(root+target, r.contentOf(source), 0o600), os.Chown(root+target, 65532, 65532)))
			return target
		}
		kubeconfig, err := r.KubeconfigFor(r.ctx, config.Account)
		r.must(err)
		config.Kubeconfig = mount(kubeconfig, "/kubeconfig")
		for _, variable := range r.AzureEnv() {
			if roots, ok := strings.CutPrefix(variable, "SSL_CERT_FILE="); ok {
				config.Env = []string{"SSL_CERT_FILE=" + mount(roots, "/azure.crt")}
			}
		}
		config.Binary, config.Dir = image.Config.Cmd[0], image.Config.WorkingDir
		config.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: 65532, Gid: 65532}}
		r.startWith(config)
	}
	r.growAndShrink("packed")
}

func installedBinaryScales(r *rig) {
	_, noGit := os.Stat(checkoutDir + "/.git")
	prerequisite.Require(r.t, noGit == nil, "this tree is not a git checkout")
	clone, prefix := filepath.Join(r.t.TempDir(), "clone"), filepath.Join(r.t.TempDir(), "my tools")
	r.tool("git", "clone", "--quiet", checkoutDir, clone)
	commit := r.tool("git", "-C", clone, "rev-parse", "HEAD")
	r.tool("make", "-C", clone, "install", "PREFIX="+prefix)
	r.must(os.RemoveAll(clone))

	binary := filepath.Join(prefix, "bin", "cluster-autoscaler")
	assert.Contains(r.t, r.tool(binary, "version"), "commit "+commit)
	assert.Contains(r.t, r.tool(filepath.Join(prefix, "bin", "series"), "help"), "rebase")
	r.startWith(sandbox.AutoscalerConfig{Binary: binary, Dir: r.t.TempDir(), Args: []string{r.addSet(armsim.ScaleSet{Name: "web"})}})
	r.growAndShrink("installed")
}
