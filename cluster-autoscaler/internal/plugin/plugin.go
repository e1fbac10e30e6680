// Package plugin is the commands of kubectl tideline. It holds no scheduler, so one build serves every release line.
package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/rest"

	"tideline.internal/cluster-autoscaler/internal/plugin/client"
	"tideline.internal/cluster-autoscaler/internal/report/render"
	"tideline.internal/cluster-autoscaler/internal/version"
)

// plugin is one run of a command.
type plugin struct {
	kube   *genericclioptions.ConfigFlags
	client client.Client
	// printer is nil unless -o names a format.
	printer printers.ResourcePrinter

	// in and terminal are as they were given. Nothing that goes to out or notes can carry an escape.
	in                   io.Reader
	terminal, out, notes io.Writer
}

// Run carries a command line out, and returns its exit code.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	p := &plugin{kube: genericclioptions.NewConfigFlags(true), in: in, terminal: out, out: render.Safe(out), notes: render.Safe(errOut)}
	defer p.client.Close()
	root := &cobra.Command{
		Use: "kubectl-tideline", Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl tideline"},
		Long:    "Ask the Tideline autoscaler that runs in the cluster what it does, why, and what that costs.\nIt answers with its own flags and its own view of Azure. No command changes anything.",
		Version: version.Version + ", commit " + version.Commit, SilenceUsage: true, SilenceErrors: true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	p.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVar(&p.client.Target, "autoscaler", "", "The autoscaler's NAMESPACE or NAMESPACE/POD, if it is not found by itself")
	root.AddCommand(p.statusCommand(), p.whyCommand(), p.planCommand(), p.costCommand(), p.historyCommand(), p.verdictCommand(), p.watchCommand())
	p.completeFlags(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help' for usage", err, cmd.CommandPath())
	})
	root.SetOut(p.out)
	root.SetErr(p.notes)
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(p.notes, "error:", err)
		return 1
	}
	return 0
}

func (p *plugin) readKubeconfig() (err error) {
	if p.client.Config, err = p.kube.ToRESTConfig(); err == nil {
		p.client.Config.WarningHandler = rest.NoWarnings{}
	}
	return err
}

func (p *plugin) namespace() (string, error) {
	namespace, _, err := p.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// question gives a command kubectl's -o, and runs it once the kubeconfig has been read.
func (p *plugin) question(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	formats := &genericclioptions.PrintFlags{
		OutputFormat: new(""), JSONYamlPrintFlags: &genericclioptions.JSONYamlPrintFlags{ShowManagedFields: true}, TemplatePrinterFlags: genericclioptions.NewKubeTemplatePrintFlags(),
	}
	formats.AddFlags(cmd)
	_ = cmd.Flags().MarkHidden("show-managed-fields")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats.AllowedFormats(), cobra.ShellCompDirectiveNoFileComp))
	if cmd.Args == nil {
		cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		formats.JSONYamlPrintFlags.ShowManagedFields = true
		if format := strings.ToLower(*formats.OutputFormat); format != "" && format != "table" && format != "wide" || cmd.Flags().Changed("template") {
			if p.printer, err = formats.ToPrinter(); err != nil {
				return err
			}
		}
		if err := p.readKubeconfig(); err != nil {
			return err
		}
		return run(cmd.Context(), args)
	}
	return cmd
}

func (p *plugin) note(format string, args ...any) {
	_, _ = fmt.Fprintln(p.notes, "Note:", render.Printable(fmt.Sprintf(format, args...)))
}

func (p *plugin) ask(ctx context.Context, route string, body []byte, values ...any) error {
	err := p.client.Ask(ctx, route, body, values...)
	if p.client.Source.DryRun && !p.client.DryRun {
		p.note("pod %s is a dry run, so it does none of what it plans", p.client.Pod)
	}
	return err
}

// print writes the value in the format of -o, or else the text.
func (p *plugin) print(value any, text string) error {
	if p.printer == nil {
		_, err := io.WriteString(p.out, text)
		return err
	}
	var raw, printed strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if err := p.printer.PrintObj(&runtime.Unknown{Raw: []byte(strings.TrimSpace(raw.String())), ContentType: runtime.ContentTypeJSON}, &printed); err != nil {
		return err
	}
	_, err := io.WriteString(p.out, printed.String())
	return err
}
