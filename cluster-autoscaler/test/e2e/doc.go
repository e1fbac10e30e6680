// Package e2e tests the built autoscaler as its users run it: a separate process under
// upstream's RBAC, against a real control plane and a simulated Azure.
//
// A control plane takes seconds to start, so each test has one and runs its cases on it in turn.
// Each case begins with an empty cluster, and can be run alone.
package e2e
