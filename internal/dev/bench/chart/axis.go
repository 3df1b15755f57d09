package chart

import (
	"math"
	"slices"
	"strconv"
)

// An Axis starts at 0, unless it is logarithmic; its values must then be positive.
type Axis struct {
	Label string
	Log   bool
	// Ticks, if set, are the marked values in ascending order. The first and last are the ends of the axis.
	Ticks []float64
}

// A scale maps values to places on the page.
type scale struct {
	log      bool
	ticks    []float64
	from, to float64
}

func (a Axis) fit(values []float64, from, to float64) scale {
	s := scale{a.Log, a.Ticks, from, to}
	if len(values) == 0 {
		values = []float64{1}
	}
	switch {
	case len(s.ticks) > 1:
	case a.Log:
		s.ticks = logTicks(slices.Min(values), slices.Max(values))
	default:
		s.ticks = linearTicks(slices.Max(values))
	}
	return s
}

func (s scale) place(v float64) float64 {
	low, high := s.ticks[0], s.ticks[len(s.ticks)-1]
	if s.log {
		v, low, high = math.Log(v), math.Log(low), math.Log(high)
	}
	return s.from + (s.to-s.from)*(v-low)/(high-low)
}

// round returns the nth of ..., 0.5, 1, 2, 5, 10, ..., where the 0th is 1.
func round(n int) float64 {
	digit := (n%3 + 3) % 3
	return []float64{1, 2, 5}[digit] * math.Pow10((n-digit)/3)
}

// roundBelow returns the n of the largest round number that does not exceed v.
func roundBelow(v float64) int {
	n := 3 * int(math.Floor(math.Log10(v))-1)
	for round(n+1) <= v {
		n++
	}
	return n
}

func linearTicks(high float64) []float64 {
	if high <= 0 {
		high = 1
	}
	step, ticks := round(roundBelow(high/4)), []float64{0}
	for ticks[len(ticks)-1] < high {
		ticks = append(ticks, step*float64(len(ticks)))
	}
	return ticks
}

func logTicks(low, high float64) []float64 {
	n, step := roundBelow(low), 1
	if high/low > 1000 { // only the powers of ten
		n, step = 3*int(math.Floor(float64(n)/3)), 3
	}
	ticks := []float64{round(n)}
	for len(ticks) < 2 || ticks[len(ticks)-1] < high {
		ticks = append(ticks, round(n+step*len(ticks)))
	}
	return ticks
}

func label(v float64) string {
	suffix := ""
	for _, next := range []string{"k", "M", "G"} {
		if v >= 1000 && math.Mod(v, 100) == 0 {
			v, suffix = v/1000, next
		}
	}
	return strconv.FormatFloat(v, 'g', 6, 64) + suffix
}
