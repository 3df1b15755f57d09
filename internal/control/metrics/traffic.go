package metrics

import (
	"bufio"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// writeTraffic goes around the library, which takes seconds for the 300,000 series of 10,000 routes.
func writeTraffic(out *bufio.Writer, counters verdict.Reading) {
	packets, bytes := func(t verdict.Tally) uint64 { return t.Packets }, func(t verdict.Tally) uint64 { return t.Bytes }
	routes, w := slices.All(counters.ByRoute()), seriesWriter{out, map[string]string{}}
	w.family(rulePackets, counters.Rules(), packets)
	w.family(ruleBytes, counters.Rules(), bytes)
	w.family(routePackets, routes, packets)
	w.family(routeBytes, routes, bytes)
}

type seriesWriter struct {
	out *bufio.Writer
	// spelled has the labels' values as the text format wants them.
	spelled map[string]string
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (w seriesWriter) spell(value string) string {
	text, known := w.spelled[value]
	if !known {
		text = labelEscapes.Replace(escape.Quoted(value))
		w.spelled[value] = text
	}
	return text
}

// family writes nothing if there is no series. A counter with no rule has no such label.
func (w seriesWriter) family(m metric, counters iter.Seq2[int, verdict.Counter], value func(verdict.Tally) uint64) {
	line := fmt.Appendf(nil, "# HELP %s %s\n# TYPE %s counter\n", m.name, m.help, m.name)
	for _, c := range counters {
		line = append(append(append(line, m.name...), `{profile="`...), w.spell(c.Profile)...)
		line = append(append(line, `",route="`...), w.spell(c.Route)...)
		if c.Rule != "" {
			line = append(append(line, `",rule="`...), w.spell(c.Rule)...)
		}
		line = append(append(append(line, `",verdict="`...), c.Verdict...), `"} `...)
		line = append(strconv.AppendUint(line, value(c.Tally), 10), '\n')
		_, _ = w.out.Write(line) // the client may be gone
		line = line[:0]
	}
}
