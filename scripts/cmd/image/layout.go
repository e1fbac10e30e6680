package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	// localName is what `docker load` calls the image.
	localName     = "tideline"
	tagAnnotation = "org.opencontainers.image.ref.name"
)

// write saves an OCI layout whose one entry is an index of the images, and returns that index's
// digest. manifest.json lists the same blobs for a Docker that does not read layouts.
func (r release) write(out string, binaries []string) (digest v1.Hash, err error) {
	if _, err := name.NewTag(localName + ":" + r.tag); err != nil {
		return digest, fmt.Errorf("--tag: %w", err)
	}
	images := map[string]v1.Image{}
	for _, binary := range binaries {
		image, err := r.image(binary)
		if err != nil {
			return digest, err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return digest, err
		}
		if images[config.Architecture] != nil {
			return digest, fmt.Errorf("%s is a second program for %s", binary, config.Architecture)
		}
		images[config.Architecture] = image
	}

	var index v1.ImageIndex = empty.Index
	var forDocker tarball.Manifest
	for i, arch := range slices.Sorted(maps.Keys(images)) {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: images[arch], Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
		// There a tag names one image, so each further architecture gets its own.
		tag := localName + ":" + r.tag
		if i > 0 {
			tag += "-" + arch
		}
		described, err := describeForDocker(images[arch], tag)
		if err != nil {
			return digest, err
		}
		forDocker = append(forDocker, described)
	}
	if err := r.save(out, index, forDocker); err != nil {
		return digest, err
	}
	return index.Digest()
}

func describeForDocker(image v1.Image, tag string) (tarball.Descriptor, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return tarball.Descriptor{}, err
	}
	const blobs = "blobs/sha256/"
	described := tarball.Descriptor{Config: blobs + manifest.Config.Digest.Hex, RepoTags: []string{tag}}
	for _, layer := range manifest.Layers {
		described.Layers = append(described.Layers, blobs+layer.Digest.Hex)
	}
	return described, nil
}

func (r release) save(out string, index v1.ImageIndex, forDocker tarball.Manifest) error {
	dir, err := os.MkdirTemp("", "tideline-image-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	names := map[string]string{tagAnnotation: r.tag, "io.containerd.image.name": "docker.io/library/" + localName + ":" + r.tag}
	manifest, err := json.Marshal(forDocker)
	if err = errors.Join(err, folder.AppendIndex(index, layout.WithAnnotations(names)), folder.WriteFile("manifest.json", manifest, 0o644)); err != nil {
		return err
	}
	entries, err := readTree(dir)
	if err != nil {
		return err
	}
	return replaceFile(out, func(w io.Writer) error { return writeTar(w, entries) })
}
