package netdev

import (
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestAVethTellsWhatItAndItsPeerCanDo(t *testing.T) {
	n := testbed.NewNetwork(t)
	if _, err := netlink.GenlFamilyGet("netdev"); err != nil {
		testbed.Missing(t, "Linux 6.3 or later, whose drivers tell their XDP features")
	}
	n.Client.Run("ip link set eth0 mtu 1400")
	for _, gro := range []string{"off", "on"} {
		n.Client.Run("ethtool -K eth0 gro " + gro)
		n.Server.Do(func() {
			stack, err := Read()
			if err != nil {
				t.Fatal(err)
			}
			d, _ := stack.ByIndex(n.Server.Link(testbed.Interface).Attrs().Index)
			if card := stack.Card(d); card.Driver != "veth" || card.Native != Supported || card.Frags != Supported || card.PeerMTU != 1400 {
				t.Errorf("the card is %+v", card)
			}
			if got := stack.PeerTakesXDP(d); got != (gro == "on") {
				t.Errorf("with GRO %s, the peer takes XDP: %v", gro, got)
			}
		})
	}
}
