package cbpf_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/source"
)

func TestListingsAreTcpdumps(t *testing.T) {
	tcpdump := testbed.NeedTool(t, "tcpdump")
	const emptyCapture = "\xd4\xc3\xb2\xa1\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00\x01\x00\x00\x00"
	for _, expression := range []string{
		"tcp portrange 1-80 or len > 100", "ip6 protochain 6", "geneve and ip",
		"ip[0] + 0x80000000 - 1 * ip[1] / 3 % 7 = (-ip[2] ^ 1 | 2) & 0xffffff00", "ip[0] << ip[1] >> 2 > ip[ip[2]:4] / ip[3] * 5",
	} {
		list := func(style cbpf.Style) string {
			command := exec.CommandContext(t.Context(), tcpdump, "-r", "-", "-"+strings.Repeat("d", int(style)), expression)
			command.Stdin = strings.NewReader(emptyCapture)
			out, err := command.Output()
			if err != nil {
				t.Fatalf("%s: %v", expression, err)
			}
			return string(out)
		}
		program, err := cbpf.Parse(list(cbpf.Decimal))
		if err != nil {
			t.Fatal(err)
		}
		for _, style := range []cbpf.Style{cbpf.Assembly, cbpf.C, cbpf.Decimal} {
			if got, want := cbpf.Format(program, style), list(style); got != want {
				t.Errorf("%s: got\n%swant\n%s", expression, got, want)
			}
		}
	}
}

func TestParsePointsAtTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"2\n6 0 0 1\n": "2", "1\r\n6 0 256 1\r\n": "256", "1,6 0 0,": "6 0 0", "1\n6 0 0 0x1": "0x1", "(000) ret #0": "(000) ret #0", " \n": "",
	} {
		_, err := cbpf.Parse(text)
		if fault, placed := errors.AsType[*source.Fault](err); !placed || text[fault.Start:fault.End] != want {
			t.Errorf("%q: got %#v, want a fault at %q", text, err, want)
		}
	}
}

func TestLiftRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"0":                                    "empty",
		"2,255 0 0 0,6 0 0 0":                  "instruction 0: unknown opcode 255",
		"1,14 0 0 0":                           "unknown opcode",
		"2,21 0 1 0,6 0 0 0":                   "past the end",
		"2,5 0 0 1,6 0 0 0":                    "past the end",
		"2,5 0 0 4294967295,6 0 0 0":           "backward",
		"2,6 0 0 0,0 0 0 0":                    "does not end in a return",
		"2,148 0 0 0,6 0 0 0":                  "divides by zero",
		"2,100 0 0 32,6 0 0 0":                 "shifts",
		"2,2 0 0 16,6 0 0 0":                   "no M[16]",
		"4,21 0 1 0,2 0 0 3,96 0 0 3,22 0 0 0": "instruction 2: it may read M[3]",
		"2,48 0 0 4294963248,22 0 0 0":         "SKF_AD_VLAN_TAG_PRESENT",
		"2,48 0 0 4293918729,22 0 0 0":         "SKF_NET_OFF",
	} {
		program, err := cbpf.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := cbpf.Lift(program); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzPrograms(f *testing.F) {
	f.Add("6,177 0 0 0,72 0 0 2,2 0 0 1,61 0 1 0,60 0 0 0,22 0 0 0", []byte("A short packet"))
	f.Fuzz(func(t *testing.T, text string, packet []byte) {
		program, err := cbpf.Parse(text)
		if err != nil {
			return
		}
		if again, err := cbpf.Parse(cbpf.Format(program, cbpf.Decimal)); err != nil || !slices.Equal(again, program) {
			t.Fatalf("the listing reads back as %v, %v", again, err)
		}
		code, err := cbpf.Lift(program)
		if err != nil {
			return
		}
		if _, err := verify.Func(code); err != nil {
			t.Fatal(err)
		}
		if want, _ := execute(program, packet, 99); interp.New(code).Run(packet, 99) != want {
			t.Fatalf("the result is not %d", want)
		}
	})
}
