package compatibility

import (
	"bytes"
	"compress/gzip"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/options"
)

const checkpointKey = "memory.json.gz"

// TestInACluster first compares what today's build writes with what the release wrote in the same
// cluster, and then restarts it on the release's objects.
func TestInACluster(t *testing.T) {
	c := newCluster(t)
	c.populate()
	metrics := c.dryRunMetrics()
	autoscaler := c.start()
	c.scale(autoscaler)
	c.checkMetrics(autoscaler, append(metrics, c.providerMetrics()...))
	c.checkRoutes(autoscaler)
	c.checkSnapshot(c.awaitIterations(autoscaler, 3))
	autoscaler.Kill()
	status := c.checkStatus()
	group, instance := c.checkResource(c.nodeGroups, "web", "nodegroup.yaml"), c.checkResource(c.groupInstances, "web-0", "nodegroupinstance.yaml")
	skus := output(t, c.AzureEnv(), "skus", "-o", "json", "--location=eastus", "D4", "L8s", "NC6s", "E8-4s")
	assertWhole(t, "SKUs from Azure", decode(t, released(t, "skus.json", skus)), decode(t, skus))

	c.must(c.deleteResources())
	c.restoreResource(c.nodeGroups, group)
	c.restoreResource(c.groupInstances, instance)
	c.restoreStatus(status)
	// A scale-up or scale-down is remembered only while it delays something.
	autoscaler = c.start("--scale-down-delay-after-add="+century, "--scale-down-delay-after-delete="+century)
	snapshot := decode(t, c.awaitIterations(autoscaler, 2))
	old := decode(t, checkpointOf(t, status))
	if !*record {
		migrate(t, old)
	}
	assertWhole(t, "checkpoint as stored again", old, decode(t, checkpointOf(t, c.status())))
	delete(old, "version")
	assertWhole(t, "checkpoint in use", old, snapshot["memory"])
	// The node group's bounds and the request to remove an instance are part of the input.
	input := decode(t, read(t, release+"/snapshot.json"))["input"].(map[string]any)
	for _, group := range input["groups"].([]any) {
		// Only the process that saw an operation fail reports it.
		delete(group.(map[string]any), "growFailure")
		if !*record {
			correctAllocatable(group.(map[string]any))
		}
	}
	assertWhole(t, "input", withoutTimes(t, input), withoutTimes(t, snapshot["input"]))
}

// migrate makes the changes that today's build is meant to make to a released checkpoint.
func migrate(t *testing.T, checkpoint map[string]any) {
	scaleUp := checkpoint["scaleUp"].(map[string]any)
	var attempts []any
	for key, value := range scaleUp["zoneAttempts"].(map[string]any) {
		group, _, _ := strings.Cut(key, " ")
		old := value.(map[string]any)
		attempts = append(attempts, map[string]any{"group": group, "nodes": old["count"], "last": old["last"]})
	}
	require.NotEmpty(t, attempts)
	scaleUp["attempts"] = attempts
	delete(scaleUp, "zoneAttempts")

	// The digest of an AKS pool covers the labels that are now predicted too. The rest of its entry must stay.
	unstructured.RemoveNestedField(checkpoint, "groups", "batch/Standard_D8s_v3", "template", "config")
}

// correctAllocatable puts the right figures in a node group's template nodes. The release counted
// memory that a guest never sees, and the part of a disk that AKS's kubelet keeps free.
func correctAllocatable(group map[string]any) {
	right := map[any]string{"16Gi": "15764Mi", "30418Mi": "29306Mi", "64Gi": "63441Mi", "112Gi": "111119Mi"}
	for _, node := range group["template"].(map[string]any)["nodes"].([]any) {
		allocatable := node.(map[string]any)["status"].(map[string]any)["allocatable"].(map[string]any)
		allocatable["memory"] = right[allocatable["memory"]]
		if group["id"] == "batch/Standard_D8s_v3" {
			allocatable["ephemeral-storage"] = "114032Mi"
		}
	}
}

// checkSnapshot shows that no key was renamed or dropped, which a replay alone could miss.
func (c *cluster) checkSnapshot(text string) {
	old, today := decode(c.t, released(c.t, "snapshot.json", text)), decode(c.t, text)
	assertWhole(c.t, "policy", old["policy"], today["policy"])
	// Its keys are random names, and the restart checks it.
	delete(old, "memory")
	if options.KubernetesMinor < 37 {
		// The snapshot is from 1.37, whose API server fills this field in.
		for _, driver := range old["objects"].(map[string]any)["csidrivers"].([]any) {
			delete(driver.(map[string]any)["spec"].(map[string]any), "preventPodSchedulingIfMissing")
		}
	}
	if options.KubernetesMinor < 35 {
		// Only a newer API server copies these from the node when it binds a pod.
		for _, pod := range old["objects"].(map[string]any)["pods"].([]any) {
			labels, _ := pod.(map[string]any)["metadata"].(map[string]any)["labels"].(map[string]any)
			delete(labels, corev1.LabelTopologyRegion)
			delete(labels, corev1.LabelTopologyZone)
		}
	}
	assert.Empty(c.t, missingKeys("snapshot", old, today))
}

