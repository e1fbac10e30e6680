package render

import (
	"io"
	"strings"
	"unicode"
)

func printable(r rune) rune {
	if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
		return ' '
	}
	return r
}

// Printable keeps names and messages from moving the cursor or breaking a table.
func Printable(text string) string { return strings.Map(printable, text) }

// Safe returns a writer that lets no control character through but newlines and tabs. A write must not end within a character.
func Safe(w io.Writer) io.Writer { return safeWriter{w} }

type safeWriter struct{ io.Writer }

func (w safeWriter) Write(text []byte) (int, error) {
	_, err := io.WriteString(w.Writer, strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' {
			return r
		}
		return printable(r)
	}, string(text)))
	return len(text), err
}
