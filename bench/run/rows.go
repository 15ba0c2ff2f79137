package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/ClickHouse/ch-go/compress"
)

func decompressed(body []byte) *bufio.Reader {
	return bufio.NewReaderSize(compress.NewReader(bytes.NewReader(body)), 1<<16)
}

// countNative reads the head of the one block that either collector puts in an insert.
func countNative(body []byte) (int, error) {
	in := decompressed(body)
	_, columnsErr := binary.ReadUvarint(in)
	rows, rowsErr := binary.ReadUvarint(in)
	return int(rows), errors.Join(columnsErr, rowsErr)
}
