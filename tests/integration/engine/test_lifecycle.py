"""How a project's engine is launched, identified and stopped, and what happens to its metastore."""

import os
import pty
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from pyhive import hive

from support.paths import BIN
from support.polling import wait_until
from support.processes import find_free_port
from tallyvec.engine import lifecycle
from tallyvec.engine.lifecycle import Engine
from tallyvec.errors import TallyvecError
from tallyvec.project.connection import open_connection
from tallyvec.project.project import Project
from tallyvec.project.scaffold.init import make_project


def run_query(port, statement):
    with closing(hive.connect("127.0.0.1", port)) as connection:
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchall()


def has_java_started(pid):
    """Return whether the launch scripts have executed Java, and Java has started its threads."""
    process = psutil.Process(pid)
    return process.name() == "java" and process.num_threads() >= 10


def test_a_starting_engine_is_always_found_and_a_process_that_reuses_its_pid_never(tmp_path):
    """A command that missed the engine would launch a second one, and nothing would stop the first."""
    engine = Engine(tmp_path)
    with engine.acquire(find_free_port()) as state:
        deadline = time.monotonic() + 60
        while not has_java_started(state.pid):
            assert {engine.find() for _ in range(200)} == {state}
            assert time.monotonic() < deadline
    assert engine.find() is None

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=engine.directory.path) as unrelated_process:
        engine.directory.write_state(replace(state, pid=unrelated_process.pid))
        assert not engine.stop()
        assert unrelated_process.poll() is None


@pytest.mark.faults
def test_tables_survive_a_first_start_that_no_command_waited_for(tmp_path):
    """As with plain dbt after Ctrl-C in `engine start`. An earlier start has left an incomplete metastore."""
    engine = Engine(tmp_path)
    port = find_free_port()
    (engine.directory.metastore / "seg0").mkdir(parents=True)
    with engine.acquire(port):
        run_query(port, "create view seven as select 7")
    with engine.acquire(port):
        assert run_query(port, "select * from seven") == [(7,)]
    assert len(list(engine.directory.path.glob("metastore.set-aside-*/seg0"))) == 1


def test_a_metastore_with_tables_is_kept_even_if_it_is_marked_incomplete(tmp_path):
    engine = Engine(tmp_path)
    directory = engine.directory
    directory.metastore.mkdir(parents=True)
    (directory.warehouse / "tallyvec.db").mkdir(parents=True)
    (directory.metastore / "service.properties").write_text("original")
    directory.incomplete_metastore_marker.touch()
    directory.location_file.write_bytes(bytes(directory.path))
    with engine.acquire(find_free_port()):
        assert (directory.metastore / "service.properties").read_text() == "original"


def test_a_nearly_full_disk_does_not_hide_the_error(tmp_path, monkeypatch):
    monkeypatch.setattr(lifecycle, "MIN_FREE_DISK_BYTES", float("inf"))
    with (
        pytest.raises(TallyvecError, match=r"no such column\nThe disk is full"),
        Engine(tmp_path).acquire(find_free_port()),
    ):
        raise TallyvecError("no such column")


def test_in_a_terminal_the_engine_uses_a_free_port_and_stops_after_its_idle_timeout(tmp_path):
    """The tests' shared engine has the profile's port, as another project's engine might."""
    make_project(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "models/one.sql").write_text("select 1 as n")
    engine = Engine(tmp_path)
    controller, terminal = pty.openpty()
    streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.DEVNULL}
    try:
        subprocess.run([BIN / "tallyvec", "sql", "select 1"], cwd=tmp_path, check=True, **streams)
        assert "idle for 15 minutes" in os.read(controller, 10_000).decode()
        state = engine.find()
        project = Project(tmp_path)
        assert state.thrift_port != project.target.port
        with open_connection(project):
            assert [result.status for result in project.run_dbt("run")] == ["success"]
        assert engine.find() == state

        os.utime(engine.directory.usage_lock, (0, time.time() - 15 * 60))
        wait_until(lambda: not engine.find())
    finally:
        engine.stop()


def test_only_the_owner_can_connect_to_the_python_workers(project):
    assert project.spark.range(1).mapInArrow(lambda batches: batches, "id long").count() == 1
    jvm = psutil.Process(Engine(project.root).find().pid)
    children = [child for child in jvm.children() if child.status() != psutil.STATUS_ZOMBIE]
    daemon = next(child for child in children if "tallyvec.engine.worker_daemon" in child.cmdline())
    assert not daemon.net_connections("inet")
    socket_paths = [Path(connection.laddr) for connection in daemon.net_connections("unix") if connection.laddr]
    assert {path.stat().st_mode & 0o77 for path in socket_paths} == {0}


def test_an_engine_stops_when_its_project_moves(tmp_path):
    old_path = tmp_path / "old"
    old_path.mkdir()
    with Engine(old_path).acquire(find_free_port(), idle_timeout=900) as state:
        run_query(state.thrift_port, "select 1")
    new_path = old_path.rename(tmp_path / "new")
    wait_until(lambda: not Engine(new_path).find())
    assert not old_path.exists()
