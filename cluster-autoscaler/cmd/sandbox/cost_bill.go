package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/test/costbound"
)

// bill is what one day has cost.
type bill struct {
	*day
	contender contender
	room      []costbound.Node
	// perHour and bounds are by step.
	perHour, bounds []float64
	waits           []time.Duration
	evictions       int
}

// addBounds comes after all days have been played, since it would take CPU from them.
func (b *bill) addBounds() error {
	for i, s := range b.steps {
		if i > 0 && slices.Equal(s.workloads, b.steps[i-1].workloads) {
			b.bounds = append(b.bounds, b.bounds[i-1])
			continue
		}
		bound, err := costbound.Lower(s.workloads, b.room)
		if err != nil {
			return fmt.Errorf("the lower bound of seed %d: %w", b.seed, err)
		}
		b.bounds = append(b.bounds, bound)
	}
	return nil
}

func (b *bill) cost() float64  { return lo.Sum(b.perHour) / stepsPerHour }
func (b *bill) bound() float64 { return lo.Sum(b.bounds) / stepsPerHour }

func (b *bill) ratioAtEndOf(phase int) float64 {
	last := (phase+1)*hoursPerPhase*stepsPerHour - 1
	return b.perHour[last] / b.bounds[last]
}

// settled returns what the day would have cost if each phase had been as close to the bound all along as it was at its end.
// Its excess over the bound is room that stays unused. The rest of the bill is nodes that wait for a timer, a boot or a drain.
func (b *bill) settled() (cost float64) {
	for phase, bounds := range lo.Chunk(b.bounds, hoursPerPhase*stepsPerHour) {
		cost += lo.Sum(bounds) / stepsPerHour * b.ratioAtEndOf(phase)
	}
	return cost
}

// drawBills returns an SVG of the bills of one day, and of its lower bound.
func drawBills(bills []*bill) []byte {
	const left, top, width, height = 50, 20, 720, 240
	most := 1.1 * lo.Max(lo.Map(bills, func(b *bill, _ int) float64 { return slices.Max(b.perHour) }))
	y := func(perHour float64) float64 { return top + height*(1-perHour/most) }
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 %d" font-family="sans-serif" font-size="12">`+"\n", top+height+50+18*len(bills))
	svg = append(svg, `<title>The cost of the nodes for an hour, over one day</title><rect width="100%" height="100%" fill="white"/>`+"\n"...)
	for dollars, every := 0, 5*(1+int(most)/40); float64(dollars) < most; dollars += every {
		svg = fmt.Appendf(svg, `<path d="M%d %.0fh%d" stroke="#ddd"/><text x="%d" y="%.0[2]f" text-anchor="end" dy="4">$%[5]d/h</text>`+"\n", left, y(float64(dollars)), width, left-6, dollars)
	}
	for hour := 0; hour <= 24; hour += hoursPerPhase {
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="middle">%02d:00</text>`+"\n", left+width*hour/24, top+height+16, hour)
	}
	line := func(row int, values []float64, colour, label string) {
		points := lo.Map(values, func(value float64, i int) string {
			return fmt.Sprintf("%d,%.0f", left+width*(2*i+1)/(2*len(values)), y(value))
		})
		svg = fmt.Appendf(svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/><text x="%d" y="%d" fill="%[2]s">%[5]s</text>`+"\n",
			strings.Join(points, " "), colour, left, top+height+38+18*row, label)
	}
	for i, b := range bills {
		waits := slices.Sorted(slices.Values(b.waits))
		line(i, b.perHour, []string{"#c2410c", "#1d4ed8"}[i%2],
			fmt.Sprintf("%s: $%.0f, %d evictions, 95%% of pods wait at most %.1f s", b.contender.name, b.cost(), b.evictions, waits[(len(waits)-1)*95/100].Seconds()))
	}
	line(len(bills), bills[0].bounds, "#555", fmt.Sprintf("lower bound: $%.0f", bills[0].bound()))
	return append(svg, "</svg>\n"...)
}
