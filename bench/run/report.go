package main

import (
	"fmt"
	"slices"
	"strings"
)

// A sample that was not taken is zero.
type result struct {
	workload                    workload
	freshet, peer, gzip, engine sample
}

// medianOf is zero when there are no samples.
func medianOf[S any](samples []S, field func(S) float64) float64 {
	if len(samples) == 0 {
		return 0
	}
	var values []float64
	for _, s := range samples {
		values = append(values, field(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func median(samples []sample) sample {
	return sample{
		wall:          medianOf(samples, func(s sample) float64 { return s.wall }),
		cpu:           medianOf(samples, func(s sample) float64 { return s.cpu }),
		peakMiB:       medianOf(samples, func(s sample) float64 { return s.peakMiB }),
		rowsPerInsert: medianOf(samples, func(s sample) float64 { return s.rowsPerInsert }),
		engineCPU:     medianOf(samples, func(s sample) float64 { return s.engineCPU }),
		tableMB:       medianOf(samples, func(s sample) float64 { return s.tableMB }),
	}
}

func shown(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}

func both(format string, ours, theirs float64) string {
	return shown(format, ours) + " / " + shown(format, theirs)
}

func replayTable(results []result) markdownTable {
	table := markdownTable{name: "replays", columns: []string{
		"Workload", "Records", "Wall s, Freshet / Go", "CPU s, Freshet / Go", "CPU ratio", "`gzip -dc` CPU s",
		"Peak MiB, Freshet / Go", "Freshet's rows per insert",
	}}
	for _, r := range results {
		table.rows = append(table.rows, []string{
			r.workload.name, fmt.Sprint(r.workload.selected()),
			both("%.2f", r.freshet.wall, r.peer.wall), both("%.2f", r.freshet.cpu, r.peer.cpu),
			shown("%.1f", r.peer.cpu/r.freshet.cpu), shown("%.2f", r.gzip.cpu),
			both("%.0f", r.freshet.peakMiB, r.peer.peakMiB), shown("%.0f", r.freshet.rowsPerInsert),
		})
	}
	return table
}

func liveTable(results []liveResult) markdownTable {
	table := markdownTable{name: "live", columns: []string{
		"Traffic", "Requests a second, Freshet / memory only / empty handler",
		"Requests per CPU second, Freshet / memory only / empty handler", "Peak MiB", "Rows per insert",
	}}
	for _, r := range results {
		if r.workload.compared {
			continue
		}
		ours := func(field func(liveSample) float64) string { return shown("%.0f", medianOf(r.freshet, field)) }
		compared := func(field func(liveSample) float64) string {
			return ours(field) + " / " + both("%.0f", medianOf(r.memoryOnly, field), medianOf(r.empty, field))
		}
		table.rows = append(table.rows, []string{
			r.workload.name,
			compared(liveSample.requestRate),
			compared(func(s liveSample) float64 { return float64(s.requests) / s.cpu }),
			ours(func(s liveSample) float64 { return s.peakMiB }),
			ours(func(s liveSample) float64 { return s.rowsPerInsert }),
		})
	}
	return table
}

func comparedTable(results []liveResult) markdownTable {
	table := markdownTable{name: "live against Go", columns: []string{
		"Traffic", "Records a second, Freshet / Go", "Records per CPU second, Freshet / Go", "CPU ratio",
		"Memory only: records a second / per CPU second",
		"Peak MiB, Freshet / Go", "Rows per insert, Freshet / Go",
	}}
	for _, r := range results {
		if !r.workload.compared {
			continue
		}
		pair := func(field func(liveSample) float64) string {
			return both("%.0f", medianOf(r.freshet, field), medianOf(r.peer, field))
		}
		ratio := 0.0
		if len(r.peer) > 0 {
			ratio = medianOf(r.freshet, liveSample.recordsPerCPUSecond) / medianOf(r.peer, liveSample.recordsPerCPUSecond)
		}
		table.rows = append(table.rows, []string{
			r.workload.name, pair(liveSample.recordRate), pair(liveSample.recordsPerCPUSecond), shown("%.1f", ratio),
			both("%.0f", medianOf(r.memoryOnly, liveSample.recordRate), medianOf(r.memoryOnly, liveSample.recordsPerCPUSecond)),
			pair(func(s liveSample) float64 { return s.peakMiB }),
			pair(func(s liveSample) float64 { return s.rowsPerInsert }),
		})
	}
	return table
}

// svgChart draws records per CPU second, as a pair of bars for each charted workload.
func svgChart(results []result) string {
	const left, longest, top, pitch = 140, 400, 44, 56
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return !r.workload.charted || r.peer.cpu == 0 })
	rate := func(r result, s sample) float64 { return float64(r.workload.archive.total()) / s.cpu / 1000 }
	fastest := 0.0
	for _, r := range results {
		fastest = max(fastest, rate(r, r.freshet), rate(r, r.peer))
	}
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="660" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-weight="bold">Thousands of records per CPU second, from S3 to ClickHouse's wire</text>
`, top+pitch*len(results))
	for index, r := range results {
		y := top + pitch*index
		fmt.Fprintf(&out, `<text x="12" y="%d">%s</text>`+"\n", y+25, r.workload.name)
		bar := func(y int, name, colour string, s sample) {
			width := longest * rate(r, s) / fastest
			fmt.Fprintf(&out, `<rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/><text x="%.0f" y="%d">%.0f %s</text>`+"\n",
				left, y, width, colour, left+width+6, y+14, rate(r, s), name)
		}
		bar(y, freshet.name, "#1f6fb2", r.freshet)
		bar(y+21, peer.name, "#9aa4ad", r.peer)
	}
	return out.String() + "</svg>\n"
}
