// Command run measures Freshet and the Go collector in turn on the same archives, then under live traffic,
// and prints the results as Markdown. scripts/bench builds what it needs and starts it from the root of the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

const workDirectory = "target/bench"

var (
	runs       = flag.Int("runs", 3, "runs of each collector on each workload; the medians are reported")
	only       = flag.String("only", "", "run only the workloads whose name matches this regular expression")
	alone      = flag.Bool("alone", false, "leave the Go collector out")
	duration   = flag.Duration("duration", 10*time.Second, "how long each run of live traffic lasts")
	chart      = flag.String("chart", "", "write an SVG chart to this file")
	page       = flag.String("write", "", "update the rows that were run in this Markdown file, such as docs/performance.md")
	sendTo     = flag.String("send-to", "", "only send one live workload to a server that already runs at this address")
	serveEmpty = flag.String("serve-empty", "", "only be one live workload's empty handler, at this address")
)

func main() {
	flag.StringVar(&freshet.argv[0], "freshet", freshet.argv[0], "the binary to measure")
	flag.Parse()
	log.SetFlags(0)
	wanted, err := regexp.Compile(*only)
	if err != nil || *runs < 1 || *duration <= 0 {
		log.Fatal("-only takes a regular expression, and -runs and -duration must be above 0")
	}
	replays := slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !wanted.MatchString(w.name) })
	live := slices.DeleteFunc(slices.Clone(liveWorkloads), func(w liveWorkload) bool { return !wanted.MatchString(w.name) })
	points := slices.DeleteFunc(slices.Clone(pointsWorkloads), func(w pointsWorkload) bool { return !wanted.MatchString(w.name) })
	idle := wanted.MatchString(idleAgent)

	switch {
	case len(replays)+len(live)+len(points) == 0 && !idle:
		err = errors.New("-only matches no workload")
	case *sendTo == "" && *serveEmpty == "":
		err = benchmark(replays, live, points, idle)
	case len(live) != 1:
		err = errors.New("-only must match exactly one live workload")
	case *sendTo != "":
		err = sendOnly(live[0])
	default:
		err = serveOnly(live[0])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func benchmark(replays []workload, live []liveWorkload, points []pointsWorkload, idle bool) error {
	servers, err := startServers()
	if err != nil {
		return err
	}
	defer servers.stop()

	results, err := measureAll(replays, *runs, *alone, servers)
	if err != nil {
		return err
	}
	if err := errors.Join(publish(replayTable(results)), publish(engineTable(results))); err != nil {
		return err
	}
	if *chart != "" {
		if err := os.WriteFile(*chart, []byte(svgChart(results)), 0o644); err != nil {
			return err
		}
	}
	var liveResults []liveResult
	for _, w := range live {
		r, err := w.measureAll(*runs, *duration, *alone, servers)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		liveResults = append(liveResults, r)
	}
	if err := errors.Join(publish(liveTable(liveResults)), publish(comparedTable(liveResults))); err != nil {
		return err
	}
	windows, err := pointsTable(points, *runs, servers.scratch)
	if err := errors.Join(err, publish(windows)); err != nil || !idle {
		return err
	}
	table, err := idleTable(*runs, servers)
	if err != nil {
		return err
	}
	return publish(table)
}

func publish(table markdownTable) error {
	if len(table.rows) == 0 {
		return nil
	}
	fmt.Println(table)
	if *page == "" {
		return nil
	}
	return table.writeInto(*page)
}

func sendOnly(w liveWorkload) error {
	sent, err := w.generatePinned(*sendTo, *duration)
	if err == nil {
		fmt.Printf("%d requests with %d records in %.3f seconds\n", sent.requests, sent.records, sent.seconds)
	}
	return err
}

// serveOnly ends cleanly on SIGTERM, as a collector does.
func serveOnly(w liveWorkload) error {
	if w.serveEmpty == nil {
		return fmt.Errorf("%s has no empty handler", w.name)
	}
	stopped, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	listener, err := net.Listen("tcp", *serveEmpty)
	if err != nil {
		return err
	}
	context.AfterFunc(stopped, func() { listener.Close() })
	if err := w.serveEmpty(listener); stopped.Err() == nil {
		return err
	}
	return nil
}

func measureAll(chosen []workload, runs int, alone bool, servers *servers) ([]result, error) {
	var results []result
	for _, w := range chosen {
		if err := w.archive.provide(servers.s3); err != nil {
			return nil, fmt.Errorf("making the archive for %s: %w", w.name, err)
		}
		contenders := []collector{freshet, peer}
		if w.encoding != "" {
			contenders[1] = withEncodings
		}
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
			if w.name == intoTheEngine && !alone {
				s, err := loadByItself(w, servers)
				if err != nil {
					return nil, err
				}
				samples["engine"] = append(samples["engine"], s)
			}
			if !w.archive.protobuf {
				s, err := w.archive.gunzip()
				if err != nil {
					return nil, err
				}
				samples["gzip"] = append(samples["gzip"], s)
			}
		}
		results = append(results, result{w, median(samples[freshet.name]), median(samples[peer.name]), median(samples["gzip"]), median(samples["engine"])})
	}
	return results, nil
}
