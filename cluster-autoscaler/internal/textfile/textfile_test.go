package textfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestEveryFormReadsAlike(t *testing.T) {
	const want = "a: é\nb: 2\n"
	forms := []string{want, "\ufeffa: é\r\nb: 2\r\n", "a: é\rb: 2\r"}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, mark := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
			wide, err := unicode.UTF16(order, mark).NewEncoder().String("a: é\r\nb: 2\r\n")
			require.NoError(t, err)
			forms = append(forms, wide)
		}
	}
	for _, form := range forms {
		got, err := Clean([]byte(form))
		require.NoError(t, err)
		require.Equal(t, want, string(got), "%q", form)
	}
}

func TestAFilePastTheLimitIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge.json")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 9<<30))
	_, err := Read(path, 8<<30)
	require.EqualError(t, err, path+" is larger than the limit of 8192 MiB")
}
