package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/azurerole"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	leaseName  = "cluster-autoscaler"
	statusName = "cluster-autoscaler-status"
	// patience is only ever used up by a test that is failing anyway.
	patience = 2 * time.Minute
)

// briskAzure keeps a deleted VM long enough for its node's pods to be inspected.
var briskAzure = armsim.Timing{Delete: 500 * time.Millisecond}

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default.
	_ = flag.Set("test.parallel", "4")
	os.Exit(m.Run())
}

// rig is one case's hold on a sandbox. Its methods fail the case instead of returning errors.
type rig struct {
	*sandbox.Sandbox
	t   *testing.T
	ctx context.Context

	began       time.Time
	resources   []string
	autoscalers []*sandbox.Autoscaler
	// excused picks forbidden requests that the case brought about on purpose.
	excused func(sandbox.Request) bool
}

// suite starts a sandbox, and returns the function that runs a case on it.
func suite(t *testing.T, config sandbox.Config) (*sandbox.Sandbox, func(name string, body func(*rig))) {
	t.Parallel()
	box := sandbox.ForTest(t, config)
	return box, func(name string, body func(*rig)) {
		t.Run(name, func(t *testing.T) {
			r := &rig{Sandbox: box, t: t, ctx: t.Context(), began: time.Now(), excused: func(sandbox.Request) bool { return false }}
			box.Azure.SetTiming(briskAzure)
			box.Azure.OnDelete(r.checkDrained)
			defer r.finish()
			body(r)
		})
	}
}

// checkDrained fails the case if a machine is deleted under a pod.
func (r *rig) checkDrained(machine armsim.Machine) {
	pods, err := r.Client.CoreV1().Pods("").List(r.ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + machine.Hostname})
	if assert.NoError(r.t, err) {
		for _, pod := range pods.Items {
			assert.NotNil(r.t, pod.DeletionTimestamp, "machine %s was deleted while pod %s ran on it", machine.Hostname, pod.Name)
		}
	}
}

// finish makes the checks that hold for every case, and empties the cluster for the next.
func (r *rig) finish() {
	for _, autoscaler := range r.autoscalers {
		autoscaler.Kill()
		if r.t.Failed() {
			r.t.Logf("the log of %s ends with:\n%s", autoscaler.Name, autoscaler.Tail(25))
		}
		assert.NotContains(r.t, autoscaler.Log(), armsim.ClientSecret)
		assert.NotContains(r.t, autoscaler.Log(), "panic")
		forbidden := r.requests(autoscaler.Account).Forbidden()
		assert.Empty(r.t, forbidden.Where(func(request sandbox.Request) bool { return !r.excused(request) }), "forbidden requests")
	}
	assert.Empty(r.t, r.Azure.Lost(), "lost machines")
	azurerole.AssertCovers(r.t, r.Azure.Options(), r.azureCalls())

	r.Azure.OnDelete(nil)
	r.Azure.ClearFaults()
	for _, name := range r.resources {
		r.Azure.Remove(name)
	}
	r.eventually("the cluster to be empty again", r.clear)
}

func (r *rig) clear() error {
	core, now, all := r.Client.CoreV1(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}
	const ns = metav1.NamespaceDefault
	err := errors.Join(
		r.Client.AppsV1().Deployments(ns).DeleteCollection(r.ctx, now, all),
		r.Client.AppsV1().ReplicaSets(ns).DeleteCollection(r.ctx, now, all),
		r.Client.PolicyV1().PodDisruptionBudgets(ns).DeleteCollection(r.ctx, now, all),
		core.Pods(ns).DeleteCollection(r.ctx, now, all),
		core.PersistentVolumeClaims(ns).DeleteCollection(r.ctx, now, all),
		core.PersistentVolumes().DeleteCollection(r.ctx, now, all),
		ignoreNotFound(core.ConfigMaps(metav1.NamespaceSystem).Delete(r.ctx, statusName, now)),
		ignoreNotFound(r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(r.ctx, leaseName, now)),
		r.CheckNodes(r.ctx, 0),
	)
	pods, listErr := core.Pods(ns).List(r.ctx, all)
	if listErr != nil {
		return listErr
	}
	return errors.Join(err, want("pods", len(pods.Items), 0))
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func want[T comparable](what string, got, wanted T) error {
	if got != wanted {
		return fmt.Errorf("%s: got %v, want %v", what, got, wanted)
	}
	return nil
}

func wantText(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("%q is not in %q", part, text[max(0, len(text)-600):])
	}
	return nil
}

