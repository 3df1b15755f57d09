package expr

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

var dnsTypes = map[string]uint16{
	"a": 1, "ns": 2, "cname": 5, "soa": 6, "null": 10, "wks": 11, "ptr": 12, "hinfo": 13, "minfo": 14, "mx": 15, "txt": 16,
	"rp": 17, "afsdb": 18, "sig": 24, "key": 25, "aaaa": 28, "loc": 29, "srv": 33, "naptr": 35, "kx": 36, "cert": 37,
	"a6": 38, "dname": 39, "opt": 41, "apl": 42, "ds": 43, "sshfp": 44, "ipseckey": 45, "rrsig": 46, "nsec": 47,
	"dnskey": 48, "dhcid": 49, "nsec3": 50, "nsec3param": 51, "tlsa": 52, "smimea": 53, "hip": 55, "cds": 59,
	"cdnskey": 60, "openpgpkey": 61, "csync": 62, "zonemd": 63, "svcb": 64, "https": 65, "spf": 99, "eui48": 108,
	"eui64": 109, "tkey": 249, "tsig": 250, "ixfr": 251, "axfr": 252, "mailb": 253, "maila": 254, "any": 255,
	"uri": 256, "caa": 257,
}

func formatDNSType(number uint16) string {
	for name, n := range dnsTypes {
		if n == number {
			return name
		}
	}
	return strconv.Itoa(int(number))
}

func isWord(t token, word string) bool {
	return t.kind == valueToken && strings.EqualFold(t.text, word)
}

// atDNS reports whether `dns name` or `dns type` starts here. `dns` and `name` are no keywords, since a host may have
// such a name. But no host is followed by either word.
func (p *parser) atDNS() bool {
	return isWord(p.peek(), "dns") && (isWord(p.ahead(1), "name") || p.ahead(1).is("type"))
}

func (p *parser) dns() term {
	first, second := p.take(), p.take()
	q := qualifiers{Span: p.since(first.Start), kind: dnsNameValue}
	if second.is("type") {
		q.kind = dnsTypeValue
	}
	if !p.Policy {
		fail(source.Faultf(q.Span, "only a policy can test `dns %s`", strings.ToLower(second.text)).
			WithHint("put it in a rule, and run that on a capture with `baleen replay`"))
	}
	return p.qualified(q)
}

// dnsValue parses what `dns name` and `dns type` take.
func (p *parser) dnsValue(q qualifiers, t token, at source.Span) Expr {
	if q.kind == dnsNameValue {
		if t.kind != setToken {
			fail(p.unexpected(t, valueDescriptions[q.kind]).WithHint("put the names in a list under `names`, and write `dns name @LIST`"))
		}
		return &DNSName{at, t.text}
	}
	const forms = "write a name such as `aaaa` or `any`, or a number"
	if t.kind != valueToken {
		fail(p.unexpected(t, valueDescriptions[q.kind]).WithHint(forms))
	}
	if isNumber(t) {
		return &DNSType{at, uint16(atMost(&Number{t.Span, numberOf(t)}, "DNS type", math.MaxUint16))}
	}
	word := strings.ToLower(t.text)
	number, known := dnsTypes[word]
	if !known {
		hint := forms
		if closest := source.Closest(word, slices.Sorted(maps.Keys(dnsTypes))); closest != "" {
			hint = "did you mean `" + closest + "`?"
		}
		fail(p.unknown(t, "DNS type", hint))
	}
	return &DNSType{at, number}
}
