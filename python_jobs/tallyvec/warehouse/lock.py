"""Mutual exclusion between runs on any number of machines. The lock is a view: only one `create view` can succeed."""

import os
import socket
import threading
import time
import uuid
from contextlib import suppress

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from tallyvec.errors import TallyvecError
from tallyvec.internals.spark_errors import is_already_exists_error, is_connection_error
from tallyvec.log import log
from tallyvec.warehouse import views
from tallyvec.warehouse.store import create_store, get_table_prefix

HEARTBEAT_SECONDS = 5
LEASE_SECONDS = 30
"""The lock of an owner on another machine expires after this long without a heartbeat."""
MAX_ACQUIRE_ATTEMPTS = 5


class Lock:
    """A context manager that holds the lock `name` in the store of `schema`."""

    def __init__(self, spark: SparkSession, schema: str, name: str) -> None:
        self._spark = spark
        self._schema = schema
        self._name = name
        self._view = f"{get_table_prefix(schema, name)}lock"
        self._metadata = {"host": socket.gethostname(), "pid": os.getpid(), "run": uuid.uuid4().hex}
        self._released = threading.Event()
        self._heartbeat_thread = threading.Thread(target=self._send_heartbeats, daemon=True)

    def __enter__(self) -> "Lock":
        create_store(self._spark, self._schema)
        for _ in range(MAX_ACQUIRE_ATTEMPTS):
            try:
                views.switch_view(self._spark, self._view, self._metadata, exists=False)
            except AnalysisException as error:
                if not is_already_exists_error(error):
                    raise
                self._drop_expired_lock()
            else:
                self._heartbeat_thread.start()
                return self
        raise TallyvecError(
            f"The lock `{self._view}` exists, but `show table extended` does not list it. "
            "Use a catalog that lists views, such as a Hive metastore."
        )

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._released.set()
        # If Spark is unreachable, the lock stays until the next run finds it expired.
        if not is_connection_error(error):
            with suppress(PySparkException):
                self._heartbeat_thread.join()
                if self._is_held():
                    self._spark.sql(f"drop view {self._view}")

    def verify(self) -> None:
        """Raise unless the lock is still held. Call it before publishing, since a stalled run's lease can expire."""
        if not self._is_held():
            raise TallyvecError(f"Another run of `{self._name}` took over while this one stalled. Let it finish.")

    def _is_held(self) -> bool:
        owner = views.read_view_metadata(self._spark, self._view) or {}
        return owner.get("run") == self._metadata["run"]

    def _send_heartbeats(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(PySparkException):
                if self._is_held():
                    views.switch_view(self._spark, self._view, self._metadata | {"beat": time.time()}, exists=True)

    def _drop_expired_lock(self) -> None:
        """Drop the lock if its owner has exited or its lease expires. Raise if the owner sends a heartbeat."""
        owner = views.read_view_metadata(self._spark, self._view)
        if owner is None:
            return
        deadline = time.monotonic() + LEASE_SECONDS
        if not self._has_exited(owner):
            log.info(f"Checking whether the last run of `{self._name}` is still going")
        while not self._has_exited(owner) and time.monotonic() < deadline:
            time.sleep(1)
            latest = views.read_view_metadata(self._spark, self._view)
            if latest is None:
                return
            if latest != owner:
                raise TallyvecError(
                    f"Another run of `{self._name}` is in progress (process {latest['pid']} on {latest['host']}). "
                    "Wait for it to end."
                )
        self._spark.sql(f"drop view if exists {self._view}")

    def _has_exited(self, owner: views.ViewMetadata) -> bool:
        if owner["host"] == self._metadata["host"]:
            try:
                os.kill(owner["pid"], 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False
