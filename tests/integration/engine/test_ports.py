"""The engine's ports, files and token are private to its user."""

import os
import socket
import stat
import struct
from contextlib import suppress

import psutil
import pytest
from pyspark.errors import PySparkException
from pyspark.sql.connect.client import SparkConnectClient

from support.cli import run_cli
from tallyvec.engine.lifecycle import Engine


def test_a_port_in_use_is_reported_and_not_connected_to(tmp_path):
    (tmp_path / "a.csv").write_text("id,c\n1,a\n")
    run_cli("init", ".", "--name", "s", "--data", "a.csv", "--entity", "id", "--categorical", "c", cwd=tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        port = other_server.getsockname()[1]
        failed = run_cli("sql", "select 1", cwd=tmp_path, check=False, TALLYVEC_PORT=str(port))
        other_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            other_server.accept()
    assert f"Port {port} is taken" in failed.stderr
    assert "export TALLYVEC_PORT" in failed.stderr
    assert "Java 17" in run_cli("sql", "select 1", cwd=tmp_path, check=False, JAVA_HOME=str(tmp_path)).stderr


def test_sparks_internal_ports_require_authentication(project):
    state = Engine(project.root).find()
    ports = {
        connection.laddr.port
        for connection in psutil.Process(state.pid).net_connections()
        if connection.status == "LISTEN"
    }
    refusal_count = 0
    for port in ports - {state.thrift_port, state.connect_port}:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
            # A frame of Spark's transport: its length, the type RpcRequest, an id, and a body of one byte.
            client.sendall(struct.pack(">qbqib", 22, 3, 1, 1, 0))
            refusal_count += b"Expected SaslMessage" in client.recv(4096)
    assert refusal_count == 2


def test_the_engine_is_private(project):
    project.spark.range(1).mapInArrow(lambda batches: batches, "id long").collect()
    engine = Engine(project.root)
    state = engine.find()
    sockets = []
    command_lines = []
    jvm = psutil.Process(state.pid)
    for process in [jvm, *jvm.children(recursive=True)]:
        # Workers come and go as other tests use the engine.
        with suppress(psutil.Error):
            sockets += process.net_connections("inet")
            command_lines += process.cmdline()
    assert {state.thrift_port, state.connect_port} < {connection.laddr.port for connection in sockets}
    assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (engine.directory.path, engine.directory.state_file)] == [
        0o700,
        0o600,
    ]

    visible_texts = [engine.log_file.read_text(), str(project.run_sql("set")), *command_lines]
    assert state.token not in "".join(visible_texts)
    for suffix in ("", ";token=wrong"):
        client = SparkConnectClient(f"sc://localhost:{state.connect_port}/{suffix}")
        with pytest.raises(PySparkException, match="UNAUTHENTICATED"):
            client._analyze("spark_version")
        client.close()
    assert os.environ["TALLYVEC_PORT"] in project.run_cli("engine", "status").stdout
