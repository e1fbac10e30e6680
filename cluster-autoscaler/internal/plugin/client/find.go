package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

const (
	defaultPort = 8085
	// probeTimeout keeps a pod on a dead node from hiding the others.
	probeTimeout = 10 * time.Second
)

// selectors match the pods of upstream's chart, of ours, and of upstream's example manifests.
var selectors = []string{"app.kubernetes.io/name in (azure-cluster-autoscaler,cluster-autoscaler,tideline)", "app in (cluster-autoscaler,tideline)"}

// candidate is a running pod that looks like an autoscaler.
type candidate struct {
	*corev1.Pod
	port   int
	dryRun bool
}

func (c candidate) String() string { return c.Namespace + "/" + c.Name }

func candidateOf(pod *corev1.Pod) (_ candidate, found bool) {
	for _, container := range pod.Spec.Containers {
		words := slices.Concat(container.Command, container.Args)
		if !strings.Contains(lo.FirstOrEmpty(words)+container.Image, "cluster-autoscaler") && !strings.Contains(container.Image, "tideline") || slices.Contains(words, "serve-provider") {
			continue
		}
		c := candidate{Pod: pod, port: defaultPort}
		for i, word := range words {
			switch name, value, _ := strings.Cut(strings.ReplaceAll(word, "_", "-"), "="); name {
			case "--address":
				_, port, _ := net.SplitHostPort(cmp.Or(value, lo.NthOrEmpty(words, i+1)))
				number, _ := strconv.Atoi(port)
				c.port = cmp.Or(number, c.port)
			case "--dry-run":
				c.dryRun, _ = strconv.ParseBool(cmp.Or(value, "true"))
			}
		}
		return c, pod.Status.Phase == corev1.PodRunning
	}
	return candidate{}, false
}

// search is one list of pods.
type search struct {
	namespace string
	metav1.ListOptions
}

// searches go from the cheap to the thorough. kube-system comes first, since anyone can give a pod these labels in a namespace of their own.
func (c *Client) searches() (searches []search) {
	namespace, name, _ := strings.Cut(c.Target, "/")
	if name != "" {
		return []search{{namespace, metav1.ListOptions{FieldSelector: "metadata.name=" + name}}}
	}
	byLabel := func(namespace string) []search {
		return lo.Map(selectors, func(selector string, _ int) search {
			return search{namespace, metav1.ListOptions{LabelSelector: selector}}
		})
	}
	home := cmp.Or(namespace, metav1.NamespaceSystem)
	searches = append(byLabel(home), search{home, metav1.ListOptions{FieldSelector: "status.phase=Running"}})
	if namespace == "" {
		searches = append(searches, byLabel(metav1.NamespaceAll)...)
	}
	return searches
}

// finder remembers why each pod would not do.
type finder struct {
	*Client
	tried map[string]bool
	// dryRuns wait until no leader has been found.
	dryRuns   []candidate
	problems  []string
	forbidden error
}

func (c *Client) connect(ctx context.Context) error {
	api, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	f := &finder{Client: c, tried: map[string]bool{}}
	for _, search := range c.searches() {
		list, err := api.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(search.namespace).List(ctx, search.ListOptions)
		if apierrors.IsForbidden(err) {
			if search.namespace != metav1.NamespaceAll {
				f.forbidden = needs("list", "pods", search.namespace, err)
			}
			continue
		} else if err != nil {
			return fmt.Errorf("look for the autoscaler's pod: %w", err)
		}
		for _, item := range list.Items {
			var pod corev1.Pod
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pod); err != nil {
				return err
			}
			if f.consider(ctx, &pod) {
				return nil
			}
		}
	}
	// Someone who may not ask the leader must not take a dry run's answer for its own.
	if f.forbidden == nil && !f.hadLeader && slices.ContainsFunc(f.dryRuns, func(pod candidate) bool { return f.try(ctx, pod) }) {
		return nil
	}
	return f.failure()
}

func (f *finder) consider(ctx context.Context, object *corev1.Pod) (connected bool) {
	pod, running := candidateOf(object)
	if pod.Pod == nil || f.tried[pod.String()] {
		return false
	}
	switch f.tried[pod.String()] = true; {
	case f.DryRun && !pod.dryRun:
		f.problems = append(f.problems, fmt.Sprintf("%s: it has no --dry-run", pod))
	case !running:
		f.problems = append(f.problems, fmt.Sprintf("%s: it is %s", pod, pod.Status.Phase))
	case pod.dryRun && !f.DryRun:
		f.dryRuns = append(f.dryRuns, pod)
	default:
		return f.try(ctx, pod)
	}
	return false
}

func (f *finder) try(ctx context.Context, pod candidate) (connected bool) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, errSlow)
	defer cancel()
	f.Source = answer.Source{}
	tunnel, err := openTunnel(ctx, f.Config, pod)
	if err == nil {
		if err = ask(ctx, tunnel, answer.SourceRoute, nil, &f.Source); err == nil {
			f.tunnel, f.Pod, f.hadLeader = tunnel, pod.String(), !f.Source.DryRun
			return true
		}
		_ = tunnel.Close()
	}
	// The dialer keeps only the text of the API server's refusal.
	if strings.Contains(err.Error(), " is forbidden: ") {
		f.forbidden = needs("create", "pods/portforward", pod.Namespace, err)
	}
	f.problems = append(f.problems, render.Printable(fmt.Sprintf("%s: %v", pod, err)))
	return false
}

func needs(verb, resource, namespace string, err error) error {
	return fmt.Errorf(`you may not %s %s in namespace %s: %s
If the autoscaler runs in another namespace, give --autoscaler=NAMESPACE. Otherwise ask an administrator to run:
  kubectl create role tideline-find -n %[3]s --verb=list --resource=pods
  kubectl create role tideline-ask -n %[3]s --verb=get,create --resource=pods/portforward
  kubectl create rolebinding tideline-find -n %[3]s --role=tideline-find --user=YOU
  kubectl create rolebinding tideline-ask -n %[3]s --role=tideline-ask --user=YOU`, verb, resource, namespace, render.Printable(err.Error()))
}

func (f *finder) failure() error {
	advice := "If it runs elsewhere or has other labels, give --autoscaler=NAMESPACE. To plan without it, use cluster-autoscaler plan."
	if f.DryRun {
		advice = "Run Tideline with --dry-run beside the autoscaler that you have. If it has other labels, give --autoscaler=NAMESPACE."
	}
	switch {
	case f.forbidden != nil:
		return f.forbidden
	case len(f.problems) > 0:
		return fmt.Errorf("no Tideline answers:\n  %s\n%s", strings.Join(f.problems, "\n  "), advice)
	case f.Target != "":
		return fmt.Errorf("no autoscaler's pod was found at --autoscaler=%s; want NAMESPACE or NAMESPACE/POD", f.Target)
	}
	return errors.New("no autoscaler's pod was found in this cluster. Check the context, or install Tideline with its Helm chart.\n" + advice)
}
