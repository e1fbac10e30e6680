package live

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

// lines prints what has changed since the last look, for a pipe or a log.
type lines struct {
	out     io.Writer
	shown   map[string]bool
	problem string
}

func (l *lines) print(line string) {
	_, _ = fmt.Fprintln(l.out, time.Now().Format("15:04:05"), render.Printable(line))
}

func (l *lines) show(now look) {
	if now.err != nil {
		if problem := "no answer: " + now.err.Error(); problem != l.problem {
			l.problem = problem
			l.print(problem)
		}
		return
	}
	if l.problem != "" {
		l.problem = ""
		l.print("the autoscaler answers again")
	}
	shown := map[string]bool{}
	eachFact(now.status, func(key, line string) {
		if shown[key+line] = true; !l.shown[key+line] {
			l.print(line)
		}
	})
	l.shown = shown
}

// eachFact gives each line with what tells it from an equal one.
func eachFact(status *answer.Status, yield func(key, line string)) {
	yield("", render.Headline(status))
	if status.Halted != nil {
		yield("", "nothing is scaled: "+render.Facts(status.Halted))
	}
	if status.Tally != nil {
		yield("", render.Tally(*status.Tally))
	}
	for _, g := range status.Groups {
		yield("", strings.TrimSuffix(fmt.Sprintf("group %s: size %d, within %d to %d; %d ready, %s", g.ID, g.Target, g.Min, g.Max, g.Counts.Ready, render.Activity(g)), ", "))
	}
	for _, workload := range status.Pending {
		yield("", strings.TrimSuffix(fmt.Sprintf("pending %s: %d %s; %s", workload.Name, workload.Pods, workload.Outcome, render.Obstacle(workload)), "; "))
	}
	for _, action := range status.Actions {
		yield(action.Time.String(), fmt.Sprintf("%s: %s; %s", render.Deed(action), render.Outcome(action), cmp.Or(action.Error, action.Cause)))
	}
}
