// Package run is the autoscaler itself: the command without a subcommand.
package run

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"tideline.internal/cluster-autoscaler/internal/actuate/lease"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/command/questions"
	"tideline.internal/cluster-autoscaler/internal/command/schedulerconfig"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/integration/grpcexpander"
	"tideline.internal/cluster-autoscaler/internal/integration/nodegroupapi"
	"tideline.internal/cluster-autoscaler/internal/loop"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
	"tideline.internal/cluster-autoscaler/internal/report/healthcheck"
	"tideline.internal/cluster-autoscaler/internal/report/metrics"
	"tideline.internal/cluster-autoscaler/internal/version"
)

// autoscaler is the process, once its settings have been checked.
type autoscaler struct {
	opts      *options.Options
	rest      *rest.Config
	cluster   *decide.Cluster
	provider  *azure.Provider
	registry  *prometheus.Registry
	liveness  *healthcheck.Liveness
	snapshots *debugsnapshot.Requests
	questions questions.Server
	// source has no rate limit. It watches, holds the Lease, and rereads a node before its deletion.
	source watch.Source
	// lease is nil without an election.
	lease *lease.Lease
	kinds []*cluster.Kind
	// expander is nil unless the gRPC expander is in use.
	expander *grpcexpander.Client
}

// Run scales the cluster until ctx ends. Every setting is checked before the election, so that a
// bad rollout fails at once and not when the old pod has gone.
func Run(ctx context.Context, args []string, _, _ io.Writer) error {
	opts, arguments, err := options.Parse(args, nil)
	if err != nil {
		return err
	}
	if err := opts.SetUpLogging(); err != nil {
		return err
	}
	logger := klog.FromContext(ctx)
	logger.Info("Starting Tideline", "version", version.Version, "commit", version.Commit, "built", version.BuildTime, "kubernetes", version.Kubernetes())
	if len(arguments) > 0 {
		logger.Error(nil, "Arguments that are not flags are ignored; a bool takes its value only as --flag=false", "arguments", arguments)
	}
	if ignored := opts.IgnoredFlags(); len(ignored) > 0 {
		logger.Info("These flags have no effect", "flags", ignored)
	}
	if limit, err := memlimit.Set(); err == nil && limit > 0 {
		logger.V(1).Info("Set Go's memory limit from the container's", "bytes", limit)
	}

	a, err := configure(ctx, opts)
	if err != nil {
		return err
	}
	defer a.provider.Close()
	stopServing, err := a.serve(ctx)
	if err != nil {
		return err
	}
	defer stopServing()
	a.liveness.Awaiting("the API server")
	if err := a.checkPermissions(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	if a.lease != nil {
		a.liveness.StandingBy()
		return a.lease.Lead(ctx, a.lead)
	}
	return a.lead(ctx)
}

func configure(ctx context.Context, opts *options.Options) (*autoscaler, error) {
	a := &autoscaler{opts: opts, registry: prometheus.NewRegistry(), liveness: &healthcheck.Liveness{Limits: opts.Server}}
	settings, err := config.Load(opts.Cloud, os.Getenv)
	if err != nil {
		return nil, err
	}
	profile, err := schedulerconfig.Load(opts.Loop.SchedulerConfigFile)
	if err != nil {
		return nil, err
	}
	if a.cluster, err = decide.NewCluster(ctx, decide.Config{Policy: opts.Policy, Profile: profile, Stopwatch: time.Now}); err != nil {
		return nil, fmt.Errorf("--scheduler-config-file: %w", err)
	}
	a.kinds = watch.Kinds(opts, profile.SpreadsByDefault)
	if a.rest, err = watch.Config(opts.Kube, false); err != nil {
		return nil, err
	}
	if a.source, err = watch.NewSource(a.rest, opts.Kube.Namespace); err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	if slices.Contains(opts.Policy.ScaleUp.Expanders, expander.GRPC) {
		if a.expander, err = grpcexpander.New(opts.Expander); err != nil {
			return nil, err
		}
	}
	if opts.Server.Snapshots {
		a.snapshots = debugsnapshot.NewRequests()
	}
	deps := azure.Deps{Registerer: a.registry}
	if opts.Election.Enabled && !opts.Loop.DryRun {
		if a.lease, err = a.newLease(ctx); err != nil {
			return nil, err
		}
		// Every client that is made from here on writes only under the Lease.
		a.rest.Wrap(a.lease.Fence)
		deps.MayWrite = a.lease.Check
	}
	settings.LogSettings(klog.FromContext(ctx))
	a.provider, err = azure.New(settings, deps)
	return a, err
}

// checkPermissions waits for the API server, and finds the kinds that we may not read. A watch
// that is forbidden would otherwise hang the start while the health check passes.
func (a *autoscaler) checkPermissions(ctx context.Context) error {
	logger := klog.FromContext(ctx)
	var missing []watch.Permission
	pauses := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 10 * time.Second}.DelayFunc()
	// This fails only when ctx ends, and then nothing is known to be missing.
	_ = pauses.Until(ctx, true, true, func(ctx context.Context) (_ bool, err error) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		if missing, err = watch.MissingPermissions(ctx, a.source.Clients, a.permissions()); err != nil {
			missing = nil
			logger.Error(err, "The API server does not answer; trying again")
		}
		return err == nil, nil
	})
	var required []string
	for _, permission := range missing {
		if permission.Without == "" {
			required = append(required, permission.String())
		} else {
			logger.Error(nil, "An optional permission is missing", "permission", permission.String(), "effect", permission.Without)
		}
	}
	if len(required) > 0 {
		return fmt.Errorf("the service account lacks permission to %s; add that to its role", strings.Join(required, ", "))
	}
	a.source.Denied = missing
	return nil
}

