package capture

import (
	"errors"
	"fmt"
	"io"
)

// EachFrame calls visit with every packet of a capture and its Ethernet frame, both valid only during the call.
// It stops at the first error.
func EachFrame(file io.Reader, visit func(packet Packet, frame []byte) error) error {
	reader, err := NewReader(file)
	if err != nil {
		return err
	}
	var framer Framer
	for number := 1; ; number++ {
		packet, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		frame, err := framer.Ethernet(packet)
		if err != nil {
			return fmt.Errorf("packet %d: %w", number, err)
		}
		if err := visit(packet, frame); err != nil {
			return err
		}
	}
}
