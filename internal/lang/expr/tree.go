// Package expr parses pcap-filter expressions, with Baleen's additions, into a tree.
//
// The tree holds no text to interpret: abbreviations are expanded, names are resolved, and
// qualifiers that do not go together are refused.
package expr

import (
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/source"
)

// An Expr is true or false of a packet.
type Expr interface {
	Where() source.Span
	isExpr()
}

// An Arith is an unsigned 32-bit number computed from a packet.
type Arith interface {
	Where() source.Span
	isArith()
}

// A Proto is a protocol keyword.
type Proto uint8

// The protocol keywords. Unspecified is the absence of one; Payload only stands before a bracket.
const (
	Unspecified Proto = iota
	Ether
	IP
	IP6
	ARP
	RARP
	TCP
	UDP
	SCTP
	ICMP
	ICMP6
	IGMP
	IGRP
	PIM
	VRRP
	CARP
	AH
	ESP
	// The keywords of other stacks stand in a tree only before a bracket, or as ISO and ISIS in Carries.
	AppleTalk
	AARP
	DECnet
	LAT
	SCA
	MOPDL
	MOPRC
	ISO
	ISIS
	Payload
)

// A Direction says which end of a packet a primitive tests.
type Direction uint8

// The directions.
const (
	SrcOrDst Direction = iota
	Src
	Dst
	SrcAndDst
)

// A Net is the addresses that equal Addr under Mask, which need not be contiguous.
// Both are of one family, and Addr has no bit outside Mask.
type Net struct{ Addr, Mask netip.Addr }

type (
	// And holds if all of its two or more terms do.
	And struct {
		source.Span
		Terms []Expr
	}
	// Or holds if any of its two or more terms does.
	Or struct {
		source.Span
		Terms []Expr
	}
	// Not holds if Term does not.
	Not struct {
		source.Span
		Term Expr
	}
	// Protocol is a protocol keyword alone: `tcp`.
	Protocol struct {
		source.Span
		Proto Proto
	}
	// Carries is `ether proto N`, `ip proto N`, `ip6 proto N` or, with Unspecified, `proto N`.
	// Outside a policy it is also `iso proto N` and `isis proto N`, and an Ether number up to 1500 is an LLC address.
	Carries struct {
		source.Span
		Proto  Proto
		Number uint32
	}
	// Address is `host` or `net`. Proto is Unspecified, IP, IP6, ARP or RARP, and fits the family of every net.
	// There are several nets when a name has several addresses: the direction is applied to each, and any may match.
	Address struct {
		source.Span
		Proto Proto
		Dir   Direction
		Nets  []Net
	}
	// AddressSet is `net @SET`. Proto is as in Address.
	AddressSet struct {
		source.Span
		Proto Proto
		Dir   Direction
		Set   string
	}
	// EtherHost is `ether host`.
	EtherHost struct {
		source.Span
		Dir Direction
		MAC [6]byte
	}
	// Broadcast is `ether broadcast`.
	Broadcast struct{ source.Span }
	// Multicast is `multicast`, of Ether, IP or IP6.
	Multicast struct {
		source.Span
		Proto Proto
	}
	// Ports is `port` or `portrange`. Proto is Unspecified, TCP, UDP or SCTP, and Low <= High.
	Ports struct {
		source.Span
		Proto     Proto
		Dir       Direction
		Low, High uint16
	}
	// VLAN is `vlan` or `vlan ID`.
	VLAN struct {
		source.Span
		ID    uint16
		HasID bool
	}
	// Encapsulation is `mpls`, `pppoes`, `geneve` or `vxlan`, with or without a number. No policy has one.
	Encapsulation struct {
		source.Span
		Kind  Wrapping
		ID    uint32
		HasID bool
	}
	// Protochain is `protochain N`, of IP, IP6 or Unspecified. No policy has one.
	Protochain struct {
		source.Span
		Proto  Proto
		Number uint32
	}
	// LLC is `llc`, for frames whose control byte is Control under Mask. No policy has one.
	LLC struct {
		source.Span
		Mask, Control uint8
	}
	// DECnetHost is `decnet host`. No policy has one.
	DECnetHost struct {
		source.Span
		Dir     Direction
		Address uint16
	}
	// Heading is `inbound` or `outbound`. No policy has one.
	Heading struct {
		source.Span
		Outbound bool
	}
	// Interface is `ifindex N`. No policy has one.
	Interface struct {
		source.Span
		Index uint32
	}
	// Fragment is `fragment`.
	Fragment struct{ source.Span }
	// Unsolicited is `unsolicited`, which only a policy has.
	Unsolicited struct{ source.Span }
	// Known is `known`, which only a policy has.
	Known struct{ source.Span }
	// PatternSet is `payload ~ @PATTERNS`.
	PatternSet struct {
		source.Span
		Patterns string
	}
	// Regex is `payload ~ /regex/flags`. Literal runs from the first slash to the last flag.
	Regex struct {
		source.Span
		Literal   string
		LiteralAt source.Span
	}
	// DNSName is `dns name @NAMES`, which only a policy has.
	DNSName struct {
		source.Span
		Names string
	}
	// DNSType is `dns type TYPE`, which only a policy has.
	DNSType struct {
		source.Span
		Type uint16
	}
	// Compare relates two numbers. `less` and `greater` become one too.
	Compare struct {
		source.Span
		Relation    Relation
		Left, Right Arith
	}
)

