package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	// groupLabel holds the name of a node's scale set or pool.
	groupLabel    = "group"
	deletionTaint = "ToBeDeletedByClusterAutoscaler"
	// wholeNode is a CPU request of which a node of the default size takes one.
	wholeNode = "3"
)

// addSet adds a scale set, of four-core machines unless it says otherwise, and waits for its
// nodes. It returns the flag that manages it.
func (r *rig) addSet(set armsim.ScaleSet) string {
	r.t.Helper()
	if set.Size == "" {
		set.Size = "Standard_D4s_v3"
	}
	tags := map[string]string{sandbox.TagPrefix + "label_" + groupLabel: set.Name}
	maps.Copy(tags, set.Tags)
	set.Tags = tags
	r.Azure.AddScaleSet(set)
	r.resources = append(r.resources, set.Name)
	r.awaitSize(set.Name, set.Capacity)
	return "--nodes=0:30:" + set.Name
}

// addPool adds an empty VMs pool, and returns the flags that manage its sizes.
func (r *rig) addPool(name string, sizes ...string) (flags []string) {
	pool := armsim.Pool{Name: name, Labels: map[string]string{groupLabel: name}}
	for _, size := range sizes {
		pool.Sizes = append(pool.Sizes, armsim.PoolSize{Size: size})
		flags = append(flags, "--nodes=0:30:"+name+"/"+size)
	}
	r.Azure.AddPool(pool)
	r.resources = append(r.resources, name)
	return flags
}

func (r *rig) machines(group string) []armsim.Machine {
	return slices.DeleteFunc(r.Azure.Machines(), func(machine armsim.Machine) bool { return machine.Group != group })
}

// nodeNames returns the host names of a group's machines, oldest first.
func (r *rig) nodeNames(group string) (names []string) {
	for _, machine := range r.machines(group) {
		names = append(names, machine.Hostname)
	}
	return names
}

func (r *rig) node(name string) *corev1.Node {
	r.t.Helper()
	node, err := r.Client.CoreV1().Nodes().Get(r.ctx, name, metav1.GetOptions{})
	r.must(err)
	return node
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// awaitSize waits until a group's capacity, its machines and their nodes agree on a size, with
// every node open to pods and no Node left without a machine.
func (r *rig) awaitSize(group string, size int) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("group %s to have size %d", group, size), func() error {
		nodes, err := r.Client.CoreV1().Nodes().List(r.ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		names, machines, open, orphans := r.nodeNames(group), r.Azure.Machines(), 0, 0
		for _, node := range nodes.Items {
			if !slices.ContainsFunc(machines, func(machine armsim.Machine) bool { return machine.Hostname == node.Name }) {
				orphans++
			}
			if slices.Contains(names, node.Name) && !node.Spec.Unschedulable && !hasTaint(&node, deletionTaint) && !hasTaint(&node, corev1.TaintNodeNotReady) {
				open++
			}
		}
		return errors.Join(want("capacity", r.Azure.Capacity(group), size), want("machines", len(names), size),
			want("open nodes", open, size), want("nodes without a machine", orphans, 0))
	})
}

func in(group string) sandbox.PodEdit { return sandbox.OnNodesWith(groupLabel, group) }

func annotated(key, value string) sandbox.PodEdit {
	return func(pod *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func withVolume(source corev1.VolumeSource) sandbox.PodEdit {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

func withClaim(name string) sandbox.PodEdit {
	return withVolume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

func newClaim(name, class, size string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
	}}
}

// pending creates a Deployment and waits until the scheduler has given up on all its pods, so that
// an autoscaler that starts afterwards sees them together.
func (r *rig) pending(name string, replicas int, cpu string, edits ...sandbox.PodEdit) {
	r.t.Helper()
	r.must(r.Deploy(r.ctx, name, replicas, cpu, edits...))
	r.awaitUnschedulable(name, replicas)
}

func (r *rig) awaitUnschedulable(name string, count int) {
	r.t.Helper()
	r.eventually("unschedulable pods", func() error {
		pods, err := r.Pods(r.ctx, name)
		refused := 0
		for _, pod := range pods {
			if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Reason == corev1.PodReasonUnschedulable && !strings.Contains(c.Message, "ephemeral volume controller")
			}) {
				refused++
			}
		}
		return errors.Join(err, want(name, refused, count))
	})
}

func (r *rig) awaitRunning(name string, count int) []corev1.Pod {
	r.t.Helper()
	r.eventually("pods to run", func() error { return r.CheckRunning(r.ctx, name, count) })
	pods, err := r.Pods(r.ctx, name)
	r.must(err)
	return pods
}

// runOn starts a small one-pod Deployment on a node, with nothing that ties it there.
func (r *rig) runOn(node, name string, edits ...sandbox.PodEdit) corev1.Pod {
	r.t.Helper()
	r.must(r.Deploy(r.ctx, name, 1, "100m", append(edits, func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}},
		}}
	})...))
	var pod corev1.Pod
	r.eventually("the pod to land on "+node, func() error {
		// The scheduler may not have seen the node yet.
		if pod = r.awaitRunning(name, 1)[0]; pod.Spec.NodeName != node {
			r.must(r.Client.CoreV1().Pods(pod.Namespace).Delete(r.ctx, pod.Name, *metav1.NewDeleteOptions(0)))
		}
		return want("node", pod.Spec.NodeName, node)
	})
	return pod
}

func (r *rig) createPod(name string, template corev1.PodTemplateSpec) error {
	template.Name = name
	_, err := r.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(r.ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	return err
}

// forbidDisruption covers a one-pod workload with a budget that allows no eviction.
func (r *rig) forbidDisruption(budget, workload string) {
	r.t.Helper()
	budgets := r.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	r.created(budgets.Create(r.ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: budget}, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": workload}},
	}}, metav1.CreateOptions{}))
	r.eventually("the budget's status", func() error {
		object, err := budgets.Get(r.ctx, budget, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return want("healthy pods", object.Status.CurrentHealthy, 1)
	})
}

func (r *rig) awaitEviction(pod corev1.Pod) {
	r.t.Helper()
	r.eventually("the eviction to begin", func() error {
		now, err := r.Client.CoreV1().Pods(pod.Namespace).Get(r.ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return want("terminating", now.DeletionTimestamp != nil, true)
	})
}

// slowToStop keeps an evicted pod terminating until endPod.
func slowToStop(pod *corev1.PodTemplateSpec) {
	annotated(sandbox.StopTimeAnnotation, "10m")(pod)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
}

func (r *rig) endPod(pod corev1.Pod) {
	r.t.Helper()
	r.must(r.Client.CoreV1().Pods(pod.Namespace).Delete(r.ctx, pod.Name, *metav1.NewDeleteOptions(0)))
}

// status returns the text of the status ConfigMap.
func (r *rig) status() (string, error) {
	object, err := r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(r.ctx, statusName, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return object.Data["status"], nil
}

func (r *rig) awaitStatus(part string) {
	r.t.Helper()
	r.eventually("the status ConfigMap", func() error {
		text, err := r.status()
		return errors.Join(err, wantText(text, part))
	})
}
