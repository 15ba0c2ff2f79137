package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// postRepeatedly sends each connection's request, of one record, again as soon as it has been answered. It works on
// bare sockets, because net/http's client needs several cores to keep one server core busy.
func postRepeatedly(address string, connections int, duration time.Duration, request func(connection int) []byte) (traffic, error) {
	sockets, err := dialMany(address, connections)
	if err != nil {
		return traffic{}, err
	}
	defer closeAll(sockets)
	var group errgroup.Group
	var over atomic.Bool
	var accepted atomic.Int64
	start := time.Now()
	time.AfterFunc(duration, func() { over.Store(true) })
	for index, socket := range sockets {
		group.Go(func() error {
			message, answers := request(index), bufio.NewReader(socket)
			err := socket.SetDeadline(start.Add(duration + patience))
			for err == nil && !over.Load() {
				if _, err = socket.Write(message); err == nil {
					err = readMessage(answers, "HTTP/1.1 200 ")
					accepted.Add(1)
				}
			}
			return err
		})
	}
	err = group.Wait()
	return traffic{int(accepted.Load()), int(accepted.Load()), time.Since(start).Seconds()}, err
}

// serveEmptyHTTP does the least that an HTTP server can, so its rate is the ceiling of the kernel and the generator.
func serveEmptyHTTP(listener net.Listener) error {
	answer := []byte("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer socket.Close()
			for requests := bufio.NewReader(socket); readMessage(requests, "POST ") == nil; {
				// A failed write shows in the next read.
				_, _ = socket.Write(answer)
			}
		}()
	}
}

// readMessage steps over a request or an answer, whose first line must start with lead.
func readMessage(in *bufio.Reader, lead string) error {
	const lengthHeader = "content-length:"
	line, err := in.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, []byte(lead)) {
		return fmt.Errorf("expected %q, got %q", lead, line)
	}
	length := 0
	for err == nil && len(line) > len("\r\n") {
		line, err = in.ReadSlice('\n')
		if len(line) > len(lengthHeader) && bytes.EqualFold(line[:len(lengthHeader)], []byte(lengthHeader)) {
			length, err = strconv.Atoi(string(bytes.TrimSpace(line[len(lengthHeader):])))
		}
	}
	if err == nil {
		_, err = in.Discard(length)
	}
	return err
}
