package main

import (
	"bytes"
	"image/color"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// panels are the chart's bar charts, two to a line.
var panels = []struct {
	title, name string
	metric      metric
}{
	{"Spread: decisions a second", "spread", perSecond},
	{"Spread: µs of CPU a decision (less is better)", "spread", cpu},
	{"Hot key: decisions a second", "hot", perSecond},
	{"Serial: median µs (less is better)", "serial", p50},
	{"Runaway key: decisions a second", "runaway", perSecond},
	{"At a steady rate: p99 µs (less is better)", "latency", p99},
	{"Through Envoy: requests a second", envoyCase.name, perSecond},
	{"Through Envoy: µs of CPU added (less is better)", envoyCase.name, addedCPU},
	{"Through Envoy, 16 connections: requests a second", "e2e-16", perSecond},
	{"Through Envoy, serial: median µs added (less is better)", "e2e-serial", addedLatency},
}

var roleColors = map[role]color.Color{
	roleCupo:     color.RGBA{R: 0x00, G: 0x72, B: 0xb2, A: 0xff},
	roleModule:   color.RGBA{R: 0x00, G: 0x9e, B: 0x73, A: 0xff},
	roleBaseline: color.RGBA{R: 0x56, G: 0xb4, B: 0xe9, A: 0xff},
	rolePeer:     color.RGBA{R: 0xe6, G: 0x9f, B: 0x00, A: 0xff},
	roleFloor:    color.Gray{Y: 0xbb},
	roleNoFilter: color.Gray{Y: 0xdd},
}

// saveChart draws the medians as a PNG. If no panel has any, it reports false.
func (r *results) saveChart(path string) (bool, error) {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	var plots []*plot.Plot
	for _, panel := range panels {
		rows := r.where(func(row *row) bool { return row.Case == panel.name && row.Median[panel.metric] > 0 })
		if len(rows) == 0 {
			continue
		}
		p, err := bars(panel.title, rows, panel.metric)
		if err != nil {
			return false, err
		}
		plots = append(plots, p)
	}
	if len(plots) == 0 {
		return false, nil
	}

	tiles := draw.Tiles{Cols: 2, Rows: (len(plots) + 1) / 2, PadX: 24, PadY: 22, PadTop: 12, PadBottom: 14, PadLeft: 12, PadRight: 12}
	grid := slices.Collect(slices.Chunk(append(plots, nil)[:tiles.Cols*tiles.Rows], tiles.Cols))
	image := vgimg.NewWith(vgimg.UseWH(10*vg.Inch, vg.Length(tiles.Rows)*1.8*vg.Inch), vgimg.UseDPI(144))
	canvases := plot.Align(grid, tiles, draw.New(image))
	for i, p := range plots {
		p.Draw(canvases[i/tiles.Cols][i%tiles.Cols])
	}
	var png bytes.Buffer
	if _, err := (vgimg.PngCanvas{Canvas: image}).WriteTo(&png); err != nil {
		return false, err
	}
	return true, os.WriteFile(path, png.Bytes(), 0o644)
}

func bars(title string, rows []*row, m metric) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.Title.Padding = title, 8
	var names []string
	var figures plotter.XYLabels
	for _, row := range slices.Backward(rows) {
		value, place := row.Median[m], float64(len(names))
		bar, err := plotter.NewBarChart(plotter.Values{value}, 13)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, place, roleColors[row.Role], 0
		p.Add(bar)
		names = append(names, row.Candidate)
		figures.XYs = append(figures.XYs, plotter.XY{X: value, Y: place})
		figures.Labels = append(figures.Labels, m.format(value))
	}
	labels, err := plotter.NewLabels(figures)
	if err != nil {
		return nil, err
	}
	labels.Offset = vg.Point{X: 4, Y: 1.5}
	for i := range labels.TextStyle {
		labels.TextStyle[i].YAlign = text.YCenter
	}
	p.Add(labels)
	p.NominalY(names...)
	p.HideX()
	return p, nil
}
