"""Shakes hands over TLS and sends one chunk: fluent_secure_sender.py PORT CA_FILE KEY USER PASSWORD

Prints the ack, or the reason for which the server said no.
"""

import hashlib
import socket
import ssl
import sys

import msgpack


def digest(*parts: str) -> str:
    return hashlib.sha512("".join(parts).encode()).hexdigest()


def main(port: str, ca_file: str, key: str, user: str, password: str) -> None:
    plain = socket.create_connection(("127.0.0.1", int(port)), timeout=120)
    stream = ssl.create_default_context(cafile=ca_file).wrap_socket(plain, server_hostname="localhost")
    answers = msgpack.Unpacker(stream.makefile("rb", buffering=0))
    _, helo = next(answers)
    proof = digest("salt", "client", helo["nonce"], key)
    stream.sendall(
        msgpack.packb(["PING", "client", "salt", proof, user, digest(helo["auth"], user, password)])
    )
    _, admitted, reason, server, server_proof = next(answers)
    if admitted and server_proof != digest("salt", server, helo["nonce"], key):
        sys.exit("the server does not have the key")
    # Sent in either case, so that the test can see that a refused client's events are not taken.
    try:
        stream.sendall(msgpack.packb(["secure", 1, {"log": user}, {"chunk": server}]))
        print(next(answers)["ack"])
    except (OSError, StopIteration):
        print(reason)


if __name__ == "__main__":
    main(*sys.argv[1:])
