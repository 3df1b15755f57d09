package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// jsonVersion changes only when a field is removed or changes its meaning.
const jsonVersion = 1

// A report is the counters of a policy, as replay and status print them.
type report struct {
	Version int `json:"version"`
	outcome
	Routes []routeRow `json:"routes"`
	Rules  []ruleRow  `json:"rules"`
}

type outcome struct {
	Passed  verdict.Tally `json:"passed"`
	Dropped verdict.Tally `json:"dropped"`
	// Answered is the SYNs that got a cookie.
	Answered verdict.Tally `json:"answered"`
}

type routeRow struct {
	Route   string `json:"route"`
	Profile string `json:"profile"`
	outcome
}

type ruleRow struct {
	verdict.Label
	verdict.Tally
}

func (o *outcome) add(v verdict.Verdict, tally verdict.Tally) {
	switch v {
	case verdict.Pass:
		o.Passed.Add(tally)
	case verdict.Drop:
		o.Dropped.Add(tally)
	case verdict.SynCookie:
		o.Answered.Add(tally)
	}
}

func newReport(labels []verdict.Label, tallies []verdict.Tally) report {
	r := report{Version: jsonVersion, Routes: []routeRow{}, Rules: []ruleRow{}}
	routes := map[routeRow]int{}
	for i, label := range labels {
		if label.Rule != "" {
			r.Rules = append(r.Rules, ruleRow{label, tallies[i]})
			r.add(label.Verdict, tallies[i])
		}
		if label.Route == "" {
			continue
		}
		route := routeRow{Route: label.Route, Profile: label.Profile}
		if _, seen := routes[route]; !seen {
			routes[route] = len(r.Routes)
			r.Routes = append(r.Routes, route)
		}
		r.Routes[routes[route]].add(label.Verdict, tallies[i])
	}
	return r
}

func (r report) String() string {
	rules := newTable(2, "ROUTE", "RULE", "VERDICT", "PACKETS", "BYTES")
	for _, row := range r.Rules {
		rules.add(row.Route, row.Decider(), row.Verdict, row.Packets, row.Bytes)
	}
	text := rules.String()
	// Only a policy that can answer SYNs has a column and a total for them.
	columns, answered := 4, ""
	if slices.ContainsFunc(r.Rules, func(row ruleRow) bool { return row.Verdict == verdict.SynCookie }) {
		columns, answered = 5, fmt.Sprintf(", %d answered", r.Answered.Packets)
	}
	if len(r.Routes) > 0 {
		routes := newTable(columns-2, []string{"ROUTE", "PROFILE", "PASSED", "DROPPED", "ANSWERED"}[:columns]...)
		for _, row := range r.Routes {
			routes.add([]any{row.Route, row.Profile, row.Passed.Packets, row.Dropped.Packets, row.Answered.Packets}[:columns]...)
		}
		text += "\n" + routes.String()
	}
	return fmt.Sprintf("%s\n%s: %d passed, %d dropped%s", text,
		counted(int64(r.Passed.Packets+r.Dropped.Packets+r.Answered.Packets), "packet"), r.Passed.Packets, r.Dropped.Packets, answered)
}

func (a *app) printJSON(value any) error {
	var text, safe strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON itself allows DEL, the C1 controls and marks that reorder text.
	for _, r := range text.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	a.printf("%s", safe.String())
	return nil
}
