package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/tinylib/msgp/msgp"
	"golang.org/x/sync/errgroup"
)

const (
	forwardConnections = 4
	eventsPerChunk     = 1000
	// chunksUnacked is how far each connection runs ahead of its acks.
	chunksUnacked = 16
	// distinctChunks are sent in turn, so that an insert does not compress better than real logs do.
	distinctChunks = 16
)

var packedForward = liveWorkload{
	name:     "Packed Forward, 1,000 events a chunk, with acks",
	compared: true,
	config: func(address string, clickhouse object) object {
		clickhouse["database"] = "discarded"
		return onePipeline("logs", object{"fluent_forward": object{"endpoint": address}}, nil, object{"clickhouse": clickhouse})
	},
	generate: func(address string, duration time.Duration) (traffic, error) {
		var messages [forwardConnections][distinctChunks][]byte
		random := rand.New(rand.NewPCG(1, 2))
		for index := range messages {
			for number := range distinctChunks {
				messages[index][number] = packedMessage(random)
			}
		}
		sockets, err := dialMany(address, forwardConnections)
		if err != nil {
			return traffic{}, err
		}
		defer closeAll(sockets)
		var group errgroup.Group
		var acked atomic.Int64
		start := time.Now()
		for index, socket := range sockets {
			group.Go(func() error {
				chunks, err := sendChunks(socket, messages[index][:], start.Add(duration))
				acked.Add(int64(chunks))
				return err
			})
		}
		err = group.Wait()
		return traffic{int(acked.Load()), int(acked.Load()) * eventsPerChunk, time.Since(start).Seconds()}, err
	},
}

// sendChunks sends messages in turn until end, each time under a new id, and returns once all are acked.
func sendChunks(socket net.Conn, messages [][]byte, end time.Time) (acked int, err error) {
	id := func(number int) string { return fmt.Sprint(socket.LocalAddr(), "/", number) }
	answers, sent := msgp.NewReader(socket), 0
	err = socket.SetDeadline(end.Add(patience))
	for err == nil {
		switch {
		case sent-acked < chunksUnacked && time.Now().Before(end):
			options := msgp.AppendMapStrStr(nil, map[string]string{"chunk": id(sent)})
			_, err = (&net.Buffers{messages[sent%len(messages)], options}).WriteTo(socket)
			sent++
		case sent == acked:
			return acked, nil
		default:
			answer := map[string]any{}
			if err = answers.ReadMapStrIntf(answer); err == nil && answer["ack"] != id(acked) {
				err = fmt.Errorf("expected the ack of %s, got %v", id(acked), answer)
			}
			acked++
		}
	}
	return acked, err
}

// packedMessage is a container's access log as a PackedForward message, up to where its options begin.
func packedMessage(random *rand.Rand) []byte {
	var entries []byte
	for index := range eventsPerChunk {
		entries = append(entries, 0x92, 0xd7, 0)
		entries = binary.BigEndian.AppendUint32(entries, uint32(archiveStart.Unix()))
		entries = binary.BigEndian.AppendUint32(entries, uint32(index*1_000_000))
		path, status := fmt.Sprint("/api/orders/", random.IntN(1_000_000)), []int{200, 200, 200, 404, 500}[random.IntN(5)]
		texts := []string{
			"log", fmt.Sprintf("10.0.%d.%d GET %s HTTP/1.1 %d upstream answered", random.IntN(256), random.IntN(256), path, status),
			"container_name", fmt.Sprint("/shop-", random.IntN(8)),
			"source", "stdout",
			"request_id", fmt.Sprintf("%016x", random.Uint64()),
			"path", path,
		}
		entries = msgp.AppendMapHeader(entries, uint32(len(texts)/2+2))
		for _, text := range texts {
			entries = msgp.AppendString(entries, text)
		}
		entries = msgp.AppendInt(msgp.AppendString(entries, "status"), status)
		entries = msgp.AppendFloat64(msgp.AppendString(entries, "duration_ms"), float64(random.IntN(50_000))/100)
	}
	return msgp.AppendBytes(msgp.AppendString(msgp.AppendArrayHeader(nil, 3), "docker.shop"), entries)
}
