package main

import (
	"net"
	"time"
)

// dialOnceUp gives a server that has just been started half a minute to listen. It looks every millisecond, because
// the idle agent's start is timed by it.
func dialOnceUp(network, address string) (net.Conn, error) {
	connection, err := net.Dial(network, address)
	for start := time.Now(); err != nil && time.Since(start) < 30*time.Second; {
		time.Sleep(time.Millisecond)
		connection, err = net.Dial(network, address)
	}
	return connection, err
}

// awaitListener comes before gRPC's own dialling, which waits a second between attempts.
func awaitListener(address string) error {
	probe, err := dialOnceUp("tcp", address)
	if err != nil {
		return err
	}
	return probe.Close()
}

// dialMany opens that many TCP connections, or none.
func dialMany(address string, count int) (sockets []net.Conn, err error) {
	for range count {
		socket, err := dialOnceUp("tcp", address)
		if err != nil {
			closeAll(sockets)
			return nil, err
		}
		sockets = append(sockets, socket)
	}
	return sockets, nil
}

func closeAll(sockets []net.Conn) {
	for _, socket := range sockets {
		socket.Close()
	}
}
