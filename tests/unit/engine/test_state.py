"""The format of engine.json, which every installed release reads."""

import json
import os

from tallyvec.engine.lifecycle import Engine
from tallyvec.engine.state import StateDirectory

STORED_STATE = {
    "pid": 11,
    "watchdog_pid": 12,
    "thrift_port": 10000,
    "connect_port": 15002,
    "token": "secret",
    "is_kept": True,
    "jvm_thrift_port": 10001,
    "idle_seconds": 900,
    "made_with": "4g python 1",
    "is_light": False,
}


def create_state_directory(project_dir, stored_state):
    directory = StateDirectory(project_dir)
    directory.path.mkdir()
    directory.state_file.write_text(json.dumps(stored_state))
    return directory


def test_the_state_is_read_and_written_with_its_stored_keys(tmp_path):
    directory = create_state_directory(tmp_path, STORED_STATE)
    state = directory.read_state()
    assert (state.is_persistent, state.idle_timeout, state.is_quick_start) == (True, 900, False)
    assert "secret" not in repr(state)
    directory.write_state(state)
    assert json.loads(directory.state_file.read_text()) == STORED_STATE
    assert directory.state_file.stat().st_mode & 0o777 == 0o600


def test_a_state_file_with_missing_keys_means_no_engine(tmp_path):
    create_state_directory(tmp_path, {"pid": 11, "thrift_port": 10000})
    assert Engine(tmp_path).find() is None
    assert not Engine(tmp_path).stop()


def test_a_process_is_the_engine_only_while_it_holds_the_marker_open(tmp_path):
    directory = create_state_directory(tmp_path, STORED_STATE | {"pid": os.getpid()})
    with directory.process_marker.open("w"):
        assert Engine(tmp_path).find().pid == os.getpid()
    assert Engine(tmp_path).find() is None
