package expander

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// readPriorities returns the priority of each of the node groups that the ConfigMap matches.
func readPriorities(config *corev1.ConfigMap, groups []string) (priorities map[string]int, notices []why.Notice) {
	notice := func(reason, format string, args ...any) {
		notices = append(notices, why.Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	tiers, err := parsePriorities(config.Data["priorities"])
	if err != nil {
		notice(why.PriorityConfigMapInvalid, "Key priorities of ConfigMap %s is ignored: %v", wellknown.PriorityConfigMap, err)
		return nil, notices
	}
	priorities = map[string]int{}
	for _, id := range groups {
		matched := false
		for _, priority := range slices.Sorted(maps.Keys(tiers)) {
			if slices.ContainsFunc(tiers[priority], func(pattern *regexp.Regexp) bool { return pattern.MatchString(id) }) {
				// Upstream never lets a priority below -1 win, and configurations rely on that.
				if matched = true; priority >= -1 {
					priorities[id] = priority
				}
			}
		}
		if !matched {
			notice(why.PriorityConfigMapNotMatchedGroup, "Group %s matches no pattern, so it comes after all that do", id)
		}
	}
	if len(priorities) == 0 && len(groups) > 0 {
		notice(why.PriorityConfigMapNoGroupMatched, "No group that could grow has a priority, so all are equal")
	}
	return priorities, notices
}

func parsePriorities(source string) (map[int][]*regexp.Regexp, error) {
	var written map[int][]string
	if err := yaml.Unmarshal([]byte(source), &written); err != nil {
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
