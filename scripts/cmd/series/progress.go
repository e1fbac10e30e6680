package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"tideline.internal/scripts/internal/render"
)

// statusLine owns standard error. Once a command has run for a while, it names each new step there.
type statusLine struct {
	mutex       sync.Mutex
	out         io.Writer
	step, shown string
	done        chan struct{}
}

func newStatusLine(out io.Writer) *statusLine {
	s := &statusLine{out: out, done: make(chan struct{})}
	go func() {
		for tick := time.Tick(2 * time.Second); ; {
			select {
			case <-s.done:
				return
			case <-tick:
				s.show()
			}
		}
	}()
	return s
}

func (s *statusLine) show() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.step != s.shown {
		s.shown = s.step
		_, _ = fmt.Fprintf(s.out, "series: %s...\n", render.Plain(s.step))
	}
}

func (s *statusLine) set(step string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.step = step
}

func (s *statusLine) warn(message string) {
	_, _ = fmt.Fprintln(s, "series: warning:", render.Plain(message))
}

// Write passes on what a pin's command prints.
func (s *statusLine) Write(text []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.out.Write(text)
}

func (s *statusLine) stop() { s.done <- struct{}{} }
