"""A minimal LDAP server, through which the JVM's own Thrift port requires the engine's token.

LDAP is the only authentication that Spark's Thrift server offers without Java code or Kerberos.
"""

import re
import secrets
import socket

TIMEOUT_SECONDS = 10
_MAX_MESSAGE_BYTES = 65536

# RFC 4511. A BindResponse to message 1 is the prefix, the result code and the suffix.
_BIND_RESPONSE_PREFIX = bytes.fromhex("300c02010161070a01")
_BIND_RESPONSE_SUFFIX = bytes.fromhex("04000400")
_SUCCESS = 0
_INVALID_CREDENTIALS = 49
_PASSWORD_TAG = 0x80


def handle_bind_request(token: str, connection: socket.socket) -> None:
    """Answer one BindRequest on `connection`, with success if its password is `token`."""
    connection.settimeout(TIMEOUT_SECONDS)
    request = connection.recv(_MAX_MESSAGE_BYTES)
    result_code = _SUCCESS if _has_password(request, token.encode()) else _INVALID_CREDENTIALS
    connection.sendall(_BIND_RESPONSE_PREFIX + bytes([result_code]) + _BIND_RESPONSE_SUFFIX)
    # Java's client sometimes discards the response if the server closes first.
    connection.recv(_MAX_MESSAGE_BYTES)


def _has_password(request: bytes, password: bytes) -> bool:
    """Return whether `request` holds `password`, after its tag and its one-byte length."""
    pattern = re.escape(bytes([_PASSWORD_TAG, len(password)])) + b"(.{%d})" % len(password)
    return any(secrets.compare_digest(candidate, password) for candidate in re.findall(pattern, request))