// A Wrapping is a header that has another packet inside it.
type Wrapping uint8

// The wrappings.
const (
	MPLS Wrapping = iota
	PPPoE
	Geneve
	VXLAN
)

// A Relation is an unsigned comparison.
type Relation uint8

// The relations.
const (
	Equal Relation = iota
	NotEqual
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
)

type (
	// Number is a constant.
	Number struct {
		source.Span
		Value uint32
	}
	// Length is `len`, of the frame.
	Length struct{ source.Span }
	// PayloadLength is `payload len`.
	PayloadLength struct{ source.Span }
	// Load is `proto[offset:size]`, where Size is 1, 2 or 4.
	Load struct {
		source.Span
		Proto  Proto
		Offset Arith
		Size   int
	}
	// Negate is a unary minus.
	Negate struct {
		source.Span
		Operand Arith
	}
	// Binary is arithmetic on two numbers.
	Binary struct {
		source.Span
		Operator    Operator
		Left, Right Arith
	}
)

// An Operator is an arithmetic operation that wraps at 32 bits. A shift by 32 or more gives 0.
type Operator uint8

// The operators.
const (
	Add Operator = iota
	Subtract
	Multiply
	Divide
	Modulo
	BitAnd
	BitOr
	BitXor
	ShiftLeft
	ShiftRight
)

func (*And) isExpr()           {}
func (*Or) isExpr()            {}
func (*Not) isExpr()           {}
func (*Protocol) isExpr()      {}
func (*Carries) isExpr()       {}
func (*Address) isExpr()       {}
func (*AddressSet) isExpr()    {}
func (*EtherHost) isExpr()     {}
func (*Broadcast) isExpr()     {}
func (*Multicast) isExpr()     {}
func (*Ports) isExpr()         {}
func (*VLAN) isExpr()          {}
func (*Encapsulation) isExpr() {}
func (*Protochain) isExpr()    {}
func (*LLC) isExpr()           {}
func (*DECnetHost) isExpr()    {}
func (*Heading) isExpr()       {}
func (*Interface) isExpr()     {}
func (*Unsolicited) isExpr()   {}
func (*Known) isExpr()         {}
func (*Fragment) isExpr()      {}
func (*PatternSet) isExpr()    {}
func (*Regex) isExpr()         {}
func (*DNSName) isExpr()       {}
func (*DNSType) isExpr()       {}
func (*Compare) isExpr()       {}

func (*Number) isArith()        {}
func (*Length) isArith()        {}
func (*PayloadLength) isArith() {}
func (*Load) isArith()          {}
func (*Negate) isArith()        {}
func (*Binary) isArith()        {}
