"""Sends events with the fluent-logger client: fluent_sender.py HOST PORT < events.json

The input is a JSON array of [tag, seconds, nanoseconds, record]. Null nanoseconds send an integer time.
"""

import json
import sys

from fluent import sender


def main(host: str, port: int) -> None:
    client = sender.FluentSender(None, host=host, port=port, timeout=120, forward_packet_error=False)
    for tag, seconds, nanoseconds, record in json.load(sys.stdin):
        time = seconds if nanoseconds is None else sender.EventTime(seconds, nanoseconds)
        if not client.emit_with_time(tag, time, record):
            sys.exit(f"cannot send: {client.last_error}")
    client.close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
