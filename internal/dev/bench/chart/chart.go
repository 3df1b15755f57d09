// Package chart draws the results of benchmarks as SVG.
package chart

import (
	"bytes"
	"fmt"
	"html"
	"strings"
)

// Lines is a chart with a line for each series.
type Lines struct {
	Title  string
	X, Y   Axis
	Series []Series
}

// A Series is a named line. Its points ascend in X.
type Series struct {
	Name   string
	Points []Point
	// Dashed sets peers apart from our own engines.
	Dashed bool
}

// A Point is one measurement.
type Point struct{ X, Y float64 }

// The page, and the edges of the plot on it. The legend is to the right.
const (
	width, height = 820, 400
	left, right   = 70, 590
	top, bottom   = 45, 345
)

// colours stay distinct to the colour-blind.
var colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888"}

type canvas struct{ bytes.Buffer }

func (c *canvas) element(format string, args ...any) { fmt.Fprintf(&c.Buffer, format+"\n", args...) }

func (c *canvas) text(x, y float64, attributes, text string) {
	c.element(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, html.EscapeString(text))
}

func (c *canvas) line(attributes string, points ...Point) {
	var list []string
	for _, p := range points {
		list = append(list, fmt.Sprintf("%.1f,%.1f", p.X, p.Y))
	}
	c.element(`<polyline points="%s" fill="none" %s/>`, strings.Join(list, " "), attributes)
}

// SVG returns the chart, on white so that it reads in a dark theme too.
func (l Lines) SVG() []byte {
	var xs, ys []float64
	for _, s := range l.Series {
		for _, p := range s.Points {
			xs, ys = append(xs, p.X), append(ys, p.Y)
		}
	}
	x, y := l.X.fit(xs, left, right), l.Y.fit(ys, bottom, top)

	const centred, grid = `text-anchor="middle"`, `stroke="#dddddd"`
	var c canvas
	c.element(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13">`,
		width, height)
	c.element(`<title>%s</title>`, html.EscapeString(l.Title))
	c.element(`<rect width="%d" height="%d" fill="white"/>`, width, height)
	c.text(left, top-18, `font-size="15" font-weight="bold"`, l.Title)
	for _, tick := range x.ticks {
		c.line(grid, Point{x.place(tick), top}, Point{x.place(tick), bottom})
		c.text(x.place(tick), bottom+18, centred, label(tick))
	}
	for _, tick := range y.ticks {
		c.line(grid, Point{left, y.place(tick)}, Point{right, y.place(tick)})
		c.text(left-7, y.place(tick)+4, `text-anchor="end"`, label(tick))
	}
	c.text((left+right)/2, bottom+42, centred, l.X.Label)
	c.text(-(top+bottom)/2, 18, centred+` transform="rotate(-90)"`, l.Y.Label)

	for i, s := range l.Series {
		colour := colours[i%len(colours)]
		stroke := fmt.Sprintf(`stroke="%s" stroke-width="2"`, colour)
		if s.Dashed {
			stroke += ` stroke-dasharray="6 4"`
		}
		var placed []Point
		for _, p := range s.Points {
			placed = append(placed, Point{x.place(p.X), y.place(p.Y)})
			c.element(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x.place(p.X), y.place(p.Y), colour)
		}
		c.line(stroke, placed...)
		row := float64(top + 10 + 22*i)
		c.line(stroke, Point{right + 20, row}, Point{right + 46, row})
		c.text(right+53, row+4, `text-anchor="start"`, s.Name)
	}
	c.element(`</svg>`)
	return c.Bytes()
}
