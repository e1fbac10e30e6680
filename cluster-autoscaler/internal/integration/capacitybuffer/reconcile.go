package capacitybuffer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/integration/autoscalingapi"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// specError is a fault of a buffer's spec, which names the field.
type specError string

func (e specError) Error() string { return string(e) }

// isLasting tells the faults that go in a buffer's status from those that may pass, during which it keeps its room.
func isLasting(err error) bool {
	_, ofSpec := errors.AsType[specError](err)
	return ofSpec || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || meta.IsNoMatchError(err)
}

// resolved is what a buffer's spec comes to.
type resolved struct {
	template *corev1.PodTemplate
	// wanted is the number of pods, and allowed what the ResourceQuota of limitedBy leaves of it.
	wanted, allowed int32
	limitedBy       string
}

// reconcile resolves the buffers of one namespace. The oldest gets its share of the quotas first.
func (c *Controller) reconcile(ctx context.Context, buffers []*autoscaling.CapacityBuffer) error {
	if len(buffers) == 0 {
		return nil
	}
	slices.SortFunc(buffers, func(a, b *autoscaling.CapacityBuffer) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	c.watch(ctx, podTemplates)
	c.watch(ctx, resourceQuotas)
	quotas := &corev1.ResourceQuotaList{}
	if !c.isDenied("list", resourceQuotas.Resource) {
		var err error
		if quotas, err = c.Clients.CoreV1().ResourceQuotas(buffers[0].Namespace).List(ctx, metav1.ListOptions{}); err != nil {
			return err
		}
	}
	var problems []error
	for _, buffer := range buffers {
		result, err := c.resolve(ctx, buffer, quotas.Items)
		if err == nil || isLasting(err) {
			change := func(fresh *autoscaling.CapacityBuffer) { setStatus(&fresh.Status, buffer, result, err) }
			err = c.denials.Try(ctx, "write the status of a CapacityBuffer", func() error { return autoscalingapi.UpdateStatus(ctx, c.Dynamic, buffer, change) })
		}
		if err == nil {
			c.markReconciled(buffer.UID)
		} else if !apierrors.IsForbidden(err) {
			problems = append(problems, fmt.Errorf("%s: %w", buffer.Name, err))
		}
	}
	return errors.Join(problems...)
}

func (c *Controller) resolve(ctx context.Context, buffer *autoscaling.CapacityBuffer, quotas []corev1.ResourceQuota) (result resolved, err error) {
	shape, base, err := c.shapeOf(ctx, buffer)
	if err != nil {
		return result, err
	}
	requests := new(cluster.Trimmer).Pod(&corev1.Pod{Spec: shape.Spec}).Shape.Requests
	if result.wanted, err = countOf(&buffer.Spec, base, requests); err != nil {
		return result, err
	}
	if result.template, err = c.store(ctx, buffer, shape); err != nil {
		return result, fmt.Errorf("store PodTemplate %s: %w", templateName(buffer), err)
	}
	result.allowed, result.limitedBy = takeFromQuotas(quotas, &shape.Spec, requests, result.wanted)
	return result, nil
}

func setStatus(status *autoscaling.CapacityBufferStatus, buffer *autoscaling.CapacityBuffer, result resolved, err error) {
	now := time.Now()
	status.ProvisioningStrategy = autoscaling.ActiveCapacity
	if err != nil {
		status.Replicas = nil
		status.Conditions = autoscalingapi.WithConditions(status.Conditions, autoscaling.NewCondition(buffer, autoscaling.ReadyForProvisioning, false, autoscaling.BufferError, err.Error(), now))
		return
	}
	limit := "No ResourceQuota limits it"
	if result.limitedBy != "" {
		limit = fmt.Sprintf("ResourceQuota %s leaves room for %d of its %d pods", result.limitedBy, result.allowed, result.wanted)
	}
	status.PodTemplateRef, status.PodTemplateGeneration, status.Replicas = &autoscaling.Reference{Name: result.template.Name}, &result.template.Generation, &result.allowed
	status.Conditions = autoscalingapi.WithConditions(status.Conditions,
		autoscaling.NewCondition(buffer, autoscaling.ReadyForProvisioning, true, autoscaling.AttributesSetSuccessfully, "The status has its pod and its number", now),
		autoscaling.NewCondition(buffer, autoscaling.LimitedByQuotas, result.limitedBy != "", autoscaling.ResourceQuotasAllocated, limit, now))
}

func templateName(buffer *autoscaling.CapacityBuffer) string {
	return "capacitybuffer-" + strings.TrimRight(lo.Substring(buffer.Name, 0, 225), ".") + "-pod-template"
}

// digestAnnotation says what a stored template was made from. The API server adds defaults, so the two never compare equal.
const digestAnnotation = wellknown.Domain + "/template-digest"

// store returns the buffer's own PodTemplate, which it writes if the shape has changed.
func (c *Controller) store(ctx context.Context, buffer *autoscaling.CapacityBuffer, shape *corev1.PodTemplateSpec) (*corev1.PodTemplate, error) {
	client := c.Clients.CoreV1().PodTemplates(buffer.Namespace)
	wanted := &corev1.PodTemplate{Template: *shape, ObjectMeta: metav1.ObjectMeta{
		Name: templateName(buffer), Annotations: map[string]string{digestAnnotation: cluster.Digest([]byte(shape.String()))},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: buffer.APIVersion, Kind: buffer.Kind, Name: buffer.Name, UID: buffer.UID, Controller: new(true)}},
	}}
	stored, err := client.Get(ctx, wanted.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return client.Create(ctx, wanted, metav1.CreateOptions{})
	case err != nil, metav1.IsControlledBy(stored, buffer) && stored.Annotations[digestAnnotation] == wanted.Annotations[digestAnnotation]:
		return stored, err
	case lo.FromPtr(metav1.GetControllerOf(stored)).Name != buffer.Name:
		return nil, specError("it exists, and is not this buffer's; change metadata.name")
	}
	wanted.ResourceVersion = stored.ResourceVersion
	return client.Update(ctx, wanted, metav1.UpdateOptions{})
}
