package textfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestEveryFormReadsAlike(t *testing.T) {
	const want = "a: é\r\nb: 2\r\n"
	forms := []string{want, "\ufeff" + want}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(want)
		require.NoError(t, err)
		forms = append(forms, wide)
	}
	path := filepath.Join(t.TempDir(), "file")
	for _, form := range forms {
		got, err := Clean([]byte(form))
		require.NoError(t, err)
		require.Equal(t, want, string(got), "%q", form)

		require.NoError(t, os.WriteFile(path, []byte(form), 0o600))
		got, err = Read(path, int64(len(form)))
		require.NoError(t, err)
		require.Equal(t, want, string(got), "%q", form)
	}
}

func TestAStreamPastTheLimitIsRefused(t *testing.T) {
	_, err := Read("/dev/zero", 1<<20)
	require.EqualError(t, err, "/dev/zero is larger than the limit of 1 MiB")
}

func TestAFilePastTheLimitIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge.json")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, 9<<30))
	_, err := Read(path, 8<<30)
	require.EqualError(t, err, path+" is larger than the limit of 8192 MiB")
}
