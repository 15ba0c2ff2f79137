"""ClickHouse's native protocol, revision 54440, in front of the engine. scripts/clickhouse-http serves it."""

import contextlib
import io
import re
import struct
from collections.abc import Callable
from socketserver import StreamRequestHandler, ThreadingTCPServer

from clickhouse_wire import (
    BLOCK_INFO,
    Read,
    enframe,
    exactly,
    read_frame,
    read_string,
    read_varint,
    skip_column,
    string,
    varint,
)

REVISION = 54440
QUERY, PING = 1, 4
HELLO, DATA, EXCEPTION, PROGRESS, PONG, END, TABLE_COLUMNS = (bytes([n]) for n in (0, 1, 2, 3, 4, 5, 11))
INSERT = re.compile(rb"\s*INSERT\s+INTO\s+(.*?)\s*\((.*)\)\s*(?:FORMAT\s+Native|VALUES)\s*$", re.I | re.S)

Run = Callable[[bytes, dict[str, str]], bytes]


class NativeServer(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port: int, run: Run, account: tuple[str, str]) -> None:
        super().__init__(("127.0.0.1", port), Connection)
        self.run = run
        self.account = account


def read_block(read: Read) -> bytes:
    """The bytes of one block. Only its contents tell where it ends."""
    parts = []

    def keep(size: int) -> bytes:
        parts.append(read(size))
        return parts[-1]

    columns, rows = read_varint(keep), read_varint(keep)
    for _ in range(columns):
        _name, kind = read_string(keep), read_string(keep)
        skip_column(keep, kind.decode(), rows)
    return b"".join(parts) if columns else b""


def expanding(read: Read) -> Read:
    plain = bytearray()

    def read_plain(size: int) -> bytes:
        while len(plain) < size:
            plain.extend(read_frame(read))
        data = bytes(plain[:size])
        del plain[:size]
        return data

    return read_plain


class Connection(StreamRequestHandler):
    server: NativeServer
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.read = exactly(self.rfile)
        with contextlib.suppress(EOFError, ConnectionError):
            if not self.greet():
                return
            while (packet := read_varint(self.read)) in (QUERY, PING):
                self.wfile.write(PONG if packet == PING else self.answer())

    def greet(self) -> bool:
        read_varint(self.read)
        self.skip_client()
        self.database, user, password = (read_string(self.read).decode() for _ in range(3))
        if (user, password) != self.server.account:
            self.wfile.write(exception("Code: 516. DB::Exception: Authentication failed."))
            return False
        major, minor = self.server.run(b"SELECT version()", {}).split(b".")[:2]
        version = varint(int(major)) + varint(int(minor)) + varint(REVISION)
        self.wfile.write(HELLO + string(b"ClickHouse") + version + string(b"UTC") + string(b"") + varint(0))
        return True

    def skip_client(self) -> None:
        read_string(self.read)
        for _ in range(3):
            read_varint(self.read)

    def read_query(self) -> tuple[bytes, dict[str, str]]:
        # Its id; its kind and origin; its interface, account and host; its client, quota key and patch.
        for step in "s" + "nsss" + "nss" + "snnnsn":
            (read_string if step == "s" else read_varint)(self.read)
        options = {"database": self.database, "default_format": "Native"}
        while name := read_string(self.read):
            _flags = read_varint(self.read)
            options[name.decode()] = read_string(self.read).decode()
        _stage = read_varint(self.read)
        self.is_compressed = read_varint(self.read) == 1
        return read_string(self.read), options

    def receive_blocks(self) -> bytes:
        blocks: list[bytes] = []
        while True:
            _packet, _table = read_varint(self.read), read_string(self.read)
            read = expanding(self.read) if self.is_compressed else self.read
            read(len(BLOCK_INFO))
            if not (block := read_block(read)):
                return b"".join(blocks)
            blocks.append(block)

    def data(self, block: bytes) -> bytes:
        return DATA + string(b"") + (enframe if self.is_compressed else bytes)(BLOCK_INFO + block)

    def header(self, select: bytes) -> bytes:
        options = {"database": self.database, "default_format": "TabSeparatedRaw"}
        lines = self.server.run(b"DESCRIBE (%s)" % select, options | {"print_pretty_type_names": "0"})
        columns = [line.split(b"\t")[:2] for line in lines.splitlines()]
        described = b"".join(string(name) + string(kind) for name, kind in columns)
        return self.data(varint(len(columns)) + varint(0) + described)

    def answer(self) -> bytes:
        text, options = self.read_query()
        self.receive_blocks()
        try:
            if insert := INSERT.match(text):
                table, columns = insert.groups()
                header = self.header(b"SELECT %s FROM %s" % (columns, table))
                self.wfile.write(TABLE_COLUMNS + string(b"") + string(b"") + header)
                blocks = self.receive_blocks()
                self.server.run(b"INSERT INTO %s (%s) FORMAT Native\n%s" % (table, columns, blocks), options)
                return PROGRESS + bytes(5) + END
            result = self.server.run(text, options)
            stream, packets = io.BytesIO(result), []
            while stream.tell() < len(result):
                packets.append(self.data(read_block(exactly(stream))))
            return b"".join(packets) + PROGRESS + bytes(5) + END
        except (EOFError, ConnectionError):
            raise
        except Exception as error:  # noqa: BLE001 - the engine reports every failure as text with a code
            return exception(str(error))


def exception(text: str) -> bytes:
    found = re.search(r"Code: (\d+)\. ", text)
    code, message = (int(found[1]), text[found.end() :]) if found else (1001, text)
    no_trace_and_no_cause = bytes(2)
    texts = string(b"DB::Exception") + string(message.encode())
    return EXCEPTION + struct.pack("<i", code) + texts + no_trace_and_no_cause
