package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
)

const (
	socketName     = "daemon.sock"
	daemonLockName = "daemon.lock"
	// talkTime bounds the reading of a request, and the writing of a reply, for a command that is suspended.
	talkTime = time.Minute
)

// A Request is one of Apply, Detach, Confirm and Expire.
type Request struct {
	PinDir  string  `json:"pin_dir"`
	Apply   *Change `json:"apply,omitempty"`
	Detach  bool    `json:"detach,omitempty"`
	Confirm bool    `json:"confirm,omitempty"`
	Expire  bool    `json:"expire,omitempty"`
	// Interfaces are for Detach and Confirm.
	Interfaces []string `json:"interfaces,omitempty"`
}

// A Result is the Outcomes of an apply, or the interfaces that another request changed.
type Result struct {
	Outcomes []dataplane.Outcome `json:"outcomes,omitempty"`
	Changed  []string            `json:"changed,omitempty"`
}

type reply struct {
	Result
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
	TooLarge bool     `json:"too_large,omitempty"`
}

// TooLargeError is an *bpfasm.LimitError that the daemon met.
type TooLargeError struct{ error }

func (c *Controller) handle(request Request) (result Result, err error) {
	switch {
	case request.Apply != nil && request.Apply.Bundle != nil:
		result.Outcomes, err = c.Apply(*request.Apply)
	case request.Detach:
		result.Changed, err = c.Detach(request.Interfaces)
	case request.Confirm:
		result.Changed, err = c.Confirm(request.Interfaces)
	case request.Expire:
		result.Changed, err = c.Expire()
	default:
		err = errors.New("the request is empty")
	}
	return result, err
}

// Submit has the daemon carry out a request or, if none runs, does so itself.
func (c *Controller) Submit(request Request) (Result, error) {
	var conn net.Conn
	err := atSocket(c.Folder, func(address string) (err error) {
		conn, err = net.Dial("unix", address)
		return err
	})
	if err != nil {
		return c.handle(request)
	}
	defer func() { _ = conn.Close() }()
	if request.PinDir, err = filepath.Abs(c.PinDir); err != nil {
		return Result{}, err
	}
	var r reply
	if err = json.NewEncoder(conn).Encode(request); err == nil {
		err = json.NewDecoder(conn).Decode(&r)
	}
	if err != nil {
		return Result{}, fmt.Errorf("`baleen serve` gave no answer, so see `baleen status` for what is in force: %w", err)
	}
	for _, warning := range r.Warnings {
		c.Warn("%s", warning)
	}
	switch {
	case r.TooLarge:
		err = TooLargeError{errors.New(r.Error)}
	case r.Error != "":
		err = errors.New(r.Error)
	}
	return r.Result, err
}

// atSocket names the socket through a descriptor of its folder, whose path may be longer than a socket's address can be.
func atSocket(folder *state.Folder, use func(address string) error) error {
	dir, err := os.Open(filepath.Dir(folder.Path(socketName)))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

// listen needs the daemon's lock, since it replaces the socket of one that was killed.
func listen(folder *state.Folder) (listener *net.UnixListener, err error) {
	path := folder.Path(socketName)
	_ = os.Remove(path) // or else listening fails
	err = atSocket(folder, func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	listener.SetUnlinkOnClose(false) // its address is gone with the descriptor
	return listener, os.Chmod(path, 0o600)
}

// A call is a request that waits for its turn.
type call struct {
	Request
	conn net.Conn
}

func accept(listener net.Listener, calls chan<- call, done <-chan struct{}) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(tick) // out of descriptors
			continue
		}
		go receive(conn, calls, done)
	}
}

func receive(conn net.Conn, calls chan<- call, done <-chan struct{}) {
	c := call{conn: conn}
	_ = conn.SetReadDeadline(time.Now().Add(talkTime))
	decoder := json.NewDecoder(conn)
	decoder.DisallowUnknownFields() // an option of a later release must not be ignored
	if err := decoder.Decode(&c.Request); err != nil {
		c.answer(reply{}, fmt.Errorf("`baleen serve` cannot read the request, so restart it if Baleen was upgraded: %w", err))
		return
	}
	select {
	case calls <- c:
	case <-done:
		c.answer(reply{}, errors.New("`baleen serve` is stopping: try again"))
	}
}

func (c call) answer(r reply, err error) {
	if err != nil {
		var limit *bpfasm.LimitError
		r.Error, r.TooLarge = err.Error(), errors.As(err, &limit)
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(talkTime))
	_ = json.NewEncoder(c.conn).Encode(r) // the command may be gone
	_ = c.conn.Close()
}
