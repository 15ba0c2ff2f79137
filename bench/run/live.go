package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The collector has one core to itself. The load generator shares the other with the sink.
const collectorCore, generatorCore = "0", "1"

// liveWorkload is traffic that clients send to a running collector, which writes it to the sink.
type liveWorkload struct {
	name string
	// schema is run on the engine first.
	schema []string
	// config makes the collector listen on address, and export with the settings in exporter.
	config func(address string, exporter object) object
	// toOTLP says that the sink speaks OTLP over gRPC, and not ClickHouse's HTTP.
	toOTLP bool
	// generate sends traffic to address for about that long, and counts what was accepted.
	generate func(address string, duration time.Duration) (traffic, error)
	// serveEmpty, if there is one, accepts the same traffic and does nothing with it.
	serveEmpty func(net.Listener) error
	// compared says that the Go collector runs the same config, and is measured too.
	compared bool
	// journaled names its receiver if that keeps a journal. Freshet is then also measured without one.
	journaled string
}

var liveWorkloads = []liveWorkload{dbatcherRows, packedForward, otlpToOTLP, otlpToOTLPGzip, otlpToClickHouse}

type traffic struct {
	requests, records int
	seconds           float64
}

type liveSample struct {
	traffic
	cpu, peakMiB, rowsPerInsert float64
}

func (s liveSample) requestRate() float64 { return float64(s.requests) / s.seconds }

func (s liveSample) recordRate() float64 { return float64(s.records) / s.seconds }

func (s liveSample) recordsPerCPUSecond() float64 { return float64(s.records) / s.cpu }

type liveResult struct {
	workload                         liveWorkload
	freshet, memoryOnly, peer, empty []liveSample
}

func (w liveWorkload) measureAll(runs int, duration time.Duration, alone bool, servers *servers) (liveResult, error) {
	r := liveResult{workload: w}
	for _, statement := range w.schema {
		if problem := query(servers, statement); problem != "" {
			return r, errors.New(problem)
		}
	}
	for range runs {
		s, err := w.measure(freshet, duration, servers)
		if err != nil {
			return r, err
		}
		log.Printf("%s, %s: %+v", w.name, freshet.name, s)
		r.freshet = append(r.freshet, s)
		if w.journaled != "" {
			if s, err = w.withoutJournal().measure(freshet, duration, servers); err != nil {
				return r, fmt.Errorf("memory only: %w", err)
			}
			log.Printf("%s, memory only: %+v", w.name, s)
			r.memoryOnly = append(r.memoryOnly, s)
		}
		if w.compared && !alone {
			if s, err = w.measure(peer, duration, servers); err != nil {
				return r, fmt.Errorf("%s: %w", peer.name, err)
			}
			log.Printf("%s, %s: %+v", w.name, peer.name, s)
			r.peer = append(r.peer, s)
		}
		if w.serveEmpty != nil {
			if s, err = w.measureEmpty(duration); err != nil {
				return r, err
			}
			log.Printf("%s, empty handler: %+v", w.name, s)
			r.empty = append(r.empty, s)
		}
	}
	return r, nil
}

func (w liveWorkload) withoutJournal() liveWorkload {
	usual := w.config
	w.config = func(address string, exporter object) object {
		config := usual(address, exporter)
		config["receivers"].(object)[w.journaled].(object)["journal"] = object{"enabled": false}
		return config
	}
	return w
}

// measure runs the collector once, and fails unless as many rows arrive as it accepted.
func (w liveWorkload) measure(c collector, duration time.Duration, servers *servers) (liveSample, error) {
	to, err := w.startDestination(servers)
	if err != nil {
		return liveSample{}, err
	}
	defer to.stop()
	address, err := freeAddress()
	if err != nil {
		return liveSample{}, err
	}
	path := filepath.Join(servers.scratch, "live.yaml")
	config, drain := w.config(address, to.exporter()), drainsItself
	if c.name == peer.name {
		// It answers before it has exported, so it is stopped only once the rows are there.
		config, drain = to.tunePeer(config), to.await
	}
	if err := writeConfig(path, config); err != nil {
		return liveSample{}, err
	}
	stateHome, err := filepath.Abs(filepath.Join(servers.scratch, "state"))
	if err != nil {
		return liveSample{}, err
	}
	defer os.RemoveAll(stateHome)
	env := slices.Concat(c.env, []string{"XDG_STATE_HOME=" + stateHome})
	s, err := w.underLoad(address, duration, pinned(env, c.argv[0], "--config", path), drain)
	if err != nil {
		return s, err
	}
	count, inserts, err := to.received()
	if err != nil || count != s.records {
		return s, errors.Join(err, fmt.Errorf("%d records arrived of %d", count, s.records))
	}
	s.rowsPerInsert = float64(count) / float64(inserts)
	return s, nil
}

func (w liveWorkload) measureEmpty(duration time.Duration) (liveSample, error) {
	address, err := freeAddress()
	if err != nil {
		return liveSample{}, err
	}
	server := pinned(nil, os.Args[0], "-serve-empty", address, "-only", "^"+regexp.QuoteMeta(w.name)+"$")
	return w.underLoad(address, duration, server, drainsItself)
}

func pinned(env []string, argv ...string) *exec.Cmd {
	server := exec.Command("taskset", slices.Concat([]string{"-c", collectorCore}, argv)...)
	server.Env = slices.Concat(os.Environ(), env)
	return server
}

func drainsItself(int) {}

// underLoad starts a server, sends it traffic, and stops it. Its CPU time includes draining.
func (w liveWorkload) underLoad(address string, duration time.Duration, server *exec.Cmd, drain func(records int)) (s liveSample, err error) {
	var output strings.Builder
	server.Stdout, server.Stderr = &output, &output
	if err := server.Start(); err != nil {
		return s, err
	}
	var loadErr, peakErr error
	s.traffic, loadErr = w.generatePinned(address, duration)
	drain(s.records)
	s.peakMiB, peakErr = peakMiB(server.Process.Pid)
	if err := errors.Join(loadErr, peakErr, server.Process.Signal(syscall.SIGTERM), server.Wait()); err != nil {
		return s, fmt.Errorf("%w\n%s", err, &output)
	}
	s.cpu = cpuSeconds(server.ProcessState)
	return s, nil
}

// generatePinned keeps every thread of this process off the server's core meanwhile.
func (w liveWorkload) generatePinned(address string, duration time.Duration) (traffic, error) {
	release, err := pinTo(generatorCore)
	if err != nil {
		return traffic{}, err
	}
	sent, err := w.generate(address, duration)
	return sent, errors.Join(err, release())
}
