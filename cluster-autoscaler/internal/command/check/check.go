// Package check is the subcommand that tries a Deployment's settings before they are rolled out.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/command/schedulerconfig"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/integration/autoscalingapi"
	"tideline.internal/cluster-autoscaler/internal/integration/capacitybuffer"
	"tideline.internal/cluster-autoscaler/internal/integration/nodegroupapi"
	"tideline.internal/cluster-autoscaler/internal/observe/watch"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

const usage = `Usage: cluster-autoscaler check [--deployment FILE] [--as USER] [flags]

Takes the autoscaler's flags and variables, and reports what would not work: flags,
permissions to read and write in Kubernetes and Azure, node groups, VM sizes, VMs that
are not this cluster's nodes, and the cluster's version.
It also says where a node group's nodes differ from what its configuration predicts.
It changes nothing, and exits with 1 if it finds a problem.

      --deployment FILE   also take the flags and plain variables of this Deployment,
                          and check the permissions of its service account
      --as USER           check the permissions of USER, such as
                          system:serviceaccount:kube-system:cluster-autoscaler
`

// findings prints results as they come, since the network can be slow.
type findings struct {
	out      io.Writer
	problems int
}

func (f *findings) print(level, format string, args ...any) {
	_, _ = fmt.Fprintf(f.out, "%-8s %s\n", level, render.Printable(fmt.Sprintf(format, args...)))
}

func (f *findings) ok(format string, args ...any)   { f.print("ok", format, args...) }
func (f *findings) note(format string, args ...any) { f.print("note", format, args...) }

func (f *findings) problem(format string, args ...any) {
	f.problems++
	f.print("PROBLEM", format, args...)
}

// Run carries out `cluster-autoscaler check`.
func Run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		_, err := io.WriteString(stdout, usage)
		return err
	}
	f, getenv := &findings{out: stdout}, os.Getenv
	args, user := takeFlag(args, "--as")
	args, file := takeFlag(args, "--deployment")
	if file != "" {
		container, err := readContainer(file)
		if err != nil {
			return fmt.Errorf("--deployment: %w", err)
		}
		args, getenv = append(container.flags(f), args...), container.getenv
		user = cmp.Or(user, container.user)
	}

	opts, positional, errs := options.ParseAll(args)
	for _, err := range errs {
		f.problem("%v", err)
	}
	for _, word := range positional {
		f.note("the argument %q is ignored; a bool takes its value only as --flag=false", word)
	}
	for _, name := range opts.IgnoredFlags() {
		f.note("--%s has no effect. %s", name, options.Describe(name))
	}
	profile, err := schedulerconfig.Load(opts.Loop.SchedulerConfigFile)
	if err != nil {
		f.problem("%v", err)
		profile = &fit.Profile{}
	}
	if f.problems == 0 {
		f.ok("all flags are supported")
	}

	ctx, cancel := context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), 2*time.Minute)
	defer cancel()
	client, err := checkKubernetes(ctx, f, opts, profile, user)
	if err != nil {
		f.problem("Kubernetes: %v", err)
	}
	groups, err := checkAzure(ctx, f, opts, getenv)
	if err != nil {
		f.problem("Azure: %v", err)
	}
	if client != nil && len(groups) > 0 {
		if err := checkNodes(ctx, f, opts, client, groups); err != nil {
			f.note("the node groups were not compared with the nodes: %v", err)
		}
	}
	if f.problems > 0 {
		return fmt.Errorf("problems found: %d", f.problems)
	}
	return nil
}

// takeFlag removes a flag of this subcommand from a command line that is otherwise under review.
func takeFlag(args []string, name string) (rest []string, value string) {
	for i := 0; i < len(args); i++ {
		if attached, ok := strings.CutPrefix(args[i], name+"="); ok {
			value = attached
		} else if args[i] == name && i+1 < len(args) {
			i++
			value = args[i]
		} else {
			rest = append(rest, args[i])
		}
	}
	return rest, value
}

