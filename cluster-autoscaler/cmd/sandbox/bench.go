package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	// quietTime after the last write shows that later loop iterations do not scale up for the same pods again.
	quietTime = 5 * time.Second
	giveUp    = 200 * time.Second
	benchRow  = "%-14s %8s %8s %9s %6s %7s %10s\n"
)

// result is what one run of an autoscaler did and cost.
type result struct {
	sandbox.Usage
	// elapsed runs from the start of the process to its last write, or to its end if none.
	elapsed                time.Duration
	added, deleted, writes int
	calls                  int
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, "  "+format+"\n", args...) }

func bench(ctx context.Context, names []string, scale float64, extra []string) error {
	if !(scale > 0 && scale <= 5) {
		return fmt.Errorf("--scale=%v: want more than 0 and at most 5", scale)
	}
	cases := benchCases(scale)
	for _, name := range names {
		if !slices.ContainsFunc(cases, func(c benchCase) bool { return c.name == name }) {
			return fmt.Errorf("unknown case %q: want burst, anti-affinity, mixed or idle", name)
		}
	}
	if _, err := sandbox.AutoscalerBinary(); err != nil {
		return err
	}
	table := fmt.Sprintf(benchRow, "CASE", "TIME", "CPU", "MEMORY", "NODES", "WRITES", "ARM CALLS")
	var problems []error
	for _, c := range cases {
		if len(names) > 0 && !slices.Contains(names, c.name) {
			continue
		}
		r, err := runCase(ctx, c, extra)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", c.name, err))
		}
		if r != nil {
			table += fmt.Sprintf(benchRow, c.name, fmt.Sprintf("%.1f s", r.elapsed.Seconds()), fmt.Sprintf("%.2f s", r.CPU.Seconds()),
				fmt.Sprintf("%d MiB", r.PeakMemory>>20), fmt.Sprintf("+%d", r.added), fmt.Sprint(r.writes), fmt.Sprint(r.calls))
		}
	}
	fmt.Print(table)
	return errors.Join(problems...)
}

// runCase returns a result as well as an error if the autoscaler ran but got it wrong.
func runCase(ctx context.Context, c benchCase, extra []string) (*result, error) {
	progress("%s: starting a control plane", c.name)
	began := time.Now()
	box, err := sandbox.Start(ctx, sandbox.Config{
		APIOnly: true,
		Azure:   armsim.Options{Timing: armsim.Timing{Boot: armsim.Forever, Operation: armsim.Forever}},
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

	args := []string{"--leader-elect=false", "--scan-interval=1s"}
	if c.idleFor > 0 {
		args[1] = "--scan-interval=10s"
	}
	for _, group := range c.groups {
		args = append(args, fmt.Sprintf("--nodes=0:%d:%s", group.Capacity+2*c.wantNodes, group.Name))
	}
	autoscaler, err := box.StartAutoscaler(ctx, sandbox.AutoscalerConfig{Args: append(args, extra...)})
	if err != nil {
		return nil, err
	}
	started := time.Now()
	err = box.WaitFor(ctx, giveUp+c.idleFor, "the autoscaler to settle", func() error {
		r, running := countWrites(box.Azure, started), time.Since(started)
		if autoscaler.Running() && (r.added < c.wantNodes || running < c.idleFor || c.idleFor == 0 && running < r.elapsed+quietTime) {
			return fmt.Errorf("it has added %d of %d nodes", r.added, c.wantNodes)
		}
		return nil
	})
	if err := autoscaler.Err(); err != nil {
		return nil, err
	}
	r := countWrites(box.Azure, started)
	r.Usage, r.calls = autoscaler.KillAndMeasure(), len(box.Azure.Calls())
	switch {
	case err != nil:
	case r.added != c.wantNodes || r.deleted > 0:
		err = fmt.Errorf("%d nodes were added and %d deleted; want %d and none", r.added, r.deleted, c.wantNodes)
	case r.calls == 0:
		err = errors.New("the autoscaler never asked Azure anything, so it did no work")
	}
	return &r, err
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
