package learn

import (
	"fmt"
	"slices"
)

// A cut is the number of bytes that a capture kept of each frame. It is 0 if the frames are whole.
type cut int

// cutOf returns the length at which a capture was cut. A few short records among whole ones are no cut.
func cutOf(packets []*packet) (cut, error) {
	const rare = 0.01
	short := filter(packets, func(p *packet) bool { return p.cut != 0 })
	if share(len(short), len(packets)) <= rare {
		return 0, nil
	}
	length, _ := mostCommon(short, func(p *packet) cut { return p.cut })
	const portBytes = 4
	blind := filter(short, func(p *packet) bool {
		return p.Malformed() || p.service.port >= 0 && len(p.visible(p.Transport())) < portBytes
	})
	if share(len(blind), len(short)) > 0.5 {
		return 0, fmt.Errorf("a capture has only %d bytes of each packet, which end before its ports: capture whole packets, as with tcpdump -s 0", length)
	}
	return length, nil
}

func shorter(a, b cut) cut {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// apply hides all that lies past the cut, so that two captures cannot differ there. It leaves out packets that show less.
func (c cut) apply(packets []*packet) (kept []*packet) {
	for _, p := range packets {
		if p.cut == 0 || c != 0 && p.cut >= c {
			copied := *p
			copied.cut = c
			copied.payload = copied.visible(p.Payload())
			kept = append(kept, &copied)
		}
	}
	return kept
}

// visible returns as much of a part of the frame as was captured.
func (p *packet) visible(part []byte) []byte {
	if p.cut == 0 || part == nil {
		return part
	}
	start := cap(p.Frame) - cap(part)
	return part[:min(len(part), max(int(p.cut)-start, 0))]
}

func anyIsCut(packets []*packet) bool {
	return slices.ContainsFunc(packets, func(p *packet) bool { return len(p.payload) < len(p.Payload()) })
}

func (c cut) note() string {
	return fmt.Sprintf("A capture has only the first %d bytes of each packet, so no rule rests on later ones. For better rules, capture whole packets.", c)
}
