package dataplane

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

// Detach removes our filter from each interface, and reports which had one. It leaves other programs alone.
func (d Dataplane) Detach(interfaces []string) ([]bool, error) {
	removed := make([]bool, len(interfaces))
	err := d.withPins(pindir.Changing, func(p *pins) error {
		if p != nil {
			defer d.tidy(p)
		}
		links, err := p.links()
		if err != nil {
			return err
		}
		// One mistyped name leaves every filter in place.
		for _, name := range interfaces {
			if _, err := findInterface(name); err != nil {
				return err
			}
		}
		for i, name := range interfaces {
			iface, err := findInterface(name)
			if err != nil {
				return err
			}
			for _, l := range p.linksOn(iface, links) {
				if err := l.remove(); err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
				l.ifindex, removed[i] = 0, true
			}
			if removed[i] {
				continue
			}
			if other, found := d.stranger(p, iface); found {
				d.Warn("%s runs %s; it stays", name, other)
			}
		}
		return nil
	})
	return removed, err
}
