package cookie

import "fmt"

// Sysctls holds the values of those that decide what cookies can do, by their names under net.ipv4.
// One that could not be read is absent.
type Sysctls map[string]int

// A Setting is a sysctl, and the value that gets the most from cookies.
type Setting struct {
	Name  string
	Value int
	// exact is set if no other value will do. Otherwise any but 0 does.
	exact bool
	loss  string
}

// Settings lists them.
var Settings = []Setting{
	{"tcp_syncookies", 1, false, "the kernel gives no cookies, so `syncookie` answers no SYN"},
	{"tcp_timestamps", plainTimestamps, true, "a connection made with a cookie has no window scale, SACK, timestamps or ECN"},
	{"tcp_window_scaling", 1, false, "a connection made with a cookie has no window scale"},
	{"tcp_sack", 1, false, "a connection made with a cookie has no SACK"},
	{"tcp_ecn", 2, false, "a connection made with a cookie has no ECN"},
}

// String is the setting as sysctl(8) takes it.
func (s Setting) String() string { return fmt.Sprintf("net.ipv4.%s=%d", s.Name, s.Value) }

// Wanted returns the settings that would bring something back.
func (s Sysctls) Wanted() (wanted []Setting) {
	for _, setting := range Settings {
		if value, known := s[setting.Name]; known && (value == 0 || setting.exact && value != setting.Value) {
			wanted = append(wanted, setting)
		}
	}
	return wanted
}

// Losses says what is lost, and which setting brings it back.
func (s Sysctls) Losses() (losses []string) {
	for _, setting := range s.Wanted() {
		losses = append(losses, fmt.Sprintf("%s: set %s, or use `apply --tune`", s.Loss(setting), setting))
	}
	return losses
}

// Loss says what is lost without a wanted setting.
func (s Sysctls) Loss(setting Setting) string {
	return fmt.Sprintf("with net.ipv4.%s=%d %s", setting.Name, s[setting.Name], setting.loss)
}
