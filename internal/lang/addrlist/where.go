package addrlist

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A Condition holds for the rows in which a column has any of some values. Case does not matter.
type Condition struct {
	Column source.Snippet
	Values []source.Snippet
}

// MaxConditions is for one list.
const MaxConditions = 16

// conditionSet has a bit for each condition.
type conditionSet uint16

// A choice picks the rows that meet every condition. A format shows it the cells of each row, and then asks passesOver.
type choice struct {
	conditions []condition
	// met are those that the present row meets.
	met conditionSet
	// passed counts the rows that were not chosen.
	passed int
	// columns are some that the file has, for a hint.
	columns examples
	// table is nil until the first row of one.
	table *tableChoice
}

// A condition keeps what the file has shown, so that a mistyped column or value can be told from a rare one.
type condition struct {
	Condition
	name     string          // of the column, in lower case
	matched  map[string]bool // by each value, folded
	present  bool
	examples examples
}

func newChoice(where []Condition) (c choice) {
	for _, given := range where {
		matched := map[string]bool{}
		for _, value := range given.Values {
			matched[fold(value.Text)] = false
		}
		c.conditions = append(c.conditions, condition{Condition: given, name: strings.ToLower(given.Column.Text), matched: matched})
	}
	return c
}

// fold also makes AS64496 and 64496 the same.
func fold(value string) string {
	value = strings.ToLower(value)
	if number, found := strings.CutPrefix(value, "as"); found && number != "" && consistsOf(number, digits) {
		return number
	}
	return value
}

func (c *choice) isGiven() bool { return len(c.conditions) > 0 }

func (c *choice) tests(column string) bool {
	return slices.ContainsFunc(c.conditions, func(each condition) bool { return each.name == column })
}

// show gives a condition the values of its column in the present row, in place of any before.
func (c *choice) show(index int, values ...string) {
	c.met &^= 1 << index
	c.conditions[index].present = true
	for _, value := range values {
		c.showMore(index, value)
	}
}

func (c *choice) showMore(index int, value string) {
	each, folded := &c.conditions[index], fold(value)
	each.present = true
	each.examples.add(value)
	if _, wanted := each.matched[folded]; wanted {
		each.matched[folded], c.met = true, c.met|1<<index
	}
}

// showNamed is for a format whose columns are fixed.
func (c *choice) showNamed(names []string, cells ...source.Snippet) {
	for i := range c.conditions {
		if at := slices.Index(names, c.conditions[i].name); at >= 0 {
			c.show(i, cells[at].Text)
		}
	}
	if c.isGiven() && c.columns.list == nil {
		c.columns.add(names...)
	}
}

func (c *choice) passesOver() bool {
	if c.met == 1<<len(c.conditions)-1 {
		return false
	}
	c.passed++
	return true
}

// rows counts the entries, chosen or not.
func (l *list) rows() int { return l.entries + l.choice.passed }

// checkChoice quotes the file only in hints, since a feed's errors leave those out.
func (l *list) checkChoice(allowEmpty bool) error {
	c, file := &l.choice, l.file.Name
	if !c.isGiven() || l.rows() == 0 {
		return nil
	}
	for _, each := range c.conditions {
		if !each.present {
			return refuse(each.Column, c.columns.hint(each.name, "it has no header, so name a column by its number, from 1"), "%s has no column %q", file, source.Abbreviate(each.Column.Text))
		}
	}
	for _, each := range c.conditions {
		for _, value := range each.Values {
			if each.matched[fold(value.Text)] {
				continue
			}
			hint := each.examples.hint(value.Text, "that column is empty")
			message := fmt.Sprintf("no row of %s has %q in the column %q", file, source.Abbreviate(value.Text), source.Abbreviate(each.Column.Text))
			if l.entries == 0 && !allowEmpty {
				return refuse(value, hint, "%s", message)
			}
			l.warn(value, hint, "%s", message)
		}
	}
	if l.entries == 0 && !allowEmpty {
		return refuse(c.conditions[0].Column, "a row must meet every condition; if none is expected to, add `allow_empty: true`", "this choice leaves nothing of %s", file)
	}
	return nil
}

// examples are the first few hundred different texts.
type examples struct {
	list []string
	seen map[string]bool
}

func (e *examples) add(texts ...string) {
	const most = 500
	for _, text := range texts {
		if len(e.list) < most && text != "" && !e.seen[text] {
			if e.seen == nil {
				e.seen = map[string]bool{}
			}
			e.list, e.seen[text] = append(e.list, source.Abbreviate(text)), true
		}
	}
}

func (e *examples) hint(wanted, ifNone string) string {
	const mostListed, shortestTypo = 10, 4 // one country's code is a letter away from many others
	switch closest := source.Closest(wanted, e.list); {
	case closest != "" && len(wanted) >= shortestTypo:
		return fmt.Sprintf("did you mean %q?", closest)
	case len(e.list) > mostListed:
		return "it has " + strings.Join(e.list[:mostListed], ", ") + " and more"
	case len(e.list) > 0:
		return "it has " + strings.Join(e.list, ", ")
	}
	return ifNone
}
