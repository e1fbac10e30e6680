//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/git"
)

// cost is processor time in seconds, and the peak memory of the largest process in MB.
type cost struct{ seconds, megabytes float64 }

// costOf measures a shell script with GNU time. A child of this process would count the test's own memory.
func costOf(b *testing.B, dir, script string) (c cost) {
	figures := filepath.Join(b.TempDir(), "figures")
	command := exec.Command("time", "--format=%U %S %M", "--output="+figures, "sh", "-ec", script)
	command.Dir, command.Env = dir, append(git.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
	output, err := command.CombinedOutput()
	require.NoError(b, err, "%s\n%s", script, output)
	var user, system, kilobytes float64
	_, err = fmt.Sscan(read(b, figures), &user, &system, &kilobytes)
	require.NoError(b, err)
	return cost{user + system, kilobytes / 1000}
}

// Applying and rebasing a patch of 36 MB may take 4 times the processor time and the memory of
// git am, git rebase and git format-patch, whether or not upstream has touched one of its files.
func BenchmarkLargePatch(b *testing.B) {
	program := filepath.Join(b.TempDir(), "series")
	output, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput()
	require.NoError(b, err, "%s", output)
	r, vendor := newRepo(b), []change{set("go.mod", 1, "require lib")}
	for file := range 620 {
		vendor = append(vendor, put(fmt.Sprintf("vendor/lib%d/f%d.go", file%20, file), lines(strings.Repeat("x", 38)+strconv.Itoa(file)+"_", 1000)))
	}
	r.Commit("old", "Vendor a library", vendor...)
	r.Commit("main", "Unrelated (#1)", add(a, 1, "x", 3))
	r.Branch("unrelated", "main")
	r.Commit("main", "Same file (#2)", set("go.mod", 20, "require other"))
	r.Branch("same-file", "main")
	original := newSeries(b, r)
	require.Greater(b, len(read(b, original, "0001-vendor-a-library.patch")), 36_000_000)

	for _, onto := range []string{"unrelated", "same-file"} {
		b.Run(onto, func(b *testing.B) {
			// Neither side starts with the patch's files in its repository.
			start := func() string {
				dir := r.Clone("--single-branch", "--branch="+onto)
				costOf(b, dir, "git branch base "+r.Git("rev-parse", "base")+"; cp -R "+original+" ../line")
				return dir
			}
			var ours, theirs cost
			for b.Loop() {
				one := costOf(b, start(), "git checkout -q base; git am -q ../line/*.patch; git rebase -q "+onto+"; git format-patch -q -o ../out "+onto)
				theirs = cost{theirs.seconds + one.seconds, max(theirs.megabytes, one.megabytes)}
				one = costOf(b, start(), program+" apply ../line --repo .; "+program+" rebase ../line --repo . --onto "+onto)
				ours = cost{ours.seconds + one.seconds, max(ours.megabytes, one.megabytes)}
			}
			for unit, value := range map[string]float64{
				"ns/op": 0, "cpu-s": ours.seconds / float64(b.N), "git-cpu-s": theirs.seconds / float64(b.N), "MB": ours.megabytes, "git-MB": theirs.megabytes,
			} {
				b.ReportMetric(value, unit)
			}
			require.True(b, ours.seconds <= 4*theirs.seconds && ours.megabytes <= 4*theirs.megabytes, "series took %+v, and git %+v", ours, theirs)
		})
	}
}
