package headers

import "fmt"

// DumpWidth is the number of bytes in a row of a hex dump.
const DumpWidth = 16

// DumpRow returns the row of a hex dump that starts at an offset: that offset in decimal, the bytes, and printable ASCII.
func DumpRow(data []byte, at int) string {
	row := data[at:min(at+DumpWidth, len(data))]
	text := make([]byte, len(row))
	for i, b := range row {
		if text[i] = b; b < ' ' || b > '~' {
			text[i] = '.'
		}
	}
	return fmt.Sprintf("%5d  %-*s %s", at, 3*DumpWidth, fmt.Sprintf("% x", row), text)
}