func checkKubernetes(ctx context.Context, f *findings, opts *options.Options, profile *fit.Profile, user string) (kubernetes.Interface, error) {
	config, err := watch.Config(opts.Kube, true)
	if err != nil {
		return nil, err
	}
	config.Impersonate.UserName, config.Timeout = user, 20*time.Second
	source, err := watch.NewSource(config, opts.Kube.Namespace)
	if err != nil {
		return nil, err
	}
	client := source.Clients
	server, err := client.Discovery().ServerVersion()
	if apierrors.IsForbidden(err) && user != "" {
		return nil, fmt.Errorf("%w; to check the permissions of %s, you need the right to impersonate it", err, user)
	} else if err != nil {
		return nil, err
	}
	if user == "" {
		f.note("the Kubernetes permissions below are those of the kubeconfig's user; give --as for the autoscaler's")
	}
	if minor, _ := strconv.Atoi(strings.TrimSuffix(server.Minor, "+")); minor != options.KubernetesMinor {
		f.problem("the cluster is Kubernetes %s.%s, and this build embeds the scheduler of 1.%d; use the build for the cluster's minor", server.Major, server.Minor, options.KubernetesMinor)
	} else {
		f.ok("the cluster and this build are both Kubernetes 1.%d", minor)
	}
	permissions := slices.Concat(watch.Permissions(opts, watch.Kinds(opts, profile.SpreadsByDefault)), autoscalingapi.Permissions(opts), capacitybuffer.Permissions(opts))
	if opts.Loop.NodeGroupAPI {
		permissions = append(permissions, nodegroupapi.Permissions(opts.Loop.DryRun)...)
	}
	missing, err := watch.MissingPermissions(ctx, client, permissions)
	if err != nil {
		return nil, err
	}
	for _, permission := range missing {
		if permission.Without == "" {
			f.problem("no permission to %s", permission)
		} else {
			f.note("no permission to %s, so %s", permission, permission.Without)
		}
	}
	if len(missing) == 0 {
		f.ok("all Kubernetes permissions are granted")
	} else if !slices.ContainsFunc(missing, func(p watch.Permission) bool { return p.Without == "" }) {
		f.ok("all Kubernetes permissions are granted, except the optional ones above")
	}
	return client, nil
}

func checkAzure(ctx context.Context, f *findings, opts *options.Options, getenv func(string) string) ([]cloud.NodeGroup, error) {
	settings, err := config.Load(opts.Cloud, getenv)
	if err != nil {
		return nil, err
	}
	provider, err := azure.New(settings, azure.Deps{})
	if err != nil {
		return nil, err
	}
	defer provider.Close()
	for _, access := range provider.CheckAccess(ctx) {
		switch {
		case access.Err == nil:
			f.ok("Azure allows %s", access.Action)
		case access.Err.Class != cloud.Forbidden && !access.Optional:
			f.problem("Azure did not answer %s on %s: %v", access.Action, access.Scope, access.Err)
		case access.Optional:
			f.note("no Azure permission %s on %s, so template nodes are less exact", access.Action, access.Scope)
		default:
			f.problem("no Azure permission %s on %s: %v", access.Action, access.Scope, access.Err)
		}
	}
	err = provider.RefreshFully(ctx)
	groups := provider.NodeGroups()
	for _, group := range groups {
		switch template := group.Template; {
		case group.Err != nil:
			f.problem("group %s: %v", group.ID, group.Err)
		case template.SizeErr != nil:
			f.problem("group %s cannot scale up from zero: %v", group.ID, template.SizeErr)
		case template.Unavailable != nil:
			f.problem("group %s cannot scale up: %v", group.ID, template.Unavailable)
		default:
			f.ok("group %s: %d of %s, within %d to %d%s", group.ID, group.Target, group.VMSize, group.Min, group.Max, lo.Ternary(group.Deallocates, ", scaled down by deallocating", ""))
		}
	}
	if !opts.Loop.DryRun {
		checkAzureWrites(ctx, f, settings, groups, opts.Policy.ScaleDown.Enabled)
	}
	for _, warning := range provider.Warnings() {
		f.note("%s", warning)
	}
	if err == nil && len(groups) == 0 {
		return nil, errors.New("no node group was found; check --nodes, --node-group-auto-discovery and the tags")
	}
	return groups, err
}
