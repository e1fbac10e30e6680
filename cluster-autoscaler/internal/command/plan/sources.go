package plan

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/command/schedulerconfig"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/integration/nodegroupapi"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
	"tideline.internal/cluster-autoscaler/internal/report/status"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

func (s *session) newCluster(ctx context.Context) error {
	profile, err := schedulerconfig.Load(s.opts.Loop.SchedulerConfigFile)
	if err != nil {
		return err
	}
	s.now, s.input.Immediate = time.Now(), true
	s.cluster, err = decide.NewCluster(ctx, decide.Config{Policy: s.opts.Policy, Profile: profile, Stopwatch: lo.Ternary(s.opts.Loop.TimeLimitGiven, time.Now, nil)})
	return err
}

// loadCheckpoint takes the running autoscaler's timers and backoff from its status ConfigMap.
func (s *session) loadCheckpoint(status *corev1.ConfigMap) bool {
	saved, err := checkpoint.Load(status, s.now)
	if err != nil {
		s.warn("timers are left out: %v", err)
	}
	if saved != nil {
		s.checkpoint = saved
	}
	return saved != nil
}

func (s *session) readLive(ctx context.Context) error {
	const orFiles = "\nTo plan from files instead, give --cluster and --azure; see cluster-autoscaler plan --help"
	settings, err := config.Load(s.opts.Cloud, os.Getenv)
	if err != nil {
		return fmt.Errorf("%w%s", err, orFiles)
	}
	if err := s.newCluster(ctx); err != nil {
		return err
	}
	config, err := watch.Config(s.opts.Kube, true)
	if err != nil {
		return fmt.Errorf("%w%s", err, orFiles)
	}
	source, err := watch.NewSource(config, s.opts.Kube.Namespace)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Minute, errors.New("the cluster was not listed within 5 minutes"))
	defer cancel()
	kinds := watch.Kinds(s.opts, s.cluster.Profile.SpreadsByDefault)
	source.Denied, err = watch.MissingPermissions(ctx, source.Clients, watch.ReadPermissions(kinds, s.opts.Kube.Namespace))
	if err != nil {
		return fmt.Errorf("reach the API server: %w", err)
	}
	for _, permission := range source.Denied {
		if permission.Without == "" {
			return fmt.Errorf("you lack permission to %s", permission)
		}
		s.warn("you lack permission to %s, so %s", permission, permission.Without)
	}

	s.change.FetchExisting(ctx, source.Dynamic, s.warn)

	provider, err := azure.New(settings, azure.Deps{})
	if err != nil {
		return err
	}
	defer provider.Close()
	if err := provider.RefreshFully(ctx); err != nil {
		return fmt.Errorf("read from Azure: %w", err)
	}
	if err := source.Start(ctx, kinds, s.queue); err != nil {
		return err
	}
	s.cluster.Apply(s.queue.Take())
	provider.WatchPower(s.cluster.View.SilentInstances())
	if err := provider.RefreshFully(ctx); err != nil {
		return fmt.Errorf("read from Azure: %w", err)
	}
	for _, warning := range provider.Warnings() {
		s.warn("%s", warning)
	}
	s.input.Groups, s.now = provider.NodeGroups(), time.Now()
	if s.opts.Loop.NodeGroupAPI {
		resources, err := nodegroupapi.Connect(ctx, config, provider.Discovered, true)
		if err != nil {
			return err
		}
		defer resources.Close()
		s.input.Groups, s.input.Requested = resources.Adjust(s.input.Groups)
	}
	if stored, _ := status.Fetch(ctx, source.Clients, s.opts); !s.loadCheckpoint(stored) {
		s.warn("no running autoscaler's timers were found in ConfigMap %s/%s, so they start now", s.opts.Kube.Namespace, s.opts.Report.StatusName)
	}
	return nil
}

func (s *session) readSnapshot(ctx context.Context) error {
	text, err := textfile.Read(s.snapshotFile, manifest.Limit)
	if err != nil {
		return fmt.Errorf("--snapshot: %w", err)
	}
	snapshot, err := debugsnapshot.Parse(text)
	if err != nil {
		offset := int64(-1)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = syntax.Offset
		} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			offset = mismatch.Offset
		}
		if offset >= 0 {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(min(offset, int64(len(text)))-1, 0)], []byte("\n")), err)
		}
		return fmt.Errorf("--snapshot: %s: %w", textfile.Name(s.snapshotFile), err)
	}
	profile, err := fit.ParseProfile(snapshot.SchedulerConfig)
	if s.opts.Loop.SchedulerConfigFile != "" {
		profile, err = schedulerconfig.Load(s.opts.Loop.SchedulerConfigFile)
	}
	if err != nil {
		return err
	}
	override(reflect.ValueOf(&snapshot.Policy).Elem(), reflect.ValueOf(s.opts.Policy), reflect.ValueOf(options.Defaults().Policy))
	return s.replay(ctx, snapshot, profile)
}

func (s *session) replay(ctx context.Context, snapshot *debugsnapshot.Snapshot, profile *fit.Profile) (err error) {
	if s.cluster, err = decide.NewCluster(ctx, decide.Config{Policy: snapshot.Policy, Profile: profile}); err != nil {
		return err
	}
	snapshot.Replay(s.queue)
	s.cluster.Apply(s.queue.Take())
	s.checkpoint = snapshot.Checkpoint
	s.input, s.now = snapshot.Input, snapshot.Time
	return nil
}

// override copies the settings that differ from their defaults, so that a flag can be tried on
// a snapshot.
func override(settings, given, defaults reflect.Value) {
	if settings.Kind() == reflect.Struct {
		for i := range settings.NumField() {
			override(settings.Field(i), given.Field(i), defaults.Field(i))
		}
	} else if !reflect.DeepEqual(given.Interface(), defaults.Interface()) {
		settings.Set(given)
	}
}
