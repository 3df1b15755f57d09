package policy

// YAML gives a meaning to many characters that expressions and regexes use too. This file finds
// the places where it has changed what the author wrote, and works out the spelling that was meant.

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/source"
)

const tagMessage = "YAML reads a leading ! as a tag, and drops it from the value"

func tagError(file *source.File, start int, inFlow bool) error {
	line, _, _ := strings.Cut(file.Text[start:], "\n")
	fault := source.Faultf(source.Span{Start: start, End: start + 1}, tagMessage)
	if strings.HasPrefix(line, "!!") {
		return file.Diagnose(fault.WithHint("a policy needs no tags: remove it"))
	}
	return file.Diagnose(fault.WithHint("put the value in single quotes: %s", singleQuoted(intendedValue(line, inFlow))))
}

var (
	nextKey      = regexp.MustCompile(`,\s*[\w-]+:\s`)
	plainComment = regexp.MustCompile(`\s+#[^/]*$`)
)

// intendedValue guesses where a value that lacks quotes ends in the rest of its line. It is only for hints.
func intendedValue(line string, inFlow bool) string {
	line = strings.TrimSpace(plainComment.ReplaceAllString(line, ""))
	if !inFlow {
		return line
	}
	if next := nextKey.FindStringIndex(line); next != nil {
		return line[:next[0]]
	}
	for _, brackets := range []string{"{}", "[]"} {
		if strings.Count(line, brackets[1:]) > strings.Count(line, brackets[:1]) {
			line = strings.TrimSpace(strings.TrimSuffix(line, brackets[1:]))
		}
	}
	return line
}

// longestHint is the length of the longest spelling that a hint gives whole.
const longestHint = 200

func singleQuoted(value string) string {
	if len(value) > longestHint {
		value = source.Abbreviate(value)
	}
	return "'" + strings.ReplaceAll(value, "'", "''") + "'"
}

// requote respells the double-quoted scalar at the start of text, so that its escapes reach the regex.
func requote(text string) string {
	var value strings.Builder
	for at := 1; at < len(text) && text[at] != '"'; at++ {
		if strings.HasPrefix(text[at:], `\\`) || strings.HasPrefix(text[at:], `\"`) {
			at++
		}
		value.WriteByte(text[at])
	}
	return singleQuoted(escapeBytes(lineFold.ReplaceAllString(value.String(), " ")))
}

var lineFold = regexp.MustCompile(`\s*\n\s*`)

func isRaw(r rune) bool { return r < ' ' || r > '~' }

