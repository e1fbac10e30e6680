package main

import (
	"bytes"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binaryPath = "cluster-autoscaler"
	rootsPath  = "etc/ssl/certs/ca-certificates.crt"
	// A number, so that the kubelet can verify runAsNonRoot. It is that of upstream's image.
	user = "65532:65532"
)

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// release is what an image says about itself.
type release struct {
	tag, version, commit, license string
	created                       time.Time
}

// image wraps one binary. As in upstream's image there is a command and no entry point, so a pod
// that gives only args puts the binary first.
func (r release) image(binaryFile string) (v1.Image, error) {
	binary, err := os.ReadFile(binaryFile)
	if err != nil {
		return nil, err
	}
	arch, err := architecture(binary)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", binaryFile, err)
	}
	license, err := os.ReadFile(r.license)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: r.created}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Cmd: []string{"/" + binaryPath}, WorkingDir: "/", User: user, Env: []string{"PATH=/"},
			ExposedPorts: map[string]struct{}{"8085/tcp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":       "Tideline",
				"org.opencontainers.image.description": "A Kubernetes autoscaler for Azure",
				"org.opencontainers.image.licenses":    "Apache-2.0",
				"org.opencontainers.image.version":     r.version,
				"org.opencontainers.image.revision":    r.commit,
				"org.opencontainers.image.created":     r.created.Format(time.RFC3339),
			},
		},
	})
	if err != nil {
		return nil, err
	}
	layer, err := newLayer([]entry{
		{"LICENSE", 0o644, license},
		{binaryPath, 0o755, binary},
		{"etc/", 0o755, nil},
		{"etc/group", 0o644, []byte("root:x:0:\nnonroot:x:65532:\n")},
		{"etc/passwd", 0o644, []byte("root:x:0:0::/:\nnonroot:x:65532:65532::/:\n")},
		{"etc/ssl/", 0o755, nil},
		{"etc/ssl/certs/", 0o755, nil},
		{rootsPath, 0o644, roots()},
		{"tmp/", 0o1777, nil},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(mutate.ConfigMediaType(base, types.OCIConfigJSON), mutate.Addendum{
		Layer: layer, History: v1.History{Created: v1.Time{Time: r.created}, CreatedBy: "make image"},
	})
}

func architecture(binary []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("not a Linux program: %w", err)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("needs shared libraries, which the image lacks: build it with CGO_ENABLED=0")
	}
	arch, known := architectures[file.Machine]
	if !known {
		return "", fmt.Errorf("built for %s, not for amd64 or arm64", file.Machine)
	}
	return arch, nil
}

func newLayer(entries []entry) (v1.Layer, error) {
	var content bytes.Buffer
	if err := writeTar(&content, entries); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// roots returns Mozilla's authorities from a pinned module, as the builder's own differ by machine.
// Those with a constraint are left out, because PEM cannot express it.
func roots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
