package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const (
	otlpConnections = 8
	// recordsPerExport is the default batch size of the SDKs.
	recordsPerExport = 512
	logsService      = "opentelemetry.proto.collector.logs.v1.LogsService"
	// refusalPause is far below the delay that a refusal asks for, so that the collector is never left idle.
	refusalPause = 20 * time.Millisecond
)

var (
	otlpToOTLP       = otlpRelay("OTLP gRPC to OTLP gRPC, uncompressed", "none")
	otlpToOTLPGzip   = otlpRelay("OTLP gRPC to OTLP gRPC, gzip out", "gzip")
	otlpToClickHouse = liveWorkload{
		name:      "OTLP gRPC to ClickHouse",
		journaled: "otlp",
		compared:  true,
		config: func(address string, clickhouse object) object {
			clickhouse["database"], clickhouse["compress"] = "discarded", "lz4"
			return otlpPipeline(address, "clickhouse", clickhouse)
		},
		generate: exportRepeatedly,
	}
)

func otlpRelay(name, compression string) liveWorkload {
	return liveWorkload{
		name:      name,
		journaled: "otlp",
		compared:  true,
		toOTLP:    true,
		config: func(address string, exporter object) object {
			exporter["compression"] = compression
			return otlpPipeline(address, "otlp_grpc", exporter)
		},
		generate: exportRepeatedly,
	}
}

func otlpPipeline(address, exporter string, settings object) object {
	return onePipeline("logs",
		object{"otlp": object{"protocols": object{"grpc": object{"endpoint": address}}}},
		object{"batch": object{"send_batch_size": 8192, "timeout": "200ms"}},
		object{exporter: settings})
}

// verbatim is a gRPC codec for messages that are already encoded, so that neither end spends time on them.
type verbatim struct{}

func (verbatim) Name() string { return "proto" }

func (verbatim) Marshal(message any) ([]byte, error) { return message.([]byte), nil }

func (verbatim) Unmarshal(encoded []byte, message any) error {
	*message.(*[]byte) = encoded
	return nil
}

func dialOTLP(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.ForceCodec(verbatim{})))
}

func export(connection *grpc.ClientConn, request []byte) error {
	limited, release := context.WithTimeout(context.Background(), patience)
	defer release()
	return connection.Invoke(limited, "/"+logsService+"/Export", request, new([]byte))
}

// exportRepeatedly has each connection send its next request when the last is answered, uncompressed as the SDKs do.
func exportRepeatedly(address string, duration time.Duration) (traffic, error) {
	err := awaitListener(address)
	if err != nil {
		return traffic{}, err
	}
	var requests [otlpConnections][distinctChunks][]byte
	random := rand.New(rand.NewPCG(1, 2))
	for service := range requests {
		for number := range distinctChunks {
			if requests[service][number], err = logsRequest(random, service, recordsPerExport); err != nil {
				return traffic{}, err
			}
		}
	}
	var group errgroup.Group
	var accepted atomic.Int64
	start := time.Now()
	for service := range requests {
		group.Go(func() error {
			connection, err := dialOTLP(address)
			if err != nil {
				return err
			}
			defer connection.Close()
			for sent := 0; time.Since(start) < duration; {
				switch err := export(connection, requests[service][sent%distinctChunks]); status.Code(err) {
				case codes.OK:
					sent++
					accepted.Add(1)
				case codes.Unavailable, codes.ResourceExhausted:
					time.Sleep(refusalPause)
				default:
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	return traffic{int(accepted.Load()), int(accepted.Load()) * recordsPerExport, time.Since(start).Seconds()}, err
}

// logsRequest is what the SDK of one service exports: an access log, with each record inside a span.
func logsRequest(random *rand.Rand, service, records int) ([]byte, error) {
	logs := plog.NewLogs()
	source := logs.ResourceLogs().AppendEmpty()
	for _, pair := range [][2]string{
		{"service.name", fmt.Sprint("shop-", service)}, {"service.version", "1.42.0"},
		{"k8s.namespace.name", "production"}, {"k8s.pod.name", fmt.Sprint("shop-7d9c6b5f4-", service)},
		{"telemetry.sdk.name", "opentelemetry"}, {"telemetry.sdk.language", "go"},
	} {
		source.Resource().Attributes().PutStr(pair[0], pair[1])
	}
	scope := source.ScopeLogs().AppendEmpty()
	scope.Scope().SetName("shop/server")
	for index := range records {
		record := scope.LogRecords().AppendEmpty()
		at := pcommon.NewTimestampFromTime(archiveStart.Add(time.Duration(index) * time.Millisecond))
		record.SetTimestamp(at)
		record.SetObservedTimestamp(at)
		record.SetSeverityNumber(plog.SeverityNumberInfo)
		record.SetSeverityText("INFO")
		var ids []byte
		for range 3 {
			ids = binary.BigEndian.AppendUint64(ids, random.Uint64())
		}
		record.SetTraceID(pcommon.TraceID(ids[:16]))
		record.SetSpanID(pcommon.SpanID(ids[16:]))
		path, code := fmt.Sprint("/api/orders/", random.IntN(1_000_000)), []int64{200, 200, 200, 404, 500}[random.IntN(5)]
		record.Body().SetStr(fmt.Sprintf("GET %s HTTP/1.1 %d upstream answered", path, code))
		attributes := record.Attributes()
		attributes.PutStr("http.request.method", "GET")
		attributes.PutStr("url.path", path)
		attributes.PutStr("client.address", fmt.Sprintf("10.0.%d.%d", random.IntN(256), random.IntN(256)))
		attributes.PutInt("http.response.status_code", code)
		attributes.PutDouble("duration_ms", float64(random.IntN(50_000))/100)
	}
	return new(plog.ProtoMarshaler).MarshalLogs(logs)
}
