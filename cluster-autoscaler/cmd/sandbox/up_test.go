package main

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/sandbox"
	"tideline.internal/cluster-autoscaler/test/terminal"
)

// startUp runs `sandbox up` until the test ends, and returns what it has printed.
func startUp(t *testing.T) (printed string) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	up := exec.Command(self, "up")
	out, err := up.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, up.Start())
	t.Cleanup(func() {
		_ = up.Process.Signal(os.Interrupt)
		_ = up.Wait()
	})
	for lines := bufio.NewScanner(out); !strings.Contains(printed, "/metrics"); printed += lines.Text() + "\n" {
		require.True(t, lines.Scan(), printed)
	}
	return printed
}

func TestUp(t *testing.T) {
	printed := startUp(t)
	kubeconfig := regexp.MustCompile(`KUBECONFIG=(\S+)`).FindStringSubmatch(printed)[1]
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	client := kubernetes.NewForConfigOrDie(config)

	t.Run("the API server has a version that kubectl can read", func(t *testing.T) {
		info, err := client.Discovery().ServerVersion()
		require.NoError(t, err)
		parsed, err := version.ParseSemantic(info.GitVersion)
		require.NoError(t, err)
		assert.EqualValues(t, options.KubernetesMinor, parsed.Minor())
	})
	t.Run("the autoscaler may read devices, which upstream waits for", func(t *testing.T) {
		for _, resource := range []string{"resourceclaims", "resourceslices", "deviceclasses"} {
			review, err := client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: sandbox.DefaultAccount.User(), ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: "resource.k8s.io", Resource: resource},
			}}, metav1.CreateOptions{})
			require.NoError(t, err)
			assert.True(t, review.Status.Allowed, resource)
		}
	})
	t.Run("the plugin answers", func(t *testing.T) {
		binary, err := sandbox.PluginBinary()
		require.NoError(t, err)
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			output, _ := exec.Command(binary, "cost", "--kubeconfig="+kubeconfig).CombinedOutput()
			assert.Regexp(c, `system +Standard_D2s_v3 +1 +\$0.096`, string(output))
		}, time.Minute, 200*time.Millisecond)
	})
	t.Run("the printed variables reach its Azure", func(t *testing.T) {
		exports := strings.Join(regexp.MustCompile(`(?m)^ +export .*\n`).FindAllString(printed, -1), "")
		require.Contains(t, exports, "HTTPS_PROXY=http://127.0.0.1:")
		binary, err := sandbox.AutoscalerBinary()
		require.NoError(t, err)
		plan := exec.Command("sh", "-c", exports+`"$0" explain node system000000 --nodes=1:1:system`, binary)
		plan.Env = []string{}
		output, err := plan.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "Group system has size 1")
	})
}

func TestTheDemoShowsTheLiveViewOnATerminal(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	screen, demo := terminal.Open(t, 80, 24), exec.CommandContext(t.Context(), self, "demo")
	demo.Stdin, demo.Stdout, demo.Stderr, demo.Env = screen.TTY, screen.TTY, screen.TTY, append(os.Environ(), "TERM=xterm-256color")
	demo.Cancel = func() error { return demo.Process.Signal(os.Interrupt) }
	require.NoError(t, demo.Start())
	screen.Await(`an hour.*Groups.*Nodes.*Actions.*grow .*Demo: `)
	screen.Type("q")
	require.NoError(t, demo.Wait())
	// The plain lines follow, of which the first may have scrolled away.
	screen.Await(`Azure: resize|nodes \d+ booting`)
}
