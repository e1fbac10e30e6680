package main

import (
	"context"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// push uploads an archive, under its own tag unless the target has one. It signs in with what
// `docker login` has stored.
func push(ctx context.Context, archive, target string) (string, error) {
	dir, err := os.MkdirTemp("", "tideline-image-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	index, tag, err := open(archive, dir)
	if err != nil {
		return "", fmt.Errorf("%s is not an archive from `make image`: %w", archive, err)
	}
	// With no default registry, a slip does not publish the image on a public one.
	reference, err := name.NewTag(target, name.WithDefaultTag(tag), name.WithDefaultRegistry(""))
	if err != nil || reference.RegistryStr() == "" {
		return "", fmt.Errorf("%q must be REGISTRY/NAME or REGISTRY/NAME:TAG, with the name in lower case", target)
	}
	if err := remote.WriteIndex(reference, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("push %s: %w", reference.Name(), err)
	}
	digest, err := index.Digest()
	return fmt.Sprintf("Pushed %s@%s", reference.Name(), digest), err
}

// open unpacks an archive into dir, which the index then reads from.
func open(archive, dir string) (index v1.ImageIndex, tag string, err error) {
	if err := unpack(archive, dir); err != nil {
		return nil, "", err
	}
	top, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, "", err
	}
	listed, err := top.IndexManifest()
	if err != nil {
		return nil, "", err
	}
	if len(listed.Manifests) != 1 {
		return nil, "", fmt.Errorf("it lists %d images", len(listed.Manifests))
	}
	index, err = top.ImageIndex(listed.Manifests[0].Digest)
	return index, listed.Manifests[0].Annotations[tagAnnotation], err
}
