"""Runs a command, and injects a fault during its Nth statement to Spark: fault_injector.py FAULT N PROGRAM ARGUMENT...

N = 0 injects no fault. If the command exits normally, the last line of its stderr is its number of statements.
"""

import atexit
import functools
import itertools
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from dbt.adapters.spark.connections import PyhiveConnectionWrapper
from dbt.cli.main import cli as dbt
from pyspark.sql.connect.client import SparkConnectClient
from pyspark.sql.connect.session import SparkSession

from tallyvec.cli.main import main as tallyvec
from tallyvec.engine.lifecycle import Engine

FAULT_DELAY_SECONDS = 0.02


def fill_disk():
    """Use up the free space of the state directory, which must be a small file system of its own."""
    assert Path(".tallyvec").is_mount()
    with suppress(OSError), Path(".tallyvec/filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def kill_jvm():
    os.kill(Engine(Path()).find().pid, signal.SIGKILL)


def send_interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def send_interrupt_holding_grpc_lock():
    """Leave the channel locked, as a Ctrl-C does that comes just after gRPC has acquired that lock."""
    with SparkSession.active().client._channel._call_state.lock:
        send_interrupt()
        threading.Event().wait()


def send_interrupts_until_exit():
    """Repeat the interrupt, since plain dbt can hang as it cancels, and again as it closes."""
    while True:
        send_interrupt()
        time.sleep(10)


FAULTS = {
    "kill": kill_process,
    "interrupt": send_interrupt,
    "deadlock": send_interrupt_holding_grpc_lock,
    "interrupts": send_interrupts_until_exit,
    "jvm": kill_jvm,
}


def install_fault(fault, statement_number):
    """Wrap the Thrift and Spark Connect clients, so that `fault` occurs during the statement `statement_number`."""
    counter = itertools.count(1)

    def count_statement():
        current_number = next(counter)
        if fault == "disk":
            # Before each statement from here on, since the engine deletes temporary files as it runs.
            if current_number >= statement_number:
                fill_disk()
        elif current_number == statement_number:
            timer = threading.Timer(FAULT_DELAY_SECONDS, FAULTS[fault])
            timer.daemon = True
            timer.start()

    def wrap_method(execute):
        @functools.wraps(execute)
        def wrapper(*args, **kwargs):
            # The lock's heartbeats would make the count depend on how long a run takes.
            if "beat" not in threading.current_thread().name:
                count_statement()
            return execute(*args, **kwargs)

        return wrapper

    PyhiveConnectionWrapper.execute = wrap_method(PyhiveConnectionWrapper.execute)
    SparkConnectClient._execute_and_fetch = wrap_method(SparkConnectClient._execute_and_fetch)
    atexit.register(lambda: print(next(counter) - 1, file=sys.stderr))


if __name__ == "__main__":
    fault, statement_number, program, *arguments = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    install_fault(fault, int(statement_number))
    {"dbt": dbt, "tallyvec": tallyvec}[program](arguments)
