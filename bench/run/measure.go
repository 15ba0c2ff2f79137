package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const patience = 10 * time.Minute

type sample struct {
	// wall runs from the start of the process until the last row is confirmed.
	wall, cpu, peakMiB, rowsPerInsert float64
	// What the real engine has spent until its merges were over, and what the table then takes.
	engineCPU, tableMB float64
}

func cpuSeconds(state *os.ProcessState) float64 {
	return (state.UserTime() + state.SystemTime()).Seconds()
}

// measure runs the collector once, and fails unless as many rows arrive as the archive has records.
func (c collector) measure(w workload, servers *servers) (sample, error) {
	directory, err := os.MkdirTemp(servers.scratch, "run")
	if err != nil {
		return sample{}, err
	}
	defer os.RemoveAll(directory)
	rows := &sink{engine: forwardTo(servers.engine), stores: w.realEngine, expected: w.archive.total(), complete: make(chan struct{})}
	clickhouse := httptest.NewServer(rows)
	defer clickhouse.Close()
	at := place{servers.minio.String(), clickhouse.URL, "discarded", filepath.Join(directory, "state")}
	if w.latency > 0 {
		distant := httptest.NewServer(delayed(w.latency, forwardTo(servers.minio)))
		defer distant.Close()
		at.s3 = distant.URL
	}
	expected := w.selected()
	switch {
	case w.prefilled && w.where == "":
		// The replay adds nothing, so one table serves for all runs.
		at.database = fmt.Sprint("full", w.archive.total())
	case w.realEngine:
		at.database = filepath.Base(directory)
		defer query(servers, "DROP DATABASE "+at.database+" SYNC")
	}
	if w.prefilled {
		expected = w.archive.total()
		if query(servers, "EXISTS DATABASE "+at.database) != "1\n" {
			if err := w.prefill(at.database, servers); err != nil {
				return sample{}, err
			}
		}
	}

	command, err := c.command(w, at, directory)
	if err != nil {
		return sample{}, err
	}
	complete := rows.complete
	if c.name == freshet.name {
		complete = nil
	}
	engineBefore := servers.engineCPU()
	s, err := timeUntilDone(command, complete)
	if err != nil {
		return sample{}, err
	}
	count, err := rows.rows()
	if w.sqlite {
		count, err = countInSQLite(at.state + ".db")
	}
	if w.realEngine && err == nil {
		s.engineCPU, s.tableMB = servers.settle(at.database, engineBefore)
		// Repeated records count for nothing, so that a duplicate fails the run as a loss does.
		const statement = "SELECT if(count() = uniqExact(LogAttributes['seq'], Timestamp), count(), 0) FROM "
		_, err = fmt.Sscan(query(servers, statement+at.database+".otel_logs"), &count)
	}
	if err != nil || count != expected {
		return sample{}, errors.Join(err, fmt.Errorf("%d records arrived of %d\n%s", count, expected, command.Stderr))
	}
	if rows.inserts > 0 {
		s.rowsPerInsert = float64(w.selected()) / float64(rows.inserts)
	}
	return s, nil
}

func (c collector) command(w workload, at place, directory string) (*exec.Cmd, error) {
	path := filepath.Join(directory, "config.yaml")
	argv := slices.Concat(c.argv, []string{"--config", path})
	if w.oneCore {
		argv = slices.Concat([]string{"taskset", "-c", "0"}, argv)
	}
	command := exec.Command(argv[0], argv[1:]...)
	command.Env = slices.Concat(c.env, closedEnvironment(directory, at.s3))
	if w.defaultGC {
		command.Env = append(command.Env, "GOGC=100")
	}
	command.Stderr = &bytes.Buffer{}
	return command, writeConfig(path, c.config(w, at))
}

// closedEnvironment keeps a collector away from AWS and from the user's own credentials.
func closedEnvironment(home, s3 string) []string {
	return []string{
		"HOME=" + home, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_ENDPOINT_URL=" + s3, "AWS_EC2_METADATA_DISABLED=true",
	}
}

func writeConfig(path string, config object) error {
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// timeUntilDone waits for a summary on standard output, or for complete.
func timeUntilDone(command *exec.Cmd, complete <-chan struct{}) (sample, error) {
	stdout, err := command.StdoutPipe()
	if err != nil {
		return sample{}, err
	}
	start := time.Now()
	if err := command.Start(); err != nil {
		return sample{}, err
	}
	spoke := make(chan struct{})
	go func() {
		_, _ = stdout.Read(make([]byte, 1))
		close(spoke)
	}()
	select {
	case <-spoke:
	case <-complete:
	case <-time.After(patience):
	}
	wall := time.Since(start).Seconds()
	peak, peakErr := peakMiB(command.Process.Pid)
	if err := errors.Join(peakErr, command.Process.Signal(syscall.SIGTERM), command.Wait()); err != nil {
		return sample{}, fmt.Errorf("%w\n%s", err, command.Stderr)
	}
	return sample{wall: wall, cpu: cpuSeconds(command.ProcessState), peakMiB: peak}, nil
}

// peakMiB asks the living process, because the figure that wait gives includes this program's own memory.
func peakMiB(pid int) (float64, error) { return memoryMiB(pid, "VmHWM") }

func memoryMiB(pid int, name string) (float64, error) {
	word, err := processStatus(pid, name)
	kibibytes, scanErr := strconv.ParseFloat(word, 64)
	return kibibytes / 1024, errors.Join(err, scanErr)
}

// query returns the engine's answer, or the error as text.
func query(servers *servers, statement string) string {
	answer, err := http.Post(servers.engine.String(), "text/plain", strings.NewReader(statement))
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return string(text)
}

func countInSQLite(path string) (int, error) {
	const program = "import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute('SELECT count(*) FROM otel_logs').fetchone()[0])"
	text, err := exec.Command("python3", "-c", program, path).Output()
	count, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
	return count, errors.Join(err, parseErr)
}
