package serveprovider

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"tideline.internal/cluster-autoscaler/internal/integration/providerserver"
	"tideline.internal/cluster-autoscaler/internal/options"
)

const usage = `Usage: cluster-autoscaler serve-provider [flags]

Serves the Azure provider to an upstream Cluster Autoscaler that runs with
--cloud-provider=externalgrpc. It takes the same Azure variables as the autoscaler,
and needs no access to Kubernetes.

`

const tlsFlags = "--tls-cert-file, --tls-key-file and --tls-client-ca-file"

type settings struct {
	cloud           options.Cloud
	listen, address string
	tls             providerserver.TLSFiles
	// logging holds the flags that the options package reads.
	logging []string
}

func (s settings) secure() bool { return s.tls != providerserver.TLSFiles{} }

// parse returns pflag.ErrHelp once it has written the help.
func parse(args []string, help io.Writer) (s settings, err error) {
	flags := pflag.NewFlagSet("serve-provider", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	flags.StringArrayVar(&s.cloud.Nodes, "nodes", nil, "a node group, as MIN:MAX:SCALESET or MIN:MAX:POOL/SIZE; repeatable")
	flags.StringArrayVar(&s.cloud.AutoDiscovery, "node-group-auto-discovery", nil, "find node groups by their tags, as label:KEY=VALUE[,...]; repeatable")
	flags.StringVar(&s.cloud.ConfigFile, "cloud-config", "", "the Azure settings file, azure.json")
	flags.StringVar(&s.cloud.SKUFile, "azure-sku-file", "", "VM sizes for when Azure's list cannot be read")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8086", "HOST:PORT of the gRPC service; any host but loopback needs TLS")
	flags.StringVar(&s.tls.Cert, "tls-cert-file", "", "the server's PEM certificate")
	flags.StringVar(&s.tls.Key, "tls-key-file", "", "its PEM key")
	flags.StringVar(&s.tls.ClientCA, "tls-client-ca-file", "", "the PEM authorities of the clients to admit")
	flags.StringVar(&s.address, "address", "127.0.0.1:8087", "HOST:PORT of /metrics and /health-check; empty serves neither")
	verbosity := flags.StringP("v", "v", "0", "log level")
	format := flags.String("logging-format", "text", "text or json")

	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		_, _ = io.WriteString(help, usage+flags.FlagUsages())
		return s, err
	} else if err != nil {
		return s, &options.UsageError{Message: err.Error() + "; see cluster-autoscaler serve-provider --help"}
	}
	s.logging = []string{"--v=" + *verbosity, "--logging-format=" + *format}
	host, err := hostOf("--listen", s.listen)
	switch {
	case flags.NArg() > 0:
		return s, &options.UsageError{Message: fmt.Sprintf("serve-provider takes only flags, not %q", flags.Arg(0))}
	case err != nil:
		return s, err
	case s.secure() && (s.tls.Cert == "" || s.tls.Key == "" || s.tls.ClientCA == ""):
		return s, errors.New("TLS is always mutual: give all of " + tlsFlags)
	case !s.secure() && !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback():
		return s, errNotLoopback(s.listen)
	case s.address != "":
		_, err = hostOf("--address", s.address)
	}
	return s, err
}

func errNotLoopback(address string) error {
	return fmt.Errorf("--listen=%s is not a loopback address, and whoever reaches it can delete VMs: give %s", address, tlsFlags)
}

func hostOf(flag, address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return "", fmt.Errorf("%s is %q, but must be HOST:PORT, such as 127.0.0.1:8086", flag, address)
	}
	return host, nil
}
