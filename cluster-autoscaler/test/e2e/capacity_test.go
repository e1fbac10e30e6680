package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/prerequisite"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// capacityRig is a rig on a cluster that has the chart's definitions and role for the capacity APIs.
type capacityRig struct{ *rig }

var capacityKinds = map[string]string{"ProvisioningRequest": "v1", "CapacityBuffer": "v1beta1", "CapacityQuota": "v1beta1"}

func TestCapacityAPIs(t *testing.T) {
	prerequisite.Require(t, os.Getenv("HELM") != "", "HELM does not name a Helm binary: run make test")
	_, runPlain := suite(t, sandbox.Config{})
	run := func(name string, body func(capacityRig)) {
		runPlain(name, func(r *rig) {
			c := capacityRig{r}
			c.install()
			defer c.deleteObjects()
			body(c)
		})
	}
	run("a request for 8 nodes of which Azure gives 5 leaves none behind", requestGivesBack)
	run("a request is provisioned and consumed", requestIsConsumed)
	run("a buffer is refilled after pods use it", bufferIsRefilled)
	run("buffers follow a workload, a quota and their template", buffersAreResolved)
	run("a quota bounds a scale-up and shows its use", quotaBinds)
}

// install upgrades the release for each case, which must leave the definitions in place.
func (c capacityRig) install() {
	args := []string{"upgrade", "--install", "ca", chartDir, "--namespace=kube-system", "--kubeconfig=" + c.Kubeconfig,
		"--set=image.repository=example.invalid/ca,autoDiscovery.clusterName=none,replicaCount=0"}
	for _, feature := range []string{"provisioningRequests", "capacityBuffers", "capacityQuotas"} {
		args = append(args, fmt.Sprintf("--set=%s.enabled=true,%[1]s.installCRD=true", feature))
	}
	command := exec.CommandContext(c.ctx, os.Getenv("HELM"), args...)
	command.Env = []string{"HOME=" + c.t.TempDir()}
	output, err := command.CombinedOutput()
	require.NoError(c.t, err, string(output))
	c.deleteObjects()
}

func (c capacityRig) resource(kind string) dynamic.ResourceInterface {
	client := dynamic.NewForConfigOrDie(c.REST).Resource(schema.GroupVersionResource{Group: "autoscaling.x-k8s.io", Version: capacityKinds[kind], Resource: strings.ToLower(kind) + "s"})
	if kind == "CapacityQuota" {
		return client
	}
	return client.Namespace(metav1.NamespaceDefault)
}

func (c capacityRig) deleteObjects() {
	c.eventually("the objects to be deleted", func() error {
		core, now, all := c.Client.CoreV1(), metav1.DeleteOptions{}, metav1.ListOptions{}
		err := errors.Join(core.PodTemplates(metav1.NamespaceDefault).DeleteCollection(c.ctx, now, all), core.ResourceQuotas(metav1.NamespaceDefault).DeleteCollection(c.ctx, now, all))
		for kind := range capacityKinds {
			err = errors.Join(err, c.resource(kind).DeleteCollection(c.ctx, now, all))
		}
		return err
	})
}

func (c capacityRig) create(kind, name, spec string) {
	object := &unstructured.Unstructured{}
	c.must(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: autoscaling.x-k8s.io/%s, kind: %s, metadata: {name: %s}, spec: %s}", capacityKinds[kind], kind, name, spec), object))
	c.created(c.resource(kind).Create(c.ctx, object, metav1.CreateOptions{}))
}

func (c capacityRig) podTemplate(name, cpu string) {
	c.created(c.Client.CoreV1().PodTemplates(metav1.NamespaceDefault).Create(c.ctx, &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Template: sandbox.PodTemplate(name, cpu),
	}, metav1.CreateOptions{}))
}

// awaitField waits until a JSONPath template, as kubectl takes it, gives that text.
func (c capacityRig) awaitField(kind, name, template, wanted string) {
	c.t.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	c.must(path.Parse(template))
	c.eventually(kind+" "+name, func() error {
		object, err := c.resource(kind).Get(c.ctx, name, metav1.GetOptions{})
		c.must(err)
		var text strings.Builder
		c.must(path.Execute(&text, object.Object))
		return want(fmt.Sprint(template, " of ", object.Object["status"]), text.String(), wanted)
	})
}

