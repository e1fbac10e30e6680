package series

import (
	"encoding/hex"
	"errors"
	"fmt"
	"mime"
	"net/mail"
	"regexp"
	"strings"
	"time"

	"tideline.internal/scripts/internal/git"
)

// Patch is a commit as a mail that git am accepts. Only the commit's author and message are set.
type Patch struct {
	git.Commit
	Diff string
	// File is the path that it was read from.
	File string
	// text is what it was parsed from.
	text string
}

// quotedHeader marks a message in which lines that git am would misread got a ">" in front.
const quotedHeader = "X-Series-Quoted"

var (
	misleadingLine = regexp.MustCompile(`(?m)^(>*(?:---|diff -|Index: |From[ :]|Subject:|Date:))`)
	quotedLine     = regexp.MustCompile(`(?m)^>(>*(?:---|diff -|Index: |From[ :]|Subject:|Date:))`)
	mailboxLine    = regexp.MustCompile(`(?m)^From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001\n`)
	subjectPrefix  = regexp.MustCompile(`^\[[^\]]*PATCH[^\]]*\] ?`)
	messageEnd     = regexp.MustCompile(`(?m)^(---[ \t]*$|diff --git )`)
	diffStart      = regexp.MustCompile(`(?m)^diff --git `)
	signature      = regexp.MustCompile(`^\n-- \n\d[^\n]*\n*$`)
)

// format writes no hash, count or git version, so the text changes only when the patch does.
func (p Patch) format() string {
	author := p.Author
	if strings.ContainsAny(author, `"\(),:;@[]`) {
		author = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(author) + `"`
	}
	subject := p.Subject
	if strings.Contains(subject, "=?") || strings.ContainsRune(subject, '\r') {
		subject = "=?UTF-8?q?" + regexp.MustCompile("..").ReplaceAllString(strings.ToUpper(hex.EncodeToString([]byte(subject))), "=$0") + "?="
	}
	head := fmt.Sprintf("From %040d Mon Sep 17 00:00:00 2001\nFrom: %s <%s>\nDate: %s\nSubject: [PATCH] %s\nContent-Type: text/plain; charset=UTF-8\n",
		0, author, p.Email, p.Date.Format(time.RFC1123Z), subject)
	body := misleadingLine.ReplaceAllString(p.Body, ">$1")
	if body != p.Body {
		head += quotedHeader + ": yes\n"
	}
	if body != "" {
		body += "\n"
	}
	if strings.Contains(body, "\r") || strings.Contains(p.Diff, "\r") {
		// git am, and many editors, would drop a bare CR.
		head += "Content-Transfer-Encoding: quoted-printable\n"
		quote := strings.NewReplacer("=", "=3D", "\r", "=0D").Replace
		body, p.Diff = quote(body), quote(p.Diff)
	}
	return head + "\n" + body + "---\n" + p.Diff
}

// parsePatch reads what format and git format-patch write. A diff may have millions of lines, so
// it is not copied, and no regular expression runs over it.
func parsePatch(text string) (Patch, error) {
	if strings.Count(text, " Mon Sep 17 00:00:00 2001\n") > 1 && len(mailboxLine.FindAllStringIndex(text, 2)) > 1 {
		return Patch{}, errors.New("it holds more than one commit; give each a file of its own")
	}
	p := Patch{text: text}
	if text = strings.TrimLeft(text, "\n"); strings.HasPrefix(text, "From ") {
		_, text, _ = strings.Cut(text, "\n")
	}
	head, body, _ := strings.Cut(text, "\n\n")
	message, err := mail.ReadMessage(strings.NewReader(head + "\n\n"))
	if err != nil || message.Header.Get("From") == "" {
		return Patch{}, errors.New("want From, Date and Subject headers, as git format-patch writes them")
	}
	if p.Date, err = message.Header.Date(); err != nil {
		return Patch{}, fmt.Errorf("its Date header: %w", err)
	}
	// Git allows names and addresses that mail does not, so net/mail cannot parse them.
	name, address, found := strings.Cut(message.Header.Get("From"), "<")
	if !found {
		address = name
	}
	if name = strings.TrimSpace(name); len(name) > 1 && name[0] == '"' && name[len(name)-1] == '"' {
		name = strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(name[1 : len(name)-1])
	}
	p.Author, p.Email = decodeWords(name), strings.TrimSuffix(address, ">")
	p.Subject = decodeWords(subjectPrefix.ReplaceAllString(message.Header.Get("Subject"), ""))

	switch encoding := strings.ToLower(message.Header.Get("Content-Transfer-Encoding")); encoding {
	case "", "7bit", "8bit":
	case "quoted-printable":
		body = unquotePrintable(body)
	default:
		return Patch{}, fmt.Errorf("its encoding, %s, is not supported", encoding)
	}
	start := diffStart.FindStringIndex(body)
	if start == nil {
		return Patch{}, errors.New("it has no line that starts with `diff --git`")
	}
	p.Diff = body[start[0]:]
	if end := strings.LastIndex(p.Diff, "\n-- \n"); end >= 0 && signature.MatchString(p.Diff[end:]) {
		p.Diff = p.Diff[:end+1]
	}
	if last := p.Diff[strings.LastIndexByte(p.Diff, '\n')+1:]; strings.HasPrefix(last, "+") {
		return Patch{}, errors.New("its last line has no line break, so it may have been cut short")
	} else if last != "" {
		p.Diff += "\n"
	}
	if p.Body = strings.Trim(body[:messageEnd.FindStringIndex(body)[0]], "\n"); message.Header.Get(quotedHeader) != "" {
		p.Body = quotedLine.ReplaceAllString(p.Body, "$1")
	}
	return p, checkHunks(p.Diff)
}

// unquotePrintable stands in for the library's reader, which would drop the spaces at the end of a line that a diff needs.
func unquotePrintable(text string) string {
	codes := []string{"=\n", ""}
	for code := range 256 {
		char := string([]byte{byte(code)})
		codes = append(codes, fmt.Sprintf("=%02X", code), char, fmt.Sprintf("=%02x", code), char)
	}
	return strings.NewReplacer(codes...).Replace(text)
}

func decodeWords(header string) string {
	if decoded, err := new(mime.WordDecoder).DecodeHeader(header); err == nil {
		return decoded
	}
	return header
}

var hunkHeader = regexp.MustCompile(`^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@`)

// checkHunks catches a line that was added to a hunk by hand without a new count. git apply
// would silently leave out the hunk's last lines.
func checkHunks(diff string) error {
	var old, now int
	inHunks := false
	for line := range strings.Lines(diff) {
		switch {
		case old > 0 || now > 0:
			if line[0] != '+' && line[0] != '\\' {
				old--
			}
			if line[0] != '-' && line[0] != '\\' {
				now--
			}
		case hunkHeader.MatchString(line):
			counts := hunkHeader.FindStringSubmatch(line)
			old, now, inHunks = 1, 1, true
			_, _ = fmt.Sscan(counts[1], &old)
			_, _ = fmt.Sscan(counts[2], &now)
		case strings.HasPrefix(line, "diff --git "):
			inHunks = false
		case inHunks && (line[0] == '+' || line[0] == '-') && strings.TrimSpace(line) != "--":
			return fmt.Errorf("the line %q is beyond the length in its hunk's header", strings.TrimSpace(line))
		}
	}
	return nil
}
