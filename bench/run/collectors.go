package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type object = map[string]any

// place says where one run reads, writes and keeps its state.
type place struct{ s3, clickhouse, database, state string }

type collector struct {
	name   string
	argv   []string
	env    []string
	config func(workload, place) object
}

// Freshet runs on its defaults, with a checkpoint. It stays up after its summary, so that its memory can be read.
var freshet = collector{
	name: "Freshet",
	argv: []string{"target/release/freshet", "--keep-running"},
	config: func(w workload, at place) object {
		id, receiver := "filerehydration", object{"directory": w.archive.directory()}
		if !w.fromDisk {
			id, receiver = "awss3rehydration", object{
				"region": "us-east-1", "s3_bucket": w.archive.bucket(), "endpoint": at.s3, "s3_force_path_style": true,
			}
		}
		maps.Copy(receiver, object{"starting_time": minute(0), "ending_time": minute(w.archive.minutes() - 1), "max_empty_polls": 0})
		if w.where != "" {
			receiver["where"] = w.where
		}
		if w.archive.line != nil {
			receiver["format"] = "auto"
		}
		if !w.noStorage {
			receiver["storage"] = "file_storage"
		}
		config := replayPipeline(w, object{id: receiver}, object{"endpoint": at.clickhouse, "database": at.database})
		if w.sqlite {
			config = onePipeline(w.archive.signal, object{id: receiver}, nil, object{"sqlite": object{"path": at.state + ".db"}})
		}
		config["extensions"] = object{"file_storage": object{"directory": at.state}}
		return config
	},
}

// The Go collector gets parallel receivers, large batches, a queue that blocks instead of dropping or growing,
// synchronous inserts, no metrics of its own, and a garbage collector that runs a quarter as often.
var peer = collector{
	name: "Go collector",
	argv: []string{workDirectory + "/peer"},
	env:  []string{"GOGC=400"},
	config: func(w workload, at place) object {
		receivers := object{}
		for index := range w.peerReceivers {
			receivers[fmt.Sprint("aws_s3/", index)] = object{
				"starttime": minute(w.archive.minutes() * index / w.peerReceivers),
				"endtime":   minute(w.archive.minutes() * (index + 1) / w.peerReceivers),
				"s3downloader": object{
					"region": "us-east-1", "s3_bucket": w.archive.bucket(), "s3_partition_timezone": "UTC",
					"endpoint": at.s3, "s3_force_path_style": true,
				},
			}
		}
		clickhouse := object{"endpoint": at.clickhouse, "database": at.database}
		return tunedForPeer(replayPipeline(w, receivers, clickhouse), w.archive.records)
	},
}

// withEncodings is the Go collector that has the extension for AWS's logs.
var withEncodings = collector{
	name: peer.name,
	argv: []string{workDirectory + "/encodings"},
	env:  peer.env,
	config: func(w workload, at place) object {
		const extension = "awslogs_encoding"
		config := peer.config(w, at)
		receivers := object{}
		for id, receiver := range config["receivers"].(object) {
			receiver.(object)["encodings"] = []object{{"extension": extension, "suffix": ".log"}}
			receivers[strings.Replace(id, "aws_s3", "awss3", 1)] = receiver
		}
		config = withoutTelemetry(onePipeline(w.archive.signal, receivers, nil, config["exporters"].(object)))
		config["extensions"] = object{extension: object{"format": w.encoding}}
		config["service"].(object)["extensions"] = []string{extension}
		return config
	},
}

// tunedForPeer adds the Go collector's own settings. Its queue must hold the largest request.
func tunedForPeer(config object, largestRequest int) object {
	maps.Copy(config["exporters"].(object)["clickhouse"].(object), object{
		"async_insert": false, "timeout": "60s",
		"sending_queue": object{
			"sizer": "items", "queue_size": max(40_000, largestRequest), "num_consumers": 2, "block_on_overflow": true,
			"batch": object{"min_size": 8000, "max_size": 65_000, "flush_timeout": "200ms"},
		},
	})
	return withoutTelemetry(config)
}

func withoutTelemetry(config object) object {
	config["service"].(object)["telemetry"] = object{"metrics": object{"level": "none"}, "logs": object{"level": "warn"}}
	return config
}

func minute(number int) string {
	return archiveStart.Add(time.Duration(number) * time.Minute).Format(time.RFC3339)
}

func replayPipeline(w workload, receivers, clickhouse object) object {
	var processors object
	if w.statements != nil {
		// A statement that fails loses its rows, and so fails the run.
		processors = object{"transform": object{"error_mode": "propagate", "log_statements": w.statements}}
	}
	return onePipeline(w.archive.signal, receivers, processors, object{"clickhouse": clickhouse})
}

// onePipeline is a config that uses all these components, each kind in the order of their ids.
func onePipeline(signal string, receivers, processors, exporters object) object {
	wiring := object{}
	config := object{"service": object{"pipelines": object{signal: wiring}}}
	for kind, components := range map[string]object{"receivers": receivers, "processors": processors, "exporters": exporters} {
		if len(components) > 0 {
			config[kind], wiring[kind] = components, slices.Sorted(maps.Keys(components))
		}
	}
	return config
}
