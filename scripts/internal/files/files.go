// Package files reads text as editors save it, and writes files whole or not at all.
package files

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText returns a file as UTF-8 with no byte order mark. If its first line ends in CRLF or
// CR, an editor is taken to have converted them all, and they become LF again; other CRs are content.
func ReadText(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	var decoded strings.Builder
	decoded.Grow(int(min(info.Size(), limit)))
	limited := &io.LimitedReader{R: file, N: limit + 1}
	if _, err := io.Copy(&decoded, transform.NewReader(limited, unicode.BOMOverride(transform.Nop))); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if limited.N == 0 {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	text := decoded.String()
	if end := strings.IndexAny(text, "\r\n"); end >= 0 && text[end] == '\r' {
		ending := "\r\n"
		if !strings.HasPrefix(text[end:], ending) {
			ending = "\r"
		}
		text = strings.ReplaceAll(text, ending, "\n")
	}
	return text, nil
}

// Write replaces a file in one step. A file that has the content already is left alone.
func Write[Text string | []byte](path string, content Text) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := os.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		if mode = info.Mode(); !mode.IsRegular() {
			return os.WriteFile(path, []byte(content), mode)
		}
		if old, err := os.ReadFile(path); err == nil && string(old) == string(content) {
			return nil
		}
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".writing-")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	// A conversion would copy the content, which may be large.
	switch content := any(content).(type) {
	case string:
		_, err = temp.WriteString(content)
	case []byte:
		_, err = temp.Write(content)
	}
	if err = errors.Join(err, temp.Chmod(mode), temp.Close()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return os.Rename(temp.Name(), path)
}
