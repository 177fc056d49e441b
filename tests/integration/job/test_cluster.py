"""A real standalone cluster: a master and two workers."""

import subprocess
from contextlib import ExitStack

import numpy as np
import pandas as pd
import psutil
import pytest

from support.cluster import HOST, Cluster, kill_process_tree
from support.paths import REPO
from support.processes import run_command, wait_until_listening
from tallyvec.job.catalog import read_publication
from tallyvec.job.publish import OUTPUT_TABLES

pytestmark = pytest.mark.compat


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    with ExitStack() as stack:
        wait_until_listening(
            cluster.port, stack.enter_context(cluster.start_daemon("master.Master", "--port", cluster.port))
        )
        size = ["--cores", 1, "--memory", "1g", "--work-dir", tmp_path / "work", f"spark://{HOST}:{cluster.port}"]
        cluster.workers = [stack.enter_context(cluster.start_daemon("worker.Worker", *size)) for _ in range(2)]
        yield cluster


def read_scores(files, run_index):
    """Read the scores from the warehouse's files, since only one JVM at a time can open its metastore."""
    directory = sorted(files.glob("warehouse/*__tallyvec.db/s__vectors__*"))[run_index]
    return np.stack(pd.read_parquet(directory).sort_values("id")["_tallyvec_scores"])


def test_connect_and_spark_submit_equal_the_embedded_engine_even_if_a_worker_dies(project, cluster):
    # Wide enough that each pass's vectors travel as a file.
    rng = np.random.default_rng(0)
    ids = rng.integers(150, size=30_000)
    events = pd.DataFrame({"id": ids, "wide": rng.integers(20_000, size=len(ids)), "group": ids % 4 * ids % 3})
    config = {"categorical": ["wide", "group"], "pca": {"components": 2}}
    project.create_table("rows", events)
    project.run(s=config)
    assert read_publication(project.spark, project.schema, "s")["model"]["positions"] > 15_000
    expected = project.read_vectors("pca_features")

    project.declare_sets(s=config | {"pca": {"components": 2, "driver_memory_mb": 0}})
    events.to_parquet(project.root / "models/rows.parquet")
    sources = project.root / "models/sources.yml"
    sources.write_text(
        sources.read_text().replace(
            "- name: rows", "- {name: rows, config: {meta: {tallyvec: {path: models/rows.parquet}}}}"
        )
    )
    with cluster.start_servers() as env:
        assert "on the executors" in project.run_cli("run", **env).stderr
        project.run_cli("export", "s", cluster.directory / "out", **env)
    np.testing.assert_allclose(read_scores(cluster.directory / "files", 0), expected, atol=1e-5)
    assert len(pd.read_parquet(cluster.directory / "out/entities.parquet")) == 150

    output = ""
    with cluster.start_process(
        "spark-submit",
        REPO / "python_jobs/vectorize.py",
        project.schema,
        "s",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as job:
        for line in job.stdout:
            output += line
            if "PCA of" in line:
                assert psutil.Process(cluster.workers[0].pid).children()
                kill_process_tree(cluster.workers[0])
        assert job.wait() == 0, output[-3000:]
    assert "version 1 of s, unchanged" in output
    assert "Lost executor" in output
    assert all(part in output for part in OUTPUT_TABLES)
    np.testing.assert_allclose(read_scores(cluster.directory / "files", 1), expected, atol=1e-5)
    assert run_command(
        cluster.directory / "python", "-c", "import tallyvec.model", cwd=cluster.directory, check=False
    ).returncode
