// Package autoscalingapi writes what a plan says of ProvisioningRequests, CapacityBuffers and CapacityQuotas to their
// status. The loop never waits for it, and a write that fails is made again for the next plan.
package autoscalingapi

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Writer writes statuses.
type Writer struct {
	client        dynamic.Interface
	templates     corev1client.PodTemplatesGetter
	readyReplicas bool
	// latest holds the last plan, if Run has not taken it yet.
	latest  chan *plan.Plan
	denials Denials
}

// NewWriter returns a writer that writes nothing until it is Run.
func NewWriter(client dynamic.Interface, templates corev1client.PodTemplatesGetter, opts options.Buffers) *Writer {
	return &Writer{client: client, templates: templates, readyReplicas: opts.ReadyReplicas, latest: make(chan *plan.Plan, 1)}
}

// Publish replaces the plan that is to be written next. It has one caller at a time.
func (w *Writer) Publish(decision *plan.Plan) {
	select {
	case <-w.latest:
	default:
	}
	w.latest <- decision
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	for {
		select {
		case decision := <-w.latest:
			w.write(ctx, decision)
		case <-ctx.Done():
			return
		}
	}
}

func (w *Writer) write(ctx context.Context, decision *plan.Plan) {
	try := func(step string, object Object, take func() error) {
		if err := w.denials.Try(ctx, step, take); err != nil && !apierrors.IsForbidden(err) && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not "+step, "object", describe(object))
		}
	}
	for _, request := range decision.ProvisioningRequests {
		if request.Delete {
			try("delete a ProvisioningRequest", request.Source, func() error { return w.deleteRequest(ctx, request.Source) })
		} else if len(request.Changed) > 0 {
			try("write the status of a ProvisioningRequest", request.Source, func() error { return w.writeRequest(ctx, request) })
		}
	}
	for _, buffer := range decision.CapacityBuffers {
		if change := w.changeOfBuffer(buffer); changes(*buffer.Source, change) {
			try("write the status of a CapacityBuffer", buffer.Source, func() error { return UpdateStatus(ctx, w.client, buffer.Source, change) })
		}
	}
	for _, quota := range decision.CapacityQuotas {
		if change := changeOfQuota(quota); changes(*quota.Source, change) {
			try("write the status of a CapacityQuota", quota.Source, func() error { return UpdateStatus(ctx, w.client, quota.Source, change) })
		}
	}
}

// changes reports whether change would do anything. It must replace what it changes, which the watch shares.
func changes[T any](object T, change func(*T)) bool {
	changed := object
	change(&changed)
	return !equality.Semantic.DeepEqual(object, changed)
}

// WithConditions returns a copy of shown with the conditions set. One whose status stays keeps its time.
func WithConditions(shown []metav1.Condition, conditions ...metav1.Condition) []metav1.Condition {
	shown = slices.Clone(shown)
	for _, condition := range conditions {
		meta.SetStatusCondition(&shown, condition)
	}
	return shown
}

func (w *Writer) changeOfBuffer(outcome *plan.BufferOutcome) func(*autoscaling.CapacityBuffer) {
	return func(buffer *autoscaling.CapacityBuffer) {
		status := &buffer.Status
		conditions := WithConditions(status.Conditions, outcome.Provisioning)
		// A definition without the field drops it, so its absence alone is no reason to write.
		if w.readyReplicas && (status.ReadyReplicas != nil || !slices.Equal(conditions, status.Conditions)) {
			status.ReadyReplicas = &outcome.Ready
		}
		status.Conditions = conditions
	}
}

func changeOfQuota(outcome plan.QuotaOutcome) func(*autoscaling.CapacityQuota) {
	return func(quota *autoscaling.CapacityQuota) {
		shown := quota.Status.Conditions
		quota.Status = outcome.Status
		quota.Status.Conditions = WithConditions(shown, outcome.Status.Conditions...)
	}
}

func (w *Writer) writeRequest(ctx context.Context, outcome plan.RequestOutcome) error {
	if outcome.MissingTemplate != "" {
		// Kueue creates the template just before the request, and takes a failure for final.
		if _, err := w.templates.PodTemplates(outcome.Namespace).Get(ctx, outcome.MissingTemplate, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
	}
	return UpdateStatus(ctx, w.client, outcome.Source, func(request *autoscaling.ProvisioningRequest) {
		shown := request.Status.Conditions
		for _, condition := range outcome.Changed {
			if autoscaling.IsNews(condition, shown) {
				request.Status.Conditions = autoscaling.WithCondition(request.Status.Conditions, condition)
			}
		}
	})
}

func (w *Writer) deleteRequest(ctx context.Context, request *autoscaling.ProvisioningRequest) error {
	err := resourceOf(w.client, request).Delete(ctx, request.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(request.UID))})
	return utilerrors.FilterOut(err, apierrors.IsNotFound, apierrors.IsConflict)
}

// Permissions returns what a Writer asks of the API server under these settings. Scaling needs none of it.
func Permissions(opts *options.Options) (permissions []watch.Permission) {
	add := func(needed bool, verb, group, resource, without string) {
		if needed && !opts.Loop.DryRun {
			permissions = append(permissions, watch.Permission{Verb: verb, Group: group, Resource: resource, Without: without})
		}
	}
	demand := &opts.Policy.Demand
	add(demand.Requests, "update", autoscaling.Group, "provisioningrequests/status", "requests get no conditions")
	add(demand.Requests, "delete", autoscaling.Group, "provisioningrequests", "old requests are not deleted")
	add(demand.Buffers || opts.Buffers.Controller, "update", autoscaling.Group, "capacitybuffers/status", "buffers get no status")
	add(opts.Policy.Limits.CapacityQuotas, "patch", autoscaling.Group, "capacityquotas/status", "quotas get no status")
	return permissions
}
