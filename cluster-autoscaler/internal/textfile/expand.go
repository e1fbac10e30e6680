package textfile

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Expand replaces each directory among the paths by its YAML and JSON files, in order of name. It passes over
// those that are hidden or empty.
func Expand(paths []string, recursive bool) (files []string, err error) {
	for _, root := range paths {
		if info, err := os.Stat(root); root == Stdin || err != nil || !info.IsDir() {
			files = append(files, root)
			continue
		}
		before := len(files)
		err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			hidden := strings.HasPrefix(path.Base(name), ".")
			switch {
			case err != nil || name == ".":
				return err
			case entry.IsDir() && (hidden || !recursive):
				return fs.SkipDir
			case entry.IsDir() || hidden || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))):
				return nil
			}
			info, err := entry.Info()
			if err == nil && info.Size() > 0 {
				files = append(files, filepath.Join(root, name))
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", root, err)
		} else if len(files) == before {
			return nil, fmt.Errorf("directory %s has no .yaml, .yml or .json file", root)
		}
	}
	return files, nil
}
