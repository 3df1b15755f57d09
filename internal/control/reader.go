package control

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A Reader reads policies for a daemon, which must not wait for ever on a file system or a name server.
type Reader struct {
	// Limit is the time that each file or host name may take.
	Limit time.Duration

	lock  sync.Mutex
	files map[string]os.FileInfo
	since time.Time // zero unless it waits
	// missedFile and missedName are set once one could not be had.
	missedFile, missedName atomic.Bool
}

// Files returns each path that was tried, as it was just before it was read, or nil where it was missing.
// So mending a missing or a bad file counts as a change too.
func (r *Reader) Files() map[string]os.FileInfo {
	r.lock.Lock()
	defer r.lock.Unlock()
	return maps.Clone(r.files)
}

// MissedFile reports whether a file could not be read.
func (r *Reader) MissedFile() bool { return r.missedFile.Load() }

// MissedName reports whether a host name could not be looked up, or a feed not be downloaded.
func (r *Reader) MissedName() bool { return r.missedName.Load() }

// Waited says for how long the present file or name has kept it waiting.
func (r *Reader) Waited() time.Duration {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.since.IsZero() {
		return 0
	}
	return time.Since(r.since)
}

func (r *Reader) read(ctx context.Context, path string, resolve expr.Resolver, getFeed func(*policy.Feed) ([]byte, error)) (*policy.Policy, *bundle.Bundle, error) {
	options := r.options(ctx, resolve, getFeed)
	text, err := options.ReadFile("", path)
	if err != nil {
		return nil, nil, err
	}
	p, b, err := bundle.Freeze(ctx, path, text, options)
	if stalled := context.Cause(ctx); err != nil && stalled != nil {
		return nil, nil, stalled
	}
	return p, b, err
}

func (r *Reader) options(ctx context.Context, resolve expr.Resolver, getFeed func(*policy.Feed) ([]byte, error)) policy.Options {
	noteAndRead := func(path string) ([]byte, error) {
		r.note(path)
		return source.ReadFile(path)
	}
	readFile := func(_, path string) ([]byte, error) {
		return await(ctx, r, path, &r.missedFile, func() ([]byte, error) { return noteAndRead(path) })
	}
	include := func(_, path string) ([]policy.Included, error) {
		return await(ctx, r, path, &r.missedFile, func() ([]policy.Included, error) {
			r.note(filepath.Dir(path)) // it changes when a file comes or goes
			return policy.ReadIncluded(path, noteAndRead)
		})
	}
	resolver := func(host string) ([]netip.Addr, error) {
		return await(ctx, r, host, &r.missedName, func() ([]netip.Addr, error) { return resolve(host) })
	}
	fetch := func(f *policy.Feed) ([]byte, error) {
		return await(ctx, r, f.Origin, &r.missedName, func() ([]byte, error) { return getFeed(f) })
	}
	return policy.Options{Resolver: resolver, ReadFile: readFile, Include: include, Fetch: fetch}
}

func (r *Reader) note(path string) {
	info, _ := os.Stat(path)
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.files == nil {
		r.files = map[string]os.FileInfo{}
	}
	r.files[path] = info
}

func (r *Reader) waitSince(t time.Time) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.since = t
}

func await[T any](ctx context.Context, r *Reader, what string, missed *atomic.Bool, operation func() (T, error)) (T, error) {
	r.waitSince(time.Now())
	defer r.waitSince(time.Time{})
	ctx, cancel := context.WithTimeoutCause(ctx, r.Limit, fmt.Errorf("%s gave no answer within %s", what, r.Limit))
	defer cancel()
	result, err := startCall(operation).wait(ctx)
	if err != nil {
		missed.Store(true)
	}
	return result, err
}