// escapeBytes spells control and non-ASCII bytes as a regex does.
func escapeBytes(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if isRaw(rune(c)) {
			fmt.Fprintf(&out, `\x%02x`, c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// rawCharacter finds the first control or non-ASCII character of text.
func rawCharacter(text string) (source.Span, bool) {
	at := strings.IndexFunc(text, isRaw)
	if at < 0 {
		return source.Span{}, false
	}
	_, size := utf8.DecodeRuneInString(text[at:])
	return source.Span{Start: at, End: at + size}, true
}

// escapes matches each escape of a double-quoted scalar. The first group holds those that mean the same to
// whoever wrote them: they only get a character past YAML or JSON, and are no escapes in a regex.
var escapes = regexp.MustCompile(`\\(?:([\\" \n]|u00[2-7][[:xdigit:]])|x[[:xdigit:]]{2}|.)`)

// checkEscapes checks that double quotes have not taken an escape that was meant for a regex.
func (l *loader) checkEscapes(scalar *node, literal source.Snippet) bool {
	written := literal.Written()
	// Some JSON writers escape every slash. A person escapes only those that are not to end the regex.
	everySlashEscaped := strings.Count(written.Text, "/") == strings.Count(written.Text, `\/`)
	for _, found := range escapes.FindAllStringSubmatchIndex(written.Text, -1) {
		if escape := written.Slice(source.Span{Start: found[0], End: found[1]}); found[2] < 0 && (escape.Text != `\/` || !everySlashEscaped) {
			opening := strings.LastIndexByte(scalar.text.File().Text[:scalar.text.Extent().Start], '"')
			l.fail(faultAt(escape, "use single quotes: "+requote(scalar.text.File().Text[opening:]),
				"between double quotes, YAML turns %s into a raw character before the regex is read", escape.Text))
			return false
		}
	}
	return true
}

// isUTF8 checks a value in which any character may stand.
func (l *loader) isUTF8(value source.Snippet) bool {
	valid := utf8.ValidString(value.Written().Text)
	if !valid {
		l.fail(faultAt(value, "save the policy as UTF-8", "this value is not UTF-8"))
	}
	return valid
}

// checkRegexSpelling checks that a regex in a scalar reached us as its author wrote it.
func (l *loader) checkRegexSpelling(scalar *node, literal source.Snippet) bool {
	written := literal.Written()
	if scalar.quoting == source.DoubleQuoted && !l.checkEscapes(scalar, literal) {
		return false
	}
	const rawMessage = "a raw control or non-ASCII character in a regex, which matches bytes"
	if at, found := rawCharacter(strings.ReplaceAll(written.Text, "\n", " ")); found {
		raw := written.Slice(at)
		l.fail(faultAt(raw, fmt.Sprintf("write the bytes that you mean, between single quotes: this file has %s", escapeBytes(raw.Text)), rawMessage))
		return false
	}
	if at, found := rawCharacter(literal.Text); found {
		l.fail(faultAt(literal.Slice(at), "keep the regex on one line, and write "+singleQuoted(escapeBytes(literal.Text)), rawMessage))
		return false
	}
	if strings.Contains(written.Text, "\n") && !strings.Contains(written.Text, "\\\n") {
		l.warn(literal, "keep a regex on one line", "YAML turns the line break in this regex into a space")
	}
	return l.checkTrailingComment(scalar, literal.Extent().End)
}

// regexTail matches a comment that could be the rest of a regex.
var regexTail = regexp.MustCompile(`^[ \t]+(#(\S.*/.*|/.*|\s.*/[a-zA-Z8]?[ism]*))$`)

// checkTrailingComment catches `/a/ #b/`, which is a whole regex both with and without what YAML takes as a comment.
func (l *loader) checkTrailingComment(scalar *node, end int) bool {
	if scalar.quoting != source.Plain || !strings.HasPrefix(strings.TrimLeft(scalar.text.File().Text[end:], " \t"), "#") {
		return true
	}
	rest := restOfLine(scalar.text.File(), end)
	tail := regexTail.FindStringSubmatchIndex(rest)
	if tail == nil || strings.Contains(rest, "://") {
		return true
	}
	comment := scalar.text.File().Slice(source.Span{Start: end + tail[2], End: end + tail[3]})
	const message, hint = "YAML takes this as a comment, but it could be the rest of the regex", "put single quotes around the value, to show where it ends"
	if strings.HasPrefix(comment.Text, "# ") {
		l.warn(comment, hint, message)
		return true
	}
	l.fail(faultAt(comment, hint, message))
	return false
}

func restOfLine(file *source.File, at int) string {
	rest, _, _ := strings.Cut(file.Text[at:], "\n")
	return strings.TrimRight(rest, " \t")
}

// cutShort explains a scalar that does not parse because YAML ended it inside a regex. It returns nil otherwise.
func cutShort(scalar *node) error {
	if scalar.quoting != source.Plain || !openRegex.MatchString(scalar.text.Text) {
		return nil
	}
	extent := scalar.text.Extent()
	rest := restOfLine(scalar.text.File(), extent.End)
	cut := strings.TrimLeft(rest, " \t")
	if !strings.Contains(cut, "/") {
		return nil
	}
	at := extent.End + len(rest) - len(cut)
	return faultAt(scalar.text.File().Slice(source.Span{Start: at, End: at + 1}),
		"put the value in single quotes: "+singleQuoted(intendedValue(scalar.text.Text+rest, scalar.inFlow)),
		"YAML ends the value at this %q, in the middle of the regex", cut[:1])
}

// openRegex matches text that ends inside a regex.
var openRegex = regexp.MustCompile(`(^(\d+:)?|~\s*)/([^/\\]|\\.)*\\?$`)
