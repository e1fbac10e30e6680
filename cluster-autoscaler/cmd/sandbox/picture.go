package main

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/plugin/live"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// picture draws the live view at a moment when the cluster both grows and shrinks.
func picture(ctx context.Context, how setup, file string) error {
	how.extra = append(how.extra, "--scale-down-delay-type-local")
	return withCluster(ctx, how, func(c *cluster) error {
		autoscaler, err := c.connect(ctx)
		if autoscaler == nil {
			return errors.Join(errors.New("the autoscaler does not answer the plugin"), err)
		}
		defer autoscaler.Close()
		screen := &live.Screen{Width: 120, Height: 30}
		await := func(what string, holds func(*answer.Status) bool) error {
			return c.WaitFor(ctx, phaseTimeout, what, func() (err error) {
				if screen.Status, err = autoscaler.Status(ctx); err == nil && !holds(screen.Status) {
					err = errors.New("not yet")
				}
				return err
			})
		}
		if err := c.scaleUp(ctx); err != nil {
			return err
		}
		if err := errors.Join(
			c.Deploy(ctx, "train", 1, "12", sandbox.OnNodesWith(roleLabel, "batch")), c.Scale(ctx, "batch", 2),
			await("an unneeded node", func(status *answer.Status) bool {
				return lo.SomeBy(status.Nodes, func(node answer.Node) bool { return node.Unneeded })
			}),
			c.Scale(ctx, "web", 18),
			await("a removal during a scale-up", func(status *answer.Status) bool {
				return lo.SomeBy(status.Actions, func(action answer.Action) bool { return action.Kind == answer.RemoveNode }) &&
					lo.SomeBy(status.Pending, func(workload answer.Workload) bool { return workload.Status == plan.FitsUpcoming })
			}),
		); err != nil {
			return err
		}
		screen.Init()
		return os.WriteFile(file, []byte(screenAsSVG(screen)), 0o644)
	})
}

var palette = map[any]string{
	ansi.Red: "#f47067", ansi.Green: "#57ab5a", ansi.Yellow: "#daaa3f", ansi.Blue: "#539bf5", ansi.Cyan: "#39c5cf", ansi.BrightBlack: "#8b949e",
}

// screenAsSVG places each run of cells by itself, and draws bars and rules as shapes, so that the reader's font does not matter.
func screenAsSVG(screen *live.Screen) string {
	const cellWidth, cellHeight, margin = 8, 18, 14
	terminal := vt.NewEmulator(screen.Width, screen.Height)
	_, _ = terminal.WriteString(strings.ReplaceAll(screen.Render(), "\n", "\r\n"))
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="13.3">
<rect width="100%%" height="100%%" rx="8" fill="#1c2128"/>
`, screen.Width*cellWidth+2*margin, screen.Height*cellHeight+2*margin)
	type look struct{ colour, shape string }
	lookOf := func(x, y int) look {
		cell := terminal.CellAt(x, y)
		return look{lo.ValueOr(palette, any(cell.Style.Fg), "#e6edf3"), lo.Ternary(strings.Contains("█░─ ", cell.Content), cell.Content, "")}
	}
	for y := range screen.Height {
		for x := 0; x < screen.Width; {
			start, run, text := x, lookOf(x, y), ""
			for ; x < screen.Width && lookOf(x, y) == run; x++ {
				text += terminal.CellAt(x, y).Content
			}
			left, top, width := margin+start*cellWidth, margin+y*cellHeight, (x-start)*cellWidth
			switch run.shape {
			case "":
				fmt.Fprintf(&svg, `<text x="%d" y="%d" textLength="%d" fill="%s">%s</text>`, left, top+13, width, run.colour, html.EscapeString(text))
			case "─":
				fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="1" fill="%s"/>`, left, top+9, width, run.colour)
			case "█", "░":
				fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="12" fill="%s" opacity="%s"/>`, left, top+3, width, run.colour, lo.Ternary(run.shape == "█", "1", ".25"))
			}
		}
		svg.WriteString("\n")
	}
	return svg.String() + "</svg>\n"
}
