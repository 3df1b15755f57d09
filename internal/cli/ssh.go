package cli

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const sshVariable = "SSH_CONNECTION"

// warnOfOwnSSH runs the packets of the operator's connection through the program.
func (a *app) warnOfOwnSSH(program *compiler.Program, change daemon.Change) {
	client, server, found := parseSSHConnection(a.sshConnection())
	if !found || !dataplane.MayCarry(change.Interfaces, client.Addr()) {
		return
	}
	const syn, push, ack = 0x02, 0x08, 0x10
	const keystroke = "\x9c\x41\xe7\x0b\x5d\xf2\x86\x3a\xc9\x17\x6e\xb4\x28\xdb\x73\x05\xaf\x52" // as if encrypted, twice over
	judge := program.NewJudge()
	dropper := func(flags byte, payload string) string {
		if label := program.Labels[judge.Judge(tcpFrame(client, server, flags, payload)).Counter()]; label.Verdict == verdict.Drop {
			return label.Decider()
		}
		return ""
	}
	advice := "with --confirm 60s a mistake is taken back"
	if change.ConfirmWithin > 0 {
		advice = fmt.Sprintf("it is taken back in %s", change.ConfirmWithin)
	}
	for _, rule := range []string{dropper(push|ack, keystroke+keystroke), dropper(ack, "")} {
		if rule != "" {
			a.warn("this cuts off the SSH connection that you are using: %s drops its packets, from %s to %s; %s", rule, client, server, advice)
			return
		}
	}
	if rule := dropper(syn, ""); rule != "" {
		a.warn("your SSH connection stays, but you cannot make another: %s drops a SYN from %s to %s; %s", rule, client.Addr(), server, advice)
	}
}

// sshConnection asks the ancestors of the process if sudo or doas has cleared the variable.
func (a *app) sshConnection() string {
	if own := a.Getenv(sshVariable); own != "" || a.Getenv("SUDO_USER")+a.Getenv("DOAS_USER") == "" {
		return own
	}
	for pid := fmt.Sprint(os.Getppid()); pid != "" && pid != "0"; pid = procField(pid, "status", "\n", "PPid:") {
		if value := procField(pid, "environ", "\x00", sshVariable+"="); value != "" {
			return value
		}
	}
	return ""
}

// procField is empty if the file cannot be read.
func procField(pid, file, separator, key string) string {
	text, _ := os.ReadFile("/proc/" + pid + "/" + file)
	for field := range strings.SplitSeq(string(text), separator) {
		if value, found := strings.CutPrefix(field, key); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// parseSSHConnection reads "CLIENT PORT SERVER PORT".
func parseSSHConnection(text string) (client, server netip.AddrPort, ok bool) {
	words := strings.Fields(text)
	if len(words) != 4 {
		return client, server, false
	}
	parse := func(host, port string) netip.AddrPort {
		end, _ := netip.ParseAddrPort(net.JoinHostPort(host, port)) // not valid after an error
		return netip.AddrPortFrom(end.Addr().Unmap().WithZone(""), end.Port())
	}
	client, server = parse(words[0], words[1]), parse(words[2], words[3])
	return client, server, client.IsValid() && client.Addr().BitLen() == server.Addr().BitLen()
}

// tcpFrame has the usual options, and no checksums, which no policy verifies.
func tcpFrame(from, to netip.AddrPort, flags byte, payload string) []byte {
	const tcp, hops, dontFragment, syn = 6, 57, 0x40, 0x02
	word := func(n int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
	timestamps := []byte{8, 10, 1, 2, 3, 4, 0, 0, 0, 0}
	options, acknowledged := append([]byte{1, 1}, timestamps...), []byte{5, 6, 7, 8}
	if flags == syn {
		options, acknowledged = slices.Concat([]byte{2, 4}, word(1460), []byte{4, 2}, timestamps, []byte{1, 3, 3, 7}), make([]byte, 4)
	}
	segment := slices.Concat(word(int(from.Port())), word(int(to.Port())), []byte{1, 2, 3, 4}, acknowledged,
		[]byte{byte(5+len(options)/4) << 4, flags}, word(64240), make([]byte, 4), options, []byte(payload))
	header := slices.Concat(word(0x86dd), []byte{0x60, 0, 0, 0}, word(len(segment)), []byte{tcp, hops})
	if from.Addr().Is4() {
		header = slices.Concat(word(0x0800), []byte{0x45, 0}, word(20+len(segment)), []byte{0x12, 0x34, dontFragment, 0, hops, tcp, 0, 0})
	}
	return slices.Concat([]byte{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1}, header, from.Addr().AsSlice(), to.Addr().AsSlice(), segment)
}
