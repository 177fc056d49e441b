"""Prepares the state directory, and spawns the JVM and the watchdog."""

import secrets
import shutil
import socket
import subprocess
import sys
import time
from functools import partial

from tallyvec.engine import jvm
from tallyvec.engine.relocation import relocate_metastore
from tallyvec.engine.state import EngineState, StateDirectory
from tallyvec.errors import TallyvecError
from tallyvec.log import log

ANY_PORT = 0


def launch_engine(directory: StateDirectory, thrift_port: int, idle_timeout: float, quick_start: bool) -> EngineState:
    """Spawn an engine in `directory`, and record and return its state, without waiting until it listens.

    The caller must hold the launch lock. `thrift_port` may be `ANY_PORT`. `EngineState` describes the other parameters.
    """
    jvm.find_java()
    jvm.check_pyspark()
    _prepare_directory(directory)
    token = secrets.token_hex(32)
    with (
        _open_listener(thrift_port) as thrift_listener,
        _open_listener(ANY_PORT) as ldap_listener,
        directory.log_file.open("w") as log_file,
        directory.process_marker.open("w") as process_marker,
    ):
        _log_start(idle_timeout)
        thrift_port = _get_port(thrift_listener)
        jvm_thrift_port, connect_port = _find_two_free_ports()
        jvm_command = jvm.build_command(
            directory, jvm_thrift_port, connect_port, _get_port(ldap_listener), quick_start=quick_start
        )
        listener_descriptors = [thrift_listener.fileno(), ldap_listener.fileno()]
        watchdog_arguments = map(str, [directory.path.parent, *listener_descriptors])
        spawn = partial(
            subprocess.Popen,
            cwd=directory.path,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            # The JVM inherits the watchdog's listeners too, so that no program can bind them if the watchdog dies.
            pass_fds=[*listener_descriptors, process_marker.fileno()],
            start_new_session=True,
            umask=0o077,
        )
        watchdog_process = spawn([sys.executable, "-m", "tallyvec.engine.watchdog", *watchdog_arguments])
        jvm_process = spawn(jvm_command, env=jvm.build_environment(token))
    state = EngineState(
        pid=jvm_process.pid,
        watchdog_pid=watchdog_process.pid,
        thrift_port=thrift_port,
        jvm_thrift_port=jvm_thrift_port,
        connect_port=connect_port,
        token=token,
        is_persistent=False,
        idle_timeout=idle_timeout,
        fingerprint=jvm.compute_fingerprint(),
        is_quick_start=quick_start,
    )
    directory.write_state(state)
    return state


def _prepare_directory(directory: StateDirectory) -> None:
    _back_up_incomplete_metastore(directory)
    for name in ("tmp", "artifacts"):
        shutil.rmtree(directory.path / name, ignore_errors=True)
    (directory.path / "tmp").mkdir(exist_ok=True)
    (directory.path / ".gitignore").write_text("*\n")
    relocate_metastore(directory)


def _back_up_incomplete_metastore(directory: StateDirectory) -> None:
    """Rename a metastore whose creation was interrupted, since Derby cannot open it. No metastore is ever deleted."""
    marker = directory.incomplete_metastore_marker
    # Derby writes this file last.
    is_created = (directory.metastore / "service.properties").exists()
    # A warehouse from release 0.1.0 can have the marker although its metastore has tables.
    has_tables = any(directory.warehouse.glob("*"))
    if is_created and (has_tables or not marker.exists()):
        marker.unlink(missing_ok=True)
        return
    marker.touch()
    if directory.metastore.exists():
        backup = directory.metastore.rename(directory.path / f"metastore.set-aside-{time.time_ns()}")
        log.info(f"The engine's first start was interrupted. Its incomplete metastore was moved to {backup}")


def _log_start(idle_timeout: float) -> None:
    if idle_timeout:
        log.info(
            f"Starting the engine. It stays until it has been idle for {idle_timeout / 60:g} minutes, "
            "or until `tallyvec engine stop`."
        )
    else:
        log.info("Starting the engine")


def _open_listener(port: int) -> socket.socket:
    try:
        return socket.create_server((jvm.LOOPBACK, port))
    except OSError:
        raise TallyvecError(
            f"Port {port} is taken by another program, perhaps another project's engine. "
            f"Stop that program, or choose another port: export TALLYVEC_PORT={port + 1}"
        ) from None


def _find_two_free_ports() -> tuple[int, int]:
    with _open_listener(ANY_PORT) as first, _open_listener(ANY_PORT) as second:
        return _get_port(first), _get_port(second)


def _get_port(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])