func (c *cluster) status() *corev1.ConfigMap {
	status, err := c.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(c.t.Context(), statusName, metav1.GetOptions{})
	c.must(err)
	status.APIVersion, status.Kind, status.ManagedFields = "v1", "ConfigMap", nil
	return status
}

// checkStatus returns the released status ConfigMap.
func (c *cluster) checkStatus() (old *corev1.ConfigMap) {
	today := c.status()
	c.must(yaml.UnmarshalStrict([]byte(released(c.t, "status.yaml", encode(c.t, today))), &old))
	assert.Empty(c.t, missingKeys("ConfigMap", decode(c.t, encode(c.t, old)), decode(c.t, encode(c.t, today))))
	assert.Empty(c.t, missingKeys("status", decode(c.t, old.Data["status"]), decode(c.t, today.Data["status"])))
	return old
}

// restoreStatus moves the checkpoint's times on, as if it had just been saved. Otherwise the
// result would depend on how old the release is, since some of its entries expire.
func (c *cluster) restoreStatus(status *corev1.ConfigMap) {
	const savedAt = "tideline.internal/memory-time"
	parse := func(text string) time.Time {
		at, err := time.Parse(time.RFC3339, text)
		c.must(err)
		return at
	}
	age := time.Since(parse(status.Annotations[savedAt])).Truncate(time.Second)
	move := func(text string) string { return parse(text).Add(age).Format(time.RFC3339Nano) }

	// Zone attempts name their pod by its UID.
	pods, err := c.Pods(c.t.Context(), "waiting")
	c.must(err)
	checkpoint := regexp.MustCompile(`"booting [\w-]+"`).ReplaceAllString(checkpointOf(c.t, status), `"booting `+string(pods[0].UID)+`"`)

	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	c.done(io.WriteString(writer, timestamp.ReplaceAllStringFunc(checkpoint, move)))
	c.must(writer.Close())
	status.BinaryData[checkpointKey], status.Annotations[savedAt] = compressed.Bytes(), move(status.Annotations[savedAt])
	status.UID, status.ResourceVersion = "", ""
	c.done(c.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Update(c.t.Context(), status, metav1.UpdateOptions{}))
}

func checkpointOf(t *testing.T, status *corev1.ConfigMap) string {
	reader, err := gzip.NewReader(bytes.NewReader(status.BinaryData[checkpointKey]))
	require.NoError(t, err)
	text, err := io.ReadAll(reader)
	require.NoError(t, err)
	return string(text)
}

// checkResource returns the released custom resource.
func (c *cluster) checkResource(resource dynamic.ResourceInterface, name, file string) *unstructured.Unstructured {
	today, err := resource.Get(c.t.Context(), name, metav1.GetOptions{})
	c.must(err)
	today.SetManagedFields(nil)
	old := &unstructured.Unstructured{Object: decode(c.t, released(c.t, file, encode(c.t, today.Object)))}
	for _, assigned := range []string{"uid", "resourceVersion", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(old.Object, "metadata", assigned)
	}
	assertWhole(c.t, file+" as written", withoutProse(withoutTimes(c.t, old.Object)), withoutProse(withoutTimes(c.t, today.Object)))
	return old
}

// restoreResource shows that today's definition neither refuses nor prunes any of the object.
func (c *cluster) restoreResource(resource dynamic.ResourceInterface, old *unstructured.Unstructured) {
	stored, err := resource.Create(c.t.Context(), old, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	c.must(err)
	stored.Object["status"] = old.Object["status"]
	stored, err = resource.UpdateStatus(c.t.Context(), stored, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
	c.must(err)
	assertWhole(c.t, old.GetKind()+" as stored", old.Object, decode(c.t, encode(c.t, stored.Object)))
}

func TestASnapshotGivesTheSamePlan(t *testing.T) {
	replay := func(file string, args ...string) {
		today := output(t, nil, append(args, "-o", "json", "--snapshot", release+"/snapshot.json")...)
		assertWhole(t, file, withoutProse(decode(t, released(t, file, today))), withoutProse(decode(t, today)))
	}
	replay("snapshot-plan.json", "plan")
	plan := decode(t, read(t, release+"/snapshot-plan.json"))
	pod, node := plan["pods"].([]any)[0].(map[string]any), plan["unneededNodes"].([]any)[0]
	replay("snapshot-explain-pod.json", "explain", "pod", "default/"+pod["name"].(string))
	replay("snapshot-explain-node.json", "explain", "node", node.(string))
}

func TestASKUFileOpensWhole(t *testing.T) {
	const file = release + "/skus.json"
	assertWhole(t, "SKUs", decode(t, read(t, file)), decode(t, output(t, nil, "skus", "-o", "json", "--azure-sku-file", file)))
}
