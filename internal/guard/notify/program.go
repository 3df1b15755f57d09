package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/escape"
)

const (
	// mostOutput is how many bytes of one run reach the log.
	mostOutput = 2048
	// exitFinal is EX_DATAERR of sysexits.h, by which a program asks not to get the event again.
	exitFinal = 65
	// pipeTime is how long a child that the program has left behind may hold its output open.
	pipeTime = time.Second / 2
)

type program struct{ path string }

// Program returns a hook that runs a file, with the event on its standard input.
func Program(path string) (Hook, error) {
	switch {
	case path == "":
		return nil, errors.New("the path is empty")
	case strings.Contains(path, "://"):
		return nil, errors.New("it takes the path of a program, with no arguments, and not a URL")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(path); err != nil {
		for errors.Unwrap(err) != nil { // the wrappers repeat the path
			err = errors.Unwrap(err)
		}
		return nil, fmt.Errorf("cannot run %q: %w", path, err)
	}
	return program{path}, nil
}

func (p program) String() string { return p.path }

func (p program) deliver(ctx context.Context, line []byte, log *slog.Logger) error {
	var output head
	command := exec.CommandContext(ctx, p.path)
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(line), &output, &output
	command.Env = slices.DeleteFunc(os.Environ(), isDaemonsOwn)
	command.WaitDelay = pipeTime
	killAsGroup(command)
	err := command.Run()
	if text := strings.TrimSpace(string(output.kept)); text != "" {
		log.Info("a hook has printed", "output", escape.Line(text), "bytes", output.size)
	}
	switch {
	case errors.Is(err, exec.ErrWaitDelay):
		return nil
	case command.ProcessState.ExitCode() == exitFinal:
		return finalError{err}
	}
	return err
}

// isDaemonsOwn picks the variables with which a program could speak for the daemon, to etcd or to systemd.
func isDaemonsOwn(variable string) bool {
	return strings.HasPrefix(variable, "BALEEN_ETCD") || strings.HasPrefix(variable, "NOTIFY_SOCKET=")
}

// A head keeps the start of what is written to it.
type head struct {
	kept []byte
	size int64
}

func (h *head) Write(data []byte) (int, error) {
	h.kept = append(h.kept, data[:min(len(data), mostOutput-len(h.kept))]...)
	h.size += int64(len(data))
	return len(data), nil
}
