// Package render writes results for people: as text, as Markdown or as a web page.
// Text from commits and file names is escaped here, and nowhere else.
package render

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Page collects a document in one of two styles.
type Page struct {
	Markdown bool
	text     strings.Builder
}

func (p *Page) String() string { return strings.TrimLeft(p.text.String(), "\n") }

// code is text that Markdown shows in a fixed font.
type code string

// link is text that Markdown links, if there is a URL.
type link struct{ text, url string }

// Plain makes text safe for a terminal: control characters become visible, and so do those that
// reorder text. Tabs and line breaks stay.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n':
			return r
		case r < ' ':
			return '␀' + r
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

var (
	markup    = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&$!]")
	backticks = regexp.MustCompile("`+")
	// GitHub notifies a mentioned user and links a bare URL, whatever is escaped in them.
	autolinks = strings.NewReplacer("@", "@&#8203;", "://", ":&#8203;//", "www.", "www&#8203;.")
	lineStart = regexp.MustCompile(`^(\d*)([-+.)=]|#+ )`)
)

func fence(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

// sprintf escapes the arguments. The format is ours.
func (p *Page) sprintf(format string, args ...any) string {
	line := func(text string) string { return strings.ReplaceAll(Plain(text), "\n", "␊") }
	prose := func(text string) string {
		if !p.Markdown {
			return line(text)
		}
		return lineStart.ReplaceAllString(autolinks.Replace(markup.ReplaceAllString(line(text), `\$0`)), `$1\$2`)
	}
	span := func(text string) string {
		if text = line(text); !p.Markdown {
			return text
		}
		quote := fence(text, 1)
		if len(quote) > 1 {
			text = " " + text + " "
		}
		return quote + text + quote
	}
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			safe[i] = prose(arg)
		case code:
			safe[i] = span(string(arg))
		case []string:
			const shown = 12
			var spans []string
			for _, item := range arg[:min(len(arg), shown)] {
				spans = append(spans, span(item))
			}
			if len(arg) > shown {
				spans = append(spans, fmt.Sprintf("and %d more", len(arg)-shown))
			}
			safe[i] = strings.Join(spans, ", ")
		case link:
			if safe[i] = prose(arg.text); p.Markdown && arg.url != "" {
				safe[i] = fmt.Sprintf("[%s](<%s>)", safe[i], arg.url)
			}
		default:
			safe[i] = arg
		}
	}
	return fmt.Sprintf(format, safe...)
}

func (p *Page) heading(format string, args ...any) {
	if title := p.sprintf(format, args...); p.Markdown {
		p.text.WriteString("\n### " + title + "\n\n")
	} else {
		p.text.WriteString("\n" + title + "\n")
	}
}

func (p *Page) paragraph(format string, args ...any) {
	p.text.WriteString("\n" + p.sprintf(format, args...) + "\n")
}

func (p *Page) item(depth int, format string, args ...any) {
	bullet := strings.Repeat("    ", depth) + "  "
	if p.Markdown {
		bullet = strings.Repeat("  ", depth) + "- "
	}
	p.text.WriteString(bullet + p.sprintf(format, args...) + "\n")
}

// diff writes a block, which Markdown folds away under its title.
func (p *Page) diff(title, text string) {
	if text = Plain(text); !p.Markdown {
		p.text.WriteString("\n" + text)
		return
	}
	quote := fence(text, 3)
	fmt.Fprintf(&p.text, "\n<details><summary>\n\n%s\n\n</summary>\n\n%sdiff\n%s%s\n\n</details>\n", p.sprintf("%s", title), quote, text, quote)
}

func count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
