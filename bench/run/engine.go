package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const intoTheEngine = "logs into the real engine"

// engineCPU is the time that the engine's process has used so far.
func (s *servers) engineCPU() float64 {
	const ticksPerSecond, userField = 100, 13
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.processes[len(s.processes)-1].Process.Pid))
	total := 0.0
	for _, field := range strings.Fields(string(text))[userField : userField+2] {
		ticks, _ := strconv.ParseFloat(field, 64)
		total += ticks
	}
	return total / ticksPerSecond
}

// settle waits until no merge has run for two seconds. It gives the engine's CPU since before, and the table's size.
func (s *servers) settle(database string, before float64) (cpu, megabytes float64) {
	for quiet := 0; quiet < 4; quiet++ {
		time.Sleep(500 * time.Millisecond)
		if query(s, "SELECT count() FROM system.merges") != "0\n" {
			quiet = -1
		}
	}
	cpu = s.engineCPU() - before
	size := query(s, "SELECT sum(bytes_on_disk) / 1e6 FROM system.parts WHERE active AND database = '"+database+"'")
	megabytes, _ = strconv.ParseFloat(strings.TrimSpace(size), 64)
	return cpu, megabytes
}

// The files' structure is given, so that the engine parses them straight into typed columns.
const (
	anyValue   = "Tuple(stringValue Nullable(String), intValue Nullable(String), doubleValue Nullable(Float64), boolValue Nullable(Bool))"
	attributes = "attributes Array(Tuple(key String, value " + anyValue + "))"
	logRecords = "logRecords Array(Tuple(timeUnixNano Int64, severityNumber UInt8, severityText String, " +
		"body Tuple(stringValue String), " + attributes + ", traceId String, spanId String, flags UInt8))"
	resourceLogs = "resourceLogs Array(Tuple(resource Tuple(" + attributes + "), " +
		"scopeLogs Array(Tuple(scope Tuple(name String, version String), " + logRecords + "))))"
	asMap = "mapSort(mapFromArrays(%[1]s.key, arrayMap(v -> coalesce(v.stringValue, v.intValue, " +
		"toString(v.doubleValue), toString(v.boolValue), ''), %[1]s.value)))"
)

func ownInsert(database, files string) string {
	return `INSERT INTO ` + database + `.otel_logs (Timestamp, TraceId, SpanId, TraceFlags, SeverityText, SeverityNumber,
		ServiceName, Body, ResourceAttributes, ScopeName, ScopeVersion, LogAttributes)
	SELECT fromUnixTimestamp64Nano(log.timeUnixNano), log.traceId, log.spanId, log.flags, log.severityText, log.severityNumber,
		service, log.body.stringValue, resource, name, version, ` + fmt.Sprintf(asMap, "log.attributes") + `
	FROM (
		SELECT ` + fmt.Sprintf(asMap, "r.resource.attributes") + ` AS resource, resource['service.name'] AS service,
			s.scope.name AS name, s.scope.version AS version, s.logRecords AS logs
		FROM file('` + files + `', JSONEachRow, '` + resourceLogs + `') ARRAY JOIN resourceLogs AS r ARRAY JOIN r.scopeLogs AS s
	) ARRAY JOIN logs AS log`
}

// loadByItself has the engine read the archive's files from disk, into the table that Freshet makes.
func loadByItself(w workload, servers *servers) (sample, error) {
	const database = "by_itself"
	defer query(servers, "DROP DATABASE "+database+" SYNC")
	nothing := workload{archive: w.archive, where: "true"}
	nothing.archive.objects = 1
	if err := nothing.prefill(database, servers); err != nil {
		return sample{}, err
	}
	files, err := filepath.Abs(w.archive.directory() + "/**/*.json.gz")
	if err != nil {
		return sample{}, err
	}
	before, start := servers.engineCPU(), time.Now()
	answer := query(servers, ownInsert(database, files))
	s := sample{wall: time.Since(start).Seconds()}
	s.engineCPU, s.tableMB = servers.settle(database, before)
	if count := query(servers, "SELECT count() FROM "+database+".otel_logs"); count != fmt.Sprintln(w.archive.total()) {
		return sample{}, fmt.Errorf("the engine has loaded %s rows by itself: %s", count, answer)
	}
	return s, nil
}

func engineTable(results []result) markdownTable {
	table := markdownTable{name: "whole job", columns: []string{
		"Loaded by", "Wall s", "Collector's CPU s", "Engine's CPU s", "Both", "Table's MB",
	}}
	add := func(name string, s sample) {
		if s.wall > 0 {
			table.rows = append(table.rows, []string{
				name, shown("%.1f", s.wall), shown("%.1f", s.cpu), shown("%.1f", s.engineCPU),
				shown("%.1f", s.cpu+s.engineCPU), shown("%.1f", s.tableMB),
			})
		}
	}
	for _, r := range results {
		if r.workload.name == intoTheEngine {
			add(freshet.name, r.freshet)
			add(peer.name, r.peer)
			add("The engine's own `INSERT … SELECT`", r.engine)
		}
	}
	return table
}
