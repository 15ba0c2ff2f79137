package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ClickHouse/ch-go/compress"
)

func decompressed(body []byte) *bufio.Reader {
	return bufio.NewReaderSize(compress.NewReader(bytes.NewReader(body)), 1<<16)
}

// countNative reads the head of the one block that the Go exporter puts in an insert.
func countNative(body []byte) (int, error) {
	in := decompressed(body)
	_, columnsErr := binary.ReadUvarint(in)
	rows, rowsErr := binary.ReadUvarint(in)
	return int(rows), errors.Join(columnsErr, rowsErr)
}

// countRowBinary steps over every value of a RowBinaryWithNamesAndTypes insert.
func countRowBinary(body []byte) (int, error) {
	in := decompressed(body)
	count, err := binary.ReadUvarint(in)
	if err != nil {
		return 0, err
	}
	var columns []skipper
	for index := range 2 * count {
		length, lengthErr := binary.ReadUvarint(in)
		text := make([]byte, length)
		if _, err := io.ReadFull(in, text); err != nil || lengthErr != nil {
			return 0, errors.Join(lengthErr, err)
		}
		if index >= count {
			columns = append(columns, skipperFor(string(text)))
		}
	}
	skipRow := inTurn(columns...)
	for rows := 0; ; rows++ {
		if _, err := in.Peek(1); errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err := skipRow(in); err != nil {
			return 0, fmt.Errorf("row %d: %w", rows, err)
		}
	}
}

type skipper func(*bufio.Reader) error

var widths = map[string]int{
	"Bool": 1, "UInt8": 1, "Int32": 4, "UInt32": 4, "DateTime": 4, "Int64": 8, "UInt64": 8, "Float64": 8, "DateTime64": 8,
}

func skipperFor(columnType string) skipper {
	name, inner, _ := strings.Cut(strings.TrimSuffix(columnType, ")"), "(")
	switch name {
	case "LowCardinality":
		return skipperFor(inner)
	case "Array":
		return repeated(skipperFor(inner))
	case "Map":
		key, value, _ := strings.Cut(inner, ", ")
		return repeated(inTurn(skipperFor(key), skipperFor(value)))
	}
	return func(in *bufio.Reader) error {
		width, known := widths[name]
		if name == "String" {
			length, err := binary.ReadUvarint(in)
			width, known = int(length), err == nil
		}
		if !known {
			return fmt.Errorf("cannot read a %s", columnType)
		}
		_, err := in.Discard(width)
		return err
	}
}

func repeated(item skipper) skipper {
	return func(in *bufio.Reader) error {
		count, err := binary.ReadUvarint(in)
		for ; count > 0 && err == nil; count-- {
			err = item(in)
		}
		return err
	}
}

func inTurn(parts ...skipper) skipper {
	return func(in *bufio.Reader) error {
		for _, part := range parts {
			if err := part(in); err != nil {
				return err
			}
		}
		return nil
	}
}
