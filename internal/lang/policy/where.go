package policy

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/source"
)

func (l *loader) where(p pair) (conditions []addrlist.Condition) {
	const hint = "for example: where: {country: [DE, FR]}"
	switch {
	case p.value == nil:
		return nil
	case p.value.kind != yaml.MappingNode || len(p.value.pairs) == 0: // taking every row instead could block the world
		l.fail(faultAt(p.key.text, hint, "`where` must name a column and its value"))
		return nil
	case len(p.value.pairs) > addrlist.MaxConditions:
		l.fail(faultAt(p.key.text, "", "`where` has more columns than the limit of %d", addrlist.MaxConditions))
		return nil
	}
	for _, column := range p.value.pairs {
		name := column.key.text.Trim()
		if slices.ContainsFunc(conditions, func(c addrlist.Condition) bool { return strings.EqualFold(c.Column.Text, name.Text) }) {
			if !column.merged {
				l.fail(faultAt(name, "give it a list of values, as in [DE, FR]", "the column %q is repeated", source.Abbreviate(name.Text)))
			}
			continue
		}
		conditions = append(conditions, addrlist.Condition{Column: name, Values: l.whereValues(column)})
	}
	return conditions
}

func (l *loader) whereValues(column pair) (values []source.Snippet) {
	const hint = "give a value, or a list of them, as in [DE, FR]"
	items := []*node{column.value}
	if len(column.value.items) > 0 {
		items = column.value.items
	}
	for _, item := range items {
		if value, ok := l.scalar(pair{key: column.key, value: item}, hint); ok {
			values = append(values, value)
		}
	}
	return values
}

// spellWhere is a part of a feed's ID, which is stored. So it must not change.
func spellWhere(conditions []addrlist.Condition) string {
	var text strings.Builder
	for _, c := range conditions {
		fmt.Fprintf(&text, "\n%q", c.Column.Text)
		for _, value := range c.Values {
			fmt.Fprintf(&text, " %q", value.Text)
		}
	}
	return text.String()
}
