package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
	"tideline.internal/cluster-autoscaler/test/terminal"
)

func TestPlugin(t *testing.T) {
	_, run := suite(t, sandbox.Config{})
	run("every command answers", everyCommand)
	run("it says what to do", pluginAdvice)
	run("the history outlives its leader", historyOutlivesLeader)
	run("a dry run gives its verdict", dryRunVerdict)
	run("the API server's own port-forward leads to a real pod", throughARealPod)
}

// plugin returns a command that has nothing but the kubeconfig.
func (r *rig) plugin(ctx context.Context, args ...string) *exec.Cmd {
	binary, err := sandbox.PluginBinary()
	r.must(err)
	command := exec.CommandContext(ctx, binary, args...)
	command.Env = []string{"KUBECONFIG=" + r.Kubeconfig, "HOME=" + r.t.TempDir(), "TERM=xterm-256color"}
	return command
}

func (r *rig) askWith(stdin, line string) outcome {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := r.plugin(ctx, strings.Fields(line)...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		r.must(err)
	}
	return outcome{code: command.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

// awaitAnswer asks until the output matches.
func (r *rig) awaitAnswer(line, pattern string) (result outcome) {
	r.t.Helper()
	r.eventually("an answer to "+line, func() error {
		if result = r.askWith("", line); result.code != 0 || !regexp.MustCompile("(?s)"+pattern).MatchString(result.stdout) {
			return fmt.Errorf("want %s, got exit code %d:\n%s%s", pattern, result.code, result.stdout, result.stderr)
		}
		return nil
	})
	return result
}

func (r *rig) expectRefusal(line, pattern string) {
	r.t.Helper()
	result := r.askWith("", line)
	assert.Equal(r.t, 1, result.code, line)
	assert.Empty(r.t, result.stdout, line)
	assert.Regexp(r.t, "(?s)"+pattern, result.stderr)
}

func everyCommand(r *rig) {
	r.start(r.addSet(armsim.ScaleSet{Name: "web", Tags: map[string]string{sandbox.TagPrefix + "price": "0.2"}}), "--scale-down-unneeded-time=1h")
	r.pending("huge", 1, "12")
	r.must(r.Deploy(r.ctx, "web", 2, wholeNode, in("web")))
	web, node := r.awaitRunning("web", 2)[0], r.nodeNames("web")[0]
	huge, err := r.Pods(r.ctx, "huge")
	r.must(err)

	r.awaitAnswer("status", `2 nodes \(2 ready\), 1 pending pod.*web +Standard_D4s_v3 +0 +2 +30 +2.*Insufficient cpu.*grow web`)
	r.awaitAnswer("why pod/"+huge[0].Name, `no group can help.*web +Insufficient cpu`)
	r.awaitAnswer("why po "+web.Name+" -o jsonpath={.node}", "^"+web.Spec.NodeName+"$")
	r.awaitAnswer("why node/"+node, `stays.*utilization is above`)
	r.awaitAnswer("why node/"+node+" -o yaml --context=sandbox", `\n  code: \w+`)
	r.awaitAnswer("plan", `No group grows.*Insufficient cpu`)
	r.awaitAnswer("cost", `web +Standard_D4s_v3 +2 +\$0.200 +\$0.400 +\$292`)
	r.awaitAnswer("history group/web --since=1h", `grow web from . to 2 +done +no node had room for . pods? of ReplicaSet default/web-`)
	r.awaitAnswer("__complete why node/", "node/"+node+"\n")
	r.awaitAnswer("__complete why pod hu", "^"+huge[0].Name+"\n:4")
	r.awaitAnswer("__complete history group/", "group/web\n")
	r.awaitAnswer("__complete status -n kube-s", "^kube-system\n")
	r.expectRefusal("why -n kube-public pod/"+huge[0].Name, "pod kube-public/huge.* does not exist")
	r.expectRefusal("why node/none", "does not exist")
	r.expectRefusal("status --context=none", `context "none" does not exist`)

	// The manifest is the cluster's own Deployment, whose defaults must not look like a change.
	deployment, err := r.Client.AppsV1().Deployments(metav1.NamespaceDefault).Get(r.ctx, "web", metav1.GetOptions{})
	r.must(err)
	deployment.APIVersion, deployment.Kind = "apps/v1", "Deployment"
	whatIf := func() []string {
		manifest, err := json.Marshal(deployment)
		r.must(err)
		result := r.askWith(string(manifest), "plan -f - -o json")
		var plan printedPlan
		require.NoError(r.t, json.Unmarshal([]byte(result.stdout), &plan), result.stderr)
		return plan.increases()
	}
	assert.Empty(r.t, whatIf())
	deployment.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NEW", Value: "value"}}
	assert.Equal(r.t, []string{"web 2->3"}, whatIf(), "a rollout's surge")
	r.expectRefusal("plan -f "+r.file("typo.yaml", "{kind: Pod, metadata: {name: p}, spec: {container: []}}"), `typo.yaml: line 1: Pod p: unknown key "spec.container"`)
	assert.Len(r.t, r.machines("web"), 2)

	screen, watch := terminal.Open(r.t, 80, 24), r.plugin(r.ctx, "watch", "--interval=200ms")
	watch.Stdin, watch.Stdout, watch.Stderr = screen.TTY, screen.TTY, screen.TTY
	r.must(watch.Start())
	screen.Await(`2 nodes.*` + node + ` █+░+ +75%.*Insufficient cpu`)
	r.must(r.Scale(r.ctx, "web", 3))
	screen.Await(`3 nodes.*grow web from 2 to 3 done`)
	screen.Type("q")
	r.must(watch.Wait())

	// kubectl itself is not needed for the rest, and may be absent.
	if kubectl, err := exec.LookPath("kubectl"); err == nil {
		command, path := r.plugin(r.ctx), r.t.TempDir()
		r.must(os.Symlink(command.Path, filepath.Join(path, "kubectl-tideline")))
		command.Path, command.Args, command.Env = kubectl, []string{"kubectl", "tideline", "why", "node/" + node}, append(command.Env, "PATH="+path)
		output, err := command.CombinedOutput()
		require.NoError(r.t, err, "%s", output)
		assert.Contains(r.t, string(output), "stays")
	}
}

func pluginAdvice(r *rig) {
	for _, line := range []string{"status", "why pod/a", "why node/a", "plan", "cost", "history", "verdict", "watch"} {
		r.expectRefusal(line, "no autoscaler's pod was found.*install Tideline.*--autoscaler")
	}
	flag := r.addSet(armsim.ScaleSet{Name: "web"})
	silent := r.start(flag, "--answer-questions=false")
	r.passes(silent, 1)
	r.expectRefusal("status", silent.Name+": it is not Tideline.*--answer-questions=false")
	r.stop(silent)
	r.must(r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(r.ctx, leaseName, metav1.DeleteOptions{}))

	r.start(flag)
	r.awaitAnswer("cost", "no prices.*--report-cost")
	r.expectRefusal("verdict", "it has no --dry-run.*Run Tideline with --dry-run")
	as := func(name string, rules ...rbacv1.PolicyRule) string {
		kubeconfig, err := r.KubeconfigFor(r.ctx, r.account(name, sandbox.RBAC{Namespaced: rules}))
		r.must(err)
		return "status --kubeconfig=" + kubeconfig
	}
	list := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}
	forward := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods/portforward"}, Verbs: []string{"get", "create"}}
	r.expectRefusal(as("nobody"), "you may not list pods in namespace kube-system.*kubectl create role")
	r.expectRefusal(as("viewer", list), "you may not create pods/portforward in namespace kube-system.*kubectl create role")
	r.awaitAnswer(as("asker", list, forward), "web +Standard_D4s_v3")
}

func historyOutlivesLeader(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "web", Capacity: 1})
	node := r.nodeNames("web")[0]
	leader := r.start(flag)
	r.awaitLog(leader, "scaling begins")
	standby := r.start(flag)
	r.awaitSize("web", 0)
	const removal = `is gone.*remove web\w+ +done +it was unneeded for \w+, and had no pod to move`
	r.awaitAnswer("why node/"+node, removal)
	assert.Regexp(r.t, `"History" action="RemoveNode" group="web" nodes=\["`+node+`"\] .* cause="it was unneeded.* outcome="Done"`, leader.Log())
	r.passes(leader, 2)

	screen, watch := terminal.Open(r.t, 120, 24), r.plugin(r.ctx, "watch", "--interval=200ms")
	watch.Stdin, watch.Stdout = screen.TTY, screen.TTY
	r.must(watch.Start())
	screen.Await("remove web")

	r.crash(leader)
	r.awaitAnswer("status", "^Pod kube-system/"+standby.Name+":")
	r.awaitAnswer("why node/"+node, removal)
	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.PutScaleSet}, Error: armsim.Error{Status: 400, Code: "Bad", Message: "no\x1b]0;title\x07way"}})
	r.pending("web", 1, wholeNode)
	r.awaitAnswer("history", `remove web.*grow web from 0 to 1 +failed.*error: .*no \]0;title way`)
	screen.Await("grow web from 0 to 1 failed")
	screen.Type("q")
	r.must(watch.Wait())
	assert.NotContains(r.t, r.awaitAnswer("history -o jsonpath={.actions[*].error}", "title").stdout, "\x1b")
}

