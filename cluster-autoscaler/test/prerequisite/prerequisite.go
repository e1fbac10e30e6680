// Package prerequisite keeps a test that cannot run from passing unnoticed in CI.
package prerequisite

import (
	"os"
	"testing"
)

// Require skips the test unless its prerequisite is met. With TIDELINE_NO_SKIPS set, as in CI,
// it fails the test instead.
func Require(t testing.TB, met bool, otherwise string) {
	t.Helper()
	switch {
	case met:
	case os.Getenv("TIDELINE_NO_SKIPS") != "":
		t.Fatal(otherwise + ", and TIDELINE_NO_SKIPS forbids skipping")
	default:
		t.Skip(otherwise)
	}
}
