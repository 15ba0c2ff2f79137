package main

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// sink stands in front of the engine. It answers inserts itself, unless the engine is to store them, and counts
// their rows.
type sink struct {
	engine http.Handler
	stores bool
	// complete is closed once the Go collector, which never ends by itself, has sent the rows expected.
	complete chan struct{}
	expected int

	lock     sync.Mutex
	received int
	inserts  int
	err      error
}

func (s *sink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query().Get("query")
	if !strings.HasPrefix(query, "INSERT") {
		s.engine.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if s.stores {
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.engine.ServeHTTP(w, r)
	}
	rows := 0
	if err == nil {
		rows, err = countNative(body)
	}

	s.lock.Lock()
	defer s.lock.Unlock()
	s.inserts++
	if err != nil {
		s.err = err
	}
	if s.received < s.expected && s.received+rows >= s.expected {
		close(s.complete)
	}
	s.received += rows
}

// awaitNative gives the Go collector a minute to send that many rows.
func (s *sink) awaitNative(rows int) {
	s.lock.Lock()
	arrived := s.received >= rows
	s.expected, s.complete = rows, make(chan struct{})
	s.lock.Unlock()
	if !arrived {
		select {
		case <-s.complete:
		case <-time.After(time.Minute):
		}
	}
}

func (s *sink) rows() (int, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.received, s.err
}
