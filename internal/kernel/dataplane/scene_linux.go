package dataplane

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/netdev"
)

// A scene is the devices of the namespace, and our links on them.
type scene struct {
	netdev.Stack
	// posts are newest first.
	posts []post
}

// A post is one of our links on a device of this namespace. The filter of a bond, a bridge or a VLAN can have several.
type post struct {
	*pinnedLink
	device netdev.Device
	// about is zero if the slot is empty, or if the pins are lost, which lost then says.
	about about
	lost  error
}

// look takes the scene in. Nil pins have no links.
func (p *pins) look() (scene, error) {
	links, err := p.links()
	if err != nil {
		return scene{}, err
	}
	return p.lookAt(links)
}

func (p *pins) lookAt(links []pinnedLink) (s scene, err error) {
	if s.Stack, err = netdev.Read(); err != nil {
		return s, err
	}
	for i, l := range links {
		d, found := s.ByIndex(l.ifindex)
		if !found || !p.runs(d, l) {
			continue
		}
		at := post{pinnedLink: &links[i], device: d}
		if !at.vacant() {
			var g generation
			g, at.about, at.lost = p.summaryOf(l)
			if at.about.Owner != 0 && filepath.Dir(string(g)) != p.home {
				at.about.Owner = elsewhere
			}
		}
		s.posts = append(s.posts, at)
	}
	slices.SortStableFunc(s.posts, func(a, b post) int { return b.about.Applied.Compare(a.about.Applied) })
	return s, nil
}

// vacant is true of an entry whose slot is empty, which is all that a detach can do if the driver will not let go.
func (at post) vacant() bool { return at.program == 0 }

func (at post) lowered() bool { return at.about.Owner != 0 }

// owner is the index of the interface that the post filters.
func (at post) owner() int {
	if at.lowered() {
		return at.about.Owner
	}
	return at.device.Index
}

// mtuHasRisen compares with the MTU at which the driver took the program. It is true where that is not known.
func (at post) mtuHasRisen() bool {
	if at.entry == "" {
		return true
	}
	about, err := at.entry.about()
	return err != nil || at.device.MTU > about.MTU
}

// postsOf returns those of an interface's filter, leftovers too, and the vacant ones that it could use.
func (s scene) postsOf(iface netdev.Device) (posts []post) {
	for _, at := range s.posts {
		if at.owner() == iface.Index || at.vacant() && slices.Contains(s.Below(iface), at.device) {
			posts = append(posts, at)
		}
	}
	return posts
}

// serving is postsOf without those that are vacant or left over.
func (s scene) serving(iface netdev.Device) []post {
	return slices.DeleteFunc(s.postsOf(iface), func(at post) bool { return at.vacant() || s.whyLeftover(at) != "" })
}

// whyLeftover is empty for a post that should stay.
func (s scene) whyLeftover(at post) string {
	if at.vacant() {
		return ""
	}
	owner, found := s.ByIndex(at.owner())
	switch {
	case !found:
		return at.device.Name + " still has the filter of an interface that it no longer receives for"
	case owner != at.device && !slices.Contains(s.Below(owner), at.device):
		return fmt.Sprintf("%s has left %s, and still has its filter", at.device.Name, owner.Name)
	}
	newer := true
	for _, other := range s.posts {
		newer = newer && other.pinnedLink != at.pinnedLink
		// A filter on the interface itself is whole, and one on its members may not be yet.
		replaces := at.lowered() && !other.lowered() || at.lowered() == other.lowered() && other.device == at.device && newer
		if replaces && other.owner() == owner.Index && !other.vacant() {
			return fmt.Sprintf("%s has two filters, since a move away from %s was cut short", owner.Name, at.hook)
		}
	}
	return ""
}

func running(serving []post) (r attachpoint.Running) {
	r.Hooks = map[int]Hook{}
	for _, at := range serving {
		r.Hooks[at.device.Index] = at.hook
		r.Lowered, r.Provisional = at.lowered(), at.about.Provisional
	}
	return r
}

// takenFrom returns the test of whether a device has an XDP program that is none of an interface's posts.
func (s scene) takenFrom(iface netdev.Device) func(netdev.Device) bool {
	posts := s.postsOf(iface)
	return func(d netdev.Device) bool {
		return d.HasXDP && !slices.ContainsFunc(posts, func(at post) bool { return at.isXDP() && at.device.Index == d.Index })
	}
}

// borrowed returns the interface whose filter a device runs in place of one of its own.
func (s scene) borrowed(d netdev.Device) (owner netdev.Device, found bool) {
	for _, at := range s.posts {
		if at.device == d && at.owner() != d.Index {
			return s.ByIndex(at.owner())
		}
	}
	return owner, false
}

func devicesOf(posts []post) (devices []Device) {
	if !slices.ContainsFunc(posts, post.lowered) {
		return nil
	}
	posts = slices.SortedFunc(slices.Values(posts), func(a, b post) int { return strings.Compare(a.device.Name, b.device.Name) })
	for _, at := range posts {
		devices = append(devices, Device{at.device.Name, at.hook})
	}
	return devices
}
