package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// refusals follow the manual's last commands, under its certificates and roles.
const refusals = `
refused() { echo "## $1"; shift; if "$@" 2>&1; then exit 1; fi; }
node="--cert edge-1.pem --key edge-1.key --cacert ca.pem --endpoints $BALEEN_ETCD"
$new -subj /CN=operator -keyout stranger.key -out stranger.pem
until baleen set list | grep 198.51.100.0/24; do sleep 0.1; done
baleen fleet status --group web --etcd-cert edge-1.pem --etcd-key edge-1.key
until baleen rule list | grep ntp; do sleep 0.1; done
baleen fleet rule list --group web --etcd-cert edge-1.pem --etcd-key edge-1.key
refused 'a node pushes' baleen fleet push policy.yaml --group web --etcd-cert edge-1.pem --etcd-key edge-1.key
for key in nodes/edge-10 nodes/edge-1/x plan/stamp chunks/x; do refused "a node writes $key" etcdctl $node put /baleen/web/$key x; done
refused 'another group' baleen fleet status --group dns
refused 'no certificate' env -u BALEEN_ETCD_CERT -u BALEEN_ETCD_KEY baleen fleet status --group web
refused 'a stranger' baleen fleet status --group web --etcd-cert stranger.pem --etcd-key stranger.key
refused 'another authority' baleen fleet status --group web --etcd-ca stranger.pem
refused 'another key' baleen fleet status --group web --etcd-key stranger.key
`

func TestFleetManual(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	script := "ip link set lo up\nip link add eth0 type veth peer eth1\n"
	for _, block := range fenced("sh", s.read(testbed.Root(t, "docs/fleet.md"))) {
		script += strings.ReplaceAll(block, "/tmp/", s.dir+"/")
		// A reader pauses after starting something.
		if strings.HasPrefix(block, "baleen serve") {
			script += "until [[ $(${ctl:-etcdctl} get --prefix /baleen/) == */nodes/* ]]; do sleep 0.1; done\n"
		} else if strings.Contains(block, "--client-cert-auth") {
			script += "until grep -qs 'ready to serve' etcd.log; do sleep 0.1; done\n"
		}
	}
	output := s.runApart(script+refusals, "ip", "etcd", "etcdctl", "openssl")
	for _, want := range []string{
		`pushed revision 1 to default.*revision 1 runs on 1 of 1 node.*revision 2 goes first to edge-1.*released revision 2`,
		`from revision 2 to 1.*\n2 +rolled-back.*NTP flood.*\nedge-1 +1 +current.*eth0: detached`,
		`pushed revision 1 to web.*runs on 1 of 1 node.*\(fleet\).*web is at revision 1; 1 live node, 1 current`,
		`## a node pushes\n[^#]*permission denied`,
		`(## a node writes \S+\n[^#]*permission denied[^#]*){4}## another group\n[^#]*permission denied`,
		`## no certificate\n[^#]*certificate[^#]*## a stranger\n[^#]*certificate`,
		`## another authority\n[^#]*unknown authority[^#]*## another key\n[^#]*does not match`,
	} {
		if !regexp.MustCompile("(?s)" + want).MatchString(output) {
			t.Errorf("the output does not match %s", want)
		}
	}
}
