"""Runs installed programs."""

import os
import socket
import subprocess

import psutil

from support.paths import BIN
from support.polling import wait_until


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_listening(port, process):
    """Wait until the running `process` listens on `port`."""

    def is_listening():
        assert process.poll() is None
        connections = psutil.Process(process.pid).net_connections()
        return any(connection.status == "LISTEN" and connection.laddr.port == port for connection in connections)

    wait_until(is_listening, 180)


def run_command(*words, cwd=None, check=True, **env):
    """Runs an installed program as a user would."""
    inherited = {name: value for name, value in os.environ.items() if name != "SPARK_CONNECT_MODE_ENABLED"}
    done = subprocess.run(
        [BIN / words[0], *map(str, words[1:])],
        cwd=cwd,
        env=inherited | env,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done
