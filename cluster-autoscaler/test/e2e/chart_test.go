package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/prerequisite"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const (
	checkoutDir = "../../.."
	chartDir    = checkoutDir + "/charts/cluster-autoscaler"
	// chartFullname is that of the release "ca".
	chartFullname = "ca-azure-cluster-autoscaler"
)

func TestChart(t *testing.T) {
	prerequisite.Require(t, os.Getenv("HELM") != "", "HELM does not name a Helm binary: run make test")
	// Go's test cache sees only the files that this process reads, not those that Helm does.
	require.NoError(t, os.CopyFS(t.TempDir(), os.DirFS(chartDir)))
	_, run := suite(t, sandbox.Config{})
	run("what it renders scales the cluster", chartScales)
	run("it upgrades a release with upstream's names and rolls back", chartUpgrades)
	run("its provider mode starts", chartProviderMode)
}

// chartRelease is the release "ca" in a namespace of its own.
type chartRelease struct {
	*rig
	namespace string
}

// newRelease makes a namespace that admits only restricted pods, and a node for them to run on.
func (r *rig) newRelease(namespace string) chartRelease {
	r.addSet(armsim.ScaleSet{Name: "system", Capacity: 1})
	r.created(r.Client.CoreV1().Namespaces().Create(r.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{}))
	return chartRelease{r, namespace}
}

func (c chartRelease) tryHelm(args ...string) error {
	command := exec.CommandContext(c.ctx, os.Getenv("HELM"), append(args, "--namespace", c.namespace, "--kubeconfig", c.Kubeconfig)...)
	command.Env = []string{"HOME=" + c.t.TempDir()}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("helm %s: %w: %s", args[0], err, output)
	}
	return nil
}

func (c chartRelease) helm(args ...string) {
	c.t.Helper()
	c.must(c.tryHelm(args...))
}

// values returns the flag of a values file that manages the scale set "web".
func (c chartRelease) values() string {
	azure := c.Azure.Options()
	return "--values=" + c.file("values.yaml", fmt.Sprintf(`
image: {repository: registry.example/tideline}
autoscalingGroups: [{name: web, minSize: 0, maxSize: 5}]
azureSubscriptionID: %q
azureResourceGroup: %q
azureTenantID: %q
azureClientID: %q
azureClientSecret: %q
`, azure.Subscription, azure.ResourceGroup, armsim.TenantID, armsim.ClientID, armsim.ClientSecret))
}

// awaitPod returns the release's pod, once it runs with a container of this image.
func (c chartRelease) awaitPod(image string) (found corev1.Pod) {
	c.t.Helper()
	c.eventually("a running pod of "+image, func() error {
		pods, err := c.Client.CoreV1().Pods(c.namespace).List(c.ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
		if err != nil {
			return err
		}
		if err := want("running pods", len(pods.Items), 1); err != nil {
			return err
		}
		found = pods.Items[0]
		return want("image", found.Spec.Containers[0].Image, image)
	})
	return found
}

// environment does the kubelet's part. It first blanks the sandbox's own Azure settings, so
// that only the chart's count.
func (c chartRelease) environment(pod corev1.Pod, container corev1.Container) (env []string) {
	for name := range c.Azure.Variables() {
		env = append(env, name+"=")
	}
	fields := map[string]string{"metadata.namespace": pod.Namespace, "spec.serviceAccountName": pod.Spec.ServiceAccountName}
	for _, variable := range container.Env {
		value := variable.Value
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			value = fields[from.FieldRef.FieldPath]
		} else if from != nil {
			secret, err := c.Client.CoreV1().Secrets(pod.Namespace).Get(c.ctx, from.SecretKeyRef.Name, metav1.GetOptions{})
			c.must(err)
			require.Contains(c.t, secret.Data, from.SecretKeyRef.Key)
			value = string(secret.Data[from.SecretKeyRef.Key])
		}
		env = append(env, variable.Name+"="+value)
	}
	return env
}

