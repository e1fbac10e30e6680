package main

import (
	"context"
	"errors"
	"fmt"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// up keeps the cluster running until Ctrl-C.
func up(ctx context.Context, how setup) error {
	return withCluster(ctx, how, func(c *cluster) error {
		fmt.Printf(`
The cluster is up. Ctrl-C stops it and removes its files. In another terminal:

  export KUBECONFIG=%s
  kubectl create deployment hello --image=anything --replicas=0
  kubectl set resources deployment hello --requests=cpu=1500m
  kubectl scale deployment hello --replicas=10

Pods are scheduled but no container runs, so any image will do. The node label %s picks a group,
and the StorageClass %s gives local volumes.

  Autoscaler log  %s
  Metrics         %s/metrics

`, c.Kubeconfig, roleLabel, sandbox.TopoLVMClass, c.autoscaler.LogFile, c.autoscaler.URL)
		err := c.watch(ctx, armsim.Forever, "Ctrl-C", func([]row) error { return errors.New("still running") })
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
}
