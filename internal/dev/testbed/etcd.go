package testbed

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// An Etcd is one member of a cluster, in a process that ends with the test.
type Etcd struct {
	// URL is for clients.
	URL string

	t       testing.TB
	dir     string
	flags   []string
	within  func(func())
	process *exec.Cmd
}

// NewEtcd starts a cluster of one on loopback.
func NewEtcd(t testing.TB, flags ...string) *Etcd {
	t.Helper()
	NeedTool(t, "etcd")
	var addresses [2]string
	var listeners [2]net.Listener
	for i := range listeners {
		var err error
		listeners[i], err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		addresses[i] = listeners[i].Addr().String()
	}
	for _, listener := range listeners {
		must(t, listener.Close())
	}
	peer := "http://" + addresses[1]
	e := newEtcd(t, func(f func()) { f() }, "only", "http://"+addresses[0], peer, "only="+peer)
	// A member that is alone waits out an election for nothing.
	e.flags = append(append(e.flags, "--heartbeat-interval", "20", "--election-timeout", "200"), flags...)
	StartEtcd(e)
	return e
}

func newEtcd(t testing.TB, within func(func()), name, url, peer, cluster string) *Etcd {
	e := &Etcd{URL: url, t: t, dir: t.TempDir(), within: within}
	e.flags = []string{
		"--name", name, "--data-dir", e.DataDir(), "--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", cluster, "--pre-vote", "--bcrypt-cost", "4",
	}
	t.Cleanup(e.Kill)
	return e
}

// DataDir holds all that the member has stored.
func (e *Etcd) DataDir() string { return filepath.Join(e.dir, "data") }

func (e *Etcd) logPath() string { return filepath.Join(e.dir, "log") }

// StartEtcd starts members that are not running, and returns when they serve clients.
func StartEtcd(members ...*Etcd) {
	for _, e := range members {
		e.t.Helper()
		log, err := os.Create(e.logPath())
		must(e.t, err)
		e.process = exec.Command(NeedTool(e.t, "etcd"), e.flags...)
		e.process.Stderr = log
		e.within(func() { must(e.t, e.process.Start()) })
		must(e.t, log.Close())
	}
	for _, e := range members {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			log, err := os.ReadFile(e.logPath())
			must(e.t, err)
			if strings.Contains(string(log), "ready to serve client requests") {
				break
			} else if time.Now().After(deadline) {
				e.t.Fatalf("etcd does not start:\n%s", log)
			}
		}
	}
}

// Kill gives the member no time to hand anything over.
func (e *Etcd) Kill() {
	if e.process != nil && e.process.Process != nil {
		_ = e.process.Process.Kill() // it may have ended
		_ = e.process.Wait()
	}
}

// Ctl runs etcdctl on the member, and returns what that prints.
func (e *Etcd) Ctl(args ...string) string {
	e.t.Helper()
	var stdout, stderr strings.Builder
	command := exec.Command(NeedTool(e.t, "etcdctl"), append([]string{"--endpoints", e.URL, "--command-timeout", "30s"}, args...)...)
	command.Stdout, command.Stderr = &stdout, &stderr
	var err error
	if e.within(func() { err = command.Run() }); err != nil {
		e.t.Fatalf("etcdctl %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return stdout.String()
}

// Keys lists those under a prefix.
func (e *Etcd) Keys(prefix string) []string {
	e.t.Helper()
	return strings.Fields(e.Ctl("get", "--prefix", "--keys-only", prefix))
}

// Compact forgets all history, so that a watch cannot resume from before now.
func (e *Etcd) Compact() {
	e.t.Helper()
	_, fields, _ := strings.Cut(e.Ctl("get", "nothing", "--write-out", "fields"), `"Revision" : `)
	e.Ctl("compact", "--physical", strings.Fields(fields)[0])
}
