// Package dnsname reads the question of a DNS message, and looks its name up in lists.
//
// The services take the offsets at which the question starts and the message ends. They answer 0 if the question is
// cut short or compressed, or if its name is too long.
package dnsname

import (
	"encoding/binary"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// The header of a message, which the first question follows.
const (
	QuestionCountAt = 4
	HeaderSize      = 12
)

// LongestQuestion is the most that Size answers.
const LongestQuestion = maxName + tailSize

const (
	maxName   = 255 // on the wire, with the root's zero
	maxLabel  = 63
	maxLabels = maxName / 2
	// tailSize is that of the type and the class, which follow the name.
	tailSize = 4
)

// Type answers with the type of the question, plus 1.
type Type struct{}

func (Type) String() string { return "dns type" }

// Effects implements service.Service.
func (Type) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (Type) Maps() []*service.Map { return nil }

// Model implements service.Service.
func (Type) Model(_ *service.State, args []uint32, packet []byte) uint32 {
	var starts [maxLabels + 1]uint8
	question, labels := split(args, packet, &starts)
	if question == nil {
		return 0
	}
	return uint32(binary.BigEndian.Uint16(question[int(starts[labels])+1:])) + 1
}

// Size answers with the number of bytes in the question.
type Size struct{}

func (Size) String() string { return "dns question" }

// Effects implements service.Service.
func (Size) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (Size) Maps() []*service.Map { return nil }

// Model implements service.Service.
func (Size) Model(_ *service.State, args []uint32, packet []byte) uint32 {
	var starts [maxLabels + 1]uint8
	question, labels := split(args, packet, &starts)
	if question == nil {
		return 0
	}
	return uint32(starts[labels]) + 1 + tailSize
}

// Listed also takes the number of a list of its Table, and answers 1 if that list covers the question's name.
type Listed struct{ Table *Table }

func (Listed) String() string { return "dns name" }

// Effects implements service.Service.
func (Listed) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (Listed) Maps() []*service.Map { return nil }

// Model implements service.Service.
func (s Listed) Model(_ *service.State, args []uint32, packet []byte) uint32 {
	var starts [maxLabels + 1]uint8
	question, labels := split(args, packet, &starts)
	t := s.Table
	hash := t.keys.list * uint64(args[2])
	for i := labels - 1; i >= max(0, labels-t.mostLabels); i-- {
		hash += hashLabel(&t.keys, question[starts[i]+1:starts[i+1]], int(starts[labels]-starts[i+1]))
		if i == 0 && t.has(hash) || i > 0 && t.hasWildcards && t.has(hash+t.keys.wildcard) {
			return 1
		}
	}
	return 0
}

// split returns the question, or nil, and the number of its labels. It notes where each starts, and then the root.
func split(args []uint32, packet []byte, starts *[maxLabels + 1]uint8) (question []byte, labels int) {
	if args[0] > args[1] || uint64(args[1]) > uint64(len(packet)) {
		return nil, 0
	}
	question = packet[args[0]:args[1]]
	for at := 0; at < min(maxName, len(question)-tailSize) && question[at] <= maxLabel; at += 1 + int(question[at]) {
		if starts[labels] = uint8(at); question[at] == 0 {
			return question, labels
		}
		labels++
		if labels > maxLabels {
			break
		}
	}
	return nil, 0
}
