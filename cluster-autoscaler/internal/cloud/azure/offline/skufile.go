package offline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const skuFileVersion = 1

type skuFile struct {
	Version int       `json:"version"`
	SKUs    []sku.SKU `json:"skus"`
}

// WriteSKUFile writes the format that --azure-sku-file reads.
func WriteSKUFile(w io.Writer, skus []sku.SKU) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(skuFile{Version: skuFileVersion, SKUs: skus})
}

// ReadSKUFile reads what WriteSKUFile wrote, or Azure's own list as `az vm list-skus` prints it.
func ReadSKUFile(path string) ([]sku.SKU, error) {
	data, err := textfile.Read(path, DocumentLimit)
	if err != nil {
		return nil, err
	}
	var c Contents
	if err := c.Read(Document{Name: path, Data: data}); err != nil {
		return nil, err
	}
	if len(c.SKUs) == 0 {
		return nil, fmt.Errorf("%s holds no VM size; write it with `cluster-autoscaler skus -o json`", path)
	}
	return c.SKUs, nil
}

func parseSKUFile(name string, raw any) ([]sku.SKU, error) {
	var file skuFile
	if err := decode(raw, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if file.Version != skuFileVersion {
		return nil, fmt.Errorf("%s has version %d, but this release reads version %d", name, file.Version, skuFileVersion)
	}
	for i := range file.SKUs {
		s := &file.SKUs[i]
		s.Name, s.Location = strings.TrimSpace(s.Name), strings.ToLower(strings.TrimSpace(s.Location))
		s.Architecture = cmp.Or(strings.ToLower(strings.TrimSpace(s.Architecture)), "amd64")
		if !s.Usable() || s.Architecture != "amd64" && s.Architecture != "arm64" {
			return nil, fmt.Errorf("%s: entry %d (%q) needs a name, vCPUs and memoryGiB above 0, and an architecture of amd64 or arm64", name, i+1, s.Name)
		}
	}
	return file.SKUs, nil
}
