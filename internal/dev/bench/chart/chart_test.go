package chart

import (
	"encoding/xml"
	"strings"
	"testing"
)

func TestTicks(t *testing.T) {
	for want, ticks := range map[string][]float64{
		"0 5 10 15 20 25 30":    linearTicks(30),
		"0 0.1 0.2 0.3 0.4 0.5": linearTicks(0.45),
		"0.5 1 2 5 10 20":       logTicks(0.7, 12),
		"1 10 100 1k 10k":       logTicks(3, 10_000),
		"1M 2M":                 logTicks(1e6, 1e6),
		"64 1514 1.5k":          {64, 1514, 1500},
	} {
		var labels []string
		for _, tick := range ticks {
			labels = append(labels, label(tick))
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPointsArePlaced(t *testing.T) {
	chart := Lines{Title: "a < b", Y: Axis{Log: true}, Series: []Series{{Name: "R&D", Points: []Point{{0, 1}, {2, 10}, {4, 100}}}}}
	var svg struct {
		Title   string `xml:"title"`
		Circles []struct {
			X float64 `xml:"cx,attr"`
			Y float64 `xml:"cy,attr"`
		} `xml:"circle"`
	}
	if err := xml.Unmarshal(chart.SVG(), &svg); err != nil || svg.Title != chart.Title {
		t.Fatalf("the title is %q (%v)", svg.Title, err)
	}
	for i, want := range []Point{{left, bottom}, {(left + right) / 2, (top + bottom) / 2}, {right, top}} {
		if got := Point(svg.Circles[i]); got != want {
			t.Errorf("point %d is at %v, want %v", i, got, want)
		}
	}
}
