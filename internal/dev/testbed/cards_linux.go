package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
)

const virtioDriver = "/sys/bus/virtio/drivers/virtio_net"

// NewCardNetwork is like NewNetwork, but each host's Interface is a virtio-net card. It works only under
// OnVirtioCards. It takes the cards from any earlier network, as new, so such tests cannot run in parallel.
func NewCardNetwork(t testing.TB) *Network {
	t.Helper()
	// On a real machine, these would be its own cards.
	if !InVM() {
		t.Fatal("NewCardNetwork works only under OnVirtioCards")
	}
	return newNetwork(t, func(n *Network) {
		for device, h := range map[string]*Host{"virtio0": n.Server, "virtio1": n.Client} {
			// Only this resets the MTU, the offloads, and a program that the driver would not let go.
			must(t, os.WriteFile(filepath.Join(virtioDriver, "unbind"), []byte(device), 0))
			must(t, os.WriteFile(filepath.Join(virtioDriver, "bind"), []byte(device), 0))
			names, err := os.ReadDir(filepath.Join(virtioDriver, device, "net"))
			must(t, err)
			card, err := netlink.LinkByName(names[0].Name())
			must(t, err)
			must(t, netlink.LinkSetNsFd(card, int(h.namespace)))
			must(t, h.Netlink.LinkSetName(h.Link(names[0].Name()), Interface))
		}
		n.bringUp(Interface)
	})
}

// TakeLROCard gives the host a vmxnet3 card that is connected to nothing. It has LRO, and on Linux 6.1 no native XDP.
// It works once, and only under OnVirtioCards.
func (h *Host) TakeLROCard(name string) {
	h.t.Helper()
	paths, err := filepath.Glob("/sys/bus/pci/drivers/vmxnet3/*/net/*")
	if !InVM() || len(paths) != 1 {
		h.t.Fatalf("TakeLROCard works once, and only under OnVirtioCards (%v)", err)
	}
	card, err := netlink.LinkByName(filepath.Base(paths[0]))
	must(h.t, err)
	must(h.t, netlink.LinkSetName(card, name))
	must(h.t, netlink.LinkSetNsFd(card, int(h.namespace)))
}

// Run runs a command line inside the host, such as "ip link add bond0 type bond", and returns its output.
// Spaces split the words. The test ends if the command fails.
func (h *Host) Run(line string) string {
	h.t.Helper()
	words := strings.Fields(line)
	command := exec.Command(NeedTool(h.t, words[0]), words[1:]...)
	var output []byte
	var err error
	h.Do(func() { output, err = command.CombinedOutput() })
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}
