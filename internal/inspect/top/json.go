package top

import (
	"math"
	"time"

	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// An Update is the board for programs. Its JSON is stable.
type Update struct {
	Time     time.Time   `json:"time"`
	Passed   attack.Rate `json:"passed"`
	Dropped  attack.Rate `json:"dropped"`
	Answered attack.Rate `json:"answered"`
	Rules    []ruleRate  `json:"rules"`
	Sources  []talkerRow `json:"sources"`
	Ports    []talkerRow `json:"ports"`
}

type ruleRate struct {
	verdict.Label
	attack.Rate
	Packets uint64 `json:"packets"`
}

type talkerRow struct {
	Name    string `json:"name"`
	Packets uint64 `json:"packets_per_second"`
	Dropped uint64 `json:"dropped_per_second"`
}

// Latest returns what Text shows, but for attacks and the terms of added rules, which have commands of their own.
func (b *Board) Latest() Update {
	totalOf := func(o verdict.Outcome) attack.Rate {
		if s := b.totals[total{outcome: o}]; s != nil {
			return s.now.rounded()
		}
		return attack.Rate{}
	}
	u := Update{
		Time: b.state.Time.UTC(), Passed: totalOf(verdict.Passed), Dropped: totalOf(verdict.Dropped), Answered: totalOf(verdict.Answered),
		Rules: []ruleRate{}, Sources: talkerRows(b.sources), Ports: talkerRows(b.ports),
	}
	for _, s := range b.listed(focus{}, false) {
		u.Rules = append(u.Rules, ruleRate{s.Label, s.now.rounded(), s.total})
	}
	return u
}

func (r rate) rounded() attack.Rate {
	return attack.Rate{Packets: uint64(math.Round(r.packets)), Bits: uint64(math.Round(8 * r.bytes))}
}

func talkerRows(talkers []talker) []talkerRow {
	rows := make([]talkerRow, min(len(talkers), usualTalkers))
	for i := range rows {
		rows[i] = talkerRow{talkers[i].name, uint64(math.Round(talkers[i].packets)), uint64(math.Round(talkers[i].dropped))}
	}
	return rows
}
