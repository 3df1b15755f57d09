package expr

import (
	"fmt"
	"net"
	"strings"
)

var directionWords = [...]string{SrcOrDst: "", Src: "src", Dst: "dst", SrcAndDst: "src and dst"}

// Format returns e as an expression with no abbreviations or names, and with every grouping in parentheses.
func Format(e Expr) string {
	switch e := e.(type) {
	case nil:
		return ""
	case *And:
		return formatList(e.Terms, " and ", formatTerm)
	case *Or:
		return formatList(e.Terms, " or ", formatTerm)
	case *Not:
		if _, twice := e.Term.(*Not); twice {
			return "not (" + Format(e.Term) + ")"
		}
		return "not " + formatTerm(e.Term)
	case *Protocol:
		return e.Proto.String()
	case *Carries:
		return qualify(e.Proto, SrcOrDst, fmt.Sprint("proto ", e.Number))
	case *Address:
		if len(e.Nets) == 1 {
			return qualify(e.Proto, e.Dir, "net "+e.Nets[0].String())
		}
		return qualify(e.Proto, e.Dir, "net ("+formatList(e.Nets, " or ", Net.String)+")")
	case *AddressSet:
		return qualify(e.Proto, e.Dir, "net @"+e.Set)
	case *EtherHost:
		return qualify(Ether, e.Dir, "host "+net.HardwareAddr(e.MAC[:]).String())
	case *Broadcast:
		return "ether broadcast"
	case *Multicast:
		return e.Proto.String() + " multicast"
	case *Ports:
		if e.Low == e.High {
			return qualify(e.Proto, e.Dir, fmt.Sprint("port ", e.Low))
		}
		return qualify(e.Proto, e.Dir, fmt.Sprintf("portrange %d-%d", e.Low, e.High))
	case *VLAN:
		if e.HasID {
			return fmt.Sprint("vlan ", e.ID)
		}
		return "vlan"
	case *Encapsulation:
		if e.HasID {
			return fmt.Sprint(wrappings[e.Kind].word, " ", e.ID)
		}
		return wrappings[e.Kind].word
	case *Protochain:
		return qualify(e.Proto, SrcOrDst, fmt.Sprint("protochain ", e.Number))
	case *LLC:
		return e.words()
	case *DECnetHost:
		return qualify(DECnet, e.Dir, fmt.Sprintf("host %d.%d", e.Address>>decnetNodeBits, e.Address&maxDECnetNode))
	case *Heading:
		if e.Outbound {
			return "outbound"
		}
		return "inbound"
	case *Interface:
		return fmt.Sprint("ifindex ", e.Index)
	case *Unsolicited:
		return "unsolicited"
	case *Fragment:
		return "fragment"
	case *Known:
		return "known"
	case *PatternSet:
		return "payload ~ @" + e.Patterns
	case *Regex:
		return "payload ~ " + e.Literal
	case *DNSName:
		return "dns name @" + e.Names
	case *DNSType:
		return "dns type " + formatDNSType(e.Type)
	case *Compare:
		return fmt.Sprint(FormatArith(e.Left), " ", e.Relation, " ", FormatArith(e.Right))
	}
	panic(fmt.Sprintf("syntax: unknown condition %T", e))
}

// String returns ADDRESS/LENGTH, or ADDRESS mask MASK if the mask is no prefix.
func (n Net) String() string {
	if ones, size := net.IPMask(n.Mask.AsSlice()).Size(); size != 0 {
		return fmt.Sprintf("%s/%d", n.Addr, ones)
	}
	return fmt.Sprintf("%s mask %s", n.Addr, n.Mask)
}

func formatTerm(e Expr) string {
	switch e.(type) {
	case *And, *Or:
		return "(" + Format(e) + ")"
	}
	return Format(e)
}

func formatList[T any](items []T, joiner string, format func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return strings.Join(texts, joiner)
}

func qualify(proto Proto, dir Direction, value string) string {
	return strings.Join(strings.Fields(proto.String()+" "+directionWords[dir]+" "+value), " ")
}

// FormatArith is Format for arithmetic.
func FormatArith(a Arith) string {
	switch a := a.(type) {
	case *Number:
		return fmt.Sprint(a.Value)
	case *Length:
		return "len"
	case *PayloadLength:
		return "payload len"
	case *Load:
		return fmt.Sprintf("%s[%s:%d]", a.Proto, FormatArith(a.Offset), a.Size)
	case *Negate:
		return "(-" + FormatArith(a.Operand) + ")"
	case *Binary:
		return fmt.Sprintf("(%s %s %s)", FormatArith(a.Left), a.Operator, FormatArith(a.Right))
	}
	panic(fmt.Sprintf("syntax: unknown arithmetic %T", a))
}
