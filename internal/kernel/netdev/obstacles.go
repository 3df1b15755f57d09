package netdev

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/escape"
)

// StandardMTU is one that every driver with XDP accepts.
const StandardMTU = 1500

// A Cause is a kind of obstacle. Its text is pinned, and printed in JSON.
type Cause string

// The reasons for which a driver refuses native XDP.
const (
	NoXDP         Cause = "no-xdp"
	LargeMTU      Cause = "mtu"
	Coalescing    Cause = "lro"
	TooManyQueues Cause = "queues"
	SplitHeaders  Cause = "header-split"
	Hypervisor    Cause = "hypervisor"
	OtherCause    Cause = "other"
)

// An Obstacle is something that keeps a filter from working at a hook.
type Obstacle struct {
	Cause  Cause
	Reason string
	// Command, if there is one, removes it. Also is what else must be done, in words.
	Command, Also string
}

func (o *Obstacle) Error() string {
	switch {
	case o.Command != "" && o.Also != "":
		return fmt.Sprintf("%s: run `%s`, %s", o.Reason, o.Command, o.Also)
	case o.Command != "":
		return fmt.Sprintf("%s: run `%s`", o.Reason, o.Command)
	case o.Also != "":
		return o.Reason + ": " + o.Also
	}
	return o.Reason
}

// A Diagnosis holds what bears on native XDP on one device.
type Diagnosis struct {
	Device
	Card
	Offloads Offloads
}

// Diagnose asks a device's driver.
func (s Stack) Diagnose(d Device) Diagnosis { return Diagnosis{d, s.Card(d), s.Offloads(d)} }

// Obstacles predicts why the driver would refuse a program, even one with frags.
func (d Diagnosis) Obstacles() (found []Obstacle) {
	driver, _ := d.Known()
	if d.Native == Unsupported && len(driver.Refuses) == 0 && !driver.HalfQueues { // some withdraw it while they would refuse
		return []Obstacle{d.noXDP()}
	}
	if d.MTUTooLarge(true) {
		found = append(found, d.largeMTU())
	}
	if on := d.on(driver.Refuses...); on != nil {
		found = append(found, d.coalescing(on))
	}
	if driver.HalfQueues && 2*d.Queues > d.MaxQueues {
		found = append(found, d.tooManyQueues())
	}
	return found
}

// MTUTooLarge reports whether the MTU is known to be more than the driver can give to a program.
func (d Diagnosis) MTUTooLarge(frags bool) bool {
	driver, _ := d.Known()
	return driver.MaxMTU > 0 && d.MTU > driver.MaxMTU && (!frags || !d.TakesFrags())
}

// Explain finds the cause of a refusal. Many drivers give no message, and error numbers mean something else in each.
func (d Diagnosis) Explain(message string) Obstacle {
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(message), word) })
	}
	coalescing := d.on(LRO, HardwareGRO)
	switch {
	case says("does not support xdp", "no native xdp"):
		return d.noXDP()
	case says("host is implementing", "any_header_sg"):
		return Obstacle{Cause: Hypervisor, Reason: d.refuses("with the offloads that the hypervisor gives it"),
			Also: "have the host offer control of them to the guest, as QEMU's ctrl_guest_offloads=on does"}
	case says("peer mtu"):
		return Obstacle{Cause: LargeMTU, Reason: d.refuses(fmt.Sprintf("at its peer's MTU (%d)", d.PeerMTU)), Also: "lower that to " + fmt.Sprint(StandardMTU)}
	case says("mtu", "jumbo", "frame size"):
		return d.largeMTU()
	case says("lro") && coalescing != nil:
		return d.coalescing(coalescing)
	case says("data-split"):
		return d.splitHeaders()
	case says("peer tx queues"):
		return Obstacle{Cause: TooManyQueues, Reason: d.refuses("while its peer has more queues to send than it has to receive"),
			Command: fmt.Sprintf("ethtool -L %s rx %d", escape.Shell(d.Name), d.MaxQueues), Also: "and give the peer no more than that"}
	case says("queues", "rings", "tx resources"):
		return d.tooManyQueues()
	}
	if predicted := d.Obstacles(); predicted != nil {
		return predicted[0]
	}
	return d.guess(message)
}

