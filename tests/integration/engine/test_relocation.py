"""A project that the released commit made keeps its tables and models when it is archived, copied or moved."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

import tallyvec
from support.cli import restore_active_session, run_cli
from support.paths import BIN
from support.processes import find_free_port
from support.releases import unpack_fixture
from tallyvec.engine.lifecycle import Engine
from tallyvec.engine.relocation import relocate_metastore
from tallyvec.engine.state import StateDirectory
from tallyvec.job.catalog import list_models


@pytest.fixture
def original(tmp_path, monkeypatch):
    """The project as 66c6d04 left it, with a metastore that points at this directory."""
    monkeypatch.setenv("TALLYVEC_PORT", str(find_free_port()))
    monkeypatch.setenv("TALLYVEC_SCHEMA", "tallyvec")
    root = unpack_fixture("relocation", tmp_path / "release") / "original project"
    state_directory = root / ".tallyvec"
    (state_directory / "tmp").mkdir()
    relocate_metastore(StateDirectory(root))
    # The release recorded its location in the link `origin`, and had no file `place`.
    (state_directory / "place").unlink()
    (state_directory / "origin").symlink_to(state_directory / "warehouse")
    return root


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@contextmanager
def move_temporarily(root):
    away = root.with_name("away")
    root.rename(away)
    try:
        yield
        assert not root.exists()
    finally:
        away.rename(root)


def assert_tables_intact(root):
    query = (
        "select (select sum(events) from s__collected where size(collected_item) > 0), count(*) > 9 from s__loadings"
    )
    assert run_cli("sql", query, "--format", "csv", cwd=root).stdout.split()[-1] == "200,True"


def test_a_copy_from_a_zip_has_its_own_tables_and_models(original, tmp_path):
    copy = tmp_path / "it's 100% né"
    shutil.unpack_archive(shutil.make_archive(tmp_path / "all", "zip", original), copy)
    before = read_files(original)
    with Engine(copy).acquire(int(os.environ["TALLYVEC_PORT"])):
        with move_temporarily(original):
            assert_tables_intact(copy)
            with restore_active_session(), tallyvec.connect(copy) as spark:
                assert list_models(spark, "tallyvec", "s")[1][0][-1].startswith(f"file:{copy}/.tallyvec/")
                assert tallyvec.vectorize(spark, "tallyvec", "s").origin == "unchanged"
        run_cli("drop", "s", cwd=copy)
    assert not read_files(copy / ".tallyvec/warehouse")
    assert read_files(original) == before


@pytest.mark.faults
@pytest.mark.parametrize("seconds", [0, 0.4, 0.8, 1.1, 1.4, 1.7, 3, 6])
def test_a_kill_during_the_first_start_loses_nothing_even_if_the_project_moves_again(original, tmp_path, seconds):
    copy = tmp_path / "copy"
    shutil.copytree(original, copy, symlinks=True)
    shutil.rmtree(copy / ".tallyvec/tmp")
    with subprocess.Popen([BIN / "tallyvec", "sql", "select 1"], cwd=copy) as first:
        while not (copy / ".tallyvec/tmp").exists():
            time.sleep(0.01)
        time.sleep(seconds)
        first.kill()
    with move_temporarily(original):
        assert_tables_intact(copy.rename(tmp_path / "moved"))
