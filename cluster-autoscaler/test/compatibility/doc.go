// Package compatibility checks that what was written against a release, and what was stored with
// it, still works. Its tests run the built binary and import no internal package, so that a
// refactoring cannot change both sides at once.
package compatibility