// startPod runs the autoscaler with the pod's arguments and variables, as an account of its namespace.
func (c chartRelease) startPod(pod corev1.Pod, account string) *sandbox.Autoscaler {
	container := pod.Spec.Containers[0]
	return c.startWith(sandbox.AutoscalerConfig{
		Account: sandbox.Account{Namespace: c.namespace, Name: account}, Args: container.Command[1:], Env: c.environment(pod, container),
	})
}

// growAndShrink takes the empty scale set "web" to two nodes and back.
func (r *rig) growAndShrink(workload string) {
	r.t.Helper()
	r.must(r.Deploy(r.ctx, workload, 2, wholeNode, in("web")))
	r.awaitRunning(workload, 2)
	r.awaitSize("web", 2)
	r.must(r.Scale(r.ctx, workload, 0))
	r.awaitSize("web", 0)
}

func chartScales(r *rig) {
	c := r.newRelease("scaling")
	r.addSet(armsim.ScaleSet{Name: "web"})
	c.helm("install", "ca", chartDir, c.values(), "--set=extraArgs.expander=priority", `--set-json=expanderPriorities={"10":["web"]}`)
	pod := c.awaitPod("registry.example/tideline:dev")

	r.must(r.Grant(r.ctx, sandbox.Account{Namespace: c.namespace, Name: "narrow"}, sandbox.ExamplesRBAC()))
	for _, account := range []string{pod.Spec.ServiceAccountName, "narrow"} {
		autoscaler := c.startPod(pod, account)
		r.growAndShrink(account)
		_, err := autoscaler.Get(r.ctx, pod.Spec.Containers[0].LivenessProbe.HTTPGet.Path)
		r.must(err)
		r.created(r.Client.CoreV1().ConfigMaps(c.namespace).Get(r.ctx, statusName, metav1.GetOptions{}))
		r.checkMonitoredSeries(autoscaler)
		r.stop(autoscaler)
	}
	c.helm("uninstall", "ca")
}

// checkMonitoredSeries checks the label values that the alerts and the dashboard select by.
func (r *rig) checkMonitoredSeries(autoscaler *sandbox.Autoscaler) {
	served, err := autoscaler.Get(r.ctx, "/metrics")
	r.must(err)
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(chartDir, "files", file))
		r.must(err)
		selectors := regexp.MustCompile(`(cluster_autoscaler_\w+)\{(?:[^}]*,)?(\w+)=\\?"(\w+)`).FindAllStringSubmatch(string(text), -1)
		require.NotEmpty(r.t, selectors)
		for _, s := range selectors {
			assert.NoError(r.t, wantText(served, fmt.Sprintf("\n%s{%s=%q}", s[1], s[2], s[3])), file)
		}
	}
}

// oldChart stands in for upstream's chart: it has the names, selector and bindings that the
// rules of that chart give, and nothing else of it.
const oldChart = `
{{- $name := "ca-azure-cluster-autoscaler" }}
{{- $base := dict "app.kubernetes.io/name" "azure-cluster-autoscaler" "app.kubernetes.io/instance" "ca" }}
{{- $labels := merge (dict) $base .Values.podLabels | toJson }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: azure-cluster-autoscaler
          image: registry.example/upstream:old
          ports: [{containerPort: 8085}]
          securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ $name }}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ $name }}}}
---
{apiVersion: v1, kind: Service, metadata: {name: {{ $name }}}, spec: {selector: {{ toJson $base }}, ports: [{name: http, port: 8085}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: {{ $name }}}, spec: {selector: {matchLabels: {{ toJson $base }}}, maxUnavailable: 1}}
{{- range list "Role" "ClusterRole" }}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: {{ . }}, metadata: {name: {{ $name }}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}]
{{- end }}
`

