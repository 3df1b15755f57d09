package notify

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func script(t *testing.T, body string) Hook {
	path := filepath.Join(t.TempDir(), "a $hook; with, spaces")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	hook, err := Program(path)
	must(t, err)
	return hook
}

func TestProgramsInputAndOutput(t *testing.T) {
	for _, name := range []string{"BALEEN_ETCD_PASSWORD", "NOTIFY_SOCKET", "BALEEN_CHAT_URL"} {
		t.Setenv(name, "set")
	}
	log, text := newLog()
	hook := script(t, `cat; printf "$BALEEN_ETCD_PASSWORD,$NOTIFY_SOCKET,$BALEEN_CHAT_URL\033" >&2; yes | head -c 1000000`)
	must(t, hook.deliver(t.Context(), []byte("{}\n"), log))
	if got := text.String(); !strings.Contains(got, `{}\n,,set\x1by`) || !strings.HasSuffix(got, "bytes=1000009\n") || len(got) > 3*mostOutput {
		t.Errorf("%.200s, %d bytes", got, len(got))
	}
}

func TestProgramsExitStatus(t *testing.T) {
	for body, isFinal := range map[string]bool{"exit 1": false, "exit 65": true} {
		if err := script(t, body).deliver(t.Context(), nil, nil); err == nil || errors.As(err, new(finalError)) != isFinal {
			t.Errorf("%s: %#v", body, err)
		}
	}
}

func TestHungProgramDiesWithItsChildren(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	hook := script(t, "sleep 120 >"+pipe+" & wait")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	outcome := make(chan error)
	go func() { outcome <- hook.deliver(ctx, nil, slog.New(slog.DiscardHandler)) }()
	child, err := os.Open(pipe) // returns once the child runs
	must(t, err)
	cancel()
	if <-outcome == nil {
		t.Error("it counts as told")
	}
	must(t, child.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(child) // returns once the child is gone
	must(t, errors.Join(err, child.Close()))
}
