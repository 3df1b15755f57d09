package control

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/lint"
)

const sshVariable = "SSH_CONNECTION"

// SSHConnection returns the connection that this process was started in, or the zero value.
func SSHConnection(getenv func(string) string) lint.Connection {
	words := strings.Fields(sshVariableOf(getenv)) // CLIENT PORT SERVER PORT
	if len(words) != 4 {
		return lint.Connection{}
	}
	parse := func(host, port string) netip.AddrPort {
		end, _ := netip.ParseAddrPort(net.JoinHostPort(host, port)) // not valid after an error
		return netip.AddrPortFrom(end.Addr().Unmap().WithZone(""), end.Port())
	}
	client, server := parse(words[0], words[1]), parse(words[2], words[3])
	if !client.IsValid() || client.Addr().BitLen() != server.Addr().BitLen() {
		return lint.Connection{}
	}
	return lint.Connection{Remote: client, Local: server}
}

// sshVariableOf asks the ancestors of the process if sudo or doas has cleared the variable.
func sshVariableOf(getenv func(string) string) string {
	if own := getenv(sshVariable); own != "" || getenv("SUDO_USER")+getenv("DOAS_USER") == "" {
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
