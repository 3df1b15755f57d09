package verdict

import (
	"encoding/json"
	"slices"
	"testing"
)

// The texts are as bdde798 pins them. It matches carried counters by them, so they must also be written just so.
func TestPinnedLabelsKeepTheirKindAndText(t *testing.T) {
	for _, c := range []struct {
		pinned string
		label  Label
		kind   Kind
	}{
		{`{"route":"","profile":"","rule":"default","verdict":"pass"}`, Label{Rule: DefaultRule, Verdict: Pass}, OfRule},
		{`{"route":"r","profile":"p","rule":"match","verdict":"count"}`, Label{"r", "p", "match", Count}, OfRule},
		{`{"route":"","profile":"p","rule":"7","verdict":"drop"}`, Label{"", "p", "7", Drop}, OfRule},
		{`{"route":"r","profile":"p","rule":"","verdict":"syncookie"}`, SharedRulesLabel("r", "p", SynCookie), OfSharedRules},
		{`{"route":"","profile":"","rule":"","verdict":"drop"}`, BadCookiesLabel(), OfBadCookies},
		{`{"route":"","profile":"","rule":"","verdict":"would-drop"}`, Label{Verdict: WouldDrop}, OfBadCookies},
		{`{"route":"","profile":"p","rule":"7","verdict":"match"}`, PatternLabel("p", 7), OfPattern},
	} {
		var read Label
		if err := json.Unmarshal([]byte(c.pinned), &read); err != nil || read != c.label || read.Kind() != c.kind {
			t.Errorf("%s: read %+v of kind %d, %v", c.pinned, read, read.Kind(), err)
		}
		if written, err := json.Marshal(c.label); err != nil || string(written) != c.pinned {
			t.Errorf("%s: wrote %s, %v", c.pinned, written, err)
		}
	}
}

func TestOutcomes(t *testing.T) {
	want := map[Verdict][2]Outcome{ // as it is, and if enforced
		Pass: {Passed, Passed}, Drop: {Dropped, Dropped}, SynCookie: {Answered, Answered}, Count: {Undecided, Undecided},
		WouldPass: {Undecided, Passed}, WouldDrop: {Undecided, Dropped}, WouldSynCookie: {Undecided, Answered},
		Trust: {Undecided, Undecided}, WouldTrust: {Undecided, Undecided}, Expect: {Undecided, Undecided},
		Challenge: {Answered, Answered}, WouldChallenge: {Undecided, Answered},
	}
	for _, v := range All {
		if got := [2]Outcome{v.Outcome(), v.Enforced().Outcome()}; got != want[v] {
			t.Errorf("%s: got %s, want %s", v, got, want[v])
		}
	}
}

func reading(counters ...Counter) (r Reading) {
	for _, c := range counters {
		r.Labels, r.Tallies = append(r.Labels, c.Label), append(r.Tallies, c.Tally)
	}
	return r
}

func TestSumsCountEachPacketOnce(t *testing.T) {
	r := reading(
		Counter{Label{"", "p", "syn", SynCookie}, Tally{1, 10}},
		Counter{SharedRulesLabel("r", "p", SynCookie), Tally{1, 10}},
		Counter{Label{"r", "p", "seen", Count}, Tally{100, 1000}},
		Counter{Label{"r", "p", "stray", Drop}, Tally{4, 40}},
		Counter{Label{"r", "p", DefaultRule, Drop}, Tally{8, 80}},
		Counter{Label{Rule: DefaultRule, Verdict: Pass}, Tally{16, 160}},
		Counter{BadCookiesLabel(), Tally{3, 30}},
		Counter{PatternLabel("list", 1), Tally{200, 0}},
	)
	byRoute := []Counter{{Label{"r", "p", "", SynCookie}, Tally{1, 10}}, {Label{"r", "p", "", Drop}, Tally{12, 120}}}
	if got := r.ByRoute(); !slices.Equal(got, byRoute) {
		t.Errorf("by route: got %v", got)
	}
	if sent, refused := r.CookieCounts(); sent != 1 || refused != 3 {
		t.Errorf("%d cookies sent and %d refused", sent, refused)
	}
	s := r.Summary()
	if s.Packets() != 29 || len(s.Rules) != 5 || !s.CanAnswer() {
		t.Errorf("got %+v", s)
	}
	s.Rules = s.Rules[:1]
	const want = `{"passed":{"packets":16,"bytes":160},"dropped":{"packets":12,"bytes":120},"answered":{"packets":1,"bytes":10},` +
		`"routes":[{"route":"r","profile":"p",` +
		`"passed":{"packets":0,"bytes":0},"dropped":{"packets":12,"bytes":120},"answered":{"packets":1,"bytes":10}}],` +
		`"rules":[{"route":"","profile":"p","rule":"syn","verdict":"syncookie","packets":1,"bytes":10}]}`
	if got, err := json.Marshal(s); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
