package cbpf

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/net/bpf"
)

// maxSocketInstructions is Linux's BPF_MAXINSNS.
const maxSocketInstructions = 4096

// Linux gives the highest offsets meanings of its own.
const (
	linkOffset      = 1<<32 - 0x200000
	networkOffset   = 1<<32 - 0x100000
	ancillaryOffset = 1<<32 - 0x1000
)

// ancillaryNames is by offset, in words.
var ancillaryNames = []string{
	"PROTOCOL", "PKTTYPE", "IFINDEX", "NLATTR", "NLATTR_NEST", "MARK", "QUEUE", "HATYPE",
	"RXHASH", "CPU", "ALU_XOR_X", "VLAN_TAG", "VLAN_TAG_PRESENT", "PAY_OFFSET", "RANDOM", "VLAN_TPID",
}

// FitsSocket returns an error if a program is too long for Linux to attach.
func FitsSocket(program []bpf.RawInstruction) error {
	if len(program) > maxSocketInstructions {
		return fmt.Errorf("the filter takes %d classic BPF instructions, and a Linux socket accepts at most %d", len(program), maxSocketInstructions)
	}
	return nil
}

// check applies the rules of both Linux and libpcap, but for the limit on length.
func check(program []instruction) error {
	if len(program) == 0 {
		return errors.New("the program is empty")
	}
	for at, in := range program {
		if fault := instructionFault(in, len(program)-at-1); fault != "" {
			return fmt.Errorf("instruction %d: %s", at, fault)
		}
	}
	if last := len(program) - 1; class(program[last]) != classReturn {
		return fmt.Errorf("instruction %d: the program does not end in a return", last)
	}
	if at, found := firstUnsetRead(program); found {
		return fmt.Errorf("instruction %d: it may read M[%d] before anything is stored there", at, program[at].K)
	}
	return nil
}

func instructionFault(in instruction, following int) string {
	_, valid := spellings[in.Op]
	switch {
	case !valid:
		return fmt.Sprintf("unknown opcode %d", in.Op)
	case in.Op == opJa && in.K > math.MaxInt32:
		return "it jumps backward, which may loop (tcpdump does so for `protochain`)"
	case in.Op == opJa && int(in.K) >= following, isBranch(in) && int(max(in.Jt, in.Jf)) >= following:
		return "it jumps past the end"
	case (in.Op == opDiv || in.Op == opMod) && in.K == 0:
		return "it divides by zero"
	case (in.Op == opLsh || in.Op == opRsh) && in.K >= 32:
		return "it shifts by more than 31 bits"
	case (readsScratch(in) || writesScratch(in)) && in.K >= scratchWords:
		return fmt.Sprintf("there is no M[%d]: scratch memory ends at M[%d]", in.K, scratchWords-1)
	case readsPacket(in) && in.K >= linkOffset:
		return fmt.Sprintf("it is an ancillary load (%s), which only the Linux kernel can answer", ancillaryName(in.K))
	}
	return ""
}

func ancillaryName(offset uint32) string {
	switch word := (offset - ancillaryOffset) / 4; {
	case offset < networkOffset:
		return "SKF_LL_OFF"
	case offset < ancillaryOffset:
		return "SKF_NET_OFF"
	case offset%4 == 0 && int(word) < len(ancillaryNames):
		return "SKF_AD_" + ancillaryNames[word]
	default:
		return "SKF_AD_OFF"
	}
}

// firstUnsetRead finds a read of a scratch word that some path has not written. Like Linux, it takes a return to fall through.
func firstUnsetRead(program []instruction) (at int, found bool) {
	unset := make([]uint16, len(program)+1)
	unset[0] = math.MaxUint16
	for at, in := range program {
		switch here, next := unset[at], unset[at+1:]; {
		case readsScratch(in) && here&(1<<in.K) != 0:
			return at, true
		case writesScratch(in):
			next[0] |= here &^ (1 << in.K)
		case in.Op == opJa:
			next[in.K] |= here
		case isBranch(in):
			next[in.Jt] |= here
			next[in.Jf] |= here
		default:
			next[0] |= here
		}
	}
	return 0, false
}
