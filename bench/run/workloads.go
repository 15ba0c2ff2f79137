package main

import "time"

type workload struct {
	name    string
	archive archive
	// latency is added to every S3 request.
	latency time.Duration
	// peerReceivers share the range out, because one awss3 receiver downloads one object at a time.
	peerReceivers int
	defaultGC     bool
	realEngine    bool
	freshetOnly   bool
	// fromDisk leaves out MinIO, which would take its share of the cores.
	fromDisk  bool
	oneCore   bool
	noStorage bool
	charted   bool
}

var logs = archive{name: "logs", signal: "logs", objects: 124, records: 8192, perMinute: 2, days: 1}

var workloads = []workload{
	{name: "gzip JSON logs", archive: logs, peerReceivers: 2, charted: true},
	{name: "gzip JSON traces", peerReceivers: 2, charted: true,
		archive: archive{name: "traces", signal: "traces", objects: 60, records: 8192, perMinute: 2, days: 1}},
	{name: "gzip JSON metrics", peerReceivers: 2, charted: true,
		archive: archive{name: "metrics", signal: "metrics", objects: 240, records: 8192, perMinute: 2, days: 1}},
	{name: "protobuf logs", archive: logs.asProtobuf(), peerReceivers: 2, charted: true},
	{name: "20,000 small objects, 30 ms away", latency: 30 * time.Millisecond, peerReceivers: 100,
		archive: archive{name: "small", signal: "logs", objects: 20_000, records: 10, perMinute: 200, days: 1}},
	{name: "one 500 MB document", peerReceivers: 1,
		archive: archive{name: "large", signal: "logs", objects: 1, records: 680_000, perMinute: 1, days: 1}},
	{name: "logs, Go at its default GOGC", archive: logs, peerReceivers: 2, defaultGC: true},
	{name: "logs into the real engine", archive: logs, peerReceivers: 2, realEngine: true},
	{name: "logs, ten times over", archive: logs.repeated(10), freshetOnly: true},
	{name: "logs from a directory", archive: logs, freshetOnly: true, fromDisk: true},
	{name: "logs from a directory, on one core", archive: logs, freshetOnly: true, fromDisk: true, oneCore: true},
	{name: "logs without storage", archive: logs, freshetOnly: true, noStorage: true},
}
