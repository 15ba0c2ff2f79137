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
	sqlite        bool
	freshetOnly   bool
	// fromDisk leaves out MinIO, which would take its share of the cores.
	fromDisk  bool
	oneCore   bool
	noStorage bool
	charted   bool
	// statements run on every log record, in a transform processor.
	statements []string
	// where is empty, or narrowCondition.
	where string
	// encoding is the format with which Go's extension for AWS's logs reads the archive.
	encoding string
	// prefilled tables hold all records, or with where all the others.
	prefilled bool
}

var logs = archive{name: "logs", signal: "logs", objects: 124, records: 8192, perMinute: 2, days: 1}

var largeDocument = archive{name: "large", signal: "logs", objects: 1, records: 680_000, perMinute: 1, days: 1}

// tenStatements redact, parse, enrich and trim. Each of them changes some of the records in logs.
var tenStatements = []string{
	`replace_pattern(log.body, "user \\d+", "user ***")`,
	`replace_pattern(log.attributes["client.address"], "\\.\\d+$$", ".0")`,
	`merge_maps(log.attributes, ParseJSON(log.body), "insert") where IsMatch(log.body, "^\\{")`,
	`set(log.body, log.attributes["msg"]) where log.attributes["msg"] != nil`,
	`set(log.severity_text, "ERROR") where log.attributes["http.response.status_code"] >= 500`,
	`set(log.attributes["slow"], true) where log.attributes["duration_ms"] > 100.0 and log.attributes["http.route"] != "/healthz"`,
	`set(log.attributes["environment"], resource.attributes["deployment.environment"])`,
	`set(log.attributes["operation"], Concat([log.attributes["http.request.method"], log.attributes["http.route"]], " "))`,
	`delete_key(log.attributes, "cache.hit")`,
	`truncate_all(log.attributes, 20)`,
}

var workloads = []workload{
	{name: "gzip JSON logs", archive: logs, peerReceivers: 2, charted: true},
	{name: "logs without storage", archive: logs, freshetOnly: true, noStorage: true},
	{name: "gzip JSON traces", peerReceivers: 2, charted: true,
		archive: archive{name: "traces", signal: "traces", objects: 60, records: 8192, perMinute: 2, days: 1}},
	{name: "gzip JSON metrics", peerReceivers: 2, charted: true,
		archive: archive{name: "metrics", signal: "metrics", objects: 240, records: 8192, perMinute: 2, days: 1}},
	{name: "protobuf logs", archive: logs.asProtobuf(), peerReceivers: 2, charted: true},
	{name: "gzip JSON lines", freshetOnly: true,
		archive: archive{name: "lines", signal: "logs", objects: 124, records: 8192, perMinute: 2, days: 1, line: jsonLine}},
	{name: "load balancer logs", peerReceivers: 2, encoding: "elbaccess",
		archive: archive{name: "balancer", signal: "logs", objects: 60, records: 8192, perMinute: 2, days: 1, line: loadBalancerLine}},
	{name: "logs through ten statements", archive: logs, peerReceivers: 2, statements: tenStatements},
	{name: "20,000 small objects, 30 ms away", latency: 30 * time.Millisecond, peerReceivers: 100,
		archive: archive{name: "small", signal: "logs", objects: 20_000, records: 10, perMinute: 200, days: 1}},
	{name: "one 500 MB document", archive: largeDocument, peerReceivers: 1},
	{name: "one 2.5 GB document", archive: largeDocument.joined(5), freshetOnly: true},
	{name: "logs into SQLite", archive: logs, freshetOnly: true, sqlite: true},
	{name: "logs, Go at its default GOGC", archive: logs, peerReceivers: 2, defaultGC: true},
	{name: intoTheEngine, archive: logs, peerReceivers: 2, realEngine: true},
	{name: "logs over a full table", archive: logs, freshetOnly: true, realEngine: true, prefilled: true},
	{name: "logs over a full table, ten times over", archive: logs.repeated(10), freshetOnly: true, realEngine: true, prefilled: true},
	{name: "an eleventh of the logs into the real engine", archive: logs, freshetOnly: true, realEngine: true, where: narrowCondition},
	{name: "an eleventh of the logs, beside the other ten", archive: logs, freshetOnly: true, realEngine: true, where: narrowCondition, prefilled: true},
	{name: "logs, ten times over", archive: logs.repeated(10), freshetOnly: true},
	{name: "logs from a directory", archive: logs, freshetOnly: true, fromDisk: true},
	{name: "logs from a directory, on one core", archive: logs, freshetOnly: true, fromDisk: true, oneCore: true},
}
