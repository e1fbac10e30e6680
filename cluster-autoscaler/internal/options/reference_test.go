package options

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/reference"
)

const referenceIntroduction = `# Flags

<!-- Generated. To update: UPDATE_DOCS=1 go -C cluster-autoscaler test ./internal/options -->

Every flag of upstream Cluster Autoscaler 1.32 to 1.36 parses, with the same type and default. The one exception is
'--cloud-provider', which defaults to 'azure'. On the 1.34 and 1.35 release lines '--stderrthreshold' defaults to 'ERROR' and applies
only beside a log file, as it does in upstream 1.35.

| Effect | Meaning |
|---|---|
| acts | The flag does what its row says. "Ours" marks one that upstream lacks: remove it before going back |
| ignored | The flag is accepted and changes nothing. The start-up log names it |

Write '--name=value' or '--name value'; '_' in a name is the same as '-'. A bool takes its value only with '='. A list is
comma-separated. If a flag that is not a list and may not be repeated is given twice, the last value wins. An unknown flag or
a value of the wrong type exits with code 2. A value that breaks a rule, such as a negative duration, exits with 255.
`

func referencePage() string {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(referenceIntroduction, "'", "`"))
	for _, topic := range table(&Options{}, &unparsed{}) {
		fmt.Fprintf(&page, "\n## %s\n\n| Flag | Type | Default | Effect | Meaning |\n|---|---|---|---|---|\n", topic.title)
		for _, row := range topic.flags {
			initial, effect := row.text(), string(row.effect)
			if initial != "" {
				initial = "`" + initial + "`"
			}
			if row.ours {
				effect += ", ours"
			}
			fmt.Fprintf(&page, "| `--%s` | %s | %s | %s | %s |\n", row.name, row.kind(), initial, effect,
				strings.ReplaceAll(row.help, "*", `\*`))
		}
	}
	return page.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	if UpstreamMinor != newestUpstreamMinor {
		t.Skip("the reference gives the defaults of the newest release line")
	}
	reference.AssertCurrent(t, "flags.md", referencePage())
}

func TestHelpNamesEveryFlagWithinItsWidth(t *testing.T) {
	var help strings.Builder
	WriteHelp(&help)
	words := strings.Fields(help.String())
	for _, row := range newCommandLine(nil).flags {
		require.Contains(t, words, "--"+row.name)
	}
	for line := range strings.Lines(help.String()) {
		require.LessOrEqual(t, len(line)-1, helpWidth, line)
	}
	require.Contains(t, help.String(), "\nScale-down:\n")
	require.Contains(t, help.String(), "--scale-down-unneeded-time duration (default 10m)\n")
}
