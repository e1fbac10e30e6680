package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func exports(variables []string) (text string) {
	set, blank := lo.FilterReject(variables, func(variable string, _ int) bool { return !strings.HasSuffix(variable, "=") })
	for _, variable := range set {
		text += "  export " + variable + "\n"
	}
	return text + "  export " + strings.Join(blank, " ") + "\n"
}

// up keeps the cluster running until Ctrl-C.
func up(ctx context.Context, how setup) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return withCluster(ctx, how, func(c *cluster) error {
		fmt.Printf(`
The cluster is up. Ctrl-C stops it and removes its files. In another terminal:

  export KUBECONFIG=%s
  kubectl create deployment hello --image=anything --replicas=0
  kubectl set resources deployment hello --requests=cpu=1500m
  kubectl scale deployment hello --replicas=10

To ask the autoscaler, put the plugin on your path:

  export PATH=%s:$PATH
  kubectl tideline watch

These variables lead cluster-autoscaler plan, check and skus to the simulated Azure. They send
all HTTPS but that to loopback there, so set them in a shell of their own:

%s
Pods are scheduled but no container runs, so any image will do. The node label %s picks a group,
and the StorageClass %s gives local volumes.

  Autoscaler log  %s
  Metrics         %s/metrics

`, c.Kubeconfig, filepath.Dir(self), exports(c.AzureVariables()), roleLabel, sandbox.TopoLVMClass, c.autoscaler.LogFile, c.autoscaler.URL)
		err := c.watch(ctx, armsim.Forever, "Ctrl-C", func([]row) error { return errors.New("still running") })
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
}
