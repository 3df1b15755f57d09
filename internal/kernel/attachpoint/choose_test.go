package attachpoint

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

const customerTag = 0x8100

// cards strip tags if their name says so. No veth's peer takes XDP.
type cards struct{}

func (cards) Offloads(d netdev.Device) netdev.Offloads {
	return netdev.Offloads{netdev.StripsTags: {On: strings.HasPrefix(d.Name, "strip")}}
}
func (cards) Card(netdev.Device) netdev.Card  { return netdev.Card{} }
func (cards) PeerTakesXDP(netdev.Device) bool { return false }

type builder struct{ netdev.Stack }

func newBuilder() *builder { return &builder{netdev.Stack{Drivers: cards{}}} }

func (b *builder) named(name string) *netdev.Device {
	return &b.Devices[slices.IndexFunc(b.Devices, func(d netdev.Device) bool { return d.Name == name })]
}

// add puts a device on top of others. A VLAN's number is its own index, and every device has one of two addresses.
func (b *builder) add(name string, kind netdev.Kind, lowers ...string) *builder {
	index := len(b.Devices) + 1
	d := netdev.Device{Index: index, Name: name, Kind: kind, Ethernet: true, MAC: netdev.MAC{2, byte(index % 2)}, LinkNamespace: netdev.SameNamespace}
	for _, lower := range lowers {
		if kind == netdev.VLAN {
			d.Link, d.Tag = b.named(lower).Index, netdev.Tag{Type: customerTag, ID: uint16(index)}
		} else {
			b.named(lower).Master = index
		}
	}
	b.Devices = append(b.Devices, d)
	return b
}

func describe(plans []Plan, err error) string {
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, p := range plans[0].Points {
		words = append(words, fmt.Sprint(p.Device.Name, ":", p.Hook))
	}
	if o := plans[0].Obstacle; o != nil {
		words = append(words, "because", string(o.Cause))
	}
	for _, trouble := range plans[0].Troubles {
		words = append(words, "despite", string(trouble.Cause))
	}
	return strings.Join(words, " ")
}

func TestChoices(t *testing.T) {
	b := newBuilder().add("a", netdev.Physical).add("strip", netdev.Physical).add("bond", netdev.Bond, "a", "strip").add("tagged", netdev.VLAN, "bond").
		add("b", netdev.Physical).add("tap", "tuntap").add("pod", netdev.Veth).add("br", netdev.Bridge, "b", "tap", "pod").
		add("c", netdev.Physical).add("c.1", netdev.VLAN, "c").add("empty", netdev.Bond).add("veth", netdev.Veth)
	on := func(name string, hook Hook) Running { return Running{Hooks: map[int]Hook{b.named(name).Index: hook}} }
	cookies, sockets := Needs{Replies: true}, Needs{Sockets: true}
	for _, c := range []struct {
		iface   string
		request Request
		want    string
	}{
		{"bond", Request{Hook: Auto}, "a:xdp strip:xdp"},
		{"bond", Request{Hook: Generic}, "bond:xdp-generic"},
		{"bond", Request{Hook: Auto, Running: on("bond", Native)}, "bond:xdp"},
		{"bond", Request{Hook: Auto, Running: on("bond", Generic)}, "bond:xdp-generic"},
		{"bond", Request{Hook: Auto, Running: on("bond", TC), Prefer: Native}, "a:xdp strip:xdp"},
		{"bond", Request{Hook: Auto, Taken: func(d netdev.Device) bool { return d.Name == "a" }}, "bond:xdp-generic because occupied"},
		{"bond", Request{Hook: Auto, Needs: cookies}, "bond:tc because hidden-tags"},
		{"bond", Request{Hook: Auto, Needs: cookies, Restoring: true, Running: on("bond", Native)}, "bond:xdp despite hidden-tags"},
		{"bond", Request{Hook: Auto, Needs: cookies, HandsOn: true}, "a:xdp strip:xdp despite hidden-tags"},
		{"bond", Request{Hook: Native, Needs: cookies}, "strip, which receives for bond, strips VLAN tags, so a SYN cookie or challenge from XDP would leave without its tag: " +
			"run `ethtool -K strip rxvlan off`; --hook tc works as it is"},
		{"a", Request{Hook: Auto, Needs: cookies}, "a:xdp"},
		{"strip", Request{Hook: Auto, Needs: cookies}, "strip:tc because hidden-tags"},
		{"tagged", Request{Hook: Auto, Needs: cookies}, "tagged:xdp-generic because hidden-tags"},
		{"c.1", Request{Hook: Auto, Needs: cookies}, "c:xdp"},
		{"c.1", Request{Hook: Auto, Needs: Needs{Layout: true}}, "c.1:xdp-generic because no-way-down"},
		{"br", Request{Hook: Auto}, "b:xdp tap:tc pod:tc br:tc"},
		{"br", Request{Hook: Auto, HandsOn: true}, "br:xdp-generic because no-way-down"},
		{"br", Request{Hook: Auto, Needs: sockets}, "br:tc because bound-sockets"},
		{"b", Request{Hook: Auto, Needs: sockets}, "b:xdp despite bound-sockets"},
		{"empty", Request{Hook: Auto}, "empty:tc because no-members"},
		{"empty", Request{Hook: Native}, "empty:xdp"},
		{"veth", Request{Hook: Auto}, "veth:xdp"},
		{"veth", Request{Hook: Auto, Needs: cookies}, "veth:xdp-generic because deaf-peer"},
		{"veth", Request{Hook: Native, Needs: cookies}, "veth:xdp despite deaf-peer"},
	} {
		c.request.Interface = *b.named(c.iface)
		if got := describe(Choose(b.Stack, c.request)); got != c.want {
			t.Errorf("%s, %+v:\n got %s\nwant %s", c.iface, c.request, got, c.want)
		}
	}
}

