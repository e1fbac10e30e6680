package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// entry is a file of a tar, or a folder if its name ends in a slash.
type entry struct {
	name    string
	mode    int64
	content []byte
}

// writeTar takes no owner or time from the machine, so equal entries give equal bytes.
func writeTar(w io.Writer, entries []entry) error {
	writer := tar.NewWriter(w)
	for _, e := range entries {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: e.name, Mode: e.mode, Size: int64(len(e.content)), ModTime: time.Unix(0, 0)}
		if strings.HasSuffix(e.name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		if _, err := writer.Write(e.content); err != nil {
			return err
		}
	}
	return writer.Close()
}

func readTree(dir string) (entries []entry, err error) {
	tree := os.DirFS(dir)
	err = fs.WalkDir(tree, ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if found.IsDir() {
			entries = append(entries, entry{name + "/", 0o755, nil})
			return nil
		}
		content, err := fs.ReadFile(tree, name)
		entries = append(entries, entry{name, 0o644, content})
		return err
	})
	return entries, err
}

// writeArchive writes the files, without their folders, as a compressed tar.
func writeArchive(out string, files []string) error {
	var entries []entry
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		mode := int64(0o644)
		if info, err := os.Stat(file); err == nil && info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		entries = append(entries, entry{filepath.Base(file), mode, content})
	}
	return replaceFile(out, func(w io.Writer) error {
		compressor := gzip.NewWriter(w)
		return errors.Join(writeTar(compressor, entries), compressor.Close())
	})
}

// replaceFile leaves the old file in place unless the new one is whole.
func replaceFile(out string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(out), 0o755); err != nil {
		return err
	}
	partial, err := os.Create(out + ".partial")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	if err := errors.Join(write(partial), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), out)
}

// unpack writes the regular files of a tar below dir.
func unpack(archive, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for reader := tar.NewReader(file); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		content, err := io.ReadAll(reader)
		if err = errors.Join(err, root.MkdirAll(path.Dir(header.Name), 0o755), root.WriteFile(header.Name, content, 0o644)); err != nil {
			return err
		}
	}
}
