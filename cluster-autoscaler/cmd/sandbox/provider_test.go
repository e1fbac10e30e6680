package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/command/serveprovider"
	pb "tideline.internal/cluster-autoscaler/internal/integration/providerserver/externalgrpc"
)

// TestMain lets the test binary play the command itself, and both processes of provider mode.
func TestMain(m *testing.M) {
	switch {
	case slices.Contains(os.Args, "up"), slices.Contains(os.Args, "demo"):
		main()
	case slices.Contains(os.Args, "serve-provider"):
		fmt.Println(serveprovider.Run(context.Background(), os.Args[2:], os.Stdout, os.Stderr))
	case slices.Contains(os.Args, "--cloud-provider=externalgrpc"):
		fmt.Println(runSmallClient(context.Background()))
	default:
		m.Run()
	}
}

func TestTheDemoInProviderMode(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	t.Setenv("PROVIDER", self)
	t.Setenv("AUTOSCALER", "")
	require.ErrorContains(t, run(t.Context(), []string{"demo", "--mode=provider"}), "needs AUTOSCALER")
	t.Setenv("AUTOSCALER", self)
	// A process looks AUTOSCALER up only once, and the other tests need the real one.
	output, err := exec.Command(self, "demo", "--mode=provider").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "Done: ")
}

// smallClient is just enough of an autoscaler for the demo, whose groups each run one kind of pod.
type smallClient struct {
	kube     kubernetes.Interface
	provider pb.CloudProviderClient
}

func runSmallClient(ctx context.Context) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	kubeconfig, cloudConfig := flags.String("kubeconfig", "", ""), flags.String("cloud-config", "", "")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	if os.Getenv("ARM_CLIENT_SECRET") != "" {
		return errors.New("the autoscaler was given Azure's credentials")
	}
	var config struct{ Address string }
	text, err := os.ReadFile(*cloudConfig)
	rest, restErr := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err = errors.Join(err, restErr, yaml.Unmarshal(text, &config)); err != nil {
		return err
	}
	conn, err := grpc.NewClient(config.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	c := smallClient{kubernetes.NewForConfigOrDie(rest), pb.NewCloudProviderClient(conn)}
	for ; ; time.Sleep(time.Second) {
		if err := c.pass(ctx); err != nil {
			fmt.Println(err)
		}
	}
}

func (c smallClient) pass(ctx context.Context) error {
	_, err := c.provider.Refresh(ctx, &pb.RefreshRequest{})
	groups, groupsErr := c.provider.NodeGroups(ctx, &pb.NodeGroupsRequest{})
	for _, g := range groups.GetNodeGroups() {
		err = errors.Join(err, c.resize(ctx, g))
	}
	return errors.Join(err, groupsErr)
}

func (c smallClient) resize(ctx context.Context, g *pb.NodeGroup) error {
	var template corev1.Node
	info, err := c.provider.NodeGroupTemplateNodeInfo(ctx, &pb.NodeGroupTemplateNodeInfoRequest{Id: g.GetId()})
	size, sizeErr := c.provider.NodeGroupTargetSize(ctx, &pb.NodeGroupTargetSizeRequest{Id: g.GetId()})
	all, listErr := c.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err = errors.Join(err, sizeErr, listErr, template.Unmarshal(info.GetNodeBytes())); err != nil {
		return err
	}
	role := template.Labels[roleLabel]
	pods := slices.DeleteFunc(all.Items, func(pod corev1.Pod) bool {
		return pod.Spec.NodeSelector[roleLabel] != role || pod.DeletionTimestamp != nil
	})
	want := g.GetMinSize()
	if len(pods) > 0 {
		perNode := template.Status.Allocatable.Cpu().MilliValue() / pods[0].Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		want = max(want, int32((int64(len(pods))+perNode-1)/perNode))
	}
	switch delta := want - size.GetTargetSize(); {
	case delta > 0:
		_, err = c.provider.NodeGroupIncreaseSize(ctx, &pb.NodeGroupIncreaseSizeRequest{Id: g.GetId(), Delta: delta})
	case delta < 0:
		err = c.removeOne(ctx, g, role, pods)
	}
	return err
}

func (c smallClient) removeOne(ctx context.Context, g *pb.NodeGroup, role string, pods []corev1.Pod) error {
	nodes, err := c.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: roleLabel + "=" + role, FieldSelector: "spec.unschedulable=false"})
	if err != nil || len(nodes.Items) == 0 {
		return err
	}
	node := &nodes.Items[0]
	node.Spec.Unschedulable = true
	if _, err := c.kube.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{}); err != nil {
		return err
	}
	for _, pod := range pods {
		if pod.Spec.NodeName == node.Name {
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
			err = errors.Join(err, c.kube.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction))
		}
	}
	_, deleteErr := c.provider.NodeGroupDeleteNodes(ctx, &pb.NodeGroupDeleteNodesRequest{Id: g.GetId(), Nodes: []*pb.ExternalGrpcNode{{Name: node.Name, ProviderID: node.Spec.ProviderID}}})
	return errors.Join(err, deleteErr)
}
