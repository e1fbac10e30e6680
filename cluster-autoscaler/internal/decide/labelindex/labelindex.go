// Package labelindex finds, among many label selectors, the few that can match an object.
package labelindex

import (
	"iter"
	"math"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Label is a key with its value, in a namespace. An empty Namespace stands for every namespace, and an empty Key for every object.
type Label struct{ Namespace, Key, Value string }

// Required returns labels of which each object that the selector matches has one. Where it has a choice, it takes those that
// cost least.
func Required(namespace string, selector labels.Selector, cost func(Label) int) []Label {
	requirements, matchesAny := selector.Requirements()
	if !matchesAny {
		return nil
	}
	best, least := []Label{{Namespace: namespace}}, math.MaxInt
	for _, r := range requirements {
		if operator := r.Operator(); operator != selection.In && operator != selection.Equals && operator != selection.DoubleEquals {
			continue
		}
		choice := lo.Map(lo.Uniq(r.ValuesUnsorted()), func(value string, _ int) Label { return Label{namespace, r.Key(), value} })
		if sum := lo.SumBy(choice, cost); sum < least {
			best, least = choice, sum
		}
	}
	return best
}

// Of yields all the labels under which an object is found.
func Of(namespace string, set map[string]string) iter.Seq[Label] {
	return func(yield func(Label) bool) {
		both := func(key, value string) bool {
			return yield(Label{"", key, value}) && (namespace == "" || yield(Label{namespace, key, value}))
		}
		if !both("", "") {
			return
		}
		for key, value := range set {
			if !both(key, value) {
				return
			}
		}
	}
}

// Selectors holds things that have a selector.
type Selectors[T any] map[Label][]T

// Add adds one whose selector applies to that namespace, or to all if that is empty.
func (x Selectors[T]) Add(namespace string, selector labels.Selector, item T) {
	// Many selectors share one label, such as the name of a chart, and differ in another.
	for _, label := range Required(namespace, selector, func(label Label) int { return len(x[label]) }) {
		x[label] = append(x[label], item)
	}
}

// Candidates returns, in no order, all those that match the object, and perhaps some others.
func (x Selectors[T]) Candidates(namespace string, set map[string]string) (items []T) {
	if len(x) > 0 {
		for label := range Of(namespace, set) {
			items = append(items, x[label]...)
		}
	}
	return items
}
