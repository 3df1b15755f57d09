package control

import (
	"bufio"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var sshPortLine = regexp.MustCompile(`(?im)^\s*(?:port[\s=]+|listenaddress[\s=]+(?:\[\S+\]|[^:\s]+):)(\d+)\b`)

// configuredSSHPorts reads OpenSSH's folder. Under the packaged unit, the daemon may not look into other processes.
func configuredSSHPorts(folder string) (ports []uint16) {
	paths, _ := filepath.Glob(filepath.Join(folder, "sshd_config.d", "*.conf")) // the pattern is well formed
	for _, path := range append(paths, filepath.Join(folder, "sshd_config")) {
		text, _ := os.ReadFile(path) // there may be no such server
		for _, line := range sshPortLine.FindAllSubmatch(text, -1) {
			if port, err := strconv.ParseUint(string(line[1]), 10, 16); err == nil {
				ports = append(ports, uint16(port))
			}
		}
	}
	return ports
}

// listeningSSHPorts finds those of the SSH servers in a procfs. What it may not read, it leaves out.
func listeningSSHPorts(proc string) (ports []uint16) {
	sockets := map[string]bool{}
	names, _ := filepath.Glob(filepath.Join(proc, "[0-9]*", "comm")) // the pattern is well formed
	for _, path := range names {
		if name, _ := os.ReadFile(path); string(name) != "sshd\n" && string(name) != "dropbear\n" {
			continue
		}
		descriptors, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "fd", "*"))
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(descriptor)
			sockets[target] = true
		}
	}
	for _, table := range []string{"tcp", "tcp6"} {
		if len(sockets) > 0 {
			ports = append(ports, listeningPorts(filepath.Join(proc, "thread-self", "net", table), sockets)...)
		}
	}
	return ports
}

// listeningPorts reads no further than the listeners, which come first in a table that may have millions of rows.
func listeningPorts(table string, sockets map[string]bool) (ports []uint16) {
	const localAt, stateAt, inodeAt, listening = 1, 3, 9, "0A"
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	rows := bufio.NewScanner(file)
	for rows.Scan(); rows.Scan(); {
		fields := strings.Fields(rows.Text())
		if len(fields) <= inodeAt || fields[stateAt] != listening {
			break
		}
		_, hex, _ := strings.Cut(fields[localAt], ":")
		if port, err := strconv.ParseUint(hex, 16, 16); err == nil && sockets["socket:["+fields[inodeAt]+"]"] {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}
