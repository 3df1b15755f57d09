package addrlist

import "strings"

// keyColumn is the column that holds the keys above an entry, for JSON that tells its lists apart by nothing else.
const keyColumn = "key"

// showObject gives the conditions an object's members. They hold for every entry in it, unless a nearer object has the member too.
func (c *choice) showObject(object jsonValue) {
	if !c.isGiven() {
		return
	}
	if c.passed < maxColumns { // the first objects are enough for a hint
		for key, value := range object.children() {
			if !value.is('{') {
				c.columns.add(key.Text)
			}
		}
		c.columns.add(keyColumn)
	}
	for i := range c.conditions {
		switch value := object.at(c.conditions[i].name); {
		case value.Text == "" || value.is('{'):
		case value.is('['):
			c.show(i)
			for _, item := range value.children() {
				c.showMore(i, item.scalar().Text)
			}
		default:
			c.show(i, value.scalar().Text)
		}
	}
}

func (c *choice) showKey(key string) {
	for i := range c.conditions {
		if c.conditions[i].name == keyColumn {
			c.showMore(i, key)
		}
	}
}

// at follows a path of keys with dots between them, in any case.
func (v jsonValue) at(path string) (found jsonValue) {
	first, rest, deeper := strings.Cut(path, ".")
	for key, value := range v.children() {
		if strings.EqualFold(key.Text, path) {
			return value
		} else if deeper && value.is('{') && strings.EqualFold(key.Text, first) {
			found = value.at(rest)
		}
	}
	return found
}