func (r *rig) must(err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

// created takes the results of a client call whose object is of no interest.
func (r *rig) created(_ any, err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

func (r *rig) eventually(what string, check func() error) {
	r.t.Helper()
	r.Eventually(r.t, what, check)
}

// start runs an autoscaler with short timers.
func (r *rig) start(args ...string) *sandbox.Autoscaler {
	r.t.Helper()
	return r.startWith(sandbox.AutoscalerConfig{Args: args})
}

func (r *rig) startWith(config sandbox.AutoscalerConfig) *sandbox.Autoscaler {
	r.t.Helper()
	// A busy machine must not cost the leader its Lease.
	config.Args = slices.Concat(sandbox.QuickFlags(), []string{
		"--v=2", "--scan-interval=500ms", "--scale-down-unneeded-time=1s", "--scale-down-delay-after-add=1s",
		"--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m", "--leader-elect-retry-period=500ms",
	}, config.Args)
	autoscaler, err := r.StartAutoscaler(r.ctx, config)
	r.must(err)
	r.autoscalers = append(r.autoscalers, autoscaler)
	return autoscaler
}

// account creates a ServiceAccount with these permissions.
func (r *rig) account(name string, rbac sandbox.RBAC) sandbox.Account {
	r.t.Helper()
	account := sandbox.Account{Namespace: metav1.NamespaceSystem, Name: name}
	r.must(r.Grant(r.ctx, account, rbac))
	return account
}

func (r *rig) exitCode(autoscaler *sandbox.Autoscaler) int {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	code, err := autoscaler.Wait(ctx)
	r.must(err)
	return code
}

// stop ends an autoscaler as the kubelet would.
func (r *rig) stop(autoscaler *sandbox.Autoscaler) {
	r.t.Helper()
	r.must(autoscaler.Signal(syscall.SIGTERM))
	require.Zero(r.t, r.exitCode(autoscaler))
}

// crash kills the leader, and spares its successor the wait for the Lease.
func (r *rig) crash(autoscaler *sandbox.Autoscaler) {
	r.t.Helper()
	autoscaler.Kill()
	r.must(r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(r.ctx, leaseName, metav1.DeleteOptions{}))
}

func (r *rig) awaitLog(autoscaler *sandbox.Autoscaler, text string) {
	r.t.Helper()
	r.eventually("a line in the log", func() error { return wantText(autoscaler.Log(), text) })
}

// metric returns the value of one series, which is written without the common prefix.
func (r *rig) metric(autoscaler *sandbox.Autoscaler, series string) (float64, error) {
	text, err := autoscaler.Get(r.ctx, "/metrics")
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, "cluster_autoscaler_"+series+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, errors.Join(fmt.Errorf("no series %s", series), err)
}

func (r *rig) awaitMetric(autoscaler *sandbox.Autoscaler, series string, wanted float64) {
	r.t.Helper()
	r.eventually("a metric", func() error {
		value, err := r.metric(autoscaler, series)
		return errors.Join(err, want(series, value, wanted))
	})
}

// passes waits for so many more passes of the loop. Unlike a sleep, it gives a starved autoscaler
// as many chances to do wrong as a quick one.
func (r *rig) passes(autoscaler *sandbox.Autoscaler, count float64) {
	r.t.Helper()
	var goal float64
	r.eventually("more passes", func() error {
		r.must(autoscaler.Err())
		done, err := r.metric(autoscaler, `function_duration_seconds_count{function="main"}`)
		if err != nil {
			return err
		}
		if goal == 0 {
			goal = done + count
		}
		time.Sleep(200 * time.Millisecond)
		return want("passes to go", max(goal-done, 0), 0)
	})
}

// requests returns what the account has asked of the API server during this case.
func (r *rig) requests(account sandbox.Account) sandbox.Requests {
	r.t.Helper()
	all, err := r.Requests(account)
	r.must(err)
	return all.Where(func(request sandbox.Request) bool { return request.Time.After(r.began) })
}

// azureWrites returns this case's resizes as "GROUP FROM->TO", and its deletes as "GROUP -1" for
// each machine. Deallocations and starts are named, also for each machine.
func (r *rig) azureWrites() (writes []string) {
	for _, write := range r.Azure.Writes() {
		switch {
		case write.At.Before(r.began):
		case len(write.Deallocated)+len(write.Started) > 0:
			writes = append(writes, slices.Repeat([]string{write.Group + " deallocate"}, len(write.Deallocated))...)
			writes = append(writes, slices.Repeat([]string{write.Group + " start"}, len(write.Started))...)
		case len(write.Deleted) == 0:
			writes = append(writes, fmt.Sprintf("%s %d->%d", write.Group, write.From, write.To))
		default:
			writes = append(writes, slices.Repeat([]string{write.Group + " -1"}, len(write.Deleted))...)
		}
	}
	return writes
}

func (r *rig) awaitWrites(count int) {
	r.t.Helper()
	r.eventually("writes to Azure", func() error {
		return want(fmt.Sprint("writes to come after ", r.azureWrites()), max(count-len(r.azureWrites()), 0), 0)
	})
}

func (r *rig) azureCalls() []armsim.Call {
	return slices.DeleteFunc(r.Azure.Calls(), func(call armsim.Call) bool { return call.At.Before(r.began) })
}

// awaitEvent returns the message of an event about an object whose name starts so.
func (r *rig) awaitEvent(reason, object string) (message string) {
	r.t.Helper()
	r.eventually("an event", func() error {
		events, err := r.Client.CoreV1().Events("").List(r.ctx, metav1.ListOptions{FieldSelector: "source=cluster-autoscaler,reason=" + reason})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(events.Items, func(event corev1.Event) bool {
			return strings.HasPrefix(event.InvolvedObject.Name, object) && !event.LastTimestamp.Time.Before(r.began.Truncate(time.Second))
		})
		if i < 0 {
			return fmt.Errorf("no %s event for %s", reason, object)
		}
		message = events.Items[i].Message
		return nil
	})
	return message
}

// outcome is what a command that has ended left behind.
type outcome struct {
	code           int
	stdout, stderr string
}

// command runs the binary to its end, with only these variables.
func (r *rig) command(env []string, args ...string) outcome {
	r.t.Helper()
	binary, err := sandbox.AutoscalerBinary()
	r.must(err)
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, binary, args...)
	command.Env, command.Dir, command.Stdout, command.Stderr = append([]string{"HOME=" + r.Dir}, env...), r.Dir, &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		r.must(err)
	}
	return outcome{code: command.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

func (r *rig) file(name, content string) string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), name)
	r.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}