// identities returns the UID of each of the release's objects.
func (c chartRelease) identities() (uids []string) {
	get, core, rbac := metav1.GetOptions{}, c.Client.CoreV1(), c.Client.RbacV1()
	add := func(object metav1.Object, err error) {
		c.must(err)
		uids = append(uids, string(object.GetUID()))
	}
	add(c.Client.AppsV1().Deployments(c.namespace).Get(c.ctx, chartFullname, get))
	add(c.Client.PolicyV1().PodDisruptionBudgets(c.namespace).Get(c.ctx, chartFullname, get))
	add(core.ServiceAccounts(c.namespace).Get(c.ctx, chartFullname, get))
	add(core.Secrets(c.namespace).Get(c.ctx, chartFullname, get))
	add(core.Services(c.namespace).Get(c.ctx, chartFullname, get))
	add(rbac.Roles(c.namespace).Get(c.ctx, chartFullname, get))
	add(rbac.RoleBindings(c.namespace).Get(c.ctx, chartFullname, get))
	add(rbac.ClusterRoles().Get(c.ctx, chartFullname, get))
	add(rbac.ClusterRoleBindings().Get(c.ctx, chartFullname, get))
	return uids
}

func chartUpgrades(r *rig) {
	c := r.newRelease("upgrading")
	old := filepath.Dir(r.file("Chart.yaml", "{apiVersion: v2, name: cluster-autoscaler, version: 9.58.0}"))
	r.must(os.Mkdir(filepath.Join(old, "templates"), 0o700))
	r.must(os.WriteFile(filepath.Join(old, "templates", "all.yaml"), []byte(oldChart), 0o600))
	// Most such releases come from Helm 3, which applies on the client.
	c.helm("install", "ca", old, c.values(), "--set=podLabels.team=core", "--server-side=false")
	c.awaitPod("registry.example/upstream:old")
	before := c.identities()

	c.helm("upgrade", "ca", chartDir, "--reset-then-reuse-values", "--set=image.tag=new,nodeGroupAPI.enabled=true")
	pod := c.awaitPod("registry.example/tideline:new")
	assert.Equal(r.t, "core", pod.Labels["team"])
	assert.Equal(r.t, before, c.identities())

	// The upgrade brought the optional resources, and the right to use them.
	r.addSet(armsim.ScaleSet{Name: "web", Capacity: 1})
	autoscaler := c.startPod(pod, pod.Spec.ServiceAccountName)
	r.eventually("the status of a group and of its machine", func() error {
		written := map[string]bool{}
		for _, request := range r.requests(autoscaler.Account).Writes() {
			written[request.Resource] = written[request.Resource] || request.Code == http.StatusOK
		}
		return want("both written", written["nodegroups/status"] && written["nodegroupinstances/status"], true)
	})
	r.stop(autoscaler)

	c.helm("rollback", "ca", "1")
	c.awaitPod("registry.example/upstream:old")
	assert.Equal(r.t, before, c.identities())

	// Had the selector been wrong, this is how the upgrade would have ended.
	assert.ErrorContains(r.t, c.tryHelm("upgrade", "ca", chartDir, c.values()), "field is immutable")
	c.helm("uninstall", "ca")
}

func chartProviderMode(r *rig) {
	c := r.newRelease("providing")
	r.addSet(armsim.ScaleSet{Name: "web"})
	c.helm("install", "ca", chartDir, c.values(), "--values="+checkoutDir+"/examples/chart/provider-mode.yaml")
	pod := c.awaitPod("registry.example/upstream/cluster-autoscaler:v1.35.0")
	sidecar := pod.Spec.InitContainers[0]

	binary, err := sandbox.AutoscalerBinary()
	r.must(err)
	// The pod's fixed ports are not ours to take.
	command := exec.CommandContext(r.ctx, binary, append(sidecar.Command[1:], "--listen=127.0.0.1:0", "--address=127.0.0.1:0")...)
	log, err := os.Create(r.file("provider.log", ""))
	r.must(err)
	command.Env, command.Stderr = slices.Concat(r.AzureEnv(), c.environment(pod, sidecar)), log
	r.must(errors.Join(command.Start(), log.Close()))
	defer func() { _, _ = command.Process.Kill(), command.Wait() }()
	r.eventually("the provider to sign in and read Azure", func() error {
		if len(r.azureCalls()) > 0 {
			return nil
		}
		text, err := os.ReadFile(log.Name())
		return errors.Join(fmt.Errorf("no call yet; its log is %s", text), err)
	})
	c.helm("uninstall", "ca")
}
