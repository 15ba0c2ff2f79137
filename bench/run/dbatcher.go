package main

import (
	"fmt"
	"time"
)

var dbatcherRows = liveWorkload{
	name:   "dbatcher, one row a request, 64 connections",
	schema: []string{"CREATE TABLE default.visits (page String, visitor UInt64, at DateTime) ENGINE = Null"},
	config: func(address string, clickhouse object) object {
		return onePipeline("rows", object{"dbatcher": object{"endpoint": address}}, nil, object{"clickhouse": clickhouse})
	},
	generate: func(address string, duration time.Duration) (traffic, error) {
		const target = "/?table=default.visits&fields=page%2Cvisitor%2Cat&timeout_ms=1000&max_rows=10000"
		return postRepeatedly(address, 64, duration, func(connection int) []byte {
			body := fmt.Sprintf(`[["/products/%d",%d,"2024-03-01 13:00:00"]]`, connection, 1_000_000+connection)
			return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
				target, address, len(body), body)
		})
	},
	serveEmpty: serveEmptyHTTP,
	journaled:  "dbatcher",
}
