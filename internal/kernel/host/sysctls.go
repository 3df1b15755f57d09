package host

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/service/cookie"
)

// netSysctls shows those of the calling thread's network namespace.
const netSysctls = "/proc/sys/net"

func sysctlPath(name string) string { return filepath.Join(netSysctls, "ipv4", name) }

func readNumber(path string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// CookieSysctls needs no privileges. On a system other than Linux it finds none.
func CookieSysctls() cookie.Sysctls {
	values := cookie.Sysctls{}
	for _, setting := range cookie.Settings {
		if value, err := readNumber(sysctlPath(setting.Name)); err == nil {
			values[setting.Name] = value
		}
	}
	return values
}

// WriteSysctl sets one under net.ipv4.
func WriteSysctl(name string, value int) error {
	return os.WriteFile(sysctlPath(name), []byte(strconv.Itoa(value)), 0)
}
