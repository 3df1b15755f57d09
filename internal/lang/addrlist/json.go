package addrlist

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

const jsonHint = `each line must be one object, such as {"cidr":"192.0.2.0/24"}; jq can turn other JSON into one address a line`

// jsonEntry returns the text of the entry in a line of JSON. It is empty for Spamhaus's line of metadata.
func jsonEntry(line source.Snippet) (source.Snippet, error) {
	var record struct{ CIDR, Prefix, Network, IP, Address, Type string }
	if err := json.Unmarshal([]byte(line.Text), &record); err != nil {
		fault := source.Faultf(line.Span(), "this line is not a JSON object with an address in a string").WithHint(jsonHint)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			fault.Span = source.Span{Start: int(syntax.Offset) - 1, End: int(syntax.Offset)}
			fault.Message = "bad JSON: " + syntax.Error()
		}
		return source.Snippet{}, line.Diagnose(fault)
	}
	values := []string{record.CIDR, record.Prefix, record.Network, record.IP, record.Address}
	text := cmp.Or(values...)
	for _, value := range values {
		if value != "" && value != text {
			return source.Snippet{}, line.Diagnose(source.Faultf(line.Span(), "this object has two addresses, and nothing says which to read").
				WithHint("keep one of the keys cidr, prefix, network, ip and address"))
		}
	}
	if text == "" && !strings.EqualFold(record.Type, "metadata") {
		return source.Snippet{}, line.Diagnose(source.Faultf(line.Span(), "this object has none of the keys cidr, prefix, network, ip and address").
			WithHint(jsonHint))
	}
	if at := strings.Index(line.Text, text); at >= 0 {
		return line.Slice(source.Span{Start: at, End: at + len(text)}).Trim(), nil
	}
	return line.Renamed(text), nil // spelled with escapes
}
