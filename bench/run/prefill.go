package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// narrowSeqs matches the numbers of an eleventh of the records, spread evenly through every object.
const narrowSeqs = `0[0-8]$`

var narrowCondition = fmt.Sprintf(`IsMatch(String(log.attributes["seq"]), "%s$")`, narrowSeqs)

// selected is how many records the workload replays.
func (w workload) selected() int {
	if w.where == "" {
		return w.archive.total()
	}
	count, pattern := 0, regexp.MustCompile(narrowSeqs)
	for seq := range w.archive.total() {
		if pattern.MatchString(strconv.Itoa(seq)) {
			count++
		}
	}
	return count
}

// prefill stores what the table is to hold before the clock starts, and leaves no progress behind.
func (w workload) prefill(database string, servers *servers) error {
	directory, err := os.MkdirTemp(servers.scratch, "prefill")
	if err != nil {
		return err
	}
	earlier := workload{archive: w.archive, noStorage: true}
	if w.where != "" {
		earlier.where = "not " + w.where
	}
	command, err := freshet.command(earlier, place{servers.minio.String(), servers.engine.String(), database, directory}, directory)
	if err != nil {
		return err
	}
	if _, err := timeUntilDone(command, nil); err != nil {
		return err
	}
	// Merges that are left over would run at the measured replay's expense.
	query(servers, "OPTIMIZE TABLE "+database+".otel_logs FINAL")
	return nil
}