func randomStack(rng *rand.Rand) *builder {
	b := newBuilder()
	for i := range 2 + rng.IntN(4) {
		b.add(fmt.Sprint([]string{"card", "card", "card", "strip"}[rng.IntN(4)], i), []netdev.Kind{netdev.Physical, netdev.Physical, netdev.Veth, "tuntap"}[rng.IntN(4)])
	}
	for i := range 1 + rng.IntN(4) {
		kind := []netdev.Kind{netdev.Bond, netdev.Bridge, netdev.VLAN}[rng.IntN(3)]
		var lowers []string
		for _, d := range b.Devices {
			if d.Master == 0 && rng.IntN(2) == 0 && (kind != netdev.Bridge || d.Kind != netdev.Bridge) {
				lowers = append(lowers, d.Name)
			}
		}
		if kind == netdev.VLAN {
			lowers = []string{b.Devices[rng.IntN(len(b.Devices))].Name}
		}
		b.add(fmt.Sprint(kind, i), kind, lowers...)
	}
	return b
}

type frame struct {
	to   netdev.MAC
	tags []uint16
}

func (f frame) in(scope bpfasm.Scope, tagsHidden bool) bool {
	for i, tag := range scope.VLANs[:scope.Tags()] {
		if tagsHidden || i >= len(f.tags) || f.tags[i] != uint16(tag) {
			return false
		}
	}
	return scope.Addressee == bpfasm.ToAnyone || (f.to == scope.MAC) == (scope.Addressee == bpfasm.ToMAC)
}

// travel follows a frame up the stack as the kernel does. A bridge hands up what is for itself or a device above it, and broadcasts.
func (b *builder) travel(f frame, d netdev.Device, visit func(netdev.Device, frame)) {
	visit(d, f)
	for _, upper := range b.Devices {
		if upper.Kind == netdev.VLAN && upper.Link == d.Index && len(f.tags) > 0 && f.tags[0] == upper.Tag.ID {
			b.travel(frame{f.to, f.tags[1:]}, upper, visit)
			return
		}
	}
	master, found := b.ByIndex(d.Master)
	isOwn := func(d netdev.Device) bool { return d.MAC == f.to }
	if found && (master.Kind == netdev.Bond || f.to[0] == 0xff || slices.ContainsFunc(append(b.Above(master), master), isOwn)) {
		b.travel(f, master, visit)
	}
}

// Wherever its points are, a filter judges once each frame that reaches its interface, and no other frame.
func TestPointsJudgeTheFramesOfTheInterface(t *testing.T) {
	rng, lowered := testbed.Rand(t), 0
	for range 3000 {
		b := randomStack(rng)
		iface := b.Devices[len(b.Devices)-1-rng.IntN(2)]
		plans, err := Choose(b.Stack, Request{Interface: iface, Hook: Auto})
		if err != nil {
			t.Fatal(err)
		}
		if plans[0].Lowered(iface) {
			lowered++
		}
		for range 60 {
			f := frame{to: []netdev.MAC{{2, 0}, {2, 1}, {2, 9}, {0xff}}[rng.IntN(4)]}
			for range rng.IntN(4) {
				f.tags = append(f.tags, uint16(len(b.Devices)-rng.IntN(4)))
			}
			card := b.Devices[rng.IntN(len(b.Devices))]
			if card.Stacked() {
				continue
			}
			var reached, judged int
			b.travel(f, card, func(d netdev.Device, f frame) {
				if d == iface {
					reached++
				}
				for _, p := range plans[0].Points {
					if p.Device == d && f.in(p.Scope, p.Hook == TC || strings.HasPrefix(d.Name, "strip")) {
						judged++
					}
				}
			})
			if judged != reached {
				t.Fatalf("%v from %s reaches %s %d times, and is judged %d times at %s in\n%+v", f, card.Name, iface.Name, reached, judged, describe(plans, nil), b.Devices)
			}
		}
	}
	if lowered < 500 {
		t.Errorf("only %d of the plans went below their interface", lowered)
	}
}
