package offline

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

func TestASKUFileMaySpellItsNumbersAsText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "skus.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"Version": 1.0, "skus": [{"name": "a", "vcpus": "2", "memoryGiB": "3.5", "architecture": "ARM64"}]}`), 0o600))
	skus, err := ReadSKUFile(path)
	require.NoError(t, err)
	assert.Equal(t, []sku.SKU{{Name: "a", VCPUs: 2, MemoryGiB: 3.5, Architecture: "arm64"}}, skus)
}

func TestASKUFileMayBeginWithAByteOrderMark(t *testing.T) {
	const text = "{\"version\": 1,\r\n\"skus\": [{\"name\": \"a\", \"vcpus\": 2, \"memoryGiB\": 4, \"architecture\": \"amd64\"}]}\r\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{"\ufeff" + text, wide} {
		path := filepath.Join(t.TempDir(), "skus.json")
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		skus, err := ReadSKUFile(path)
		require.NoError(t, err)
		assert.Equal(t, []sku.SKU{{Name: "a", VCPUs: 2, MemoryGiB: 4, Architecture: "amd64"}}, skus)
	}
}
