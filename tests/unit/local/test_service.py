"""A model file scores rows in a Python that has only NumPy, SciPy, PyArrow and tallyvec."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy

import tallyvec
from support.manual import read_code_blocks
from support.processes import find_free_port, wait_until_listening
from support.releases import read_expected_vectors, unpack_fixture

PYTHON = [sys.executable, "-S", "-c"]


@pytest.fixture
def process_options(tmp_path):
    """The options of a process that finds the manual's model file, four packages, and no other package or program."""
    unpack_fixture("68a1b33", tmp_path)
    (tmp_path / "scoring").mkdir()
    shutil.copy(tmp_path / "training.tvec", tmp_path / "scoring/members.tvec")
    site_directory = tmp_path / "site"
    site_directory.mkdir()
    for module in (np, scipy, pa, tallyvec):
        for path in Path(module.__file__).parents[1].glob(f"{module.__name__}*"):
            (site_directory / path.name).symlink_to(path)
    return {"cwd": tmp_path, "env": {"PYTHONPATH": str(site_directory), "PATH": str(site_directory)}}


def test_the_manuals_service_returns_the_vectors_that_the_job_stored(process_options, tmp_path):
    (handler,) = read_code_blocks("model-files.md", "python")
    assert len([line for line in handler.splitlines() if line]) <= 10
    events = pd.read_csv(tmp_path / "project/events.csv")
    expected_vectors = read_expected_vectors(tmp_path, "training")["pca_features"]
    opener = build_opener(ProxyHandler({}))
    port = find_free_port()
    with subprocess.Popen([*PYTHON, handler, str(port)], **process_options) as server:
        try:
            wait_until_listening(port, server)
            for (_, rows), expected in zip(events.groupby("id"), expected_vectors, strict=True):
                with opener.open(f"http://127.0.0.1:{port}", rows.to_json(orient="records").encode()) as response:
                    np.testing.assert_allclose(json.load(response), expected, atol=1e-12)
        finally:
            server.kill()


def test_an_arrow_table_is_scored_without_dbt_pyspark_or_pandas(process_options):
    code = """
import importlib.util, pyarrow.csv, tallyvec
assert not any(map(importlib.util.find_spec, ["dbt", "pyspark", "pandas"]))
print(len(tallyvec.load_model("scoring/members.tvec").transform(pyarrow.csv.read_csv("project/events.csv")).entities))
"""
    assert subprocess.check_output([*PYTHON, code], text=True, **process_options) == "60\n"