func (d Diagnosis) guess(message string) Obstacle {
	var likeliest Obstacle
	switch {
	case d.Offloads[LRO].On:
		likeliest = d.coalescing([]Feature{LRO})
	case d.MTU > StandardMTU && !d.Loopback:
		likeliest = d.largeMTU()
	case d.HeaderSplit:
		likeliest = d.splitHeaders()
	default:
		return Obstacle{Cause: OtherCause, Reason: d.refuses("(" + message + ")"), Also: "`dmesg` may say why"}
	}
	likeliest.Reason = fmt.Sprintf("%s, it seems (%s; `dmesg` may say more)", likeliest.Reason, message)
	return likeliest
}

// Setting is the value of whatever a cause is about, so that a change in it can be noticed.
func (d Diagnosis) Setting(cause Cause) string {
	switch cause {
	case LargeMTU:
		return fmt.Sprint(d.MTU, d.PeerMTU)
	case Coalescing:
		return fmt.Sprint(d.on(LRO, HardwareGRO))
	case TooManyQueues:
		return fmt.Sprint(d.Queues)
	case SplitHeaders:
		return fmt.Sprint(d.HeaderSplit)
	case OtherCause:
		return fmt.Sprint(d.MTU, d.Queues, d.HeaderSplit)
	}
	return ""
}

func (d Diagnosis) on(features ...Feature) (on []Feature) {
	for _, feature := range features {
		if d.Offloads[feature].On {
			on = append(on, feature)
		}
	}
	return on
}

func (d Diagnosis) refuses(when string) string {
	return fmt.Sprintf("the driver of %s refuses native XDP %s", d.Name, when)
}

func (d Diagnosis) noXDP() Obstacle {
	return Obstacle{Cause: NoXDP, Reason: fmt.Sprintf("the driver of %s has no native XDP", d.Name)}
}

func (d Diagnosis) largeMTU() Obstacle {
	return Obstacle{Cause: LargeMTU, Reason: d.refuses(fmt.Sprintf("at this MTU (%d)", d.MTU)), Command: d.LowerMTU()}
}

// LowerMTU is the command that gives the device an MTU at which its driver runs XDP.
func (d Diagnosis) LowerMTU() string {
	driver, _ := d.Known()
	mtu := cmp.Or(driver.MaxMTU, StandardMTU)
	if mtu >= d.MTU { // this card's limit is lower than usual, as with large pages or legacy-rx
		mtu = StandardMTU
	}
	return fmt.Sprintf("ip link set %s mtu %d", escape.Shell(d.Name), mtu)
}

func (d Diagnosis) coalescing(on []Feature) Obstacle {
	var names []string
	command := "ethtool -K " + escape.Shell(d.Name)
	for _, feature := range on {
		names = append(names, map[Feature]string{LRO: "LRO", HardwareGRO: "hardware GRO"}[feature])
		command += fmt.Sprintf(" %s off", feature.Flag())
	}
	return Obstacle{Cause: Coalescing, Reason: d.refuses("with " + strings.Join(names, " and ") + " on"), Command: command}
}

func (d Diagnosis) tooManyQueues() Obstacle {
	fewer := max(1, min(d.Queues-1, d.MaxQueues/2))
	if driver, _ := d.Known(); !driver.HalfQueues {
		fewer = max(1, d.Queues/2)
	}
	command := fmt.Sprintf("ethtool -L %s combined %d", escape.Shell(d.Name), fewer)
	if d.QueueKind != "combined" {
		command = fmt.Sprintf("ethtool -L %s rx %d tx %[2]d", escape.Shell(d.Name), fewer)
	}
	return Obstacle{Cause: TooManyQueues, Reason: d.refuses(fmt.Sprintf("with %d of its %d queues in use, since XDP needs its own", d.Queues, d.MaxQueues)), Command: command}
}

func (d Diagnosis) splitHeaders() Obstacle {
	return Obstacle{Cause: SplitHeaders, Reason: d.refuses("while it splits headers from data"), Command: "ethtool -G " + escape.Shell(d.Name) + " tcp-data-split off"}
}
