// Package textfile reads text files as people really save them.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the file as clean text; see Clean. A file of more than limit bytes is refused.
// Errors name the file.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	tooLarge := fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	var raw bytes.Buffer
	if info, err := file.Stat(); err == nil {
		if info.Size() > limit {
			return nil, tooLarge
		}
		raw.Grow(int(info.Size()) + bytes.MinRead)
	}
	// A pipe has no size, so the read is bounded as well.
	if _, err := raw.ReadFrom(io.LimitReader(file, limit+1)); err != nil {
		return nil, err
	}
	if int64(raw.Len()) > limit {
		return nil, tooLarge
	}
	text, err := Clean(raw.Bytes())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Clean turns UTF-8 or UTF-16, with or without a byte order mark and with any line ending,
// into UTF-8 with LF line endings.
func Clean(raw []byte) ([]byte, error) {
	text := raw
	if wide := utf16Of(raw); wide != nil {
		var err error
		if text, _, err = transform.Bytes(wide.NewDecoder(), raw); err != nil {
			return nil, fmt.Errorf("decode UTF-16: %w", err)
		}
	}
	text = bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text, nil
}

// utf16Of recognises UTF-16 by its mark, or else by the zero half of an ASCII first character.
func utf16Of(raw []byte) encoding.Encoding {
	switch {
	case len(raw) < 2:
		return nil
	case raw[0] == 0xff && raw[1] == 0xfe, raw[0] != 0 && raw[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case raw[0] == 0xfe && raw[1] == 0xff, raw[0] == 0 && raw[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}
