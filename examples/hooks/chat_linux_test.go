package hooks

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

func TestChatKeepsTextAsText(t *testing.T) {
	bodies := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body json.RawMessage
		_ = json.NewDecoder(r.Body).Decode(&body) // an empty one fails below
		bodies <- body
	}))
	defer server.Close()
	const markup = "```\n@everyone <!channel> &lt; https://a.example \x1b\u202e"
	rule := attack.Rule{Terms: added.Terms{Action: added.Drop, Match: markup + strings.Repeat("x", 1000)}}
	a := attack.Attack{
		ID: "a", Kind: "NTP reflection", Peak: attack.Rate{Packets: 1500000, Bits: 25e8}, Rules: slices.Repeat([]attack.Rule{rule}, 16),
		Target: attack.Target{Prefix: netip.MustParsePrefix("203.0.113.2/32"), Route: markup},
	}
	run(t, "./chat", event(t, attack.Start, a), 0, "BALEEN_CHAT_URL="+server.URL)

	var got struct {
		Text, Content string
		Mentions      struct{ Parse []string } `json:"allowed_mentions"`
	}
	must(t, json.Unmarshal(<-bodies, &got))
	if got.Text != got.Content || got.Mentions.Parse == nil || len(got.Mentions.Parse) > 0 || utf8.RuneCountInString(got.Text) > 2000 {
		t.Errorf("Discord would refuse this, or allow mentions: %+v", got)
	}
	inside := strings.TrimSuffix(strings.TrimPrefix(got.Text, "```\n"), "```")
	if len(inside) != len(got.Text)-7 || strings.ContainsAny(inside, "`@<&\x1b\u202e") || strings.Contains(inside, "://") {
		t.Errorf("markup got through:\n%s", got.Text)
	}
	for _, want := range []string{"edge-1: an attack has begun", "NTP reflection to 203.0.113.2/32", "1,500,000 packets/s, 2,500.0 Mbit/s", `\x1b\u202e`, "more rules"} {
		if !strings.Contains(inside, want) {
			t.Errorf("want %q in:\n%s", want, inside)
		}
	}
}

func TestChatSaysWhetherToTryAgain(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(path.Base(r.URL.Path))
		http.Redirect(w, r, "/SECRET/200", status)
	}))
	defer server.Close()
	for end, want := range map[string]int{"429": exitForNow, "503": exitForNow, "404": exitFinal, "302": exitFinal, "a space": exitFinal} {
		output := run(t, "./chat", event(t, attack.End, attack.Attack{Rules: []attack.Rule{{}}}), want, "BALEEN_CHAT_URL="+server.URL+"/SECRET/"+end)
		if strings.Contains(output, "SECRET") || strings.Contains(output, "not an event") {
			t.Errorf("%s: %s", end, output)
		}
	}
}
