package lower

import (
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/limit"
)

func TestRulesWithEffectsSplitAStage(t *testing.T) {
	p, err := policy.Parse(t.Context(), "test", []byte(`version: 1
sets: {blocked: [192.0.2.0/24]}
rules:
  - {name: set, match: src net @blocked, action: drop}
  - {name: sockets, match: unsolicited, action: count}
  - {name: limit, match: udp, action: drop, limit: {rate: 1/s}}
  - {name: ban, match: icmp, action: drop, ban: {for: 1m}}
  - {name: plain, match: arp, action: pass}
  - {name: cookies, match: tcp, action: syncookie, monitor: true}
  - {name: last, match: tcp, action: pass}
`), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	layout := runLayout{rules: make([]uint32, len(p.Rules)), stride: 1}
	var sizes []int
	for _, s := range newRuleList(p.Rules, layout, &ir.Data{}, newBudget(t.Context(), p)).segments {
		sizes = append(sizes, len(s.rules))
	}
	if want := []int{2, 1, 1, 1, 1, 1}; !slices.Equal(sizes, want) {
		t.Errorf("the segments have %v rules, want %v", sizes, want)
	}
}

func TestAStageCannotCallAServiceWithOrderedEffects(t *testing.T) {
	defer func() {
		if message, _ := recover().(string); !strings.Contains(message, "actionServices") {
			t.Errorf("the panic is %q", message)
		}
	}()
	dissected{}.call(limit.Service{})
}
