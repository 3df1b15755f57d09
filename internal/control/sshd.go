package control

import (
	"bufio"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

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
