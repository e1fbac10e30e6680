package main

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
)

// longHistory has 10,000 commits on main. Each file under p/ gets eight of them, of which some
// build on each other, and every third is picked onto old.
func longHistory(t testing.TB, files int) *repo {
	const commits, perFile, elsewhere = 10000, 8, 200
	random, r := rand.New(rand.NewPCG(1, 2)), gittest.New(t)
	path := func(file int) string { return fmt.Sprintf("p/f%d.go", file) }
	var start []change
	for file := range files {
		start = append(start, put(path(file), lines(fmt.Sprintf("f%d_", file), 300)))
	}
	r.Commit("main", "Start", start...)
	r.Branch("old", "main")
	every := commits / (files * perFile)
	for i := range commits {
		message := fmt.Sprintf("Change %d (#%d)", i, i+1)
		if i%every != 0 {
			other := random.IntN(elsewhere)
			r.Commit("main", message, put(fmt.Sprintf("other/%d/%d.go", other%10, other), lines(message, 3)))
			continue
		}
		file := i / every % files
		anchor := fmt.Sprintf("f%d_%d(", file, 20*random.IntN(15))
		edit := replace(path(file), anchor, lines(fmt.Sprintf("c%d_", i), 6)+anchor)
		if r.Commit("main", message, edit); i/every%3 == 0 {
			r.Commit("old", "Backport "+message, edit)
		}
	}
	return r
}

// A review may take 20 times as long as git log --cherry-mark, and ten times the files may
// cost 12 times the time.
func BenchmarkReview(b *testing.B) {
	var small time.Duration
	for _, files := range []int{25, 250} {
		r := longHistory(b, files)
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			report := reviewOf(b, r)
			require.Len(b, report.Diff, files)
			require.Zero(b, report.UnexplainedLines)
			var yardstick time.Duration
			for b.Loop() {
				tool(b, 0, "review", "old", "main", "--repo", r.Dir(), "--path", "p", "-o", "json")
				b.StopTimer()
				began := time.Now()
				r.Git("log", "--cherry-mark", "--oneline", "old...main", "--", "p")
				yardstick += time.Since(began)
				b.StartTimer()
			}
			each, ratio := b.Elapsed()/time.Duration(b.N), float64(b.Elapsed())/float64(yardstick)
			b.ReportMetric(ratio, "x-cherry-mark")
			if files == 25 {
				small = each
				require.LessOrEqual(b, ratio, 20.0)
			} else if small > 0 {
				b.ReportMetric(float64(each)/float64(small), "x-25-files")
				require.LessOrEqual(b, each, 12*small)
			}
		})
	}
}
