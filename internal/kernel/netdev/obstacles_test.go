package netdev

import (
	"strings"
	"testing"
)

// The messages are those of the drivers. Where one only logs its reason, there is just the error number's.
func TestRefusalsNameTheirCause(t *testing.T) {
	lro := Offloads{LRO: {On: true}}
	for _, c := range []struct {
		card     Card
		mtu      int
		offloads Offloads
		message  string
		cause    Cause
		remedy   string
	}{
		{Card{Driver: "e1000e"}, 9000, lro, "operation not supported: Underlying driver does not support XDP in native mode", NoXDP, "has no native XDP"},
		{Card{Driver: "hv_netvsc"}, 1500, lro, "operation not supported: hv_netvsc: XDP: not support LRO", Coalescing, "`ethtool -K eth0 lro off`"},
		{Card{Driver: "ixgbe"}, 2000, lro, "invalid argument", Coalescing, "`ethtool -K eth0 lro off`"},
		{Card{Driver: "mlx5_core", Native: Unsupported}, 1500, Offloads{HardwareGRO: {On: true}}, "invalid argument", Coalescing, "`ethtool -K eth0 rx-gro-hw off`"},
		{Card{Driver: "mlx5_core", Frags: Supported}, 9000, lro, "invalid argument", Coalescing, "lro off"},
		{Card{Driver: "mlx4_en"}, 9000, nil, "operation not supported", LargeMTU, "`ip link set eth0 mtu 3498`"},
		{Card{Driver: "ice"}, 2000, nil, "operation not supported: ice: MTU too large for loading XDP", LargeMTU, "`ip link set eth0 mtu 1500`"},
		{Card{Driver: "igc"}, 1600, nil, "operation not supported: igc: Jumbo frames not supported", LargeMTU, "mtu 1500"},
		{Card{Driver: "ena", Queues: 8, MaxQueues: 8, QueueKind: "combined"}, 1500, nil,
			"invalid argument: ena: Failed to set xdp program, there is no enough space for allocating XDP queues", TooManyQueues, "`ethtool -L eth0 combined 4`"},
		{Card{Driver: "gve", Queues: 12, MaxQueues: 16, QueueKind: "rx"}, 1460, nil, "invalid argument", TooManyQueues, "`ethtool -L eth0 rx 8 tx 8`"},
		{Card{Driver: "bnxt_en", HeaderSplit: true}, 1500, nil, "device or resource busy: unable to install XDP to device using tcp-data-split", SplitHeaders, "tcp-data-split off"},
		{Card{Driver: "virtio_net"}, 1500, Offloads{HardwareGRO: {On: true, Fixed: true}},
			"operation not supported: virtio_net: Can't set XDP while host is implementing GRO_HW/CSUM", Hypervisor, "ctrl_guest_offloads=on"},
		{Card{Driver: "new"}, 9000, nil, "invalid argument", LargeMTU, "it seems"},
		{Card{Driver: "new"}, 1500, nil, "cannot allocate memory", OtherCause, "(cannot allocate memory)"},
	} {
		got := Diagnosis{Device{Name: "eth0", MTU: c.mtu}, c.card, c.offloads}.Explain(c.message)
		if got.Cause != c.cause || !strings.Contains(got.Error(), c.remedy) {
			t.Errorf("%s says %q: got %s, %q; want %s, %q", c.card.Driver, c.message, got.Cause, got.Error(), c.cause, c.remedy)
		}
	}
}

func TestCommandsQuoteTheName(t *testing.T) {
	const want = `ip link set 'a;$(b)'\''' mtu 1500`
	if got := (Diagnosis{Device: Device{Name: "a;$(b)'", MTU: 9000}}).LowerMTU(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
