package main

import (
	"archive/tar"
	"compress/gzip"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const license = "../../../LICENSE"

// compile stands a tiny program in for the autoscaler, which takes minutes for each architecture.
func compile(t *testing.T, arch string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\n\nfunc main() {}\n"), 0o600))
	command := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", "program", "main.go")
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "program")
}

func buildArgs(out string, more ...string) []string {
	return append([]string{"build", "--out", out, "--tag", "v1.2.3-k8s1.37", "--license", license,
		"--version", "v1.2.3", "--commit", "abc123", "--created", "2026-01-02T03:04:05Z"}, more...)
}

func build(t *testing.T, binaries ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "dist", "image.tar")
	require.NoError(t, run(t.Context(), buildArgs(out, binaries...), io.Discard))
	return out
}

func read(t *testing.T, file string) []byte {
	t.Helper()
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	return content
}

func entriesOf(t *testing.T, r io.Reader) map[string]entry {
	t.Helper()
	entries := map[string]entry{}
	for reader := tar.NewReader(r); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		require.NoError(t, err)
		content, err := io.ReadAll(reader)
		require.NoError(t, err)
		entries[header.Name] = entry{header.Name, header.Mode, content}
	}
}

func checkImage(t *testing.T, image v1.Image, arch, binary string) {
	t.Helper()
	require.NoError(t, validate.Image(image))
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "linux/"+arch, config.Platform().String())
	assert.Equal(t, "65532:65532", config.Config.User)
	assert.Equal(t, []string{"/cluster-autoscaler"}, config.Config.Cmd)
	assert.Empty(t, config.Config.Entrypoint)
	assert.Equal(t, "/", config.Config.WorkingDir)
	assert.Subset(t, config.Config.Labels, map[string]string{
		"org.opencontainers.image.version": "v1.2.3", "org.opencontainers.image.revision": "abc123", "org.opencontainers.image.created": "2026-01-02T03:04:05Z",
	})
	files := entriesOf(t, mutate.Extract(image))
	assert.True(t, string(files["cluster-autoscaler"].content) == string(read(t, binary)), "the image holds another program")
	assert.EqualValues(t, 0o755, files["cluster-autoscaler"].mode)
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"].content))
}

func TestTheArchiveIsALayoutAndLoadsAsDockerReadsIt(t *testing.T) {
	amd64, arm64 := compile(t, "amd64"), compile(t, "arm64")
	archive := build(t, arm64, amd64)

	index, tag, err := open(archive, t.TempDir())
	require.NoError(t, err)
	assert.Equal(t, "v1.2.3-k8s1.37", tag)
	require.NoError(t, validate.Index(index))
	listed, err := index.IndexManifest()
	require.NoError(t, err)
	require.Len(t, listed.Manifests, 2)

	for i, want := range []struct{ arch, binary, tag string }{{"amd64", amd64, tag}, {"arm64", arm64, tag + "-arm64"}} {
		assert.Equal(t, want.arch, listed.Manifests[i].Platform.Architecture)
		image, err := index.Image(listed.Manifests[i].Digest)
		require.NoError(t, err)
		checkImage(t, image, want.arch, want.binary)

		reference, err := name.NewTag("tideline:" + want.tag)
		require.NoError(t, err)
		image, err = tarball.ImageFromPath(archive, &reference)
		require.NoError(t, err)
		checkImage(t, image, want.arch, want.binary)
	}
}

func TestEqualInputGivesEqualBytes(t *testing.T) {
	amd64, arm64 := compile(t, "amd64"), compile(t, "arm64")
	pack := func() []byte {
		out := filepath.Join(t.TempDir(), "program.tar.gz")
		require.NoError(t, run(t.Context(), []string{"archive", out, amd64, license}, io.Discard))
		return read(t, out)
	}
	image, packed := read(t, build(t, amd64, arm64)), pack()

	// A tar keeps whole seconds, so only then would a clock show.
	time.Sleep(1100 * time.Millisecond)
	require.NoError(t, os.Chtimes(amd64, time.Now(), time.Now()))
	require.NoError(t, os.Chmod(amd64, 0o700))
	assert.True(t, string(image) == string(read(t, build(t, arm64, amd64))), "the images differ")
	assert.True(t, string(packed) == string(pack()), "the archives differ")

	content, err := gzip.NewReader(strings.NewReader(string(packed)))
	require.NoError(t, err)
	files := entriesOf(t, content)
	assert.EqualValues(t, 0o755, files["program"].mode)
	assert.Equal(t, entry{"LICENSE", 0o644, read(t, license)}, files["LICENSE"])
}

func TestPush(t *testing.T) {
	binary := compile(t, "amd64")
	archive := build(t, binary)
	backend := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "made-up" && (r.Method != http.MethodGet || r.URL.Path == "/v2/") {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, home := server.Listener.Addr().String(), t.TempDir()
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR"} {
		t.Setenv(variable, home)
	}

	_, err := push(t.Context(), archive, host+"/tideline")
	require.ErrorContains(t, err, "401")

	login := `{"auths": {"` + host + `": {"username": "test", "password": "made-up"}}}`
	require.NoError(t, os.WriteFile(filepath.Join(home, "config.json"), []byte(login), 0o600))
	for target, want := range map[string]string{"/tideline": "/tideline:v1.2.3-k8s1.37", "/team/autoscaler:mine": "/team/autoscaler:mine"} {
		said, err := push(t.Context(), archive, host+target)
		require.NoError(t, err)
		reference, err := name.NewTag(host + want)
		require.NoError(t, err)
		pushed, err := remote.Get(reference)
		require.NoError(t, err)
		assert.Equal(t, "Pushed "+host+want+"@"+pushed.Digest.String(), said)
		image, err := pushed.Image()
		require.NoError(t, err)
		checkImage(t, image, "amd64", binary)
	}
}

func TestBadInputIsNamedAndKeepsTheOldArchive(t *testing.T) {
	binary := compile(t, "amd64")
	archive := build(t, binary)
	before := read(t, archive)
	for message, args := range map[string][]string{
		"LICENSE: not a Linux program": buildArgs(archive, license),
		"a second program for amd64":   buildArgs(archive, binary, binary),
		"absent: no such file":         buildArgs(archive, "absent"),
		"--tag":                        buildArgs(archive, "--tag", "a b", binary),
		"--created":                    buildArgs(archive, "--created", "today", binary),
		"Usage":                        buildArgs(archive),
		`"tideline" must be REGISTRY/`: {"push", archive, "tideline"},
		"with the name in lower case":  {"push", archive, "127.0.0.1:1/Tideline"},
		"LICENSE is not an archive":    {"push", license, "127.0.0.1:1/tideline"},
	} {
		assert.ErrorContains(t, run(t.Context(), args, io.Discard), message)
	}
	assert.True(t, string(before) == string(read(t, archive)), "the archive has changed")
}
