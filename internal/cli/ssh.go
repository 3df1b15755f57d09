package cli

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const sshVariable = "SSH_CONNECTION"

// warnOfOwnSSH runs the packets of the operator's connection through the program.
func (a *app) warnOfOwnSSH(program *compiler.Program, change daemon.Change) {
	client, server, found := parseSSHConnection(a.sshConnection())
	if !found || !dataplane.MayCarry(change.Interfaces, client.Addr()) {
		return
	}
	const keystroke = "\x9c\x41\xe7\x0b\x5d\xf2\x86\x3a\xc9\x17\x6e\xb4\x28\xdb\x73\x05\xaf\x52" // as if encrypted, twice over
	judge := program.NewJudge()
	dropper := func(flags byte, payload string) string {
		if label := program.Labels[judge.Judge(packet.TCPFrame(client, server, flags, payload)).Counter()]; label.Verdict == verdict.Drop {
			return label.Decider()
		}
		return ""
	}
	advice := "with --confirm 60s a mistake is taken back"
	if change.ConfirmWithin > 0 {
		advice = fmt.Sprintf("it is taken back in %s", change.ConfirmWithin)
	}
	for _, rule := range []string{dropper(packet.PSH|packet.ACK, keystroke+keystroke), dropper(packet.ACK, "")} {
		if rule != "" {
			a.warn("this cuts off the SSH connection that you are using: %s drops its packets, from %s to %s; %s", rule, client, server, advice)
			return
		}
	}
	if rule := dropper(packet.SYN, ""); rule != "" {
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
