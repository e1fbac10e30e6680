package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Process is a program that the sandbox started. It ends with the sandbox at the latest.
type Process struct {
	// Name is unique in its sandbox.
	Name string
	// LogFile gets its standard output and standard error.
	LogFile string

	command *exec.Cmd
	exited  chan struct{}
	killed  atomic.Bool
}

// start runs the command with its output in a log file named after it.
func (s *Sandbox) start(name string, command *exec.Cmd) (*Process, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.stopped {
		return nil, errors.New("the sandbox has stopped")
	}
	if s.started[name]++; s.started[name] > 1 {
		name += "-" + strconv.Itoa(s.started[name])
	}
	process := &Process{Name: name, LogFile: filepath.Join(s.Dir, name+".log"), command: command, exited: make(chan struct{})}
	log, err := os.Create(process.LogFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	command.Stdout, command.Stderr = log, log
	// The pipe closes when this process dies, however it dies.
	if _, err := command.StdinPipe(); err != nil {
		return nil, err
	}
	dieWithParent(command)

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := command.Start()
		started <- err
		if err == nil {
			_ = command.Wait()
			close(process.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	s.processes = append(s.processes, process)
	return process, nil
}

// Signal sends a signal and returns at once.
func (p *Process) Signal(signal os.Signal) error {
	return p.command.Process.Signal(signal)
}

// Kill ends the process with no warning, as a crash would, and waits until it is gone.
func (p *Process) Kill() {
	p.killed.Store(true)
	_ = p.command.Process.Kill()
	<-p.exited
}

// Running reports whether the process has not exited yet.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait returns the exit code, which is -1 if a signal ended the process.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.exited:
		return p.command.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("wait for %s to exit: %w", p.Name, context.Cause(ctx))
	}
}

// Err is nil while the process runs or after Kill. Otherwise it gives the end of the log.
func (p *Process) Err() error {
	if p.Running() || p.killed.Load() {
		return nil
	}
	return fmt.Errorf("%s ended (%s); its log ends with:\n%s", p.Name, p.command.ProcessState, p.Tail(15))
}

// Log returns all that the process has printed so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Tail returns the last lines of the log.
func (p *Process) Tail(lines int) string {
	all := strings.Split(strings.TrimRight(p.Log(), "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// Usage is what a process consumed in its life.
type Usage struct {
	CPU time.Duration
	// PeakMemory is the largest resident size in bytes, or 0 where the system does not tell.
	PeakMemory int64
}

// CPUTime returns what the running process has used so far, or 0 where the system does not tell.
func (p *Process) CPUTime() time.Duration {
	const userTicks, systemTicks, tick = 11, 12, 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.command.Process.Pid))
	_, afterName, _ := strings.Cut(string(stat), ") ")
	fields := append(strings.Fields(afterName), make([]string, systemTicks+1)...)
	user, _ := strconv.Atoi(fields[userTicks])
	system, _ := strconv.Atoi(fields[systemTicks])
	return time.Duration(user+system) * tick
}

// KillAndMeasure kills the process and returns what it consumed.
func (p *Process) KillAndMeasure() Usage {
	// The exit status also has a peak, but it counts the parent's memory before the exec.
	var peakKiB int64
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
		_, _ = fmt.Sscan(rest, &peakKiB)
	}
	p.Kill()
	state := p.command.ProcessState
	return Usage{CPU: state.UserTime() + state.SystemTime(), PeakMemory: peakKiB << 10}
}

// freeAddress picks a port below the range that the system gives to outgoing connections, so
// that none of those takes it before the child listens, or while the API server restarts.
func freeAddress() (string, error) {
	var err error
	for range 100 {
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))); err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", fmt.Errorf("find a free loopback port: %w", err)
}

// childEnv keeps the user's own Azure, proxy and Kubernetes settings away from a child.
func childEnv() []string {
	env := []string{}
	for _, name := range []string{"PATH", "TMPDIR", "TZ", "GOCOVERDIR", "GODEBUG", "GOGC", "GOMAXPROCS", "GOMEMLIMIT"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}
