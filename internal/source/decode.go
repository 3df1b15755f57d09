package source

import (
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	byteOrderMark = "\ufeff"
	dosEndOfFile  = "\x1a"
	// sniffLength is how much of a file is looked at to tell its encoding.
	sniffLength = 4096
)

var lineBreaks = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// containers are the formats that people mistake for the text inside them.
var containers = []struct{ magic, name, hint string }{
	{"\x1f\x8b", "compressed with gzip", "unpack it with gunzip"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd", "unpack it with unzstd"},
	{"\xfd7zXZ\x00", "compressed with xz", "unpack it with unxz"},
	{"PK\x03\x04", "a zip archive or a spreadsheet", "unpack it, or save it as CSV"},
}

// Decode reads UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and any style of line ending.
// Its error is a *Diagnostic.
func Decode(name, content string) (*File, error) {
	for _, container := range containers {
		if strings.HasPrefix(content, container.magic) {
			return nil, notText(name, "this file is "+container.name+", not text", container.hint)
		}
	}
	if isCapture(content) {
		return nil, notText(name, "this file is a packet capture, not text", "check the order of the arguments")
	}
	file := &File{Name: name}
	if wide := wideEncoding(content); wide != nil {
		decoded, err := wide.NewDecoder().String(content)
		if err != nil {
			return nil, notText(name, "cannot decode this file: "+err.Error(), "save it as UTF-8")
		}
		content, file.Transcoded = decoded, true
	}
	if strings.Contains(content, "\r") {
		content = lineBreaks.Replace(content)
	}
	// Files that were joined with cat have a mark at the start of each part.
	content = strings.ReplaceAll(strings.TrimLeft(content, byteOrderMark), "\n"+byteOrderMark, "\n")
	file.Text = strings.TrimSuffix(content, dosEndOfFile)
	return file, nil
}

func isCapture(content string) bool {
	switch content[:min(len(content), 4)] {
	case "\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d":
		return true
	case "\n\r\r\n": // pcapng, or blank lines
		return strings.Contains(content[:min(len(content), 8)], "\x00")
	}
	return false
}

func notText(name, message, hint string) *Diagnostic {
	return &Diagnostic{Position: Position{File: name, Line: 1, Column: 1}, Message: message, Hint: hint}
}

// wideEncoding returns nil for text whose ASCII characters are single bytes.
func wideEncoding(content string) encoding.Encoding {
	switch {
	case strings.HasPrefix(content, "\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case strings.HasPrefix(content, "\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	}
	// Without a mark, UTF-16 shows by the zero half of each ASCII character.
	var zeros [2]int
	head := content[:min(len(content), sniffLength)]
	for i := range len(head) {
		if head[i] == 0 {
			zeros[i%2]++
		}
	}
	mostly := func(half int) bool { return zeros[half] > len(head)/4 && zeros[1-half] < zeros[half]/4+1 }
	switch {
	case strings.HasPrefix(content, "\xff\xfe"), mostly(1):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case strings.HasPrefix(content, "\xfe\xff"), mostly(0):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}
