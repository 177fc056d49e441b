"""The entry point of the `tallyvec` command. A subcommand's module is imported only once that command is chosen."""

import gc
import io
import logging
import os
import pkgutil
import signal
import sys
import warnings

from tallyvec.cli.interrupt import handle_interrupts
from tallyvec.cli.parser import build_parser
from tallyvec.cli.progress import show_progress
from tallyvec.errors import format_error

BROKEN_PIPE_EXIT_CODE = 128 + signal.SIGPIPE
_LIBRARY_LOGGERS = (
    "thrift",
    "thrift.transport.TSocket",
    "pyhive",
    "DataFrameQueryContextLogger",
    "SQLQueryContextLogger",
)


def main(argv: list[str] | None = None) -> None:
    """Run the command line `argv`, by default that of this process. On an error, print it and exit with code 1."""
    arguments = build_parser().parse_args(argv)
    # dbt and Spark create millions of objects as they load, and by default the collector rescans them repeatedly.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    _silence_libraries()
    try:
        with handle_interrupts(), show_progress():
            run_command = pkgutil.resolve_name(arguments.handler)
            run_command(arguments)
    except BrokenPipeError:
        # Python flushes stdout as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(BROKEN_PIPE_EXIT_CODE)
    except Exception as error:
        if os.environ.get("TALLYVEC_DEBUG"):
            raise
        sys.exit(f"error: {format_error(error)}")
    finally:
        # Python would otherwise search all objects for cycles as it exits.
        gc.freeze()


def _silence_libraries() -> None:
    # The libraries' own logs would repeat our errors with stack traces.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    for logger_name in _LIBRARY_LOGGERS:
        logging.getLogger(logger_name).disabled = True
    # These are about our use of PySpark, such as with pandas 3, and a user cannot act on them.
    warnings.filterwarnings("ignore", module="pyspark")
    # After an abrupt exit, the resource tracker of multiprocessing frees dbt's semaphores, and would warn about them.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
