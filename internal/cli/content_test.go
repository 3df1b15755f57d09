package cli

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestAFileThatShrinksIsAnError(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux: other systems read the file, or keep its pages")
	}
	path := filepath.Join(t.TempDir(), "long")
	if err := os.WriteFile(path, make([]byte, mappedFrom), 0o600); err != nil {
		t.Fatal(err)
	}
	err := newApp(Env{}).withContent(path, func(data []byte) {
		if err := os.Truncate(path, 0); err != nil {
			t.Fatal(err)
		}
		t.Errorf("read %q from an empty file", data[len(data)-1])
	})
	if err == nil || !strings.Contains(err.Error(), "shrank") {
		t.Errorf("got %v", err)
	}
}
