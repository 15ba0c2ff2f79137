package main

import "net/http/httptest"

// destination is where a collector under live traffic exports to.
type destination interface {
	// exporter gives the settings that point an exporter at it.
	exporter() object
	// tunePeer adds the Go collector's own settings to a config.
	tunePeer(config object) object
	// await gives the Go collector a minute to send that many records.
	await(records int)
	received() (records, requests int, err error)
	stop()
}

func (w liveWorkload) startDestination(servers *servers) (destination, error) {
	if w.toOTLP {
		return startOTLPSink()
	}
	rows := &sink{engine: forwardTo(servers.engine)}
	return servedSink{rows, httptest.NewServer(rows)}, nil
}

// largestLiveRequest is the most records that the Go collector hands to its exporter at once.
const largestLiveRequest = 10_000

type servedSink struct {
	*sink
	server *httptest.Server
}

func (s servedSink) exporter() object { return object{"endpoint": s.server.URL} }

func (s servedSink) tunePeer(config object) object { return tunedForPeer(config, largestLiveRequest) }

func (s servedSink) await(records int) { s.awaitNative(records) }

func (s servedSink) received() (records, requests int, err error) {
	records, err = s.rows()
	return records, s.inserts, err
}

func (s servedSink) stop() { s.server.Close() }
