package addrlist

import "github.com/baleen-xdp/baleen/internal/source"

// A doubt is a reason to warn of an entry that has a likely meaning.
type doubt uint8

const (
	certain doubt = iota
	hostBitsSet
	lengthCutShort // hostBitsSet with a length that may have lost a digit, which a file cannot have
	portIgnored
	timeoutIgnored
	notDelegated
	levelAllows
	pairAsRange
	strayAddress
	doubtKinds
)

func (d doubt) warning(e entry, at source.Snippet) *source.Diagnostic {
	all := at.Span()
	switch d {
	case portIgnored:
		return at.Warn(source.Faultf(all, "the port is ignored: the set holds all of %s", e.first))
	case timeoutIgnored:
		return at.Warn(source.Faultf(all, "the timeout is ignored: the entry stays for as long as the file has it").
			WithHint("`baleen set add --ttl` adds entries that expire"))
	case notDelegated:
		return at.Warn(source.Faultf(all, "this block is delegated to nobody, and is left out").
			WithHint("a file with only such rows is read whole"))
	case levelAllows:
		return at.Warn(source.Faultf(all, "a level of %d or more allows this range, so it is left out", allowingLevel).
			WithHint("`format: lines` reads every range, whatever its level"))
	case pairAsRange:
		return at.Warn(source.Faultf(all, "these two addresses are read as the range %s", e.addresses()).
			WithHint("give the set `format: ranges` if that is right, and `format: words` if they are two entries"))
	case strayAddress:
		return at.Warn(source.Faultf(all, "this address is left out, since its key does not say that it is an entry").WithHint(jsonHint))
	default:
		prefix, _ := e.addresses().Prefix()
		return at.Warn(source.Faultf(all, "this prefix has bits set past its length, and is read as %s", prefix).
			WithHint("write %s, or leave out the length to mean one address", prefix))
	}
}
