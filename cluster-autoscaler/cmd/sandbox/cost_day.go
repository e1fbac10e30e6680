package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/test/costbound"
)

// levels are the shares of the peak's replicas in the day's six phases. Each phase gets to its level in its first hour, and
// is steady in its second half.
var levels = []float64{0.35, 0.7, 1, 0.85, 0.55, 0.35}

const (
	hoursPerPhase = 4
	// stepsPerHour is how often demand may change, and the bill is read.
	stepsPerHour = 6
	batchName    = "batch"
)

// day is a seeded day of demand.
type day struct {
	seed uint64
	// length is the real time that it is played in.
	length time.Duration
	steps  []step
}

// step is the demand during ten minutes. The batch is the last workload.
type step struct {
	workloads []costbound.Workload
	// rollout names a workload whose pods are all made anew, if any.
	rollout string
}

func newDay(seed uint64, length time.Duration) *day {
	random := rand.New(rand.NewPCG(seed, 0))
	peak, d := costbound.RandomWorkloads(random), &day{seed: seed, length: length}
	for phase, level := range levels {
		before := levels[max(phase-1, 0)]
		batch := costbound.Workload{Name: batchName, Cores: 2, GiB: []float64{2, 4, 8, 16}[random.IntN(4)], Replicas: 10 + random.IntN(30)}
		rolled := peak[random.IntN(len(peak))].Name
		for i := range hoursPerPhase * stepsPerHour {
			// Replicas change three times in the first hour.
			share, next := before+(level-before)*float64(min(i/2+1, 3))/3, step{workloads: slices.Clone(peak)}
			for j := range next.workloads {
				next.workloads[j].Replicas = max(int(share*float64(peak[j].Replicas)), 2)
			}
			// Every other phase has a batch for an hour, and the rest a rollout.
			running := batch
			if phase%2 == 0 || i < 3 || i >= 3+stepsPerHour {
				running.Replicas = 0
			}
			if phase%2 == 0 && phase > 0 && i == stepsPerHour+1 {
				next.rollout = rolled
			}
			next.workloads = append(next.workloads, running)
			d.steps = append(d.steps, next)
		}
	}
	return d
}

// scaled returns the real time that stands for so much of the day.
func (d *day) scaled(of time.Duration) time.Duration {
	return time.Duration(float64(of) * float64(d.length) / float64(24*time.Hour))
}
