package compiler

import "github.com/baleen-xdp/baleen/internal/verdict"

// PatternLists names the entries of bpfasm.MatchesMap, in their order.
func (p *Program) PatternLists() []verdict.PatternList {
	data := p.code.Func().Data
	lists := make([]verdict.PatternList, len(data.Databases))
	for i, db := range data.Databases {
		lists[i].Name = data.DatabaseNames[i]
		for _, report := range db.Reports {
			lists[i].IDs = append(lists[i].IDs, report.ID)
		}
	}
	return lists
}
