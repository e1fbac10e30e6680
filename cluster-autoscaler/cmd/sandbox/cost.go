package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

// costSetup says which days to play.
type costSetup struct {
	seeds, parallel int
	// day is how long one takes.
	day time.Duration
	// out is the folder for the logs, and for the picture of the first seed.
	out string
}

// contender is a way to run the autoscaler.
type contender struct {
	name  string
	flags []string
}

// contenders are ours with and without prices, or else one for another binary or other flags.
func contenders(d *day, extra []string) []contender {
	if len(extra) > 0 || os.Getenv("AUTOSCALER") != "" && os.Getenv("AUTOSCALER") != os.Getenv("PROVIDER") {
		return []contender{{"as given", append([]string{"--expander=least-waste"}, extra...)}}
	}
	return []contender{
		{"least-waste", []string{"--expander=least-waste"}},
		{"price and consolidation", []string{"--expander=price", "--consolidate", "--consolidate-backoff-duration=" + d.scaled(30*time.Minute).String()}},
	}
}

// benchCost plays each seed's day for each contender, and prints what it has cost.
func benchCost(ctx context.Context, how costSetup, extra []string) error {
	if how.seeds < 1 || how.parallel < 1 || how.day < time.Minute {
		return fmt.Errorf("--seeds=%d --parallel=%d --day=%s: want at least 1, 1 and a minute", how.seeds, how.parallel, how.day)
	}
	if err := os.MkdirAll(how.out, 0o755); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	all := contenders(newDay(0, how.day), extra)
	bills := make([]*bill, how.seeds*len(all))
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(how.parallel)
	for i := range bills {
		// Clusters that start together would also have their bursts together, and slow each other down.
		select {
		case <-time.After(time.Duration(min(i, 1)) * how.day / 200):
		case <-ctx.Done():
		}
		runs.Go(func() (err error) {
			seed, c := uint64(i/len(all)), all[i%len(all)]
			progress("seed %d, %s: playing a day in %s", seed, c.name, how.day)
			log := filepath.Join(how.out, fmt.Sprintf("%d-%s.log", seed, lo.KebabCase(c.name)))
			if bills[i], err = playDay(ctx, newDay(seed, how.day), c, log); err != nil {
				return fmt.Errorf("seed %d, %s: %w", seed, c.name, err)
			}
			return nil
		})
	}
	if err := runs.Wait(); err != nil {
		return err
	}
	for _, b := range bills {
		if err := b.addBounds(); err != nil {
			return err
		}
	}
	printBills(bills, all)
	return os.WriteFile(filepath.Join(how.out, "cost.svg"), drawBills(bills[:len(all)]), 0o644)
}

func printBills(bills []*bill, all []contender) {
	const row = "%-5s %-24s %8s %8s %6s %7s %8s %9s %9s %10s  %s\n"
	fmt.Printf(row, "SEED", "AUTOSCALER", "COST", "BOUND", "RATIO", "UNUSED", "SETTLING", "WAIT P50", "WAIT P95", "EVICTIONS", "RATIO AT THE END OF EACH STEADY PHASE")
	printRow := func(seed string, some []*bill) {
		cost, bound, settled := lo.SumBy(some, (*bill).cost), lo.SumBy(some, (*bill).bound), lo.SumBy(some, (*bill).settled)
		waits := slices.Sorted(slices.Values(lo.FlatMap(some, func(b *bill, _ int) []time.Duration { return b.waits })))
		percentile := func(p int) string { return fmt.Sprintf("%.1f s", waits[(len(waits)-1)*p/100].Seconds()) }
		var ends string
		for phase := range levels {
			ends += fmt.Sprintf("%.2f ", lo.Max(lo.Map(some, func(b *bill, _ int) float64 { return b.ratioAtEndOf(phase) })))
		}
		fmt.Printf(row, seed, some[0].contender.name, fmt.Sprintf("$%.0f", cost), fmt.Sprintf("$%.0f", bound), fmt.Sprintf("%.2f", cost/bound),
			fmt.Sprintf("$%.0f", settled-bound), fmt.Sprintf("$%.0f", cost-settled), percentile(50), percentile(95), fmt.Sprint(lo.SumBy(some, func(b *bill) int { return b.evictions })), ends)
	}
	for _, b := range bills {
		printRow(fmt.Sprint(b.seed), []*bill{b})
	}
	for _, c := range all {
		printRow("all", lo.Filter(bills, func(b *bill, _ int) bool { return b.contender.name == c.name }))
	}
	fmt.Println("UNUSED and SETTLING make up the cost above the bound: room that is still unused when a phase ends, and what it takes to get there.")
	fmt.Println("The rows for all seeds give the worst ratio of each phase. Waits are in real seconds.")
}