// lead runs the loop until ctx ends.
func (a *autoscaler) lead(ctx context.Context) error {
	a.liveness.Awaiting("the lists of the cluster and of Azure")
	// Each has a rate limit of its own, so that a burst of events cannot hold up a drain.
	var clients [4]kubernetes.Interface
	for i := range clients {
		var err error
		if clients[i], err = kubernetes.NewForConfig(a.rest); err != nil {
			return err
		}
	}
	acting, softTaints, status, events := clients[0], clients[1], clients[2], clients[3]
	config := loop.Config{
		Options: a.opts, Cluster: a.cluster, Queue: cluster.NewQueue(), Cloud: a.provider, Client: acting, SoftTaints: softTaints, Unlimited: a.source.Clients, Liveness: a.liveness, Snapshots: a.snapshots,
		Report: report.New(a.opts, metrics.New(a.registry, a.opts), report.NewRecorder(ctx, events), status),
	}
	config.Queue.Eager = len(a.opts.Policy.Pods.BypassedSchedulers) > 0
	if a.expander != nil {
		defer a.expander.Close()
		config.Queue.KeepWhole, config.Expander = true, a.expander.Asker(ctx)
	}
	var writers sync.WaitGroup
	defer writers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := a.startStatusWriters(ctx, &config, &writers); err != nil {
		return err
	}
	if a.opts.Loop.NodeGroupAPI {
		resources, err := nodegroupapi.Connect(ctx, a.rest, a.provider.Discovered, a.opts.Loop.DryRun)
		if err != nil {
			return err
		}
		defer resources.Close()
		config.NodeGroupAPI = resources
	}

	// Azure is read while the cluster is listed. The first loop iteration reports a failure.
	var warming sync.WaitGroup
	warming.Go(func() { _ = a.provider.Refresh(ctx) })
	err := a.source.Start(ctx, a.kinds, config.Queue)
	warming.Wait()
	if err == nil {
		klog.FromContext(ctx).Info("Listed the cluster; scaling begins", "dryRun", a.opts.Loop.DryRun)
		a.runAndAnswer(ctx, config)
	}
	return nil
}

// newLease returns the Lease to contend for. Its events are written until ctx ends.
func (a *autoscaler) newLease(ctx context.Context) (*lease.Lease, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("read the host name: %w", err)
	}
	// Under hostNetwork an old and a new pod share a host name, and would both think they lead.
	identity := resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID()), EventRecorder: report.NewRecorder(ctx, a.source.Clients)}
	lock, err := resourcelock.New(resourcelock.LeasesResourceLock, a.opts.Kube.Namespace, a.opts.Election.LeaseName, a.source.Clients.CoreV1(), a.source.Clients.CoordinationV1(), identity)
	if err != nil {
		return nil, err
	}
	return lease.New(lock, a.opts.Election), nil
}
