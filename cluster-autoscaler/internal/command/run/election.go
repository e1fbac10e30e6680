package run

import (
	"context"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"tideline.internal/cluster-autoscaler/internal/actuate/lease"
	"tideline.internal/cluster-autoscaler/internal/report"
)

// newLease returns the Lease to contend for. Its events are written until ctx ends.
func (a *autoscaler) newLease(ctx context.Context) (*lease.Lease, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("read the host name: %w", err)
	}
	// Under hostNetwork an old and a new pod share a host name, and would both think they lead.
	identity := resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID()), EventRecorder: report.NewRecorder(ctx, a.direct)}
	lock, err := resourcelock.New(resourcelock.LeasesResourceLock, a.opts.Kube.Namespace, a.opts.Election.LeaseName, a.direct.CoreV1(), a.direct.CoordinationV1(), identity)
	if err != nil {
		return nil, err
	}
	return lease.New(lock, a.opts.Election), nil
}
