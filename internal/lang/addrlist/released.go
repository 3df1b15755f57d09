package addrlist

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// releasedJSONLine reads a line of JSON as release bdde798 did: by five keys, whatever the others say.
func (l *list) releasedJSONLine(line source.Snippet) error {
	var record struct{ CIDR, Prefix, Network, IP, Address, Type string }
	if err := json.Unmarshal([]byte(line.Text), &record); err != nil {
		return refuse(line, "", "bad JSON: %v", err)
	}
	text := cmp.Or(record.CIDR, record.Prefix, record.Network, record.IP, record.Address)
	if text == "" && strings.EqualFold(record.Type, "metadata") {
		return nil
	}
	at := line.Renamed(text).Trim()
	e, _, err := parseCell(at)
	if err != nil {
		return err
	}
	return l.add(e, at)
}

// readStored reads a list that was once accepted, and so must open. If it is refused today, it gets the reading
// of release bdde798, which knew only the format text and made fewer checks, and the refusal becomes a warning.
func readStored(ctx context.Context, file *source.File, into *Builder, opts Options) (Summary, error) {
	var found Builder // a reading that fails must tell nobody of its entries
	summary, refusal := read(ctx, file, &found, opts)
	if refusal == nil && (summary.Entries > 0 || summary.Format == textFormat) {
		if into.Seen != nil {
			return read(ctx, file, into, opts)
		}
		into.take(&found)
		return summary, nil
	}
	l := &list{ctx: ctx, file: file, into: &Builder{Seen: into.Seen}, progress: opts.Progress, asReleased: true}
	if readText(l) != nil {
		return summary, cmp.Or(ctx.Err(), refusal)
	}
	summary = l.summary(textFormat)
	into.take(l.into)
	if cause, ok := errors.AsType[*source.Diagnostic](refusal); ok {
		cause.Warning = true
		cause.Message += " (this stored copy is still read as it was when it was applied)"
		summary.Warnings = append(summary.Warnings, cause)
	}
	return summary, nil
}
