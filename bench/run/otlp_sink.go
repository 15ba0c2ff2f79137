package main

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/protobuf/encoding/protowire"
)

// otlpSink accepts logs over gRPC, and counts the records without decoding them.
type otlpSink struct {
	server            *grpc.Server
	address           string
	records, requests atomic.Int64
}

func startOTLPSink() (*otlpSink, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &otlpSink{
		server:  grpc.NewServer(grpc.ForceServerCodec(verbatim{}), grpc.MaxRecvMsgSize(64<<20)),
		address: listener.Addr().String(),
	}
	s.server.RegisterService(&grpc.ServiceDesc{
		ServiceName: logsService,
		Methods:     []grpc.MethodDesc{{MethodName: "Export", Handler: s.export}},
	}, nil)
	go s.server.Serve(listener)
	return s, nil
}

func (s *otlpSink) export(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var request []byte
	if err := decode(&request); err != nil {
		return nil, err
	}
	// The field numbers of resource_logs, scope_logs and log_records.
	records, err := countFields(request, 1, 2, 2)
	s.records.Add(int64(records))
	s.requests.Add(1)
	return []byte{}, err
}

// countFields counts the fields at the end of a path through nested messages.
func countFields(message []byte, path ...protowire.Number) (count int, err error) {
	if len(path) == 0 {
		return 1, nil
	}
	for len(message) > 0 {
		number, _, length := protowire.ConsumeField(message)
		if length < 0 {
			return 0, protowire.ParseError(length)
		}
		if number == path[0] {
			inner, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			found, err := countFields(inner, path[1:]...)
			if err != nil {
				return 0, err
			}
			count += found
		}
		message = message[length:]
	}
	return count, nil
}

func (s *otlpSink) exporter() object {
	return object{"endpoint": s.address, "tls": object{"insecure": true}, "timeout": "60s"}
}

// tunePeer gives the Go collector a short queue that blocks, instead of one that grows and then drops.
func (s *otlpSink) tunePeer(config object) object {
	config["exporters"].(object)["otlp_grpc"].(object)["sending_queue"] = object{
		"queue_size": 4, "num_consumers": 2, "block_on_overflow": true,
	}
	return withoutTelemetry(config)
}

func (s *otlpSink) await(records int) {
	for start := time.Now(); int(s.records.Load()) < records && time.Since(start) < time.Minute; {
		time.Sleep(10 * time.Millisecond)
	}
}

func (s *otlpSink) received() (records, requests int, err error) {
	return int(s.records.Load()), int(s.requests.Load()), nil
}

func (s *otlpSink) stop() { s.server.Stop() }
