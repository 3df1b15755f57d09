package addrlist

import (
	"regexp"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

var nftJSONStart = regexp.MustCompile(`^\{\s*"nftables"\s*:`)

// readJSON reads the output of `nft -j list set`.
func (r *nftReader) readJSON(text source.Snippet) error {
	return eachJSONValue(text, func(document jsonValue) error {
		objects := document.member("nftables")
		if !objects.is('[') {
			return refuse(document.Snippet, nftHint, `this JSON has no list "nftables"`)
		}
		for _, object := range objects.children() {
			for kind, body := range object.children() {
				if err := r.jsonObject(kind, body); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (r *nftReader) jsonObject(kind source.Snippet, body jsonValue) error {
	if kind.Text != "set" && kind.Text != "map" && kind.Text != "element" {
		if body.member("set").Text != "" || body.member("element").Text != "" {
			return refuse(kind, "load the file, and "+nftHint, "this command changes a set")
		}
		return nil
	}
	if keyType := body.member("type").Text; keyType != "" && !strings.Contains(keyType, `"ip`) {
		return nil
	}
	name := body.member("name").scalar()
	if r.passesOver(name) {
		return nil
	}
	for _, element := range body.member("elem").children() {
		if wrapped := element.member("elem"); wrapped.Text != "" {
			if expires := wrapped.member("expires"); expires.Text != "" {
				r.doubt(timeoutIgnored, entry{}, expires.Snippet)
			}
			element = wrapped.member("val")
		}
		text := element.scalar()
		if prefix := element.member("prefix"); prefix.Text != "" {
			text = text.Renamed(prefix.member("addr").scalar().Text + "/" + prefix.member("len").Text)
		} else if ends := element.member("range"); ends.Text != "" {
			text = ends.joined("-")
		} else if !element.is('"') {
			return notAddresses(element.Snippet)
		}
		if err := r.element(name, text); err != nil {
			return err
		}
	}
	return nil
}
