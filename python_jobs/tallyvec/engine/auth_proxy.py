"""The Thrift port that clients use. It authenticates each connection, and forwards the accepted ones to the JVM.

The JVM cannot tell which process a login came from, so it listens on another port and requires the engine's token.
The proxy supplies that token for the owner's processes, so the owner has no password to manage.
"""

import secrets
import socket
import struct
import threading
from contextlib import suppress

from tallyvec.engine.clients import Login, find_client_process, find_foreign_project
from tallyvec.engine.jvm import LOOPBACK
from tallyvec.engine.lifecycle import Engine
from tallyvec.engine.state import EngineState, StateDirectory

LOGIN_TIMEOUT_SECONDS = 10
MAX_SASL_PAYLOAD_BYTES = 65536
_BUFFER_BYTES = 1 << 18

_SASL_HEADER = struct.Struct(">BI")
"""The status and the payload length, which start each message of Thrift's SASL handshake."""
_SASL_START = 1
_SASL_OK = 2
_SASL_BAD = 3


def proxy_connection(engine: Engine, state: EngineState, client: socket.socket) -> None:
    """Authenticate `client`, and forward its traffic to the JVM of `state` until either side closes."""
    client.settimeout(LOGIN_TIMEOUT_SECONDS)
    login = _read_login(client)
    reason = _get_rejection_reason(engine.directory, state, client, login)
    if reason:
        client.sendall(_encode_sasl_message(_SASL_BAD, f"tallyvec refused the login. {reason}"))
        return
    client.settimeout(None)
    # The token must never go to another program that has bound the JVM's port.
    if not engine.wait_until_listening(state):
        return
    with socket.create_connection((LOOPBACK, state.jvm_thrift_port)) as server:
        credentials = f"\0{login.user}\0{state.token}"
        server.sendall(_encode_sasl_message(_SASL_START, "PLAIN") + _encode_sasl_message(_SASL_OK, credentials))
        response_thread = threading.Thread(target=_forward_bytes, args=(server, client), daemon=True)
        response_thread.start()
        _forward_bytes(client, server)
        response_thread.join()


def _get_rejection_reason(
    directory: StateDirectory, state: EngineState, client: socket.socket, login: Login
) -> str | None:
    if secrets.compare_digest(login.password.encode(), state.token.encode()):
        return None
    process = find_client_process(client)
    if not process:
        return (
            "This engine admits only the programs of the user who started it, and this connection is not from one. "
            "Start your own on another TALLYVEC_PORT. If this one is yours and you come through a tunnel or as "
            "another user, give the token in .tallyvec/engine.json as the password."
        )
    foreign_project = find_foreign_project(process, login, directory)
    if foreign_project:
        return (
            f"Port {state.thrift_port} is the engine of the project in {directory.path.parent}, but dbt is running in "
            f"{foreign_project}. Nothing was changed. Stop that engine, or export another TALLYVEC_PORT here; "
            "then run `tallyvec engine start` in this project."
        )
    return None


def _read_login(client: socket.socket) -> Login:
    mechanism = _read_sasl_payload(client)
    # RFC 4616: the authorization id, the user and the password, separated by NUL.
    fields = _read_sasl_payload(client).decode(errors="replace").split("\0")
    if mechanism != b"PLAIN" or len(fields) != 3:
        raise ConnectionError("The client did not log in with SASL PLAIN.")
    return Login(user=fields[1], password=fields[2])


def _read_sasl_payload(client: socket.socket) -> bytes:
    _, length = _SASL_HEADER.unpack(_read_exactly(client, _SASL_HEADER.size))
    if length > MAX_SASL_PAYLOAD_BYTES:
        raise ConnectionError(f"A payload length of {length} bytes is not valid in a SASL handshake.")
    return _read_exactly(client, length)


def _read_exactly(client: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        chunk = client.recv(length - len(data))
        if not chunk:
            raise ConnectionError("The client closed the connection during the SASL handshake.")
        data += chunk
    return data


def _encode_sasl_message(status: int, text: str) -> bytes:
    payload = text.encode()
    return _SASL_HEADER.pack(status, len(payload)) + payload


def _forward_bytes(source: socket.socket, destination: socket.socket) -> None:
    with suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(_BUFFER_BYTES):
            destination.sendall(data)
    # The JVM cancels a query when its client disconnects. The shutdown also ends forwarding in the opposite direction.
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)
