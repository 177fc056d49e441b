"""Prints the package's log on stderr: with a progress bar in a terminal, and otherwise with a periodic heartbeat."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

from tallyvec.log import log

HEARTBEAT_INTERVAL_SECONDS = 20


@contextmanager
def show_progress() -> Iterator[None]:
    """Print the log inside the block, and the progress that `tallyvec.log.report_progress` reports."""
    handler = _ProgressHandler()
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.propagate = False
    stop_event = threading.Event()
    threading.Thread(target=_send_heartbeats, args=(handler, stop_event), daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
        handler.progress_bar.live.stop()
        log.removeHandler(handler)


class _ProgressHandler(logging.Handler):
    """Prints each message with the elapsed time. A record with the attribute `progress` updates the bar instead."""

    def __init__(self) -> None:
        super().__init__()
        self._start_time = time.monotonic()
        self.last_message_time = self._start_time
        self.progress_bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task_id = self.progress_bar.add_task("", visible=False)

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        if progress:
            self._update_progress_bar(*progress)
        else:
            self._print_message(record.getMessage())

    def _update_progress_bar(self, step: str, completed: int, total: int) -> None:
        is_running = completed < total
        self.progress_bar.reset(self._task_id, description=step, completed=completed, total=total, visible=is_running)
        if not sys.stderr.isatty():
            return
        if is_running:
            self.progress_bar.start()
        else:
            self.progress_bar.stop()

    def _print_message(self, message: str) -> None:
        self.last_message_time = time.monotonic()
        elapsed_seconds = self.last_message_time - self._start_time
        self.progress_bar.console.out(f"[{elapsed_seconds:5.1f}s] {message}", highlight=False)


def _send_heartbeats(handler: _ProgressHandler, stop_event: threading.Event) -> None:
    """Until `stop_event` is set, log a line whenever `handler` has shown neither a message nor a bar for too long."""
    while not stop_event.wait(1):
        silent_seconds = time.monotonic() - handler.last_message_time
        if silent_seconds > HEARTBEAT_INTERVAL_SECONDS and not handler.progress_bar.live.is_started:
            log.info("still working")
