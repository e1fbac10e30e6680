package watch

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Permission is one thing that we ask of the API server.
type Permission struct {
	Verb, Group, Resource string
	// Namespace and Name narrow the permission, if set.
	Namespace, Name string
	// Without says what is lost if an optional permission is missing. It is empty for a
	// required one.
	Without string
}

func (p Permission) String() string {
	text := p.Verb + " " + p.Resource
	if p.Group != "" {
		text += "." + p.Group
	}
	if p.Name != "" {
		text += " named " + p.Name
	}
	if p.Namespace != "" {
		text += " in namespace " + p.Namespace
	}
	return text
}

// ReadPermissions returns the permissions needed to watch the kinds.
func ReadPermissions(kinds []*cluster.Kind, namespace string) (permissions []Permission) {
	for _, kind := range kinds {
		permission := Permission{Group: kind.Group, Resource: kind.Resource}
		if kind == cluster.ConfigMaps {
			permission.Namespace, permission.Name = namespace, wellknown.PriorityConfigMap
		}
		if kind == cluster.CapacityQuotas {
			permission.Without = "no node group is scaled up while that resource is installed"
		} else if kind.Optional {
			permission.Without = "decisions do without " + kind.Resource
		}
		for _, permission.Verb = range []string{"list", "watch"} {
			permissions = append(permissions, permission)
		}
	}
	return permissions
}

// MissingPermissions asks the API server which of the permissions we lack.
func MissingPermissions(ctx context.Context, clients kubernetes.Interface, permissions []Permission) ([]Permission, error) {
	allowed := make([]bool, len(permissions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, p := range permissions {
		group.Go(func() error {
			resource, subresource, _ := strings.Cut(p.Resource, "/")
			review, err := clients.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Verb: p.Verb, Group: p.Group, Resource: resource, Subresource: subresource, Namespace: p.Namespace, Name: p.Name,
				}},
			}, metav1.CreateOptions{})
			if err != nil {
				return fmt.Errorf("ask whether we may %s: %w", p, err)
			}
			allowed[i] = review.Status.Allowed
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var missing []Permission
	for i, p := range permissions {
		// An optional kind is reported once, not for both list and watch.
		repeated := p.Without != "" && p.Verb == "watch" && len(missing) > 0 && missing[len(missing)-1].Without == p.Without
		if !allowed[i] && !repeated {
			missing = append(missing, p)
		}
	}
	return missing, nil
}

// Permissions returns all that the autoscaler asks of the API server under these settings.
func Permissions(opts *options.Options, kinds []*cluster.Kind) []Permission {
	namespace := opts.Kube.Namespace
	permissions := ReadPermissions(kinds, namespace)
	if opts.Loop.DryRun {
		return permissions
	}
	add := func(p Permission, verbs ...string) {
		for _, p.Verb = range verbs {
			permissions = append(permissions, p)
		}
	}
	if opts.Policy.ScaleDown.Enabled {
		add(Permission{Resource: "nodes"}, "get", "update")
		add(Permission{Resource: "pods/eviction"}, "create")
	}
	if opts.Election.Enabled {
		lease := Permission{Group: "coordination.k8s.io", Resource: "leases", Namespace: namespace, Name: opts.Election.LeaseName}
		add(lease, "get", "update")
		lease.Name, lease.Without = "", "the Lease must already exist"
		add(lease, "create")
	}
	if opts.Report.WriteStatus {
		status := Permission{Resource: "configmaps", Namespace: namespace, Without: "no status is written, and timers start over after a restart"}
		add(status, "create")
		status.Name = opts.Report.StatusName
		add(status, "get", "update")
	}
	add(Permission{Resource: "events", Without: "no events are written"}, "create", "patch")
	return permissions
}
