package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// hostingNetwork has the host's eth0 on a cable to a player.
const hostingNetwork = `
ip link set lo up
ip netns add player
ip link add eth0 type veth peer eth0 netns player
ip address add 192.0.2.42/24 dev eth0
ip link set eth0 up
ip -n player address add 192.0.2.7/24 dev eth0
ip -n player link set eth0 up
ip netns exec player ethtool -K eth0 gro on
`

// graph plays until Prometheus has the customer's line.
const graph = `
printf 'scrape_configs:\n- job_name: baleen\n  scrape_interval: 200ms\n  static_configs: [{targets: ["127.0.0.1:9464"]}]\n' >"$TMPDIR/prometheus.yaml"
sed 's/^/  /' "$TMPDIR/relabel.yaml" >>"$TMPDIR/prometheus.yaml"
prometheus --config.file "$TMPDIR/prometheus.yaml" --storage.tsdb.path "$TMPDIR/tsdb" --web.listen-address 127.0.0.1:9090 2>/dev/null &
ask() { promtool query instant http://127.0.0.1:9090 "$1" 2>&1; }
until ask "$(cat "$TMPDIR/query") > 0" | grep 'verdict="pass"'; do
  ip netns exec player bash -c 'echo move >/dev/udp/192.0.2.42/27015'
  sleep 0.2
done
ask 'count(baleen_packets_total{route!=""}) or vector(-1)'
api 'status?route=customer-1042'
`

// proxy runs the nginx of docs/api.md.
const proxy = `
cd "$TMPDIR/etc/tls"
for name in host panel; do
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.pem 2>/dev/null
done
nginx -e stderr -p . -c nginx.conf
remote() { curl -sS --noproxy '*' --cacert host.pem https://127.0.0.1:8443/v1/sets "$@"; }
echo '## proxy'
remote
remote --cert panel.pem --key panel.key
`

func TestHostingGuide(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	guide, script := s.read(testbed.Root(t, "docs/hosting.md")), hostingNetwork
	local := strings.NewReplacer("/etc/baleen", s.path("etc"), " &\n", " 2>"+s.path("log")+" &\n")
	s.write("query", fenced("promql", guide)[0])
	s.write("relabel.yaml", fenced("yaml", guide)[0])
	for _, block := range fenced("sh", guide) {
		script += local.Replace(block)
		if strings.Contains(block, "baleen serve") { // a reader pauses after starting something
			script += "until [[ -S /run/baleen/api.sock ]]; do sleep 0.1; done\n"
		} else if strings.Contains(block, "status?route") {
			script += graph
		}
	}
	s.ok(os.MkdirAll(s.path("etc/tls"), 0o700))
	s.write("etc/tls/nginx.conf", "user root; pid pid; events {} http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;\n"+
		local.Replace(fenced("nginx", s.read(testbed.Root(t, "docs/api.md")))[0])+"}\n")
	output := s.runApart(script+"api 'status?route=customer-1042' || true\n"+proxy, "ip", "ethtool", "curl", "prometheus", "promtool", "nginx", "openssl")
	for _, want := range []string{
		`"interfaces":\[\{"name":"eth0".*(\{"count":1,"warnings":\[\]\}\n.*){5}`,
		`\{"attacks":\[\]\}\n\{verdict="pass"\} => .*=> -1 .*\n\{"passed":\{"packets":[1-9][^\n]*"route":"customer-1042"`,
		`"status":404.*## proxy\n.*No required SSL certificate.*\{"sets":\["blocked"\]\}`,
	} {
		if !regexp.MustCompile("(?s)" + want).MatchString(output) {
			t.Errorf("the output does not match %s", want)
		}
	}
}
