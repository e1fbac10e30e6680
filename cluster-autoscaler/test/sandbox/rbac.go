package sandbox

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// RBAC is a set of permissions.
type RBAC struct {
	Cluster []rbacv1.PolicyRule
	// Namespaced holds in the account's own namespace.
	Namespaced []rbacv1.PolicyRule
}

const read = "get list watch"

func allow(group, resources, verbs string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs), ResourceNames: names}
}

// commonRules is what both upstream's chart and its Azure examples grant.
func commonRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		allow("", "nodes", read+" update"),
		allow("", "pods namespaces services replicationcontrollers persistentvolumes persistentvolumeclaims", read),
		allow("", "pods/eviction", "create"),
		allow("", "pods/status", "update"),
		allow("", "events endpoints", "create patch"),
		allow("", "endpoints", "get update", "cluster-autoscaler"),
		allow("apps", "daemonsets replicasets statefulsets", read),
		allow("extensions", "daemonsets replicasets", read),
		allow("batch", "jobs cronjobs", read),
		allow("policy", "poddisruptionbudgets", "list watch"),
		allow("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", read),
		allow("coordination.k8s.io", "leases", "create"),
		allow("coordination.k8s.io", "leases", "get update", "cluster-autoscaler"),
	}
}

// ExamplesRBAC is what upstream's Azure example manifests grant from 1.34 on.
func ExamplesRBAC() RBAC {
	return RBAC{Cluster: commonRules(), Namespaced: []rbacv1.PolicyRule{
		allow("", "configmaps", "create list watch"),
		allow("", "configmaps", "get update delete watch", "cluster-autoscaler-status", "cluster-autoscaler-priority-expander"),
	}}
}

// ChartRBAC is what upstream's Helm chart 9.58 grants with its default values.
func ChartRBAC() RBAC {
	return RBAC{
		Cluster: append(commonRules(),
			allow("", "configmaps podtemplates", read),
			allow("batch", "jobs", "patch"),
			allow("extensions", "jobs", read+" patch"),
			allow("resource.k8s.io", "resourceclaims resourceslices deviceclasses", read),
			allow("autoscaling.x-k8s.io", "provisioningrequests provisioningrequests/status", read+" update patch"),
		),
		Namespaced: []rbacv1.PolicyRule{
			allow("", "configmaps", "create"),
			allow("", "configmaps", "get update delete", "cluster-autoscaler-status"),
		},
	}
}

// Without takes away every permission on one resource. The 1.33 examples, for one, are
// ExamplesRBAC().Without("volumeattachments").
func (r RBAC) Without(resource string) RBAC {
	strip := func(rules []rbacv1.PolicyRule) (kept []rbacv1.PolicyRule) {
		for _, rule := range rules {
			all := rule.Resources
			rule.Resources = nil
			for _, name := range all {
				if name != resource {
					rule.Resources = append(rule.Resources, name)
				}
			}
			if len(rule.Resources) > 0 {
				kept = append(kept, rule)
			}
		}
		return kept
	}
	return RBAC{Cluster: strip(r.Cluster), Namespaced: strip(r.Namespaced)}
}
