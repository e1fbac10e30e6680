// Package offline reads Azure's resources from files, as az prints them or ARM answers them, and
// reads and writes the SKU file.
package offline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/retailprices"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

// DocumentLimit is the most that is read of a file of Azure documents.
const DocumentLimit = 256 << 20

// Document is a file of JSON that az printed or ARM answered.
type Document struct {
	Name string
	Data []byte
}

// Contents are what some documents hold, by kind.
type Contents struct {
	ScaleSets        []*armcompute.VirtualMachineScaleSet
	Pools            []*armcontainerservice.AgentPool
	ScaleSetVMs, VMs []*arm.VM
	SKUs             []sku.SKU
	Prices           []retailprices.Item
	Usages           []*armcompute.Usage
	Warnings         []string
}

// Read adds every JSON value of a clean text: lists, pages and single resources.
func (c *Contents) Read(doc Document) error {
	// A command with nothing to list prints [].
	if len(bytes.TrimSpace(doc.Data)) == 0 {
		return fmt.Errorf("%s is empty: check that the command that wrote it succeeded", doc.Name)
	}
	decoder := json.NewDecoder(bytes.NewReader(doc.Data))
	decoder.UseNumber()
	var entries []*armcompute.ResourceSKU
	count, skipped, earlierPrices, billingCurrency := 0, 0, len(c.Prices), ""
	for {
		var raw any
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return JSONError(doc.Name, doc.Data, err)
		}
		top := lowerKeys(raw)
		if _, ours := top["skus"]; ours {
			skus, err := parseSKUFile(doc.Name, raw)
			if err != nil {
				return err
			}
			c.SKUs = append(c.SKUs, skus...)
			continue
		}
		items, isList := raw.([]any)
		if page, isPage := top["value"].([]any); isPage {
			items = page
		} else if page, isPrices := top["items"].([]any); isPrices {
			items = page
			billingCurrency, _ = top["billingcurrency"].(string)
		} else if !isList {
			items = []any{raw}
		}
		for _, item := range items {
			count++
			o := lowerKeys(item)
			into := c.place(o, &entries)
			if into == nil {
				skipped++
				continue
			}
			var err error
			if pool, isPool := into.(*armcontainerservice.AgentPool); isPool {
				err = decodeAgentPool(item, pool)
			} else {
				err = decode(item, into)
			}
			if err != nil {
				return fmt.Errorf("%s, entry %d: %w", doc.Name, count, err)
			}
			if _, isPrice := into.(*retailprices.Item); !isPrice && (o["name"] == nil || o["name"] == "") {
				return fmt.Errorf("%s, entry %d: name is missing", doc.Name, count)
			}
		}
	}
	c.SKUs = append(c.SKUs, sku.FromResourceSKUs(entries)...)
	if skipped > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s: skipped %d of %d entries, which are not scale sets, agent pools, VMs, SKUs, prices or usages", doc.Name, skipped, count))
	}
	return c.checkPrices(doc.Name, earlierPrices, billingCurrency)
}

// place adds an empty model of the object's kind and returns it, or returns nil for another kind.
func (c *Contents) place(o map[string]any, skus *[]*armcompute.ResourceSKU) any {
	// The ID says more than "type", which az overwrites in agent pools.
	kind, _ := o["type"].(string)
	id, _ := o["id"].(string)
	if _, path, ok := strings.Cut(strings.ToLower(id), "/providers/"); ok {
		segments := strings.Split(path, "/")
		kind = segments[0]
		for i := 1; i < len(segments); i += 2 {
			kind += "/" + segments[i]
		}
	}
	switch kind = strings.ToLower(kind); {
	case o["retailprice"] != nil || o["armskuname"] != nil:
		c.Prices = append(c.Prices, retailprices.Item{})
		return &c.Prices[len(c.Prices)-1]
	case o["limit"] != nil && o["currentvalue"] != nil:
		return appendNew(&c.Usages)
	case o["resourcetype"] != nil:
		return appendNew(skus)
	case kind == "microsoft.compute/virtualmachinescalesets":
		return appendNew(&c.ScaleSets)
	case kind == "microsoft.compute/virtualmachinescalesets/virtualmachines":
		return appendNew(&c.ScaleSetVMs)
	case kind == "microsoft.compute/virtualmachines":
		return appendNew(&c.VMs)
	case kind == "microsoft.containerservice/managedclusters/agentpools":
		return appendNew(&c.Pools)
	}
	return nil
}

func appendNew[T any](list *[]*T) *T {
	*list = append(*list, new(T))
	return (*list)[len(*list)-1]
}

// JSONError names the file and the line. It quotes nothing, since the file may hold secrets.
func JSONError(name string, data []byte, err error) error {
	offset := int64(len(data))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = min(syntax.Offset, offset)
	}
	line := 1 + bytes.Count(data[:max(offset-1, 0)], []byte("\n"))
	return fmt.Errorf("%s, line %d: not valid JSON; look for a missing quote or bracket, a stray comma or a comment", name, line)
}