func condition(name string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type=="%s")].status}/{.status.conditions[?(@.type=="%[1]s")].reason}`, name)
}

func (c capacityRig) start(args ...string) *sandbox.Autoscaler {
	return c.startWith(sandbox.AutoscalerConfig{Account: sandbox.Account{Namespace: metav1.NamespaceSystem, Name: chartFullname}, Args: append(args,
		"--enable-provisioning-requests", "--capacity-buffer-controller-enabled", "--capacity-buffer-pod-injection-enabled", "--capacity-quotas-enabled")})
}

func (c capacityRig) atomicRequest(count int) {
	c.podTemplate("job", "3")
	c.create("ProvisioningRequest", "job", fmt.Sprintf("{provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: job}, count: %d}]}", count))
}

func requestGivesBack(c capacityRig) {
	flags := []string{c.addSet(armsim.ScaleSet{Name: "web", Size: "Standard_D4s_v3"}), onlyOnRequest, "--initial-node-group-backoff-duration=1h"}
	c.Azure.SetTiming(armsim.Timing{Operation: 2 * time.Second, Boot: 2 * time.Second, Delete: briskAzure.Delete})
	c.Azure.FailOperations(armsim.OperationFailure{Group: "web", Times: 1, Error: armsim.AllocationFailed, Spare: 5})
	c.atomicRequest(8)
	first := c.start(flags...)
	c.awaitWrites(1)
	c.crash(first)
	c.start(flags...)
	c.awaitField("ProvisioningRequest", "job", condition("Provisioned")+condition("Failed"), "False/CapacityIsNotFound/")
	c.awaitSize("web", 0)
	require.Equal(c.t, append([]string{"web 0->8"}, strings.Split(strings.Repeat(",web -1", 8), ",")[1:]...), c.azureWrites())
}

func requestIsConsumed(c capacityRig) {
	autoscaler := c.start(c.addSet(armsim.ScaleSet{Name: "web", Size: "Standard_D4s_v3"}))
	c.create("ProvisioningRequest", "orphan", "{provisioningClassName: check-capacity.autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: absent}, count: 1}]}")
	c.atomicRequest(3)
	c.awaitField("ProvisioningRequest", "orphan", condition("Failed"), "True/FailedToCreatePods")
	c.awaitField("ProvisioningRequest", "job", condition("Accepted")+" "+condition("Provisioned"), "True/Accepted True/CapacityIsProvisioned")
	c.awaitSize("web", 3)
	c.passes(autoscaler, 6)
	c.must(c.Deploy(c.ctx, "job", 3, "3", annotated("autoscaling.x-k8s.io/consume-provisioning-request", "job")))
	c.awaitField("ProvisioningRequest", "job", condition("BookingExpired"), "True/CapacityBookingConsumed")
	require.Equal(c.t, []string{"web 0->3"}, c.azureWrites())
}

func bufferIsRefilled(c capacityRig) {
	autoscaler := c.start(c.addSet(armsim.ScaleSet{Name: "web", Size: "Standard_D4s_v3"}))
	c.podTemplate("spare", "1800m")
	c.create("CapacityBuffer", "spare", "{podTemplateRef: {name: spare}, replicas: 3}")
	c.awaitField("CapacityBuffer", "spare", "{.status.readyReplicas} of {.status.replicas} "+condition("Provisioning"), "3 of 3 True/FakePodsInjected")
	require.Equal(c.t, "3 placeholders triggered scale-up: [{web 0->2 (max: 30)}]", c.awaitEvent("TriggeredScaleUp", "spare"))
	c.awaitSize("web", 2)
	c.passes(autoscaler, 3)
	writes := func() int {
		return len(c.requests(autoscaler.Account).Writes().Where(func(r sandbox.Request) bool { return strings.Contains(r.URI, "capacitybuffer") }))
	}
	before := writes()
	c.passes(autoscaler, 6)
	require.Equal(c.t, before, writes(), "an idle buffer is not written")

	c.must(c.Deploy(c.ctx, "web", 2, "1800m"))
	c.awaitRunning("web", 2)
	c.awaitSize("web", 3)
	require.Equal(c.t, []string{"web 0->2", "web 2->3"}, c.azureWrites())
	c.must(c.Scale(c.ctx, "web", 0))
	c.deleteObjects()
	c.awaitSize("web", 0)
}

func buffersAreResolved(c capacityRig) {
	c.start(c.addSet(armsim.ScaleSet{Name: "web", Size: "Standard_D32s_v3", Capacity: 1}), "--scale-down-enabled=false")
	c.must(c.Deploy(c.ctx, "web", 11, "1"))
	c.create("CapacityBuffer", "a", "{scalableRef: {apiGroup: apps, kind: Deployment, name: web}, percentage: 20}")
	c.create("CapacityBuffer", "b", "{podTemplateRef: {name: late}, replicas: 2}")
	c.awaitField("CapacityBuffer", "a", "{.status.replicas}", "3")
	c.awaitField("CapacityBuffer", "b", "{.status.replicas}"+condition("ReadyForProvisioning")+" "+condition("Provisioning"), "False/error False/NotReadyForProvisioning")
	c.podTemplate("late", "2")
	c.awaitField("CapacityBuffer", "b", "{.status.replicas} "+condition("LimitedByQuotas"), "2 False/ResourceQuotasAllocated")
	c.created(c.Client.CoreV1().ResourceQuotas(metav1.NamespaceDefault).Create(c.ctx, &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.cpu": resource.MustParse("17")}},
	}, metav1.CreateOptions{}))
	c.awaitField("CapacityBuffer", "b", "{.status.replicas} "+condition("LimitedByQuotas"), "1 True/ResourceQuotasAllocated")
	c.must(c.Scale(c.ctx, "web", 0))
	c.awaitField("CapacityBuffer", "a", "{.status.replicas} "+condition("Provisioning"), "0 False/BufferIsEmpty")
}

func quotaBinds(c capacityRig) {
	c.create("CapacityQuota", "cores", "{limits: {resources: {cpu: 8, nodes: 9}}}")
	c.create("CapacityQuota", "bad", "{selector: {matchExpressions: [{key: team, operator: In}]}, limits: {resources: {nodes: 0}}}")
	c.pending("web", 4, "3")
	c.start(c.addSet(armsim.ScaleSet{Name: "web", Size: "Standard_D4s_v3"}))
	c.awaitField("CapacityQuota", "cores", "{.status.used.resources.cpu} {.status.used.resources.nodes}", "8 2")
	c.awaitField("CapacityQuota", "bad", condition("cluster-autoscaler.kubernetes.io/valid"), "False/ValidationFailed")
	require.Contains(c.t, c.awaitEvent("NotTriggerScaleUp", "web"), `exceeded quota: "CapacityQuota/cores", resources: cpu`)
	require.Equal(c.t, []string{"web 0->2"}, c.azureWrites())
}
