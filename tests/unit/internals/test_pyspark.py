"""Tasks are pickled by value."""

import io
import subprocess
import sys

from tallyvec.internals import pyspark
from tallyvec.model.block_matrix import sum_in_place


def test_a_task_runs_where_tallyvec_cannot_be_imported():
    file = io.BytesIO()
    pyspark.dump_by_value(sum_in_place, file)
    code = "import pickle, sys; sys.modules['tallyvec'] = None; print(pickle.load(sys.stdin.buffer)([1, 2]))"
    assert subprocess.run([sys.executable, "-c", code], input=file.getvalue(), capture_output=True).stdout == b"3\n"