func dryRunVerdict(r *rig) {
	web, idle := r.addSet(armsim.ScaleSet{Name: "web"}), r.addSet(armsim.ScaleSet{Name: "idle", Capacity: 1})
	node := r.nodeNames("idle")[0]
	r.pending("web", 2, wholeNode, in("web"))
	dry := r.startWith(sandbox.AutoscalerConfig{
		Account: r.account("beside", sandbox.ChartRBAC()), Args: []string{"--dry-run", web, "--nodes=1:30:idle"}, Env: []string{"AZURE_VMSS_CACHE_TTL=1"},
	})
	assert.Contains(r.t, r.awaitAnswer("status", "Dry run: agreed 0").stderr, "is a dry run")

	// The sandbox's nodes come at once, so the other could have the pods running before the dry run has decided on them.
	r.awaitAnswer("status", "2 on new nodes of web")

	// Like upstream, the other autoscaler answers no question.
	other := r.start(web, idle, "--answer-questions=false")
	r.awaitAnswer("verdict", `Scale-ups +1 +0 +0\n +Removals +0 +1 +0.*differed.*node `+node+` +keep +remove +[^\n]*minimum.*agreed.*group web +add 2 nodes +add 2 nodes`)
	r.crash(other)
	leader := r.start(web, idle)
	r.awaitAnswer("status", "^Pod kube-system/"+leader.Name+":")
	r.awaitAnswer("status --autoscaler=kube-system/"+dry.Name, "Dry run: agreed 1, differed 1")
	r.stop(dry)
	assert.Contains(r.t, dry.Log(), `final verdict" agreed=1 differed=1 open=0`)
	assert.Empty(r.t, r.requests(dry.Account).Writes())
}

