package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

func (p *page) provisioningRequests() {
	var rows [][]string
	for _, request := range p.plan.ProvisioningRequests {
		state := "it waits for Azure to create its instances"
		if last, ok := lo.Last(lo.Reject(request.Conditions, func(c metav1.Condition, _ int) bool { return c.Type == autoscaling.Accepted })); ok {
			state = fmt.Sprintf("%s=%s: %s", last.Type, last.Status, last.Message)
		}
		rows = append(rows, []string{request.Namespace + "/" + request.Name, state})
	}
	p.section("ProvisioningRequests", rows)
}

func (p *page) capacityBuffers() {
	if len(p.plan.CapacityBuffers) > 0 {
		p.heading("CapacityBuffers")
	}
	for _, buffer := range p.plan.CapacityBuffers {
		if len(buffer.Placeholders) == 0 {
			p.line("  %s/%s: %s", buffer.Namespace, buffer.Name, buffer.Provisioning.Message)
		}
		for _, pods := range lo.PartitionBy(buffer.Placeholders, summary) {
			p.line("  %s/%s: %d %s", buffer.Namespace, buffer.Name, len(pods), summary(pods[0]))
			p.table("    ", p.podReasons(pods[0], maxRows))
		}
	}
}

func (p *page) capacityQuotas() {
	p.section("CapacityQuotas", lo.Map(p.plan.CapacityQuotas, func(quota plan.QuotaOutcome, _ int) []string {
		if quota.Status.Used == nil {
			return []string{quota.Name, quota.Status.Conditions[0].Message}
		}
		used, limits := quota.Status.Used.Resources, quota.Source.Spec.Limits.Resources
		return []string{quota.Name, strings.Join(lo.Map(slices.Sorted(maps.Keys(limits)), func(name corev1.ResourceName, _ int) string {
			return fmt.Sprintf("%s: %s of %s", name, used.Name(name, ""), limits.Name(name, ""))
		}), ", ")}
	}))
}

func (p *page) section(heading string, rows [][]string) {
	if len(rows) > 0 {
		p.heading(heading)
		p.table("  ", rows)
	}
}
