// Package terminal is a pseudo-terminal with an emulator behind it, so that a test sees what a person would.
package terminal

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Terminal is open until the test ends.
type Terminal struct {
	// TTY is the program's side.
	TTY *os.File

	t        testing.TB
	keyboard *os.File

	mutex    sync.Mutex
	emulator *vt.Emulator
	received bytes.Buffer
}

// Open returns a terminal of that size.
func Open(t testing.TB, width, height int) *Terminal {
	keyboard, tty, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	terminal := &Terminal{TTY: tty, t: t, keyboard: keyboard, emulator: vt.NewEmulator(width, height)}
	require.NoError(t, pty.Setsize(keyboard, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}))
	go func() { _, _ = io.Copy(terminal, keyboard) }()
	// The emulator answers a program's queries.
	go func() { _, _ = io.Copy(keyboard, terminal.emulator) }()
	return terminal
}

func (t *Terminal) Write(output []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.received.Write(output)
	return t.emulator.Write(output)
}

// Type sends keys.
func (t *Terminal) Type(keys string) {
	_, err := t.keyboard.WriteString(keys)
	require.NoError(t.t, err)
}

// Screen returns the text that shows, and whether that is the alternate screen.
func (t *Terminal) Screen() (text string, alternate bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.emulator.String(), t.emulator.IsAltScreen()
}

// Received returns all that the program has written.
func (t *Terminal) Received() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.received.String()
}

// Await returns the screen once it matches the pattern, in which a dot also matches a newline.
func (t *Terminal) Await(pattern string) (screen string) {
	t.t.Helper()
	wanted := regexp.MustCompile("(?s)" + pattern)
	require.EventuallyWithT(t.t, func(c *assert.CollectT) {
		screen, _ = t.Screen()
		assert.Regexp(c, wanted, screen)
	}, 2*time.Minute, 20*time.Millisecond)
	return screen
}