// throughARealPod does without the sandbox's front. Only the kubelet is a stand-in.
func throughARealPod(r *rig) {
	autoscaler := r.start(r.addSet(armsim.ScaleSet{Name: "web"}))
	address, err := url.Parse(autoscaler.URL)
	r.must(err)
	core, now := r.Client.CoreV1(), *metav1.NewDeleteOptions(0)
	r.created(core.Nodes().Create(r.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "host"}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: r.KubeletPort()}},
	}}, metav1.CreateOptions{}))
	pods := core.Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(r.ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "real", Labels: map[string]string{"app": "cluster-autoscaler"}},
		Spec:       corev1.PodSpec{NodeName: "host", Containers: []corev1.Container{{Name: "c", Image: "tideline", Args: []string{"--address", ":" + address.Port()}}}},
	}, metav1.CreateOptions{})
	r.must(err)
	defer func() {
		r.must(errors.Join(pods.Delete(r.ctx, pod.Name, now), core.Nodes().Delete(r.ctx, "host", now)))
	}()
	r.created(pods.UpdateStatus(r.ctx, sandbox.AsRunning(pod), metav1.UpdateOptions{}))

	direct := " --server=" + r.REST.Host
	r.awaitAnswer("status"+direct, "^Pod default/real:")
	r.awaitAnswer("plan -o json -f "+r.file("pod.yaml", "{kind: Pod, metadata: {name: tried}, spec: {containers: [{name: c}]}}")+direct, `"name": "tried"`)
}
