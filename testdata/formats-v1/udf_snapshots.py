"""For each Kapacitor UDF, the requests that restore a snapshot of it and then send one more point."""

import struct
import subprocess
from pathlib import Path

SECOND = 10**9
# The numbers of the fields of Kapacitor's Request and Response.
INIT, SNAPSHOT, RESTORE, BEGIN, POINT, END = 2, 4, 5, 16, 17, 18


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def split_varint(data: bytes) -> tuple[int, bytes]:
    if data[0] < 128:
        return data[0], data[1:]
    high, rest = split_varint(data[1:])
    return high << 7 | data[0] & 127, rest


def field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def frame(kind: int, message: bytes) -> bytes:
    request = field(kind, message)
    return varint(len(request)) + request


def init(properties: dict[str, int | float | str]) -> bytes:
    """A whole number is a duration in seconds."""
    message = b""
    for name, value in properties.items():
        if isinstance(value, int):
            argument = field(1, 4) + field(6, value * SECOND)
        elif isinstance(value, float):
            argument = field(1, 2) + field(4, value)
        else:
            argument = field(1, 3) + field(5, value)
        message += field(1, field(1, name) + field(2, argument))
    return frame(INIT, message)


def point(second: int, value: float) -> bytes:
    fields = field(8, field(1, "v") + field(2, value))
    return frame(POINT, field(1, second * SECOND) + field(2, "cpu") + fields)


def snapshot_in(responses: bytes) -> bytes:
    while True:
        length, rest = split_varint(responses)
        response, responses = rest[:length], rest[length:]
        tag, rest = split_varint(response)
        if tag >> 3 == SNAPSHOT:
            return split_varint(rest)[1]


SUM = {"aggregate": "sum(v) as result"}
LEVEL = {"defaultLevel": 0.5, "increaseScaleFactor": 2.0}
INITS = {
    "streamAggregateUDF": init({**SUM, "tolerance": 9, "emitTimeout": 3600}),
    "batchAggregateUDF": init({**SUM}),
    "dynamicWindowUDF": init({"staticPeriod": 20, "staticEvery": 20, "emitTimeout": 3600}),
    "adjustLevelUDF": init({"watch": "v", "as": "result", **LEVEL, "increaseAfter": 1}),
    "derivativeUDF": init({"derivative": "v", "as": "result", "neighbourhood": 5, "emitTimeout": 3600}),
}


def write(binary: str) -> None:
    for udf, start in INITS.items():
        before = point(100, 1.0) + point(101, 2.0)
        after = point(102, 3.0)
        if udf == "batchAggregateUDF":
            before = frame(BEGIN, field(1, "cpu")) + before
            after += frame(END, field(1, "cpu") + field(3, 102 * SECOND))
        responses = subprocess.check_output([binary, "udf", udf], input=start + before + frame(SNAPSHOT, b""))
        Path(udf).write_bytes(start + frame(RESTORE, snapshot_in(responses)) + after)
