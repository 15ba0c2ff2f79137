package main

import (
	"fmt"
	"log"
)

// groups is how many series the windows keep apart. Each has one point a second.
const groups = 1000

// pointsWorkload sends a fixed number of points through a collector that has one core.
type pointsWorkload struct {
	name    string
	seconds int
	// measure fails unless the output accounts for every point.
	measure func(seconds int, scratch string) (sample, error)
}

var pointsWorkloads = []pointsWorkload{
	{"aggregate processor", 4800, measureAggregate},
	{"streamAggregateUDF", 1800, streamAggregate.measure},
	{"adjustLevelUDF", 1800, adjustLevel.measure},
}

func hostName(group int) string { return fmt.Sprintf("host-%04d", group) }

func reading(group, second int) float64 { return float64((group*31+second*17)%1000) / 10 }

func pointsTable(chosen []pointsWorkload, runs int, scratch string) (markdownTable, error) {
	table := markdownTable{name: "windows", columns: []string{
		"1,000 groups through", "Points", "Points a second", "Points per CPU second", "Peak MiB",
	}}
	for _, w := range chosen {
		var samples []sample
		for range runs {
			s, err := w.measure(w.seconds, scratch)
			if err != nil {
				return table, fmt.Errorf("%s: %w", w.name, err)
			}
			log.Printf("%s: %+v", w.name, s)
			samples = append(samples, s)
		}
		points, middle := float64(w.seconds*groups), median(samples)
		table.rows = append(table.rows, []string{
			w.name, shown("%.0f", points), shown("%.0f", points/middle.wall), shown("%.0f", points/middle.cpu),
			shown("%.0f", middle.peakMiB),
		})
	}
	return table, nil
}
