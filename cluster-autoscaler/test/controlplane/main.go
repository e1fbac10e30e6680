// Command controlplane is etcd and the three Kubernetes control plane programs in one binary,
// built from the pinned modules. The sandbox runs each as a process of its own:
//
//	controlplane etcd DATA_DIR CLIENT_URL PEER_URL
//	controlplane kube-apiserver|kube-scheduler|kube-controller-manager FLAG...
//
// It exits when its standard input closes, so that it cannot outlive the sandbox.
package main

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllers "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

func main() {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "controlplane:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("want etcd, kube-apiserver, kube-scheduler or kube-controller-manager")
	}
	if err := setVersion(); err != nil {
		return err
	}
	var command *cobra.Command
	switch args[0] {
	case "etcd":
		return runEtcd(args[1:])
	case "kube-apiserver":
		command = apiserver.NewAPIServerCommand()
	case "kube-scheduler":
		command = scheduler.NewSchedulerCommand()
	case "kube-controller-manager":
		command = controllers.NewControllerManagerCommand()
	default:
		return fmt.Errorf("unknown program %q", args[0])
	}
	command.SetArgs(args[1:])
	command.SilenceUsage = true
	return command.Execute()
}

func runEtcd(args []string) error {
	if len(args) != 3 {
		return errors.New("want etcd DATA_DIR CLIENT_URL PEER_URL")
	}
	client, clientErr := url.Parse(args[1])
	peer, peerErr := url.Parse(args[2])
	if err := errors.Join(clientErr, peerErr); err != nil {
		return err
	}
	// The data is thrown away, so nothing is synced and little is preallocated.
	wal.SegmentSizeBytes = 8 << 20
	config := embed.NewConfig()
	config.UnsafeNoFsync = true
	config.Dir = args[0]
	config.LogLevel = "error"
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{*client}, []url.URL{*client}
	config.ListenPeerUrls, config.AdvertisePeerUrls = []url.URL{*peer}, []url.URL{*peer}
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-server.Err()
}
