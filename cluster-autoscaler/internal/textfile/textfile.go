// Package textfile reads text files as people really save them: UTF-8, or whatever their byte order
// mark says. Line endings stay, since YAML, JSON and PEM all take CRLF.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Name is what messages call the file.
func Name(path string) string {
	if path == Stdin {
		return "standard input"
	}
	return path
}

// Read returns a file as UTF-8. A file of more than limit bytes is refused. Errors name the file.
func Read(path string, limit int64) (_ []byte, err error) {
	file := os.Stdin
	if path != Stdin {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}

	tooLarge := fmt.Errorf("%s is larger than the limit of %d MiB", Name(path), limit>>20)
	var text bytes.Buffer
	if info, err := file.Stat(); err == nil {
		if info.Size() > limit {
			return nil, tooLarge
		}
		text.Grow(int(info.Size()) + bytes.MinRead)
	}
	// A pipe has no size, so the read is bounded as well.
	bounded := &io.LimitedReader{R: file, N: limit + 1}
	_, err = text.ReadFrom(transform.NewReader(bounded, unicode.BOMOverride(transform.Nop)))
	if bounded.N == 0 {
		return nil, tooLarge
	}
	return text.Bytes(), err
}

// Clean is Read for text that is already in memory.
func Clean(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}
