// Package git drives the git command line.
//
// A user's repository (Repo) is only asked for refs. All else happens in a temporary repository
// (Scratch) that borrows its objects, so that no setting, hook or attribute can alter a result,
// nothing is fetched, and an interrupted command leaves nothing behind in it.
package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Error is a git command that failed.
type Error struct {
	Command string
	Code    int
	Stderr  string
}

var absentObject = regexp.MustCompile(`(?i)(unable to|could not|failed to) read|bad object|missing blob`)

func (e *Error) Error() string {
	text := fmt.Sprintf("git %s failed (exit code %d): %s", e.Command, e.Code, WithoutCredentials(strings.TrimSpace(e.Stderr)))
	if e.LacksObject() {
		text += "\nThis clone lacks an object that is needed, and nothing is fetched unasked. In a partial clone, " +
			"`git log -p RANGE -- PATH >/dev/null` fetches those of a range."
	}
	return text
}

// LacksObject reports whether the cause is an object that the clone does not have.
func (e *Error) LacksObject() bool { return absentObject.MatchString(e.Stderr) }

func exitCode(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return -1
}

func lacksObject(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.LacksObject()
}

var credentials = regexp.MustCompile(`(https?://)[^/@\s]+@`)

// WithoutCredentials removes the user and password from each web URL in the text.
func WithoutCredentials(text string) string { return credentials.ReplaceAllString(text, "$1") }

// Environ returns the environment without the variables that would point git at another
// repository, as they do when a hook or an alias runs this program.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{
			"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_NAMESPACE",
			"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
		}, name)
	})
}

// runner runs git in one folder. It holds the context of the one command that it serves.
type runner struct {
	ctx context.Context
	dir string
	env []string
}

func userRunner(ctx context.Context, dir string) runner {
	return runner{ctx, dir, append(Environ(), "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1")}
}

func isolatedRunner(ctx context.Context, dir string) runner {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_EXEC_PATH=")
	})
	return runner{ctx, dir, append(env, "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ATTR_NOSYSTEM=1",
		// The user's attributes and ignore files are found through these, with no setting.
		"HOME="+os.DevNull, "XDG_CONFIG_HOME="+os.DevNull)}
}

// pipe returns the output also if the command fails.
func (r runner) pipe(input string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(r.ctx, "git", args...)
	command.Dir, command.Env = r.dir, r.env
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	// Unlike a kill, this lets git remove its lock files.
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	err := command.Run()
	if r.ctx.Err() != nil {
		return "", r.ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return stdout.String(), &Error{Command: args[0], Code: exit.ExitCode(), Stderr: stderr.String()}
	}
	if err != nil {
		return "", fmt.Errorf("run git: %w", err)
	}
	return stdout.String(), nil
}

// run returns the output without its last newline.
func (r runner) run(args ...string) (string, error) {
	output, err := r.pipe("", args...)
	return strings.TrimSuffix(output, "\n"), err
}

func (r runner) do(args ...string) error {
	_, err := r.pipe("", args...)
	return err
}

// holds runs a command that answers no with exit code 1.
func (r runner) holds(args ...string) (bool, error) {
	err := r.do(args...)
	if exitCode(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

var checkVersion = sync.OnceValue(func() error {
	text, err := userRunner(context.Background(), "").run("version")
	if err != nil {
		return err
	}
	var major, minor int
	if _, err := fmt.Sscanf(text, "git version %d.%d", &major, &minor); err == nil && major*1000+minor < 2039 {
		return fmt.Errorf("%s is too old: 2.39 or later is needed", text)
	}
	return nil
})

func splitNUL(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// Short abbreviates a hash to a length that does not depend on the repository.
func Short(hash string) string { return hash[:min(10, len(hash))] }
