package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

func TestServeRefusesBadHooks(t *testing.T) {
	l := newLab(t)
	for _, c := range [][3]string{
		{"--notify-exec", "", "the path is empty"},
		{"--notify-exec", l.path("missing"), "no such file"},
		{"--notify-exec", l.write("plain", ""), "permission denied"},
		{"--notify-exec", t.TempDir(), "is a directory"},
		{"--notify-exec", "http://127.0.0.1/SECRET", "not a URL"},
		{"--notify-url", "127.0.0.1/SECRET", "number 1: it must be a valid URL"},
		{"--notify-url", "ftp://127.0.0.1/SECRET", "valid URL"},
		{"--notify-url", "http://127.0.0.1/SECRET%zz", "valid URL"},
		{"--notify-url", "http://127.0.0.1:65536/SECRET", "its port"},
	} {
		if r := l.run(2, "serve", c[0], c[1]).says(c[2]); strings.Contains(r.stderr, "SECRET") {
			t.Errorf("the secret is in %q", r.stderr)
		}
	}
}

func TestHooksHearOfAnEndThatNoDaemonSaw(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.write("a.yaml", dropPort(1)), "-i", eth0)
	folders, err := filepath.Glob(l.path("state/format-1/*"))
	if len(folders) != 1 {
		t.Fatalf("want one state folder: %q, %v", folders, err)
	}
	record := attack.Record{Dir: filepath.Join(folders[0], "attacks"), Write: func(path string, content []byte) error { return os.WriteFile(path, content, 0o600) }}
	l.ok(record.Save(attack.Event{Attack: attack.Attack{ID: "old", Rules: []attack.Rule{{Expires: time.Now()}}}}))
	broken, working := l.write("broken", "#!/bin/sh\nexit 1\n"), l.write("a,b", "#!/bin/sh\ncat >\"$0.json\"\n")
	l.ok(errors.Join(os.Chmod(broken, 0o700), os.Chmod(working, 0o700)))
	daemon := l.command("serve", "--listen", "off", "--before-network", "--notify-exec", l.path("missing"), "--notify-exec", broken, "--notify-exec", working)
	l.Server.Do(func() { l.ok(daemon.Start()) })
	t.Cleanup(served{process: daemon}.kill)

	var heard struct {
		Version     int
		Event, Host string
		Attack      attack.Attack
	}
	l.eventually("the hook has heard", func() bool {
		line, err := os.ReadFile(working + ".json")
		return err == nil && json.Unmarshal(line, &heard) == nil
	})
	if heard.Version != 1 || heard.Event != "end" || heard.Host == "" || heard.Attack.ID != "old" || heard.Attack.End == nil {
		t.Errorf("the hook heard %+v", heard)
	}
}
