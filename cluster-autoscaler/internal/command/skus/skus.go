// Package skus is the subcommand that lists the VM sizes of a location.
package skus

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
	"text/tabwriter"

	"github.com/spf13/pflag"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

const usage = `Usage: cluster-autoscaler skus [flags] [PART-OF-NAME...]

Lists the VM sizes that Azure offers, as the autoscaler understands them. It takes
the same Azure variables as the autoscaler. With -o json it writes the file that
--azure-sku-file reads.

`

// Run carries out `cluster-autoscaler skus`.
func Run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	return run(ctx, args, stdout, os.Getenv, azure.Deps{})
}

func run(ctx context.Context, args []string, stdout io.Writer, getenv func(string) string, deps azure.Deps) error {
	flags := pflag.NewFlagSet("skus", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	configFile := flags.String("cloud-config", "", "the Azure settings file, azure.json")
	location := flags.String("location", "", "the region, if not that of the Azure settings")
	file := flags.String("azure-sku-file", "", "read this file, or the output of az vm list-skus, and do not call Azure")
	output := flags.StringP("output", "o", "table", "table or json")
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		_, err = io.WriteString(stdout, usage+flags.FlagUsages())
		return err
	} else if err != nil {
		return fmt.Errorf("%w; see cluster-autoscaler skus --help", err)
	}
	write := map[string]func(io.Writer, []sku.SKU) error{"table": writeTable, "json": offline.WriteSKUFile}[strings.ToLower(*output)]
	if write == nil {
		return fmt.Errorf("--output is %q, but must be table or json", *output)
	}

	var skus []sku.SKU
	var err error
	if *file != "" {
		skus, err = offline.ReadSKUFile(*file)
	} else {
		skus, err = azure.ListSKUs(ctx, *configFile, *location, getenv, deps)
	}
	if err != nil {
		return err
	}
	skus = slices.DeleteFunc(skus, func(size sku.SKU) bool { return !size.In(*location) || !named(size, flags.Args()) })
	if len(skus) == 0 {
		return fmt.Errorf("no VM size matches %q", strings.TrimSpace(strings.Join(flags.Args(), " ")+" "+*location))
	}
	return write(stdout, skus)
}

func named(size sku.SKU, parts []string) bool {
	return len(parts) == 0 || slices.ContainsFunc(parts, func(part string) bool {
		return strings.Contains(strings.ToLower(size.Name), strings.ToLower(part))
	})
}

func writeTable(w io.Writer, skus []sku.SKU) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	rows := []string{"NAME\tLOCATION\tVCPUS\tMEMORY\tGPUS\tARCH\tDISKS\tNVME\tZONES\tRESTRICTED"}
	for _, size := range skus {
		zones := slices.DeleteFunc(slices.Clone(size.Zones), func(zone string) bool { return size.Restricted != "" || !size.OffersZone(zone) })
		restricted := size.Restricted
		if restricted == "" && len(size.RestrictedZones) > 0 {
			restricted = "zone " + strings.Join(size.RestrictedZones, ",")
		}
		cells := []string{
			size.Name, size.Location, amount(float64(size.VCPUs), ""), amount(size.MemoryGiB, "Gi"), amount(float64(size.GPUs), ""), size.Architecture,
			amount(float64(size.MaxDataDisks), ""), amount(float64(size.NVMeMiB>>10), "Gi"), strings.Join(zones, ","), restricted,
		}
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		rows = append(rows, strings.Join(cells, "\t"))
	}
	_, err := io.WriteString(table, strings.Join(rows, "\n")+"\n")
	return cmp.Or(err, table.Flush())
}

func amount(n float64, unit string) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatFloat(n, 'f', -1, 64) + unit
}
