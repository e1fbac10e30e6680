package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// roleLabel is on every node, so that a workload can pick its group.
const roleLabel = "role"

// group is a node group of the demo's cluster.
type group struct {
	id, role, about string
	min, max        int
}

var groups = []group{
	{id: "system", role: "system", about: "scale set, 2 cores", min: 1, max: 1},
	{id: "web", role: "web", about: "scale set, 4 cores", max: 20},
	{id: "batch/Standard_D8s_v3", role: "batch", about: "VMs pool, 8 cores", max: 20},
	{id: "data", role: "data", about: "scale set, TopoLVM 100Gi", max: 20},
}

// setup says how to run the autoscaler.
type setup struct {
	// viaProvider leaves Azure to our serve-provider.
	viaProvider bool
	extra       []string
}

// cluster is the sandbox that the demo and `up` share, with its autoscaler.
type cluster struct {
	*sandbox.Sandbox
	autoscaler *sandbox.Autoscaler
	// provider is nil unless the autoscaler uses one.
	provider *sandbox.Provider
	screen   *screen
}

// withCluster starts the cluster, runs the scenario and stops. After a failure the logs are kept.
func withCluster(ctx context.Context, how setup, scenario func(*cluster) error) error {
	fmt.Println("Starting etcd, kube-apiserver, kube-scheduler, kube-controller-manager and a simulated Azure...")
	box, err := sandbox.Start(ctx, sandbox.Config{
		Azure:      armsim.Options{Timing: armsim.Timing{Boot: 4 * time.Second, Operation: 4 * time.Second, Delete: 2 * time.Second}},
		ReadyDelay: time.Second,
	})
	if err != nil {
		return err
	}
	defer box.Stop()
	c := &cluster{Sandbox: box, screen: newScreen()}
	if err = c.populate(ctx, how); err == nil {
		err = scenario(c)
	}
	if err != nil && ctx.Err() == nil {
		if logs, keepErr := box.KeepLogs(); keepErr == nil {
			err = fmt.Errorf("%w\nThe logs are in %s", err, logs)
		}
	}
	return err
}

func (c *cluster) populate(ctx context.Context, how setup) error {
	const roleTag = sandbox.TagPrefix + "label_" + roleLabel
	// The prices are made up.
	const priceTag = sandbox.TagPrefix + "price"
	c.Azure.AddScaleSet(armsim.ScaleSet{Name: "system", Size: "Standard_D2s_v3", Capacity: 1, Tags: map[string]string{roleTag: "system", priceTag: "0.096"}})
	c.Azure.AddScaleSet(armsim.ScaleSet{Name: "web", Size: "Standard_D4s_v3", Tags: map[string]string{roleTag: "web", priceTag: "0.192"}})
	c.Azure.AddPool(armsim.Pool{Name: "batch", Sizes: []armsim.PoolSize{{Size: "Standard_D8s_v3"}}, Labels: map[string]string{roleLabel: "batch"}, Tags: map[string]string{priceTag: "0.384"}})
	c.Azure.AddScaleSet(armsim.ScaleSet{Name: "data", Size: "Standard_L8s_v3", Tags: map[string]string{
		roleTag: "data", priceTag: "0.696", sandbox.TagPrefix + "resources_capacity.topolvm.io_ssd": "100Gi",
	}})
	_, err := c.StartTopoLVM(ctx, sandbox.TopoLVMConfig{PublishDelay: 4 * time.Second, DeviceClasses: func(node *corev1.Node) []sandbox.DeviceClass {
		if node.Labels[roleLabel] != "data" {
			return nil
		}
		return []sandbox.DeviceClass{{Name: "ssd", Size: 100 << 30, Default: true}}
	}})
	if err != nil {
		return err
	}
	var nodes []string
	for _, g := range groups {
		nodes = append(nodes, fmt.Sprintf("--nodes=%d:%d:%s", g.min, g.max, g.id))
	}
	if how.viaProvider {
		if c.provider, err = c.StartProvider(ctx, nodes...); err != nil {
			return err
		}
		nodes = nil
	}
	args := slices.Concat(sandbox.QuickFlags(), []string{"--v=2", "--max-drain-parallelism=3"}, nodes, how.extra)
	c.autoscaler, err = startAutoscaler(ctx, c.Sandbox, sandbox.AutoscalerConfig{Args: args, Provider: c.provider})
	return err
}

// grantChartRole returns an account with the permissions of upstream's chart. With those of its examples, upstream waits for ever
// to list devices.
func grantChartRole(ctx context.Context, box *sandbox.Sandbox) (sandbox.Account, error) {
	return sandbox.DefaultAccount, box.Grant(ctx, sandbox.DefaultAccount, sandbox.ChartRBAC())
}

// startAutoscaler is for the only one that a sandbox runs.
func startAutoscaler(ctx context.Context, box *sandbox.Sandbox, config sandbox.AutoscalerConfig) (_ *sandbox.Autoscaler, err error) {
	if config.Account, err = grantChartRole(ctx, box); err != nil {
		return nil, err
	}
	return box.StartAutoscaler(ctx, config)
}

// watch shows the cluster until done returns nil.
func (c *cluster) watch(ctx context.Context, timeout time.Duration, what string, done func([]row) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return c.WaitFor(ctx, timeout, what, func() error {
		err := c.autoscaler.Err()
		if c.provider != nil {
			err = errors.Join(c.provider.Err(), err)
		}
		if err != nil {
			cancel(err)
			return err
		}
		rows, err := c.observe(ctx)
		if err != nil {
			return err
		}
		c.screen.show(rows, c.Azure.Writes())
		time.Sleep(150 * time.Millisecond)
		return done(rows)
	})
}
