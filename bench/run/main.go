// Command run measures Freshet and the Go collector in turn on the same archives, and prints the results as
// Markdown. scripts/bench builds what it needs and starts it from the root of the repository.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
)

const workDirectory = "target/bench"

func main() {
	runs := flag.Int("runs", 3, "runs of each collector on each workload; the medians are reported")
	only := flag.String("only", "", "run only the workloads whose name matches this regular expression")
	alone := flag.Bool("alone", false, "leave the Go collector out")
	chart := flag.String("chart", "", "write an SVG chart to this file")
	flag.Parse()
	log.SetFlags(0)
	wanted, err := regexp.Compile(*only)
	if err != nil || *runs < 1 {
		log.Fatal("-only takes a regular expression, and -runs a number above 0")
	}
	chosen := slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !wanted.MatchString(w.name) })

	results, err := measureAll(chosen, *runs, *alone)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(table(results))
	if *chart != "" {
		if err := os.WriteFile(*chart, []byte(svgChart(results)), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func measureAll(chosen []workload, runs int, alone bool) ([]result, error) {
	servers, err := startServers()
	if err != nil {
		return nil, err
	}
	defer servers.stop()

	var results []result
	for _, w := range chosen {
		if err := w.archive.provide(servers.s3); err != nil {
			return nil, fmt.Errorf("making the archive for %s: %w", w.name, err)
		}
		contenders := []collector{freshet, peer}
		if alone || w.freshetOnly {
			contenders = contenders[:1]
		}
		// Taking turns spreads a noisy machine's slow spells over both collectors and the yardstick.
		samples := map[string][]sample{}
		for range runs {
			for _, c := range contenders {
				s, err := c.measure(w, servers)
				if err != nil {
					return nil, fmt.Errorf("%s on %s: %w", c.name, w.name, err)
				}
				log.Printf("%s, %s: %+v", w.name, c.name, s)
				samples[c.name] = append(samples[c.name], s)
			}
			if !w.archive.protobuf {
				s, err := w.archive.gunzip()
				if err != nil {
					return nil, err
				}
				samples["gzip"] = append(samples["gzip"], s)
			}
		}
		results = append(results, result{w, median(samples[freshet.name]), median(samples[peer.name]), median(samples["gzip"])})
	}
	return results, nil
}
