package e2e

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestDiff(t *testing.T) {
	s := newShell(t)
	old, changed := s.policy("name: dns, match: port 53, action: drop", "name: two, match: port 2, action: drop"), s.gamePolicy()
	capture := s.capture(good1, bad1, dns, bad2, bad1)
	s.stdin = strings.NewReader(s.read(capture))
	s.run(0, "diff", old, changed, capture, "-").says().prints(`CHANGE       OLD RULE  NEW RULE  FIRST PACKETS  PACKETS  BYTES
pass > drop  default   game/bad  2 5 7 10             4    180
drop > pass  dns       default   3 8                  2     90

10 packets: 6 changed (60%), 4 newly dropped, 2 newly passed
`)
	s.run(0, "diff", old, old, capture, "--max-changed", "0").says().prints("5 packets: none changed\n")
	s.run(0, "diff", old, old, capture, "--json").shows(`"changes": []`)

	var compact bytes.Buffer
	s.ok(json.Compact(&compact, []byte(s.run(0, "diff", old, changed, s.capture(good1, bad1), "--json").stdout)))
	const one, none = `{"packets":1,"bytes":45}`, `{"packets":0,"bytes":0}`
	result{t: t, stdout: compact.String()}.prints(`{"version":1,"packets":2,"changed":` + one +
		`,"newly":{"passed":` + none + `,"dropped":` + one + `,"answered":` + none + `},"changes":[{` +
		`"old":{"route":"","profile":"","rule":"default","verdict":"pass"},"new":{"route":"","profile":"game","rule":"bad","verdict":"drop"},` +
		`"packets":1,"bytes":45,"examples":[2]}]}`)
}

func TestDiffKeepsLimitsApart(t *testing.T) {
	s := newShell(t)
	old := s.write("old.yaml", s.read(s.policy("name: a, action: drop, limit: {rate: 1/h, burst: 2}")))
	s.run(0, "diff", old, s.policy("name: a, action: drop, limit: {rate: 1/h, burst: 4}"), s.capture(dns, dns, dns, dns, dns)).shows("drop > pass", " 3 4 ", "2 changed")
}

func TestDiffFailsAJob(t *testing.T) {
	s := newShell(t)
	old, changed := s.policy("name: dns, match: port 53, action: drop"), s.gamePolicy()
	capture := s.capture(slices.Concat(slices.Repeat([][]byte{good1}, 993), slices.Repeat([][]byte{dns}, 6), [][]byte{bad1})...)
	for flag, code := range map[string]int{
		"changed=7": 0, "changed=6": 1, "changed=0.7%": 0, "changed=0.69%": 1, "changed=100%": 0, "dropped=1": 0, "dropped=0": 1, "dropped=0%": 1,
		"changed=-1": 2, "changed=0.5": 2, "changed=101%": 2, "changed=": 2,
	} {
		if r := s.run(code, "diff", old, changed, capture, "--max-"+flag); code == 1 {
			r.shows("7 changed").says("more than --max-")
		}
	}
	whole := s.read(capture)
	s.run(1, "diff", old, changed, s.write("cut.pcap", whole[:len(whole)-1])).shows("999 packets: 6 changed").says("cut.pcap")
	s.run(1, "diff", old, changed, s.capture(), "--max-changed", "0").says("no packets")
	s.run(1, "diff", old, changed, s.path("absent")).prints("").says("absent")
	s.run(2, "diff", old, s.write("bad.yaml", "version: 9"), capture).prints("").says("bad.yaml:1")
	s.run(2, "diff", "-", "-", capture).says("only once")
}
