// Package plan is the subcommands that make one decision and change nothing: plan and explain.
package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/integration/grpcexpander"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

const usage = `Usage:
  cluster-autoscaler plan [flags]
  cluster-autoscaler explain pod NAMESPACE/NAME [flags]
  cluster-autoscaler explain node NAME [flags]

Makes one decision and changes nothing. It takes the autoscaler's own flags (see
cluster-autoscaler --help), and reads the live cluster and Azure unless it is given files.
A file can also be a pipe, a directory, or - for standard input.

`

// session is one run of either subcommand.
type session struct {
	opts                               *options.Options
	clusterFiles, azureFiles, addFiles []string
	snapshotFile, output               string
	// note is given each warning once.
	note   func(message string)
	warned map[string]bool

	change     *manifest.Change
	queue      *cluster.Queue
	cluster    *decide.Cluster
	checkpoint *checkpoint.Checkpoint
	input      decide.Input
	now        time.Time
}

func (s *session) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.clusterFiles, "cluster", nil, "a file of objects, as kubectl get -o yaml or -o json writes them; repeatable")
	flags.StringArrayVar(&s.azureFiles, "azure", nil, "what az vmss list, az aks nodepool list or az vm list-skus printed; repeatable")
	flags.StringArrayVar(&s.addFiles, "add", nil, "manifests to try, as if they were applied; repeatable")
	flags.StringVar(&s.snapshotFile, "snapshot", "", "a file from /snapshotz, in place of --cluster and --azure")
	flags.StringVarP(&s.output, "output", "o", "table", "table or json")
}

// start reads the command line. It returns no session after printing help.
func start(args []string, stdout, stderr io.Writer) (*session, []string, error) {
	s := &session{warned: map[string]bool{}, queue: cluster.NewQueue(), checkpoint: &checkpoint.Checkpoint{}}
	s.note = func(message string) { _, _ = fmt.Fprintln(stderr, "Note:", render.Printable(message)) }
	opts, words, err := options.Parse(args, s.addFlags)
	if errors.Is(err, pflag.ErrHelp) {
		own := pflag.NewFlagSet("plan", pflag.ContinueOnError)
		s.addFlags(own)
		_, err = io.WriteString(stdout, usage+own.FlagUsages())
		return nil, nil, err
	} else if err != nil {
		return nil, nil, err
	}
	if s.opts, s.output = opts, strings.ToLower(s.output); s.output != "table" && s.output != "json" {
		return nil, nil, &options.UsageError{Message: fmt.Sprintf("--output is %q, but must be table or json", s.output)}
	}
	return s, words, nil
}

func (s *session) warn(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !s.warned[message] {
		s.warned[message] = true
		s.note(message)
	}
}

func (s *session) decide(ctx context.Context) (*plan.Plan, error) {
	// What the libraries log on the way is said better by the plan's own reasons.
	ctx = klog.NewContext(ctx, klog.Background().V(4))
	var ask decide.AskExpander
	if slices.Contains(s.opts.Policy.ScaleUp.Expanders, expander.GRPC) {
		client, err := grpcexpander.New(s.opts.Expander)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		s.queue.KeepWhole, ask = true, client.Asker(ctx)
	}
	err := s.findFiles()
	if err != nil {
		return nil, err
	}
	if s.change, err = manifest.ReadChange(s.addFiles, metav1.NamespaceDefault, s.warn); err != nil {
		return nil, fmt.Errorf("--add: %w", err)
	}
	switch fromFiles := len(s.clusterFiles)+len(s.azureFiles) > 0; {
	case s.snapshotFile != "" && (fromFiles || len(s.opts.Cloud.Nodes)+len(s.opts.Cloud.AutoDiscovery) > 0):
		err = errors.New("--snapshot holds the cluster and the groups; leave out --cluster, --azure, --nodes and --node-group-auto-discovery")
	case s.snapshotFile != "":
		err = s.readSnapshot(ctx)
	case fromFiles:
		err = s.readFiles(ctx)
	default:
		err = s.readLive(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s.decideChanged(ask, manifest.MaxReplicas)
}

// decideChanged applies the manifests to the cluster that has been read, and decides.
func (s *session) decideChanged(ask decide.AskExpander, maxPods int) (*plan.Plan, error) {
	flush := func() { s.cluster.Apply(s.queue.Take()) }
	if err := s.change.ApplyTo(manifest.Cluster{View: s.cluster.View, Queue: s.queue, Flush: flush, Warn: s.warn, MaxPods: maxPods}); err != nil {
		return nil, err
	}
	s.warnOfIgnoredObjects()
	decision, _ := ask.Decide(s.cluster, &s.input, s.checkpoint, s.now)
	if lo.LastOrEmpty(s.input.ExpanderResponses).Failed {
		s.warn("the gRPC expander did not answer, so the next expander has chosen")
	}
	for _, notice := range slices.Concat(decision.Notices, decision.PriorityNotices) {
		s.warn("%s", notice.Message)
	}
	for _, difference := range decision.Dissimilar {
		s.warn("not balanced: groups %s", difference)
	}
	return decision, nil
}

func (s *session) warnOfIgnoredObjects() {
	view, policy := s.cluster.View, &s.cluster.Policy
	if len(view.ProvisioningRequests) > 0 && !policy.Demand.Requests {
		s.warn("ProvisioningRequests are ignored without --enable-provisioning-requests")
	}
	if len(view.CapacityQuotas) > 0 && !policy.Limits.CapacityQuotas {
		s.warn("CapacityQuotas are ignored without --capacity-quotas-enabled")
	}
	for _, buffer := range view.CapacityBuffers.Sorted() {
		if !policy.Demand.Buffers {
			s.warn("CapacityBuffers are ignored without --capacity-buffer-pod-injection-enabled")
		} else if len(buffer.Status.Conditions) == 0 {
			s.warn("CapacityBuffer %s has no status yet, so it asks for no room; try its size with a Deployment of as many replicas", cluster.KeyOf(buffer))
		}
	}
}

// Run carries out `cluster-autoscaler plan`.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	s, words, err := start(args, stdout, stderr)
	if s == nil {
		return err
	}
	if len(words) > 0 {
		return &options.UsageError{Message: fmt.Sprintf("unexpected argument %q; give files with --cluster, --azure, --add or --snapshot, one to a flag", words[0])}
	}
	decision, err := s.decide(ctx)
	if err != nil {
		return err
	}
	return s.print(stdout, decision, render.Plan(decision))
}

// print writes the value as JSON or the text, as --output asks.
func (s *session) print(w io.Writer, value any, text string) error {
	if s.output != "json" {
		_, err := io.WriteString(w, text)
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
