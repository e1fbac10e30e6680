package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// ForTest starts a sandbox that stops when the test ends. It skips the test under -short. A
// failed test prints the end of the log of each autoscaler that it did not kill, and keeps all
// logs in a folder.
func ForTest(t testing.TB, config Config) *Sandbox {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	s, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer s.Stop()
		if err := s.Err(); err != nil {
			t.Error(err)
		}
		if t.Failed() && s.ctx.Err() == nil {
			s.reportLogs(t)
		}
	})
	return s
}

func (s *Sandbox) reportLogs(t testing.TB) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, process := range s.processes {
		if strings.HasPrefix(process.Name, autoscalerName) && !process.killed.Load() {
			t.Logf("the log of %s ends with:\n%s", process.Name, process.Tail(40))
		}
	}
	if kept, err := s.KeepLogs(); err == nil {
		t.Logf("all logs are in %s", kept)
	}
}

// KeepLogs returns a new folder with the logs, which outlasts Stop.
func (s *Sandbox) KeepLogs() (string, error) {
	kept, err := os.MkdirTemp("", "tideline-logs-")
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if err == nil && filepath.Ext(entry.Name()) == ".log" {
			err = os.Link(s.path(entry.Name()), filepath.Join(kept, entry.Name()))
		}
	}
	return kept, err
}

// Eventually fails the test unless check returns nil within two minutes, which is only ever
// reached by a test that is failing anyway.
func (s *Sandbox) Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	if err := s.WaitFor(t.Context(), 2*time.Minute, what, check); err != nil {
		t.Fatal(err)
	}
}

// Consistently fails the test if check returns an error at any time during the period.
func (s *Sandbox) Consistently(t testing.TB, period time.Duration, what string, check func() error) {
	t.Helper()
	for end := time.Now().Add(period); ; time.Sleep(pollInterval) {
		if err := check(); err != nil {
			t.Fatalf("%s: %v", what, err)
		}
		if time.Now().After(end) {
			return
		}
	}
}
