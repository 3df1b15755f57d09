package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/service/dnsname"
)

// typeNotAsked is no answer of dnsname.Type, which is asked once for all the types that rules test.
const typeNotAsked = 1 << 17

// question returns where the first question of a DNS message starts, and where the message ends.
func (d dissected) question(absent *ir.Label) (start, end *ir.Value) {
	d.needFound(foundUDPPorts, absent)
	message, end := d.region(expr.Payload, absent)
	d.NeedTrue(d.loadWithin(message, end, d.Const(dnsname.QuestionCountAt), 2, absent), absent)
	return d.Plus(message, dnsname.HeaderSize), end
}

func (d dissected) needDNSType(e *expr.DNSType, no *ir.Label) {
	var asked ir.Label
	start, end := d.question(no)
	d.NeedEqual(d.Get(d.dnsType), typeNotAsked, &asked)
	d.Set(d.dnsType, d.call(dnsname.Type{}, start, end))
	d.Bind(&asked)
	d.NeedEqual(d.Get(d.dnsType), uint32(e.Type)+1, no)
}

func (d dissected) needDNSName(e *expr.DNSName, no *ir.Label) {
	list := d.names.domainList(e.Names)
	if list == 0 {
		d.Jump(no)
		return
	}
	start, end := d.question(no)
	d.NeedTrue(d.call(dnsname.Listed{Table: d.names.domains}, start, end, d.Const(list)), no)
}

// domainList returns a list's number in n.domains, or 0 if it is empty or the budget is spent.
func (n *names) domainList(name string) uint32 {
	list := n.policy.Names[name].List
	if n.domainLists[name] == 0 && len(list) > 0 && n.budget.reserve(len(list)*dnsname.MemoryPerName) {
		if n.domains == nil {
			n.domains, n.domainLists = dnsname.NewTable(), map[string]uint32{}
		}
		n.domainLists[name] = n.domains.Add(list)
	}
	return n.domainLists[name]
}
