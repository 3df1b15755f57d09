package daemon

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
)

// newBoot is a machine that has just rebooted, after an apply of the rule "recorded".
func newBoot(t *testing.T) *rig {
	r := newRig(t)
	r.config.BeforeNetwork = true
	r.apply(direct{r.Controller()}, r.change(fakehost.Policy("recorded")))
	r.Reboot()
	return r
}

func TestANameIsLookedUpOnceTheNetworkIsUp(t *testing.T) {
	r := newRig(t)
	var up atomic.Bool
	r.config.BeforeNetwork = true
	r.config.Resolver = func(string) ([]netip.Addr, error) {
		if !up.Load() {
			return nil, errors.New("network is unreachable")
		}
		return []netip.Addr{testbed.Client4}, nil
	}
	r.save("version: 1\nrules: [{name: named, match: src host admin.example, action: pass}]\n")
	if stats := r.serve().Stats(); len(stats.Problems) == 0 {
		t.Error("it is healthy with no filter")
	}
	up.Store(true)
	r.comesTo("named")
}

func TestAFileAndAnInterfaceMayComeLater(t *testing.T) {
	r := newBoot(t)
	r.ok(os.Remove(r.config.Policy))
	r.RemoveInterface(eth0)
	r.serve()
	r.AddInterface(eth0)
	r.comesTo("recorded")
	r.save(fakehost.Policy("a"))
	r.comesTo("a")
}

func TestABadPolicyEndsTheFirstStart(t *testing.T) {
	r := newRig(t)
	r.config.BeforeNetwork = true
	r.save("version: 1\nrulez: []\n")
	if err := New(r.Controller(), r.config).Run(t.Context()); err == nil {
		t.Error("it ran with nothing to keep")
	}
}

func TestTheFilterStaysWithItsCardWhenNamesAreSwapped(t *testing.T) {
	r := newBoot(t)
	r.config.Policy = ""
	r.Rename(eth0, "eth1")
	r.AddInterface(eth0)
	r.Configure(eth0, func(i *host.Interface) { i.Down = true })
	r.serve()
	r.Rename(eth0, "private")
	r.Rename("eth1", eth0)
	if r.comesTo("recorded"); r.FirstRule("private") != "" {
		t.Error("the other card has the filter")
	}
}

func TestAChangedInterfaceGetsItsFilterWhenItIsUp(t *testing.T) {
	for name, change := range map[string]func(*host.Interface){
		"card": func(i *host.Interface) { i.Down, i.MAC = true, "new" },
		"MTU":  func(i *host.Interface) { i.Down, i.MTU = true, 1400 },
	} {
		t.Run(name, func(t *testing.T) {
			r := newBoot(t)
			r.config.Policy = ""
			r.Configure(eth0, change)
			if r.serve(); r.FirstRule(eth0) != "" {
				t.Error("it did not wait")
			}
			r.Configure(eth0, func(i *host.Interface) { i.Down = false })
			r.comesTo("recorded")
		})
	}
}

func TestAnUnchangedInterfaceIsFilteredBeforeItIsUp(t *testing.T) {
	r := newBoot(t)
	r.config.Policy = ""
	r.Configure(eth0, func(i *host.Interface) { i.Down = true })
	if r.serve(); r.FirstRule(eth0) != "recorded" {
		t.Error("it was ready with no filter")
	}
}

// Nothing but the limit on holding up the network can end this wait.
func TestReadyIsReportedWhileThePolicyHangs(t *testing.T) {
	address := &net.UnixAddr{Name: t.TempDir() + "/notify"}
	systemd, err := net.ListenUnixgram("unixgram", address)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = systemd.Close() }()
	t.Setenv("NOTIFY_SOCKET", address.Name)
	r := newSerialRig(t)
	r.config.BeforeNetwork = true
	r.hang()
	d := r.start()
	message := make([]byte, 100)
	size, err := systemd.Read(message)
	if r.ok(err); string(message[:size]) != "READY=1" || d.Stats().LastReloadFailed {
		t.Errorf("got %q, with %+v", message[:size], d.Stats())
	}
}
