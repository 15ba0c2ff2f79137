package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"
)

// The members of Kapacitor's Request and Response, and the fields of its Point.
const (
	initMessage, keepaliveMessage, pointMessage = 2, 3, 17

	pointTime, pointName, pointDatabase, pointPolicy, pointGroup = 1, 2, 3, 4, 5
	pointDimensions, pointTags, pointDoubles, pointInts          = 6, 7, 8, 9
)

// udfTask is one node of a Kapacitor task, on the UDF's socket.
type udfTask struct {
	udf        string
	properties [][]byte
	// accountsFor gives how many of the points that were sent a returned one stands for.
	accountsFor func(point []byte) int
}

var streamAggregate = udfTask{
	udf: "streamAggregateUDF",
	properties: [][]byte{
		textProperty("aggregate", "mean(v) as mean"), textProperty("aggregate", "max(v) as max"),
		textProperty("aggregate", "count(v) as count"),
		durationProperty("tolerance", 59*time.Second), durationProperty("emitTimeout", time.Second),
	},
	accountsFor: func(point []byte) int {
		count, _ := protowire.ConsumeVarint(mapValue(point, pointInts, "count"))
		return int(count)
	},
}

var adjustLevel = udfTask{
	udf: "adjustLevelUDF",
	properties: [][]byte{
		textProperty("watch", "v"), textProperty("as", "level"), doubleProperty("defaultLevel", 30),
		doubleProperty("increaseScaleFactor", 2), durationProperty("increaseAfter", 5*time.Second),
	},
	accountsFor: func(point []byte) int { return min(1, len(mapValue(point, pointDoubles, "level"))) },
}

func nested(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func textField(number protowire.Number, text string) []byte { return nested(number, []byte(text)) }

func integerField(number protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

func doubleField(number protowire.Number, value float64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(nil, number, protowire.Fixed64Type), math.Float64bits(value))
}

func property(name string, valueType int64, value []byte) []byte {
	return nested(1, textField(1, name), nested(2, integerField(1, valueType), value))
}

func doubleProperty(name string, value float64) []byte {
	return property(name, 2, doubleField(4, value))
}

func textProperty(name, value string) []byte { return property(name, 3, textField(5, value)) }

func durationProperty(name string, value time.Duration) []byte {
	return property(name, 4, integerField(6, int64(value)))
}

// mapValue gives the encoded number under key in one of a point's maps, or nothing.
func mapValue(point []byte, field protowire.Number, key string) []byte {
	for len(point) > 0 {
		number, _, length := protowire.ConsumeField(point)
		if length < 0 {
			return nil
		}
		if number == field {
			entry, _ := protowire.ConsumeBytes(point[1:])
			// The key's tag and length come first, and the value's tag after it.
			if end := 2 + len(key); len(entry) > end && int(entry[1]) == len(key) && string(entry[2:end]) == key {
				return entry[end+1:]
			}
		}
		point = point[length:]
	}
	return nil
}

// pointFrame has what Kapacitor sends for a grouped stream. It ends with the value's 8 bytes and then the time's field.
func pointFrame(group int) []byte {
	host := hostName(group)
	return protowire.AppendBytes(nil, nested(pointMessage,
		textField(pointName, "cpu"), textField(pointDatabase, "telegraf"), textField(pointPolicy, "autogen"),
		textField(pointGroup, "host="+host), textField(pointDimensions, "host"),
		nested(pointTags, textField(1, "host"), textField(2, host)),
		nested(pointTags, textField(1, "state"), textField(2, "user")),
		nested(pointDoubles, textField(1, "v"), doubleField(2, 0)),
		integerField(pointTime, archiveStart.UnixNano())))
}

// send writes a second's points at a time, by changing the last second's in place, and then closes its half.
func (t udfTask) send(connection *net.UnixConn, seconds int) error {
	var block []byte
	var ends []int
	for group := range groups {
		block = append(block, pointFrame(group)...)
		ends = append(ends, len(block))
	}
	_, err := connection.Write(protowire.AppendBytes(nil, nested(initMessage, t.properties...)))
	for second := 0; second < seconds && err == nil; second++ {
		stamp := integerField(pointTime, archiveStart.Add(time.Duration(second)*time.Second).UnixNano())
		for group, end := range ends {
			binary.LittleEndian.PutUint64(block[end-len(stamp)-8:], math.Float64bits(reading(group, second)))
			copy(block[end-len(stamp):], stamp)
		}
		_, err = connection.Write(block)
	}
	return errors.Join(err, connection.CloseWrite())
}

// receive counts the points that are accounted for, until the UDF closes its half.
func (t udfTask) receive(connection io.Reader) (points int, err error) {
	input := bufio.NewReaderSize(connection, 1<<20)
	for {
		length, err := binary.ReadUvarint(input)
		if err == io.EOF {
			return points, nil
		}
		frame, peekErr := input.Peek(int(length))
		number, _, tagLength := protowire.ConsumeTag(frame)
		if err := errors.Join(err, peekErr, protowire.ParseError(tagLength)); err != nil {
			return points, err
		}
		switch body, _ := protowire.ConsumeBytes(frame[tagLength:]); {
		case number == pointMessage:
			points += t.accountsFor(body)
		case number == initMessage && slices.Equal(body, integerField(1, 1)), number == keepaliveMessage:
		default:
			return points, fmt.Errorf("the UDF answered %q", frame)
		}
		_, _ = input.Discard(len(frame))
	}
}

// exchange is timed from the first byte sent until the last result is read.
func (t udfTask) exchange(socket string, seconds int) (traffic, error) {
	connection, err := dialOnceUp("unix", socket)
	if err != nil {
		return traffic{}, err
	}
	start := time.Now()
	var sending errgroup.Group
	sending.Go(func() error { return t.send(connection.(*net.UnixConn), seconds) })
	deadlineErr := connection.SetDeadline(start.Add(patience))
	points, err := t.receive(connection)
	elapsed := time.Since(start).Seconds()
	if points != groups*seconds {
		err = errors.Join(err, fmt.Errorf("the results account for %d points of %d", points, groups*seconds))
	}
	return traffic{records: points, seconds: elapsed}, errors.Join(deadlineErr, err, connection.Close(), sending.Wait())
}

func (t udfTask) measure(seconds int, scratch string) (sample, error) {
	socket := filepath.Join(scratch, t.udf+".sock")
	load := liveWorkload{generate: func(string, time.Duration) (traffic, error) { return t.exchange(socket, seconds) }}
	s, err := load.underLoad(socket, 0, pinned(nil, freshet.argv[0], "udf", t.udf, "--socket", socket), drainsItself)
	return sample{wall: s.seconds, cpu: s.cpu, peakMiB: s.peakMiB}, err
}
