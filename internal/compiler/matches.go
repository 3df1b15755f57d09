package compiler

import "github.com/baleen-xdp/baleen/internal/verdict"

// PatternLists names the entries of bpfasm.MatchesMap, in their order.
func (p *Program) PatternLists() []verdict.PatternList {
	lists := make([]verdict.PatternList, len(p.code.Databases))
	for i, db := range p.code.Databases {
		lists[i].Name = p.code.DatabaseNames[i]
		for _, report := range db.Reports {
			lists[i].IDs = append(lists[i].IDs, report.ID)
		}
	}
	return lists
}
