package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	// quietTime after the last write shows that later loop iterations do not scale up for the same pods again.
	quietTime = 5 * time.Second
	giveUp    = 200 * time.Second
	benchRow  = "%-20s %8s %8s %9s %9s %9s %6s %7s %10s\n"
)

// result is what one run of an autoscaler did and cost.
type result struct {
	sandbox.Usage
	// elapsed runs from the start of the process to its last write, or to its end if none.
	elapsed                time.Duration
	added, deleted, writes int
	calls                  int
	// listed and listingCPU are the time and the CPU that it took to list the cluster, if its log says when it has.
	listed, listingCPU time.Duration
	name, note         string
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, "  "+format+"\n", args...) }

func bench(ctx context.Context, names []string, scale float64, extra []string) error {
	if !(scale > 0 && scale <= 5) {
		return fmt.Errorf("--scale=%v: want more than 0 and at most 5", scale)
	}
	cases := benchCases(scale)
	for _, name := range names {
		if !slices.ContainsFunc(cases, func(c benchCase) bool { return c.name == name }) {
			return fmt.Errorf("unknown case %q: want one of %v", name, lo.Map(cases, func(c benchCase, _ int) string { return c.name }))
		}
	}
	if _, err := sandbox.AutoscalerBinary(); err != nil {
		return err
	}
	table := fmt.Sprintf(benchRow, "CASE", "TIME", "CPU", "LISTED", "LIST CPU", "MEMORY", "NODES", "WRITES", "ARM CALLS")
	var notes string
	var problems []error
	for _, c := range cases {
		if (len(names) > 0 || c.onRequest) && !slices.Contains(names, c.name) {
			continue
		}
		results, err := runCase(ctx, c, extra)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", c.name, err))
		}
		for _, r := range results {
			table += fmt.Sprintf(benchRow, r.name, fmt.Sprintf("%.1f s", r.elapsed.Seconds()), fmt.Sprintf("%.2f s", r.CPU.Seconds()),
				fmt.Sprintf("%.1f s", r.listed.Seconds()), fmt.Sprintf("%.2f s", r.listingCPU.Seconds()),
				fmt.Sprintf("%d MiB", r.PeakMemory>>20), fmt.Sprintf("%+d", r.added-r.deleted), fmt.Sprint(r.writes), fmt.Sprint(r.calls))
			if r.note != "" {
				notes += r.name + ": " + r.note + "\n"
			}
		}
	}
	fmt.Print(table, notes)
	return errors.Join(problems...)
}

// runCase returns a result as well as an error if the autoscaler ran but got it wrong.
func runCase(ctx context.Context, c benchCase, extra []string) ([]result, error) {
	progress("%s: starting a control plane", c.name)
	began := time.Now()
	box, err := sandbox.Start(ctx, sandbox.Config{
		APIOnly: true,
		Azure:   armsim.Options{Timing: armsim.Timing{Boot: armsim.Forever, Operation: lo.Ternary(c.wantDeleted > 0, 20*time.Second, armsim.Forever), Delete: 20 * time.Second}},
	})
	if err != nil {
		return nil, err
	}
	defer box.Stop()
	if err := load(ctx, box, c); err != nil {
		return nil, err
	}
	progress("%s: loaded in %.0f s; running the autoscaler", c.name, time.Since(began).Seconds())
	// The newest pods would otherwise be too young to act on.
	time.Sleep(3 * time.Second)

	args := append([]string{"--leader-elect=false", "--scan-interval=1s"}, c.flags...)
	for _, group := range c.groups {
		args = append(args, fmt.Sprintf("--nodes=0:%d:%s", group.Capacity+2*c.wantNodes, group.Name))
	}
	config := sandbox.AutoscalerConfig{Args: append(args, extra...)}
	if config.Account, err = grantChartRole(ctx, box); err != nil {
		return nil, err
	}
	results, err := measure(ctx, box, c, config)
	if err != nil || !c.alsoUnstreamed {
		return results, err
	}
	// client-go then lists as it does from an API server that refuses to stream.
	c.name, config.Env = c.name+", not streamed", []string{"KUBE_FEATURE_WatchListClient=false"}
	second, err := measure(ctx, box, c, config)
	return append(results, second...), err
}

func measure(ctx context.Context, box *sandbox.Sandbox, c benchCase, config sandbox.AutoscalerConfig) ([]result, error) {
	earlierCalls := len(box.Azure.Calls())
	autoscaler, err := box.StartAutoscaler(ctx, config)
	if err != nil {
		return nil, err
	}
	b := benchRun{box, c, autoscaler, time.Now()}
	for autoscaler.Running() && ctx.Err() == nil && time.Since(b.started) < max(giveUp/2, c.idleFor) && len(box.Azure.Writes()) == 0 && !strings.Contains(autoscaler.Log(), "Listed the cluster") {
		time.Sleep(10 * time.Millisecond)
	}
	listed, listingCPU := time.Since(b.started), autoscaler.CPUTime()
	note, err := lo.Ternary(c.run == nil, settle, c.run)(ctx, b)
	if err := autoscaler.Err(); err != nil {
		return nil, err
	}
	r := countWrites(box.Azure, b.started)
	r.name, r.note, r.Usage, r.calls = c.name, note, autoscaler.KillAndMeasure(), len(box.Azure.Calls())-earlierCalls
	if strings.Contains(autoscaler.Log(), "Listed the cluster") {
		r.listed, r.listingCPU = listed, listingCPU
	}
	switch {
	case err != nil:
	case r.added != c.wantNodes || r.deleted != c.wantDeleted:
		err = fmt.Errorf("%d nodes were added and %d deleted; want %d and %d", r.added, r.deleted, c.wantNodes, c.wantDeleted)
	case r.calls == 0:
		err = errors.New("the autoscaler never asked Azure anything, so it did no work")
	}
	return []result{r}, err
}

func countWrites(azure *armsim.Sim, started time.Time) result {
	r := result{elapsed: time.Since(started)}
	for _, write := range azure.Writes() {
		if r.deleted += len(write.Deleted); len(write.Deleted) == 0 {
			r.added += write.To - write.From
		}
		r.writes++
		r.elapsed = write.At.Sub(started)
	}
	return r
}
