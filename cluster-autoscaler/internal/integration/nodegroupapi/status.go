package nodegroupapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/v1alpha1"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// maxMessage is well within the schema's limit, which an error from Azure can exceed.
const maxMessage = 1000

// effectiveBounds narrows the node group's bounds by the spec, and says which parts of the spec it ignored.
func effectiveBounds(group cloud.NodeGroup, spec v1alpha1.NodeGroupSpec) (minSize, maxSize int, ignored string) {
	var problems []string
	take := func(field string, value *int32, otherwise int) int {
		if value == nil {
			return otherwise
		}
		if int(*value) < group.Min || int(*value) > group.Max {
			problems = append(problems, fmt.Sprintf("%s %d is ignored: flags or tags allow %d to %d", field, *value, group.Min, group.Max))
			return otherwise
		}
		return int(*value)
	}
	if minSize, maxSize = take("minSize", spec.MinSize, group.Min), take("maxSize", spec.MaxSize, group.Max); minSize > maxSize {
		return group.Min, group.Max, fmt.Sprintf("minSize %d is above maxSize %d, so both are ignored", minSize, maxSize)
	}
	return minSize, maxSize, strings.Join(problems, "; ")
}

func isGone(group *cloud.NodeGroup) bool {
	return group.Err != nil && group.Err.Class == cloud.NotFound
}

// nodeGroupStatus returns what the object should show. group is nil if it is no longer managed.
func nodeGroupStatus(object *v1alpha1.NodeGroup, group *cloud.NodeGroup, decision *plan.Plan) v1alpha1.NodeGroupStatus {
	status := *object.Status.DeepCopy()
	status.ObservedGeneration = object.Generation
	ready := func(reason, message string) v1alpha1.NodeGroupStatus {
		setCondition(&status.Conditions, object, v1alpha1.ConditionReady, reason == v1alpha1.ReasonHealthy, reason, message)
		return status
	}
	if group == nil || isGone(group) {
		status.TargetSize, status.ReadyNodes = 0, 0
		if group == nil {
			return ready(v1alpha1.ReasonNotFound, "neither --nodes nor discovery gives this group")
		}
		return ready(v1alpha1.ReasonNotFound, group.Err.Error())
	}

	minSize, maxSize, ignored := effectiveBounds(*group, object.Spec)
	status.MinSize, status.MaxSize = toInt32(minSize), toInt32(maxSize)
	if group.Err != nil {
		// The sizes that were last shown are the best that is known. The error's own text can hold
		// a request ID, and so would be rewritten at each retry.
		return ready(v1alpha1.ReasonUnhealthy, fmt.Sprintf("the group cannot be read from Azure (%s); see the autoscaler's log", cmp.Or(group.Err.Code, string(group.Err.Class))))
	}
	decided := cmp.Or(decision.NodeGroup(group.ID), &plan.NodeGroupStatus{})
	status.AzureID, status.TargetSize, status.ReadyNodes = group.AzureID, toInt32(group.Target), toInt32(decided.Counts.Ready)
	switch {
	case ignored != "":
		return ready(v1alpha1.ReasonInvalidBounds, ignored)
	case decided.Blocked != nil && decided.Blocked.Code == why.Backoff:
		return ready(v1alpha1.ReasonBackoff, decided.Blocked.String())
	case decided.Blocked != nil:
		return ready(v1alpha1.ReasonUnhealthy, decided.Blocked.String())
	}
	status.LastReadyGeneration = object.Generation
	return ready(v1alpha1.ReasonHealthy, "")
}

func toInt32(n int) int32 { return int32(min(n, math.MaxInt32)) }

