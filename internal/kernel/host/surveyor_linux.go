package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Reading a route costs a few microseconds. Under endless changes, a Surveyor waits so long for each one before it
// reads them all again. A few readings in a row need no wait.
const (
	pausePerRoute = 500 * time.Microsecond
	freeReadings  = 5
)

// A Surveyor reads one namespace. It remembers the routes that matter, and hears from the kernel when they change.
// The zero value is ready for use, by any goroutine.
type Surveyor struct {
	mutex sync.Mutex
	// changes is opened by the first Digest. The collector closes it.
	changes  *nl.NetlinkSocket
	routings []*routing // by ipFamilies
	stale    bool
	// restedAt is when the pauses for all readings so far will have passed.
	restedAt time.Time
}

// readRoutes reads them anew. Later digests start from this reading, and so agree with a filter that is fitted to it.
func (s *Surveyor) readRoutes() ([]*routing, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err := s.read()
	return s.routings, err
}

func (s *Surveyor) read() error {
	s.stale = true
	links, err := Dump(netlink.LinkList)
	if err != nil {
		return fmt.Errorf("listing interfaces: %w", err)
	}
	routings := make([]*routing, len(ipFamilies))
	for i, family := range ipFamilies {
		if routings[i], err = readRouting(family, links); err != nil {
			return fmt.Errorf("listing routes: %w", err)
		}
	}
	s.routings, s.stale = routings, false
	return nil
}

// followRoutes reads the routes only after a change that may matter. If that fails, it returns what it last knew.
func (s *Surveyor) followRoutes() []*routing {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.changes == nil {
		s.changes, _ = nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV4_RULE,
			unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_LINK, unix.RTNLGRP_IPV6_IFINFO, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_NEXTHOP)
		if s.stale = true; s.changes != nil {
			const room = 16 << 20 // for the changes of a second. Without it, more seconds end in an overflow
			_ = s.changes.SetReceiveBufferSize(room, true)
		}
	} else if s.hear() {
		s.stale = true
	}
	var pause time.Duration
	for _, r := range s.routings {
		pause += time.Duration(r.read) * pausePerRoute
	}
	if now := time.Now(); s.stale && s.restedAt.Sub(now) < freeReadings*pause+time.Second {
		if s.restedAt.Before(now) {
			s.restedAt = now
		}
		s.restedAt = s.restedAt.Add(pause)
		_ = s.read() // it stays stale
	}
	return s.routings
}

// hear takes the waiting notices, and reports whether one may have changed an MSS, or may have been lost.
func (s *Surveyor) hear() (matters bool) {
	var buffer [16 << 10]byte
	linksChanged := false
	for {
		size, err := unix.Read(s.changes.GetFd(), buffer[:])
		if errors.Is(err, unix.ENOBUFS) {
			matters = true
			continue
		} else if err != nil {
			return matters || !errors.Is(err, unix.EAGAIN) || linksChanged && s.mtusChanged()
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		matters = matters || err != nil
		for _, message := range messages {
			linksChanged = linksChanged || message.Header.Type == unix.RTM_NEWLINK || message.Header.Type == unix.RTM_DELLINK
			for _, r := range s.routings {
				matters = matters || r.dependsOn(message)
			}
		}
	}
}

func (r *routing) dependsOn(notice syscall.NetlinkMessage) bool {
	if kind := notice.Header.Type; kind != unix.RTM_NEWROUTE && kind != unix.RTM_DELROUTE {
		// Routes of IPv4 go unannounced with their device, address or next hop.
		return r.routes.lowest != noLimit || r.setsWindows
	}
	changed, ok := r.decode(notice.Data)
	// A notice does not say what the route that it replaces had.
	replaces := notice.Header.Flags&unix.NLM_F_REPLACE != 0 && (r.setsWindows || r.routes.tooManyLimiting)
	return ok && (changed.mss != noLimit || changed.hasWindow || replaces || r.routes.limiting[changed.prefix] != nil || r.isException(changed))
}

func (s *Surveyor) mtusChanged() bool {
	links, err := Dump(netlink.LinkList)
	return err != nil || slices.ContainsFunc(s.routings, func(r *routing) bool { return !maps.Equal(r.narrow, r.narrowDevices(links)) })
}
