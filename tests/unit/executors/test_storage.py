"""Writing through Spark's table API."""

from unittest.mock import MagicMock

from pyspark.sql.types import StructType

from tallyvec.executors import storage
from tallyvec.warehouse.store import StoredTable


def test_a_write_off_the_local_disk_changes_no_session_setting(monkeypatch):
    frame = MagicMock()
    frame.sparkSession.conf.get.return_value = "false"
    monkeypatch.setattr(storage, "map_partitions", lambda *_: frame)
    storage.write_rows(frame, iter, StoredTable("db.vectors", StructType(), None))
    frame.write.insertInto.assert_called_once_with("db.vectors")
    frame.sparkSession.conf.set.assert_not_called()
