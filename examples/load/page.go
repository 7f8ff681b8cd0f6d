package main

import (
	"bytes"
	_ "embed" // for the page
	"encoding/base64"
	"html/template"
	"image/color"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

//go:embed page.html
var pageText string

var (
	blue   = color.RGBA{R: 0x00, G: 0x72, B: 0xb2, A: 0xff}
	orange = color.RGBA{R: 0xe6, G: 0x9f, B: 0x00, A: 0xff}
	gray   = color.Gray{Y: 0xc8}
)

// A line is one figure of a series, step by step.
type line struct {
	name  string
	color color.Color
	width vg.Length
	value func(step *tally) float64
}

// writePage writes one file that needs no other.
func (r *report) writePage(path string) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	page, err := template.New("").Funcs(template.FuncMap{
		"rates": r.rates, "totals": r.totals, "latency": r.latency,
	}).Parse(pageText)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := page.Execute(&text, r); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

func (r *report) rates(s *series) (template.URL, error) {
	seconds := r.step.Seconds()
	return r.draw(s, "Requests a second",
		line{"admitted", blue, 1.5, func(t *tally) float64 { return float64(t.Admitted) / seconds }},
		line{"refused", orange, 1.5, func(t *tally) float64 { return float64(t.Limited+t.Unauthorized) / seconds }},
		line{"errors", color.Black, 0.5, func(t *tally) float64 { return float64(t.Lost) / seconds }})
}

func (r *report) totals(s *series) (template.URL, error) {
	var allowed, admitted float64
	return r.draw(s, "Requests so far",
		line{"allowed", gray, 6, func(t *tally) float64 { allowed += float64(t.Allowed); return allowed }},
		line{"admitted", blue, 1.5, func(t *tally) float64 { admitted += float64(t.Admitted); return admitted }})
}

func (r *report) latency(s *series) (template.URL, error) {
	return r.draw(s, "Latency in ms",
		line{"p50", blue, 1.5, func(t *tally) float64 { return t.Millis(0.5) }},
		line{"p99", orange, 1.5, func(t *tally) float64 { return t.Millis(0.99) }})
}

// draw returns a plot as the URL of an SVG image.
func (r *report) draw(s *series, title string, lines ...line) (template.URL, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Legend.Top = title, "seconds", true
	p.Legend.TextStyle.Font.Size = 10
	for _, l := range lines {
		points := make(plotter.XYs, len(s.steps))
		for i := range points {
			points[i] = plotter.XY{X: float64(i+1) * r.step.Seconds(), Y: l.value(&s.steps[i])}
		}
		drawn, err := plotter.NewLine(points)
		if err != nil {
			return "", err
		}
		drawn.Color, drawn.Width = l.color, l.width
		p.Add(drawn)
		p.Legend.Add(l.name, drawn)
	}
	p.X.Min, p.Y.Min, p.Y.Max = 0, 0, max(1, p.Y.Max*1.45) // the legend goes above the lines
	svg, err := p.WriterTo(4.6*vg.Inch, 2.6*vg.Inch, "svg")
	if err != nil {
		return "", err
	}
	var image bytes.Buffer
	_, err = svg.WriteTo(&image)
	return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(image.Bytes())), err
}
