package options

import (
	"fmt"
	"io"
	"strings"
)

const helpWidth = 100

// WriteHelp writes the flags, grouped by topic. Ignored flags are only named.
func WriteHelp(w io.Writer) {
	var help strings.Builder
	for _, topic := range table(&Options{}, &unparsed{}) {
		fmt.Fprintf(&help, "%s:\n", topic.title)
		var names []string
		for _, row := range topic.flags {
			if row.effect == effectIgnored {
				names = append(names, "--"+row.name)
				continue
			}
			fmt.Fprintf(&help, "  --%s %s", row.name, row.kind())
			if initial := row.text(); initial != "" {
				fmt.Fprintf(&help, " (default %s)", initial)
			}
			help.WriteString("\n" + wrap(strings.Fields(row.help), "        "))
		}
		help.WriteString(wrap(names, "  ") + "\n")
	}
	help.WriteString("A bool takes its value only with an equals sign: --scale-down-enabled=false.\n")
	// Help goes to a terminal or a pipe, where a failed write has nobody to be reported to.
	_, _ = io.WriteString(w, help.String())
}

func wrap(words []string, indent string) string {
	var text strings.Builder
	for len(words) > 0 {
		line := indent + words[0]
		for words = words[1:]; len(words) > 0 && len(line)+1+len(words[0]) <= helpWidth; words = words[1:] {
			line += " " + words[0]
		}
		text.WriteString(line + "\n")
	}
	return text.String()
}
