package decide_test

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/options"
)

var troubles = map[string]*trouble{"scale-up": &scaleUpTrouble, "scale-down": &scaleDownTrouble, "replacement": &replaceTrouble}

// suggestionsOf splits a fix into its alternatives. What comes before its last semicolon is a cause, and counts among the facts.
func suggestionsOf(reason *why.Reason) (suggestions []string, facts string) {
	fix, _, _ := strings.Cut(reason.Fix, "; but also: ")
	clauses := strings.Split(fix, "; ")
	for suggestion := range strings.SplitSeq(lo.LastOrEmpty(clauses), ", or ") {
		if either := regexp.MustCompile(`^(raise|shorten) (.+) or (.+)$`).FindStringSubmatch(suggestion); either != nil {
			suggestions = append(suggestions, either[1]+" "+either[2], either[1]+" "+either[3])
		} else if suggestion != "" {
			suggestions = append(suggestions, suggestion)
		}
	}
	return suggestions, strings.Join(append([]string{reason.Message, firstFact(reason)}, lo.DropRight(clauses, 1)...), " | ")
}

// firstFact is about the obstacle that the fix is for. Those about other obstacles come after it.
func firstFact(reason *why.Reason) string {
	fact, _, _ := strings.Cut(reason.Detail, "; ")
	return fact
}

var compiled = sync.OnceValue(func() (patterns [][2]*regexp.Regexp) {
	for _, r := range remedies {
		patterns = append(patterns, [2]*regexp.Regexp{regexp.MustCompile("^(?:" + r.suggestion + ")$"), regexp.MustCompile(r.facts)})
	}
	return patterns
})

// way is one way to do as a reason says.
type way struct {
	name   string
	follow func()
}

// waysOf returns all of them. To wait until the reason lapses is one.
func waysOf(c *troubledCluster, reason *why.Reason) (ways []way) {
	suggestions, facts := suggestionsOf(reason)
	c.pod = cmp.Or(lo.LastOrEmpty(regexp.MustCompile(`pod [\w-]+/([\w-]+)`).FindStringSubmatch(reason.Message)), "web-0")
	if !reason.Until.IsZero() {
		suggestions = lo.Without(suggestions, "wait for the next attempt")
		ways = append(ways, way{"waiting", func() { c.waitUntil(reason.Until) }})
	}
	for _, suggestion := range suggestions {
		before := len(ways)
		for i, patterns := range compiled() {
			if named, found := patterns[0].FindStringSubmatch(suggestion), patterns[1].FindStringSubmatch(facts); named != nil && found != nil {
				ways = append(ways, way{suggestion, func() { remedies[i].apply(c, append(named, found[1:]...)) }})
			}
		}
		require.Greater(c, len(ways), before, "%q cannot be followed with what %+v says", suggestion, *reason)
	}
	require.NotEmpty(c, ways, "%+v has neither a fix nor an end", *reason)
	return ways
}

// followAll does as the reasons say until there is none. Each must be gone after one step.
func followAll(c *troubledCluster, choose func(step, ways int) int) {
	reason := c.ask()
	require.NotNil(c, reason, "nothing is in the way")
	for step := 0; reason != nil; step++ {
		require.Less(c, step, 16, "the fixes go in a circle, through %v", reason)
		ways := waysOf(c, reason)
		chosen := ways[choose(step, len(ways))]
		chosen.follow()
		next := c.ask()
		require.False(c, next != nil && next.Message == reason.Message && next.Fix == reason.Fix && firstFact(next) == firstFact(reason),
			"after %q it is still: %v", chosen.name, next)
		reason = next
	}
}

func TestEachWayToFollowAFixRemovesItsObstacle(t *testing.T) {
	for question, kind := range troubles {
		for name := range kind.obstacles {
			t.Run(question+"/"+name, func(t *testing.T) {
				for first, ways := 0, 1; first < ways; first++ {
					followAll(kind.with(t, name), func(step, all int) int {
						ways = lo.Ternary(step == 0, all, ways)
						return first % all
					})
				}
			})
		}
	}
}

func TestFixesRemoveSeveralObstaclesOneByOne(t *testing.T) {
	for question, kind := range troubles {
		names := lo.Reject(slices.Sorted(maps.Keys(kind.obstacles)), func(name string, _ int) bool { return strings.HasPrefix(name, "alone") })
		for seed := range 4 * len(names) {
			random, chosen := rand.New(rand.NewPCG(uint64(seed), 0)), []string{names[seed%len(names)]}
			for range 1 + seed%3 {
				chosen = append(chosen, names[random.IntN(len(names))])
			}
			chosen = lo.UniqBy(chosen, func(name string) string { return strings.Split(name, ":")[0] })
			t.Run(fmt.Sprint(question, "/", seed, chosen), func(t *testing.T) {
				followAll(kind.with(t, chosen...), func(_, ways int) int { return random.IntN(ways) })
			})
		}
	}
}

// withoutFix are the files whose reasons say why something has been given up. Nothing is left to be fixed then.
var withoutFix = []string{"journal/journal.go", "scaledown/recheck.go", "consolidate/recheck.go", "consolidate/progress.go"}

// wordingsInSource returns the texts that the packages of deciding give to the functions that make reasons, with their places.
func wordingsInSource(t *testing.T) map[string]string {
	makers := []string{"Because", "WithFix", "BlockedBy", "refusal", "invalid", "keeps"}
	wordings := map[string]string{}
	for _, path := range lo.Without(lo.Must(filepath.Glob("*/*.go")), withoutFix...) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			call, isCall := node.(*ast.CallExpr)
			if !isCall || strings.HasSuffix(path, "_test.go") || !slices.Contains(makers, lo.LastOrEmpty(strings.Split(types.ExprString(call.Fun), "."))) {
				continue
			}
			for _, argument := range call.Args {
				if text, isText := argument.(*ast.BasicLit); isText && text.Kind == token.STRING {
					wordings[lo.Must(strconv.Unquote(text.Value))] = path
				}
			}
		}
	}
	return wordings
}

func TestEveryReasonIsAmongTheObstacles(t *testing.T) {
	var seen strings.Builder
	for _, kind := range troubles {
		for name := range kind.obstacles {
			if reason := kind.with(t, name).ask(); reason != nil {
				fmt.Fprintf(&seen, "%q %s\n%s\n", reason.Code, reason.Message, reason.Fix)
			}
		}
	}
	wordings := wordingsInSource(t)
	require.Greater(t, len(wordings), 100)
	for format, path := range wordings {
		if !strings.Contains(format, "PodGroup") || options.KubernetesMinor >= 36 {
			pattern := regexp.MustCompile(`%[a-z]`).ReplaceAllString(regexp.QuoteMeta(format), ".*")
			assert.True(t, regexp.MustCompile(pattern).MatchString(seen.String()), "no obstacle gives %q of %s", format, path)
		}
	}
	// A pod that names its node is not pending, and the rejections of DynamicResources have codes of their own.
	for _, plugin := range lo.Without(fit.Plugins(), "NodeName", "DynamicResources", lo.Ternary(options.KubernetesMinor < 36, "NodeDeclaredFeatures", "")) {
		assert.True(t, strings.Contains(seen.String(), strconv.Quote(plugin)), "no obstacle is a rejection by %s", plugin)
	}
	for _, code := range regexp.MustCompile(`= ("\w+")`).FindAllStringSubmatch(string(lo.Must(os.ReadFile("../api/why/codes.go"))), -1) {
		assert.True(t, strings.Contains(seen.String(), code[1]) || code[1] == strconv.Quote(why.InternalError), "no obstacle gives the code %s", code[1])
	}
}
