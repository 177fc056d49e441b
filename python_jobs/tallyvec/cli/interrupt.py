"""Makes one Ctrl-C end a command.

KeyboardInterrupt lets the command cancel its query and clean up. But it can be raised anywhere: just after gRPC has
acquired a lock, which is then never released, or in a finalizer, which discards it. So cleanup has a timeout, after
which the process exits immediately. That loses no data, and the next run deletes what is left over.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from tallyvec.log import log

CLEANUP_TIMEOUT_SECONDS = 5
INTERRUPTED_EXIT_CODE = 128 + signal.SIGINT


@contextmanager
def handle_interrupts() -> Iterator[None]:
    """Exit with `INTERRUPTED_EXIT_CODE` if SIGINT arrives inside the block. A second SIGINT skips the cleanup."""
    # A shell's background job starts with SIGINT ignored, and must keep ignoring it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _start_cleanup)
    try:
        yield
    finally:
        # The handler is the evidence, since a library may have replaced KeyboardInterrupt with its own exception.
        was_interrupted = signal.getsignal(signal.SIGINT) is _exit_immediately
        if was_interrupted:
            sys.exit(INTERRUPTED_EXIT_CODE)


def _start_cleanup(signal_number: int, frame: FrameType | None) -> NoReturn:
    signal.signal(signal.SIGINT, _exit_immediately)
    signal.signal(signal.SIGALRM, _exit_immediately)
    signal.alarm(CLEANUP_TIMEOUT_SECONDS)
    # The libraries' threads and finalizers fail as their calls are cancelled, and each would print a traceback.
    threading.excepthook = lambda _: None
    sys.unraisablehook = lambda _: None
    log.disabled = True
    # `print` is not reentrant, and the signal may have interrupted it.
    os.write(2, b"Interrupted. The last good tables are intact.\n")
    raise KeyboardInterrupt


def _exit_immediately(signal_number: int, frame: FrameType | None) -> NoReturn:
    os._exit(INTERRUPTED_EXIT_CODE)
