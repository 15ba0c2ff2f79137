package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

const secondsPerObject = 10

var downsampling = object{"period": "1m", "functions": []string{"mean", "max", "count"}}

// measureAggregate replays a protobuf archive of gauges from a directory, through one-minute windows, into a file.
func measureAggregate(seconds int, scratch string) (sample, error) {
	source, sourceErr := provideGauges(seconds)
	directory, err := os.MkdirTemp(scratch, "aggregate")
	if err := errors.Join(sourceErr, err); err != nil {
		return sample{}, err
	}
	path, output := filepath.Join(directory, "config.yaml"), filepath.Join(directory, "windows.binpb")
	config := onePipeline("metrics",
		object{"filerehydration": object{
			"directory": source, "starting_time": minute(0), "ending_time": minute(seconds / 60),
			"max_empty_polls": 0, "storage": "file_storage",
		}},
		object{"aggregate": downsampling},
		object{"file": object{"path": output, "format": "proto"}})
	config["extensions"] = object{"file_storage": object{"directory": filepath.Join(directory, "state")}}
	if err := writeConfig(path, config); err != nil {
		return sample{}, err
	}
	command := pinned(nil, append(freshet.argv, "--config", path)...)
	command.Stderr = &bytes.Buffer{}
	s, err := timeUntilDone(command, nil)
	if err != nil {
		return s, err
	}
	windows, points, err := countedPoints(output)
	if err != nil || windows != groups*seconds/60 || points != groups*seconds {
		return s, errors.Join(err, fmt.Errorf("%d windows count %d points of %d\n%s", windows, points, groups*seconds, command.Stderr))
	}
	return s, nil
}

// provideGauges writes the archive, unless an earlier run has, and gives its directory.
func provideGauges(seconds int) (string, error) {
	directory := archive{name: fmt.Sprint("gauges-", seconds)}.directory()
	if _, err := os.Stat(directory); err == nil {
		return directory, nil
	}
	log.Printf("generating %s", directory)
	for first := 0; first < seconds; first += secondsPerObject {
		start := archiveStart.Add(time.Duration(first) * time.Second)
		folder := filepath.Join(directory+".part", start.Format("year=2006/month=01/day=02/hour=15/minute=04"))
		body, err := (&pmetric.ProtoMarshaler{}).MarshalMetrics(gauges(first))
		name := filepath.Join(folder, fmt.Sprintf("metrics_%09d.binpb", first))
		if err := errors.Join(err, os.MkdirAll(folder, 0o755), os.WriteFile(name, body, 0o644)); err != nil {
			return "", err
		}
	}
	return directory, os.Rename(directory+".part", directory)
}

// gauges is one object. Neighbouring points are never of the same group.
func gauges(first int) pmetric.Metrics {
	request := pmetric.NewMetrics()
	resource := request.ResourceMetrics().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "fleet")
	metric := resource.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
	metric.SetName("cpu")
	points := metric.SetEmptyGauge().DataPoints()
	for second := first; second < first+secondsPerObject; second++ {
		for group := range groups {
			point := points.AppendEmpty()
			point.SetTimestamp(pcommon.NewTimestampFromTime(archiveStart.Add(time.Duration(second) * time.Second)))
			point.SetDoubleValue(reading(group, second))
			point.Attributes().PutStr("host", hostName(group))
			point.Attributes().PutStr("state", "user")
		}
	}
	return request
}

// countedPoints adds up the counts in the file exporter's output.
func countedPoints(path string) (windows, points int, err error) {
	rest, err := os.ReadFile(path)
	for err == nil && len(rest) > 0 {
		end := 4 + int(binary.BigEndian.Uint32(rest))
		var request pmetric.Metrics
		if request, err = (&pmetric.ProtoUnmarshaler{}).UnmarshalMetrics(rest[4:end]); err != nil {
			break
		}
		rest = rest[end:]
		for _, resource := range request.ResourceMetrics().All() {
			for _, scope := range resource.ScopeMetrics().All() {
				for _, metric := range scope.Metrics().All() {
					if !strings.HasSuffix(metric.Name(), "count") {
						continue
					}
					for _, point := range metric.Gauge().DataPoints().All() {
						windows++
						points += int(point.IntValue())
					}
				}
			}
		}
	}
	return windows, points, err
}
