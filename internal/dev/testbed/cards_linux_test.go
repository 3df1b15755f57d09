package testbed

import (
	"strings"
	"testing"
)

func TestCardsOnOldKernel(t *testing.T) {
	if !OnVirtioCards(t) {
		return
	}
	t.Run("a VLAN on a bridge on a bond", func(t *testing.T) {
		n := NewCardNetwork(t)
		for _, line := range []string{
			"ip link set eth0 down", "ip link add bond0 mtu 9000 type bond mode active-backup", "ip link set eth0 master bond0",
			"ip link add br0 up type bridge", "ip link set bond0 master br0 up",
			"ip link add tagged up link br0 type vlan id 10", "ip address add 203.0.113.1/24 dev tagged",
		} {
			n.Server.Run(line)
		}
		n.Client.Run("ip link add tagged up link eth0 type vlan id 10")
		n.Client.Run("ip address add 203.0.113.2/24 dev tagged")
		n.Client.Run("ping -c 1 -W 20 203.0.113.1")
	})
	t.Run("the next network has new cards", func(t *testing.T) {
		n := NewCardNetwork(t)
		if card := n.Server.Link(Interface).Attrs(); card.MTU != 1500 || [6]byte(card.HardwareAddr) != ServerMAC {
			t.Errorf("the card has MTU %d and address %s", card.MTU, card.HardwareAddr)
		}
		if about := n.Server.Run("ethtool -i eth0"); !strings.Contains(about, "driver: virtio_net") {
			t.Errorf("the card is:\n%s", about)
		}
		n.Client.Run("ping -c 1 -W 20 " + Server4.String())
	})
}
