package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// jsonVersion changes only when a field is removed or changes its meaning.
const jsonVersion = 1

// A report is the counters of a policy, as replay and status print them.
type report struct {
	Version int `json:"version"`
	verdict.Summary
}

func newReport(counters verdict.Reading) report { return report{jsonVersion, counters.Summary()} }

func (r report) String() string {
	rules := newTable(2, "ROUTE", "RULE", "VERDICT", "PACKETS", "BYTES")
	for _, row := range r.Rules {
		rules.add(row.Route, row.Decider(), row.Verdict, row.Packets, row.Bytes)
	}
	text := rules.String()
	// Only a policy that can answer packets has a column and a total for them.
	columns := 4
	if r.CanAnswer() {
		columns = 5
	}
	if len(r.Routes) > 0 {
		routes := newTable(columns-2, []string{"ROUTE", "PROFILE", "PASSED", "DROPPED", "ANSWERED"}[:columns]...)
		for _, row := range r.Routes {
			routes.add([]any{row.Route, row.Profile, row.Passed.Packets, row.Dropped.Packets, row.Answered.Packets}[:columns]...)
		}
		text += "\n" + routes.String()
	}
	return fmt.Sprintf("%s\n%s: %s", text, counted(int64(r.Packets()), "packet"), r.outcomes(r.Totals))
}

func (r report) outcomes(totals verdict.Totals) string {
	text := fmt.Sprintf("%d passed, %d dropped", totals.Passed.Packets, totals.Dropped.Packets)
	if r.CanAnswer() {
		text += fmt.Sprintf(", %d answered", totals.Answered.Packets)
	}
	return text
}

func (a *app) printJSON(value any) error { return a.encodeJSON(value, "  ") }

// encodeJSON prints one line if there is no indent.
func (a *app) encodeJSON(value any, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	a.printf("%s", escape.JSON(text.String()))
	return nil
}
