package cli

import (
	"maps"
	"slices"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

type namesRow struct {
	Name    string `json:"name"`
	File    string `json:"file,omitempty"`
	Entries int    `json:"entries"`
}

func namesRows(p *policy.Policy) (rows []namesRow) {
	for _, name := range slices.Sorted(maps.Keys(p.Names)) {
		rows = append(rows, namesRow{name, p.Names[name].File, len(p.Names[name].List)})
	}
	return rows
}

func (a *app) printNames(p *policy.Policy) {
	for _, row := range namesRows(p) {
		file := ""
		if row.File != "" {
			file = " (" + escape.Line(row.File) + ")"
		}
		a.printf("names %s%s: %s\n", row.Name, file, counted(row.Entries, "name"))
	}
}
