"""Offers OTLP logs from several connections at once: otlp_flood.py grpc|http ADDRESS MIB RECORDS...

There is a connection for each RECORDS, the size of its requests, and each offers an equal share of MIB. A
request is sent once, and named in the resource attribute `request`. Prints a JSON array of [name, records,
accepted], and fails on any answer but success or an invitation to retry.
"""

import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc  # type: ignore[import-untyped]
import requests
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

PATIENCE_SECONDS = 120
Send = Callable[[bytes], bool]


def connect_grpc(address: str) -> Send:
    channel = grpc.insecure_channel(address, options=[("grpc.use_local_subchannel_pool", 1)])
    export = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")

    def send(request: bytes) -> bool:
        try:
            export(request, timeout=PATIENCE_SECONDS)
        except grpc.RpcError as error:
            details = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
            retryable = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED)
            if error.code() in retryable and b"google.rpc.RetryInfo" in details:
                return False
            raise
        return True

    return send


def connect_http(address: str) -> Send:
    session = requests.Session()
    session.headers["Content-Type"] = "application/x-protobuf"

    def send(request: bytes) -> bool:
        answer = session.post(f"http://{address}/v1/logs", data=request, timeout=PATIENCE_SECONDS)
        if answer.status_code in (429, 503) and "Retry-After" in answer.headers:
            return False
        answer.raise_for_status()
        return True

    return send


def offer(send: Send, connection: int, records: int, share: int) -> list[tuple[str, int, bool]]:
    request = ExportLogsServiceRequest()
    source = request.resource_logs.add()
    name = source.resource.attributes.add(key="request").value
    scope = source.scope_logs.add()
    for seq in range(records):
        record = scope.log_records.add(time_unix_nano=1_709_298_000_000_000_000 + seq, severity_text="INFO")
        record.body.string_value = f"GET /api/orders/{seq} HTTP/1.1 200 upstream answered after one attempt"
        record.attributes.add(key="seq").value.int_value = seq
        record.attributes.add(key="url.path").value.string_value = f"/api/orders/{seq}"
        record.attributes.add(key="http.request.method").value.string_value = "GET"
    answers = []
    for number in range(share // request.ByteSize() + 1):
        name.string_value = f"{connection}-{number}"
        answers.append((name.string_value, records, send(request.SerializeToString())))
    return answers


def main(protocol: str, address: str, mib: int, sizes: list[int]) -> None:
    connect = {"grpc": connect_grpc, "http": connect_http}[protocol]
    share = (mib << 20) // len(sizes)
    with ThreadPoolExecutor(len(sizes)) as pool:
        offers = [pool.submit(offer, connect(address), *sender, share) for sender in enumerate(sizes)]
    json.dump([answer for each in offers for answer in each.result()], sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), [int(size) for size in sys.argv[4:]])