// instanceStatus returns what the object should show. node is nil until one registers.
func instanceStatus(object *v1alpha1.NodeGroupInstance, vm instance, node *plan.NodeOutcome) v1alpha1.NodeGroupInstanceStatus {
	phase := phaseOf(vm.State, node)
	status := v1alpha1.NodeGroupInstanceStatus{
		Group: vm.group, ProviderID: vm.ProviderID, VMID: vm.VMID, Zone: vm.Zone, Phase: phase,
		ObservedGeneration: object.Generation, Conditions: slices.Clone(object.Status.Conditions),
	}
	if node != nil {
		status.NodeName = node.Name
	}
	var failure string
	if vm.Err != nil {
		failure = vm.Err.Error()
	} else if vm.State.Off() {
		failure = "the machine is deallocated"
	}
	setCondition(&status.Conditions, object, v1alpha1.ConditionReady, phase == v1alpha1.Ready, string(phase), failure)

	var reason, message string
	removing := phase == v1alpha1.Draining || phase == v1alpha1.Deleting
	switch {
	case removing:
		reason = string(phase)
	case !object.Spec.Remove:
		reason = v1alpha1.ReasonNotRequested
	case vm.VMID == "":
		reason, message = v1alpha1.ReasonNoVMID, "Azure gives the machine no unique ID, so it cannot be told from a later one of its name"
	case node == nil && vm.State == cloud.Deallocated:
		reason, message = v1alpha1.ReasonNoNode, "the machine is deallocated and has no node; delete it in Azure"
	case node == nil:
		reason, message = v1alpha1.ReasonNoNode, "the machine has no node yet; one that never registers is deleted after --max-node-provision-time"
	default:
		reason, message = node.Reason.Code, node.Reason.String()
	}
	setCondition(&status.Conditions, object, v1alpha1.ConditionRemoving, removing, reason, message)
	return status
}

func phaseOf(state cloud.InstanceState, node *plan.NodeOutcome) v1alpha1.Phase {
	switch {
	case state == cloud.Deleting:
		return v1alpha1.Deleting
	case state == cloud.Deallocating, state == cloud.Deallocated && (node == nil || node.Reason != nil && node.Reason.Code != why.BeingRemoved):
		return v1alpha1.NotReady
	case node == nil:
		return cmp.Or(map[cloud.InstanceState]v1alpha1.Phase{cloud.Creating: v1alpha1.Creating, cloud.Failed: v1alpha1.Failed, cloud.Stopped: v1alpha1.NotReady}[state], v1alpha1.Starting)
	case node.Reason == nil || node.Reason.Code == why.BeingRemoved:
		return v1alpha1.Draining
	case node.State == plan.Ready:
		return v1alpha1.Ready
	case state == cloud.Failed:
		return v1alpha1.Failed
	case node.State == plan.Starting:
		return v1alpha1.Starting
	}
	return v1alpha1.NotReady
}

func setCondition(conditions *[]metav1.Condition, object metav1.Object, kind string, holds bool, reason, message string) {
	status := lo.Ternary(holds, metav1.ConditionTrue, metav1.ConditionFalse)
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	meta.SetStatusCondition(conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: object.GetGeneration()})
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// objectName lowers the case of an Azure name. If that is not a valid name, a hash keeps it apart
// from others that are cleaned to the same text.
func objectName(azureName string) string {
	name := strings.ToLower(azureName)
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	clean := notAlphanumeric.ReplaceAllString(name, "-")
	clean = strings.TrimRight(clean[:min(len(clean), 200)], "-")
	return strings.TrimLeft(fmt.Sprintf("%s-%x", clean, sum[:4]), "-")
}

// instance is a cloud instance with the names of its own object and of its NodeGroup.
type instance struct {
	name, group string
	cloud.Instance
}

// instancesOf names the instances of the node groups that could be read.
func instancesOf(groups []cloud.NodeGroup) (instances []instance) {
	taken := map[string]bool{}
	for _, group := range groups {
		if group.Err != nil {
			continue
		}
		groupName := objectName(group.ID)
		for _, listed := range group.Instances {
			name := objectName(groupName + "-" + listed.Name)
			if taken[name] {
				// As with "1-2" of node group "a" and "2" of node group "a-1". The slash brings on a hash.
				name = objectName(groupName + "/" + listed.Name)
			}
			taken[name] = true
			instances = append(instances, instance{name: name, group: groupName, Instance: listed})
		}
	}
	return instances
}
