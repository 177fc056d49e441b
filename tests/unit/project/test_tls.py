"""A password reaches a Thrift server only over verified TLS. Every server here is on loopback."""

import os
import socket
import socketserver
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from tallyvec.project import tls
from tallyvec.project.connection import Connection
from tallyvec.project.project import Project
from tallyvec.project.scaffold.init import make_project

PASSWORD = "open sesame"
SASL_REFUSAL = b"\x03\x00\x00\x00\x0dlogin refused"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and for no host name. Its key is beside it."""
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", path, "-keyout", path.with_suffix(".key")], check=True)
    return path


@contextmanager
def serve(handle_connection, certificate=None):
    """Yield the port of a server that calls `handle_connection`, over TLS if it has a `certificate`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                connection = self.request
                if certificate:
                    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
                    connection = context.wrap_socket(connection, server_side=True)
                with connection:
                    handle_connection(connection)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    """A project whose target `cluster` has a password."""
    make_project(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "models/one.sql").write_text("select 1 as n")
    monkeypatch.setenv("TALLYVEC_HOST", "127.0.0.1")
    monkeypatch.setenv("TALLYVEC_AUTH", "LDAP")
    monkeypatch.setenv("DBT_ENV_SECRET_TALLYVEC_PASSWORD", PASSWORD)
    return tmp_path


@pytest.fixture
def as_remote(monkeypatch):
    monkeypatch.setattr(tls, "is_loopback", lambda host: False)


def open_connection(project):
    Connection(project, None).open_thrift()


def run_dbt(project):
    project.run_dbt("run")


@pytest.fixture
def attempt_login(project_directory, monkeypatch):
    """Return a function that tries a login, and returns its error and whether the server received the password."""

    def attempt(certificate, client=open_connection, **environment):
        received = bytearray()

        def refuse_login(connection):
            while PASSWORD.encode() not in received:
                data = connection.recv(4096)
                received.extend(data)
                if not data or not received.startswith(b"\x01"):
                    break
            connection.sendall(SASL_REFUSAL)

        with serve(refuse_login, certificate) as port:
            for name, value in (environment | {"PORT": port}).items():
                monkeypatch.setenv(f"TALLYVEC_{name}", str(value))
            with pytest.raises(Exception) as raised:
                client(Project(project_directory, target="cluster"))
        return str(raised.value), PASSWORD.encode() in received

    return attempt


@pytest.mark.parametrize("client", [open_connection, run_dbt])
def test_only_a_verified_server_gets_the_password(attempt_login, certificate, as_remote, client):
    message, is_sent = attempt_login(certificate, client, SSL="true")
    assert "failed verification" in message and "TALLYVEC_SSL_CA_FILE" in message
    assert not is_sent

    message, is_sent = attempt_login(certificate, client, SSL="true", SSL_CA_FILE=certificate)
    assert "login refused" in message
    assert is_sent


def test_the_host_name_must_match_the_certificate(attempt_login, certificate):
    message, is_sent = attempt_login(certificate, SSL="true", SSL_CA_FILE=certificate, HOST="localhost")
    assert "Hostname mismatch" in message
    assert not is_sent


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, "would send its password to 127.0.0.1 in clear text"),
        ({"SSL": "true"}, "If the server has no TLS"),
        ({"SSL": "true", "SSL_CA_FILE": "missing.pem"}, "TALLYVEC_SSL_CA_FILE is 'missing.pem'"),
    ],
)
def test_a_remote_server_without_tls_gets_no_password(attempt_login, as_remote, environment, expected):
    message, is_sent = attempt_login(None, **environment)
    assert expected in message
    assert not is_sent


def test_tls_and_verification_can_be_disabled(attempt_login, certificate, as_remote):
    assert attempt_login(None, SSL="false")[1]
    assert attempt_login(certificate, SSL="true", SSL_VERIFY="false")[1]


def test_loopback_is_exempt(attempt_login, certificate):
    assert attempt_login(None)[1]
    assert attempt_login(certificate, SSL="true")[1]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "::1", "spark.invalid", "127.0.0.1.invalid"])
def test_the_profile_enables_tls_for_a_password_that_leaves_the_machine(project_directory, monkeypatch, host):
    """It only renders the profile, and opens no connection."""

    def uses_ssl():
        return Project(project_directory, target="cluster").profile.credentials.use_ssl

    is_remote = host.endswith(".invalid")
    monkeypatch.setenv("TALLYVEC_HOST", host)
    assert tls.is_loopback(host) is not is_remote
    assert uses_ssl() is is_remote
    monkeypatch.delenv("DBT_ENV_SECRET_TALLYVEC_PASSWORD")
    assert uses_ssl() is False


def test_the_profile_does_not_disable_the_build_cache(project_directory):
    assert not Project(project_directory).reads_clock


def test_the_tunnel_verifies_each_connection(certificate):
    received = []
    with (
        serve(lambda connection: received.append(connection.recv(100)), certificate) as port,
        tls.open_tunnel("127.0.0.1", port, ssl.create_default_context()) as tunnel_port,
        socket.create_connection(("127.0.0.1", tunnel_port), timeout=10) as client,
    ):
        client.sendall(PASSWORD.encode())
        with suppress(ConnectionResetError):
            assert client.recv(100) == b""
    assert received == []


def test_a_connection_carries_large_messages_and_outlives_the_tunnels_block(certificate):
    def echo(connection):
        while data := connection.recv(65536):
            connection.sendall(data)

    message = os.urandom(5_000_000)
    context = ssl.create_default_context(cafile=certificate)
    with serve(echo, certificate) as port:
        with tls.open_tunnel("127.0.0.1", port, context) as tunnel_port:
            client = socket.create_connection(("127.0.0.1", tunnel_port), timeout=30)
            client.sendall(b"x")
            assert client.recv(1) == b"x"
        with client, client.makefile("rb") as reader, ThreadPoolExecutor(1) as pool:
            pool.submit(client.sendall, message)
            assert reader.read(len(message)) == message


def test_a_spark_connect_token_is_never_sent_in_clear_text():
    """pyspark enables TLS for any URL with a token, unless its host is `localhost`."""
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    received = []
    with serve(lambda connection: received.append(connection.recv(4096))) as port:
        builder = DefaultChannelBuilder(f"sc://127.0.0.1:{port}/;token=secret", [("grpc.enable_http_proxy", 0)])
        with builder.toChannel() as channel, pytest.raises(grpc.RpcError):
            channel.unary_unary("/service/method")(b"", timeout=10)
    tls_handshake_record = b"\x16\x03"
    assert received[0].startswith(tls_handshake_record)
