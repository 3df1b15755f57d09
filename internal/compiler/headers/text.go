package headers

import "fmt"

var protocolNames = map[uint8]string{1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 51: "ah", 58: "icmp6", 132: "sctp"}

// ProtocolName names a protocol above IP.
func ProtocolName(number uint8) string {
	if name, known := protocolNames[number]; known {
		return name
	}
	return fmt.Sprint("proto ", number)
}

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
