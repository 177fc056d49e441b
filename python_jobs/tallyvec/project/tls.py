"""Sends a target's Thrift password only over verified TLS.

dbt-spark's `use_ssl` accepts any certificate, and has no setting to change that. So its client connects to a tunnel on
loopback, which makes the TLS connection and verifies the server before it forwards a byte.
"""

import asyncio
import ipaddress
import os
import socket
import socketserver
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tallyvec.engine.jvm import LOOPBACK
from tallyvec.errors import TallyvecError

CONNECT_TIMEOUT_SECONDS = 30
_BUFFER_BYTES = 1 << 18
_SHUTDOWN_POLL_SECONDS = 0.02


@contextmanager
def protect_password(credentials: Any) -> Iterator[dict[str, Any]]:
    """Yield the profile keys to override so that the password in dbt-spark's `credentials` is sent safely.

    Connections must be opened inside the block, and may outlive it. Raises `TallyvecError` if the password would be
    sent in clear text, or if the server fails verification.
    """
    context = _create_ssl_context(credentials)
    if context is None:
        yield {}
        return
    _check_server(credentials.host, credentials.port, context)
    with open_tunnel(credentials.host, credentials.port, context) as tunnel_port:
        yield {"host": LOOPBACK, "port": tunnel_port, "use_ssl": False}


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback address. Other names are not resolved, as DNS can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@contextmanager
def open_tunnel(host: str, port: int, context: ssl.SSLContext) -> Iterator[int]:
    """Yield a loopback port whose connections are forwarded to `host` and `port` over TLS, as `context` verifies it."""

    class TunnelHandler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            # The client reports a failure as a lost connection.
            with suppress(OSError):
                asyncio.run(_forward_connection(self.request, host, port, context))

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), TunnelHandler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _create_ssl_context(credentials: Any) -> ssl.SSLContext | None:
    """Return the context that verifies the server of `credentials`, or None if dbt-spark may connect directly."""
    # dbt-spark's method `http` verifies the server itself, and these two mechanisms send no password.
    if credentials.method != "thrift" or not credentials.password or credentials.auth in ("KERBEROS", "NOSASL"):
        return None
    if not credentials.use_ssl:
        if is_loopback(credentials.host) or _is_disabled("TALLYVEC_SSL"):
            return None
        raise TallyvecError(
            f"The target would send its password to {credentials.host} in clear text. Enable TLS: export "
            "TALLYVEC_SSL=true, or in a target of your own set `use_ssl: true`. If the server has no TLS, connect "
            "through an SSH tunnel, or allow clear text: export TALLYVEC_SSL=false"
        )
    ca_file = os.environ.get("TALLYVEC_SSL_CA_FILE") or None
    if _is_disabled("TALLYVEC_SSL_VERIFY") or (is_loopback(credentials.host) and not ca_file):
        return None
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise TallyvecError(
            f"TALLYVEC_SSL_CA_FILE is {ca_file!r}, which is not a readable file of PEM certificates: {error}"
        ) from None


def _is_disabled(variable: str) -> bool:
    return os.environ.get(variable, "").lower() == "false"


def _check_server(host: str, port: int, context: ssl.SSLContext) -> None:
    """Make one TLS handshake, to report the cause of a failure, which the tunnel's client cannot see."""
    try:
        with socket.create_connection((host, port), CONNECT_TIMEOUT_SECONDS) as connection:
            context.wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        raise TallyvecError(
            f"The TLS certificate of {host}:{port} failed verification, so the password was not sent: "
            f"{error.verify_message}\nUse the host name that the certificate has, and set TALLYVEC_SSL_CA_FILE to the "
            "PEM file of a private certificate authority. To skip verification: export TALLYVEC_SSL_VERIFY=false"
        ) from None
    except OSError as error:
        raise TallyvecError(
            f"The TLS connection to {host}:{port} failed, so the password was not sent: {error}\nCheck the target's "
            "host and port. If the server has no TLS, connect through an SSH tunnel, or allow clear text: export "
            "TALLYVEC_SSL=false"
        ) from None


async def _forward_connection(client: socket.socket, host: str, port: int, context: ssl.SSLContext) -> None:
    """Copy bytes both ways until either side closes. It uses asyncio since two threads cannot share a TLS socket."""
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server_reader, server_writer = await asyncio.open_connection(host, port, ssl=context)
    client_reader, client_writer = await asyncio.open_connection(sock=client)
    await asyncio.gather(_copy_stream(client_reader, server_writer), _copy_stream(server_reader, client_writer))


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Copy `reader` to `writer`, and then close `writer`, which also ends the copy in the opposite direction."""
    with suppress(OSError):
        while data := await reader.read(_BUFFER_BYTES):
            writer.write(data)
            await writer.drain()
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()
