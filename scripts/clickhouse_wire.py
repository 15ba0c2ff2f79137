"""ClickHouse's compressed frames and Native blocks, as far as the stand-in servers need them."""

import io
import re
import struct
from collections.abc import Callable

import lz4.block
import zstandard
from clickhouse_cityhash.cityhash import CityHash128

CHECKSUM_BYTES = 16
FRAME_HEADER = struct.Struct("<BII")
LZ4, ZSTD = 0x82, 0x90
BLOCK_INFO = struct.pack("<BBBiB", 1, 0, 2, -1, 0)  # not an overflow block, and in no bucket
WIDTHS = {
    "Bool": 1,
    "Date": 2,
    "Date32": 4,
    "DateTime": 4,
    "DateTime64": 8,
    "UUID": 16,
    "IPv4": 4,
    "IPv6": 16,
}

# Gives exactly so many bytes, or raises EOFError.
Read = Callable[[int], bytes]


def exactly(stream: io.BufferedIOBase) -> Read:
    def read(size: int) -> bytes:
        data = stream.read(size)
        if len(data) < size:
            raise EOFError("the data ends early")
        return data

    return read


def unzstd(data: bytes) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()


def checksum(frame: bytes) -> bytes:
    value = CityHash128(frame)
    return struct.pack("<QQ", value >> 64, value & (2**64 - 1))


def read_frame(read: Read) -> bytes:
    stated, header = read(CHECKSUM_BYTES), read(FRAME_HEADER.size)
    method, packed, size = FRAME_HEADER.unpack(header)
    payload = read(packed - FRAME_HEADER.size)
    if checksum(header + payload) != stated:
        raise ValueError("Code: 40. DB::Exception: Checksum doesn't match. (CHECKSUM_DOESNT_MATCH)")
    if method == LZ4:
        return bytes(lz4.block.decompress(payload, uncompressed_size=size))
    return unzstd(payload) if method == ZSTD else payload


def unframe(data: bytes) -> bytes:
    stream, frames = io.BytesIO(data), []
    while stream.tell() < len(data):
        frames.append(read_frame(exactly(stream)))
    return b"".join(frames)


def enframe(data: bytes) -> bytes:
    if not data:
        return b""
    payload: bytes = lz4.block.compress(data, store_size=False)
    frame = FRAME_HEADER.pack(LZ4, len(payload) + FRAME_HEADER.size, len(data)) + payload
    return checksum(frame) + frame


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def string(text: bytes) -> bytes:
    return varint(len(text)) + text


def read_varint(read: Read) -> int:
    number = shift = 0
    while (byte := read(1)[0]) >= 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def read_string(read: Read) -> bytes:
    return read(read_varint(read))


def read_count(read: Read) -> int:
    return int.from_bytes(read(8), "little")


def skip_column(read: Read, kind: str, rows: int) -> None:
    if rows:
        # Each of these begins with the version of its layout.
        read(8 * len(re.findall(r"\b(?:LowCardinality|JSON)\b", kind)))
        skip_values(read, kind, rows)


def skip_values(read: Read, kind: str, rows: int) -> None:
    if not rows:
        return
    name, _, inner = kind.removesuffix(")").partition("(")
    if name in ("Array", "Map"):
        items = int.from_bytes(read(8 * rows)[-8:], "little")
        for part in inner.split(", ", 1) if name == "Map" else [inner]:
            skip_values(read, part, items)
    elif name == "Nullable":
        read(rows)
        skip_values(read, inner, rows)
    elif name == "LowCardinality":
        width = 1 << (read_count(read) & 0xFF)
        skip_values(read, re.sub(r"^Nullable\((.*)\)$", r"\1", inner), read_count(read))
        read(width * read_count(read))
    elif name in ("String", "JSON"):
        for _ in range(rows):
            read_string(read)
    elif bits := re.fullmatch(r"(?:U?Int|Float|Enum)(\d+)", name):
        read(rows * int(bits[1]) // 8)
    elif name in WIDTHS or name == "FixedString":
        read(rows * (WIDTHS.get(name) or int(inner)))
    else:
        raise ValueError(f"Code: 48. This server cannot find the end of a {kind} column.")
