package e2e

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestReportFiles(t *testing.T) {
	s := newShell(t)
	policy, capture, page := s.gamePolicy(), s.capture(dns, bad1, bad2), s.path("out.html")
	whole := s.read(capture)
	s.run(0, "replay", policy, capture, "--report", page).says().prints(s.run(0, "replay", policy, capture).stdout)
	s.run(0, "replay", policy, capture, "--report", "-").prints(s.read(page)).says("1 passed, 2 dropped").
		shows("<b>1</b> passed", "<b>2</b> dropped", "game/bad", "Top sources", "203.0.113.1", "udp 53", "0 to 63", "so bad")

	for _, input := range []string{policy, capture, s.path("blocked.txt")} {
		before := s.read(input)
		if s.run(2, "replay", policy, capture, "--report", input).says("is an input"); s.read(input) != before {
			t.Errorf("%s is changed", input)
		}
	}
	s.run(2, "replay", policy, capture, "--report", page, "--write-dropped", page).says("same file")
	s.run(2, "replay", policy, capture, "--report", "-", "--json").says("only one of")
	s.run(1, "replay", policy, capture, "--report", s.path("absent/out.html")).prints("").says("absent")
	s.run(1, "replay", policy, s.write("cut.pcap", whole[:len(whole)-1]), "--report", "-").shows(`class="note"`, "cut.pcap", "<b>1</b> dropped")
	s.run(0, "replay", policy, s.capture(), "--report", "-").shows("no packets", "</html>")
}

func TestReportInChromium(t *testing.T) {
	chromium, s := testbed.NeedTool(t, "chromium"), newShell(t)
	const name = `</title></summary></svg><script>document.write('ran')</script><img src=/name>"'&amp;`
	payloads := []string{"</pre><img src=/payload>", "<script>x</script>", "<!--\x00\xff\xe2\x80\xae"}
	policy := s.write("p.yaml", fmt.Sprintf("version: 1\nroutes: [{name: %q, profile: p}]\nprofiles: {p: {default: drop}}\n", name+"\u202e"))
	capture := s.write("<img src=file>.pcap", s.pcap(wholePackets,
		testbed.Layers{}.UDP(1, []byte(payloads[0])), testbed.Layers{}.UDP(1, []byte(payloads[1])), dns, testbed.Layers{}.UDP(1, []byte(payloads[2]))))
	page := s.run(0, "replay", policy, capture, "--report", "-").stdout

	// The escaping must do without the page's second defence.
	bare := regexp.MustCompile(`<meta http-equiv="Content-Security-Policy"[^>]*>`).ReplaceAllString(page, "")
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = fmt.Fprint(w, bare)
	}))
	defer server.Close()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + s.path("profile"), "--dump-dom", server.URL,
	}
	if os.Geteuid() == 0 { // it does not start otherwise
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, chromium, args...).Output()
	s.ok(err)

	if markup := regexp.MustCompile(`<(script|img|!--)|\x{202e}|https?:`).Find(dom); markup != nil || bare == page || requests.Load() != 1 {
		t.Errorf("%d requests, and %q in\n%s", requests.Load(), markup, dom)
	}
	text := html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(string(dom), ""))
	result{t: t, stdout: text}.shows("<img src=file>.pcap", "4 dropped", "Packets a second", name+`\u202e`, "Samples", name, payloads[0][:16], payloads[1][:16], "<!--.....")
}
