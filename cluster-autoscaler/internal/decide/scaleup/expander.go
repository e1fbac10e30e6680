package scaleup

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

// rank puts the option to carry out first.
func (p *Planner) rank(options []*option) {
	slices.SortStableFunc(options, func(a, b *option) int {
		return cmp.Or(
			cmp.Compare(min(b.pods, 1), min(a.pods, 1)),
			// Where limits leave room for only some pods, the important ones get it.
			cmp.Compare(b.urgency, a.urgency),
			p.prefer(a, b))
	})
}

// byPreference orders the options as the expanders do, also those that take no pod just now.
func (p *Planner) byPreference(options []*option) []*option {
	return slices.SortedStableFunc(slices.Values(options), p.prefer)
}

// prefer applies the chain of expanders. Each keeps its best options for the next, which is to
// compare by one after the other.
func (p *Planner) prefer(a, b *option) int {
	// Groups that have not failed these pods come first, and then the one that failed longest
	// ago. Otherwise a few preferred groups can fail in turns for ever.
	order := a.failed().Compare(b.failed())
	for _, name := range p.Policy.ScaleUp.Expanders {
		if order != 0 {
			break
		}
		switch name {
		case "least-waste":
			order = cmp.Compare(a.wasteRank(), b.wasteRank())
		case "least-nodes":
			order = cmp.Compare(a.nodes, b.nodes)
		case "most-pods":
			order = cmp.Compare(b.pods, a.pods)
		case "priority":
			order = cmp.Compare(p.priorities.of(b.group), p.priorities.of(a.group))
		case "random":
			order = cmp.Compare(a.lottery, b.lottery)
		}
	}
	return cmp.Or(order, cmp.Compare(a.group.ID, b.group.ID))
}

// failed returns when the group last failed, if its pods were already waiting then.
func (o *option) failed() time.Time {
	if last := o.group.Memory.Backoff.LastFailure; !last.Before(o.oldest) {
		return last
	}
	return time.Time{}
}

// wasteRank rounds, so that equal waste is a tie for the next expander to break.
func (o *option) wasteRank() float64 {
	if o.pods == 0 {
		return math.Inf(1)
	}
	return math.Round(o.waste * 1e9)
}

// priorities holds the priority of each group that the ConfigMap matches.
type priorities map[*group]int

func (p priorities) of(g *group) int {
	if priority, ok := p[g]; ok {
		return priority
	}
	return math.MinInt
}

func (p *Planner) readPriorities() priorities {
	if !slices.Contains(p.Policy.ScaleUp.Expanders, "priority") || len(p.View.ConfigMaps) == 0 {
		return nil
	}
	notice := func(reason, format string, args ...any) {
		p.plan.PriorityNotices = append(p.plan.PriorityNotices, why.Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	tiers, err := parsePriorities(p.View.ConfigMaps.Sorted()[0].Data["priorities"])
	if err != nil {
		notice(why.PriorityConfigMapInvalid, "Key priorities of ConfigMap %s is ignored: %v", wellknown.PriorityConfigMap, err)
		return nil
	}
	result, candidates := priorities{}, 0
	for _, g := range p.groups {
		if len(g.batches) == 0 || p.room(g) == 0 {
			continue
		}
		candidates++
		matched := false
		for priority, patterns := range tiers {
			if slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(g.ID) }) {
				// Upstream never lets a priority below -1 win, and configurations rely on that.
				if matched = true; priority >= -1 {
					result[g] = max(result.of(g), priority)
				}
			}
		}
		if !matched {
			notice(why.PriorityConfigMapNotMatchedGroup, "Group %s matches no pattern, so it comes after all that do", g.ID)
		}
	}
	if len(result) == 0 && candidates > 0 {
		notice(why.PriorityConfigMapNoGroupMatched, "No group that could grow has a priority, so all are equal")
	}
	return result
}

func parsePriorities(source string) (map[int][]*regexp.Regexp, error) {
	text, err := textfile.Clean([]byte(source))
	if err != nil {
		return nil, err
	}
	var written map[int][]string
	if err := yaml.Unmarshal(text, &written); err != nil {
		return nil, fmt.Errorf("it must map whole numbers to lists of regular expressions: %w", err)
	}
	if len(written) == 0 {
		return nil, errors.New("it is missing or empty")
	}
	tiers := map[int][]*regexp.Regexp{}
	for priority, patterns := range written {
		for _, pattern := range patterns {
			compiled, err := regexp.Compile(pattern)
			if err != nil {
				return nil, fmt.Errorf("priority %d: %w", priority, err)
			}
			tiers[priority] = append(tiers[priority], compiled)
		}
	}
	return tiers, nil
}
