package main

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// sink stands in front of the engine. It answers inserts itself, unless the engine is to store them, and keeps
// their bodies so that the rows can be counted once the clock has stopped.
type sink struct {
	engine http.Handler
	stores bool
	// complete is closed once the Go collector, which never ends by itself, has sent the rows expected.
	complete chan struct{}
	expected int

	lock       sync.Mutex
	nativeRows int
	rowBinary  [][]byte
	inserts    int
	err        error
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
	native := strings.HasSuffix(query, "FORMAT Native")
	if native && err == nil {
		rows, err = countNative(body)
	}

	s.lock.Lock()
	defer s.lock.Unlock()
	s.inserts++
	if err != nil {
		s.err = err
	}
	if !native {
		s.rowBinary = append(s.rowBinary, body)
	}
	if s.nativeRows < s.expected && s.nativeRows+rows >= s.expected {
		close(s.complete)
	}
	s.nativeRows += rows
}

// awaitNative gives the Go collector a minute to send that many rows.
func (s *sink) awaitNative(rows int) {
	s.lock.Lock()
	arrived := s.nativeRows >= rows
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
	total := s.nativeRows
	for _, body := range s.rowBinary {
		rows, err := countRowBinary(body)
		if err != nil {
			return 0, err
		}
		total += rows
	}
	return total, s.err
}
