// Package live is the view of kubectl tideline watch, and of the demo.
package live

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/term"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
)

// Watch shows an autoscaler's status as it changes.
type Watch struct {
	// Ask is called by one goroutine at a time.
	Ask      func(context.Context) (*answer.Status, error)
	Interval time.Duration
	// Caption, if set, gives a line for the foot of the screen.
	Caption func() string
	In      io.Reader
	Out     io.Writer
}

// IsTerminal reports whether a screen can be drawn on the file.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Run returns when ctx ends or the user quits. Only the first answer must come: later failures are shown, and it asks on.
func (w Watch) Run(ctx context.Context) error {
	first, err := w.Ask(ctx)
	if err != nil {
		return err
	}
	if !IsTerminal(w.Out) {
		changes := &lines{out: w.Out}
		changes.show(look{status: first})
		w.poll(ctx, changes.show)
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	polled := make(chan struct{})
	defer func() {
		cancel()
		<-polled
	}()
	options := []tea.ProgramOption{tea.WithOutput(w.Out), tea.WithInput(nil), tea.WithoutSignalHandler()}
	if IsTerminal(w.In) {
		options = append(options, tea.WithInput(w.In))
	}
	program := tea.NewProgram(&Screen{Status: first}, options...)
	go func() {
		defer close(polled)
		w.poll(ctx, func(l look) { program.Send(l) })
		program.Quit()
	}()
	if _, err := program.Run(); !errors.Is(err, tea.ErrInterrupted) {
		return err
	}
	return nil
}

// look is the result of one question.
type look struct {
	status  *answer.Status
	err     error
	caption string
}

func (w Watch) poll(ctx context.Context, show func(look)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(w.Interval):
		}
		var l look
		if l.status, l.err = w.Ask(ctx); ctx.Err() != nil {
			return
		}
		if w.Caption != nil {
			l.caption = w.Caption()
		}
		show(l)
	}
}

// Screen is the model of the view.
type Screen struct {
	Status        *answer.Status
	Width, Height int
	// problem is why Status is old, if it is.
	problem error
	caption string
	// focus is the pane that the keys scroll, and zoomed gives it the whole screen.
	focus   int
	zoomed  bool
	offsets [paneCount]int
}

// Init implements tea.Model.
func (s *Screen) Init() tea.Cmd {
	s.focus = nodesPane
	return nil
}

// Update implements tea.Model.
func (s *Screen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch m := message.(type) {
	case tea.WindowSizeMsg:
		s.Width, s.Height = m.Width, m.Height
	case look:
		if s.problem, s.caption = m.err, m.caption; m.err == nil {
			s.Status = m.status
		}
	case tea.KeyPressMsg:
		return s, s.press(m.String())
	}
	return s, nil
}

// press leaves it to Render to keep the offsets within the panes.
func (s *Screen) press(key string) tea.Cmd {
	panes := s.panes()
	page, offset := max(s.heights(panes)[s.focus], 1), &s.offsets[s.focus]
	switch key {
	case "q", "ctrl+c":
		return tea.Quit
	case "tab":
		s.focus = (s.focus + 1) % paneCount
	case "shift+tab":
		s.focus = (s.focus + paneCount - 1) % paneCount
	case "enter", "esc":
		s.zoomed = key == "enter" && !s.zoomed
	case "down", "j":
		*offset++
	case "up", "k":
		*offset--
	case "pgdown", "space":
		*offset += page
	case "pgup":
		*offset -= page
	case "home", "g":
		*offset = 0
	case "end", "G":
		*offset = panes[s.focus].rows
	}
	return nil
}

// View implements tea.Model.
func (s *Screen) View() tea.View {
	view := tea.NewView(s.Render())
	view.AltScreen = true
	return view
}
