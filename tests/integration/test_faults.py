"""Injects faults into runs. Each time the tables must be complete, and the next run must succeed and clean up."""

import functools
import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing

import psutil
import pytest
from pyhive import hive

from support.cli import run_cli
from support.paths import BIN, REPO
from support.polling import wait_until
from support.processes import find_free_port, run_command
from support.project import write_project
from tallyvec.engine.lifecycle import Engine
from tallyvec.project.scaffold.init import make_project
from tallyvec.project.scaffold.package import add_package
from tallyvec.project.sets import JOB_INPUTS

FAULT_INJECTOR = REPO / "tests/support/fault_injector.py"
INTERRUPTED = "Interrupted. The last good tables are intact."
COUNTS_QUERY = """
select
    (select struct(count(*), sum(events)) from s__collected),
    (select struct(count(*), sum(events)) from s__levels),
    (select struct(count(*), min(model_version), max(model_version)) from s__embeddings),
    (select struct(count(*), min(model_version), max(model_version)) from s__features),
    (select struct(count(*) div 2, min(model_version), max(model_version)) from s__loadings)
"""


class FaultTestProject:
    """A set whose source has N entities, N levels and 3N events, with a new N for every run that gets a fault."""

    def __init__(self, root, schema, env):
        self.root = root
        self.schema = schema
        self.env = env
        self.entity_count = 10
        self.replace_source()
        self.first_run_statement_count = self.count_statements("tallyvec")
        self.get_statement_count = functools.cache(self.count_statements)

    def run_sql(self, query):
        with closing(hive.connect("127.0.0.1", Engine(self.root).find().thrift_port)) as thrift:
            cursor = thrift.cursor()
            cursor.execute(f"create schema if not exists {self.schema}")
            cursor.execute(f"use {self.schema}")
            cursor.execute(query)
            return cursor.fetchall()

    def replace_source(self):
        self.entity_count += 1
        rows = f"select id % {self.entity_count} as id, id div 3 as c from range({3 * self.entity_count})"
        self.run_sql(f"create or replace view rows as {rows}")

    def inject_fault(self, fault, statement_number, program):
        arguments = [FAULT_INJECTOR, fault, statement_number, program, "run"]
        return run_command("python", *arguments, cwd=self.root, check=False, **self.env)

    def count_statements(self, program):
        """Run `program` with no fault, and return the number of statements that it sent."""
        result = self.inject_fault("kill", 0, program)
        assert result.returncode == 0, result.stdout + result.stderr
        return int(result.stderr.split()[-1])

    def read_entity_counts(self):
        """Return the N of `__collected`, of `__levels` and of the job's tables, and assert that each is complete."""
        collected, levels, *published = ([*json.loads(cell).values()] for cell in self.run_sql(COUNTS_QUERY)[0])
        assert (collected[1], levels[1]) == (3 * collected[0], 3 * levels[0])
        assert published == [published[0]] * 3
        assert published[0][1] == published[0][2]
        return {collected[0], levels[0], published[0][0]}

    def assert_recovers(self, fault, progress, program, statement_count=None):
        """Inject `fault` after the share `progress` of a run's statements, and check the tables and the next run.

        Without `statement_count`, one more run counts the statements. Returns the result of the run with the fault.
        """
        previous_counts = self.read_entity_counts()
        statement_number = max(round(progress * (statement_count or self.get_statement_count(program))), 1)
        self.replace_source()
        failed = self.inject_fault(fault, statement_number, program)
        (self.root / ".tallyvec/filler").unlink(missing_ok=True)
        assert "Traceback" not in failed.stderr or program == "dbt", failed.stderr
        assert "\tat org." not in failed.stderr
        assert failed.returncode or progress > 0.9, f"the run ended before statement {statement_number}"
        if fault in ("interrupt", "deadlock") and progress <= 0.9:
            assert (failed.returncode, failed.stderr.rstrip("0123456789\n").splitlines()[-1]) == (130, INTERRUPTED)
        if fault == "disk":
            assert "The disk is full" in failed.stderr
        if fault in ("jvm", "disk"):
            run_command("tallyvec", "engine", "start", cwd=self.root, **self.env)
        assert self.read_entity_counts() <= previous_counts | {self.entity_count}

        run_cli("run", cwd=self.root, **self.env)
        assert self.read_entity_counts() == {self.entity_count}
        store_directory = self.root / f".tallyvec/warehouse/{self.schema}__tallyvec.db"
        directories = {path.name for path in store_directory.iterdir()}
        stored = {row[1] for row in self.run_sql(f"show tables in {self.schema}__tallyvec")}
        assert all(name.rpartition("__")[0] in stored for name in directories & stored if "__model_" in name)
        assert len([name for name in directories if "__model_" not in name]) == 6
        assert directories <= stored
        return failed


SET = {"categorical": ["c"], "pca": {"components": 2}}


def test_a_run_that_is_killed_late_leaves_complete_tables_and_the_next_run_cleans_up(project):
    project.declare_sets(s=SET)
    fault_project = FaultTestProject(project.root, project.schema, {})
    killed = fault_project.assert_recovers("kill", 0.85, "tallyvec", fault_project.first_run_statement_count)
    assert killed.returncode == -signal.SIGKILL
    assert "Built s__settings" in killed.stderr


@pytest.mark.faults
def test_an_interrupt_ends_a_run_that_is_deadlocked_in_grpc(project):
    project.declare_sets(s=SET)
    FaultTestProject(project.root, project.schema, {}).assert_recovers("deadlock", 0.8, "tallyvec")


@pytest.fixture(scope="module")
def module_fault_project(tmp_path_factory):
    """With an engine of its own, since that gets killed too."""
    root = tmp_path_factory.mktemp("faults")
    env = {"TALLYVEC_PORT": str(find_free_port()), "TALLYVEC_SCHEMA": "faults"}
    make_project(root)
    add_package(root)
    write_project(root, "faults", JOB_INPUTS, {"s": SET})
    with ExitStack() as cleanup:
        # A small disk of its own, which a test can fill. Only root gets one.
        state = root / ".tallyvec"
        state.mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", state]).returncode == 0:
            cleanup.callback(subprocess.run, ["umount", "--lazy", state])
        cleanup.callback(run_command, "tallyvec", "engine", "stop", cwd=root, **env)
        run_command("tallyvec", "engine", "start", cwd=root, **env)
        yield FaultTestProject(root, "faults", env)


@pytest.fixture
def fault_project(module_fault_project):
    """With a running engine and a valid source, whatever an earlier test left."""
    run_cli("engine", "start", cwd=module_fault_project.root, **module_fault_project.env)
    module_fault_project.replace_source()
    run_cli("run", cwd=module_fault_project.root, **module_fault_project.env)
    return module_fault_project


@pytest.mark.faults
@pytest.mark.parametrize(
    "fault, progress, program",
    [
        *(("kill", progress, "tallyvec") for progress in (0.04, 0.2, 0.3, 0.45, 0.7, 0.8, 0.86, 0.92, 0.95, 0.97)),
        *(("interrupt", progress, "tallyvec") for progress in (0.25, 0.35, 0.75, 0.94)),
        *(("kill", progress, "dbt") for progress in (0.35, 0.45, 0.8)),
        ("interrupts", 0.4, "dbt"),
        ("jvm", 0.4, "dbt"),
        *(("jvm", progress, "tallyvec") for progress in (0.85, 0.96)),
        *(("disk", progress, "tallyvec") for progress in (0.25, 0.85)),
    ],
)
def test_a_fault_at_any_statement(fault_project, fault, progress, program):
    if fault == "disk" and not (fault_project.root / ".tallyvec").is_mount():
        pytest.skip("filling a disk needs the right to mount one")
    fault_project.assert_recovers(fault, progress, program)


@pytest.mark.faults
def test_one_ctrl_c_ends_the_command_and_its_query(fault_project):
    entity_counts = fault_project.read_entity_counts()
    jvm = psutil.Process(Engine(fault_project.root).find().pid)
    fault_project.run_sql(
        "create or replace view rows as select id, id as c from range(1000000000000) where md5(string(id)) = ''"
    )
    allow_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"cwd": fault_project.root, "env": os.environ | fault_project.env, "preexec_fn": allow_ctrl_c}
    with subprocess.Popen([BIN / "tallyvec", "run"], stderr=subprocess.PIPE, text=True, **options) as run:
        wait_until(lambda: all(jvm.cpu_percent(2) > 90 for _ in range(6)))
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[1].splitlines()[-1] == INTERRUPTED
    wait_until(lambda: jvm.cpu_percent(2) < 30)
    assert fault_project.read_entity_counts() == entity_counts
    fault_project.replace_source()
    run_command("tallyvec", "run", cwd=fault_project.root, **fault_project.env)


@pytest.mark.faults
def test_running_out_of_memory_says_what_to_raise(fault_project):
    entity_counts = fault_project.read_entity_counts()
    huge = "select 1 as id, repeat(string(id), 20) as c from range(5000000)"
    fault_project.run_sql(f"create or replace view rows as {huge}")
    run_command("tallyvec", "engine", "stop", cwd=fault_project.root, **fault_project.env)
    unlimited = "--vars", "{tallyvec_max_entity_values: 100000000}"
    failed = run_command(
        "tallyvec", "run", *unlimited, cwd=fault_project.root, check=False, TALLYVEC_MEMORY="600m", **fault_project.env
    )
    assert "raise TALLYVEC_MEMORY" in failed.stderr
    assert "\tat org." not in failed.stderr
    run_command("tallyvec", "engine", "start", cwd=fault_project.root, **fault_project.env)
    assert fault_project.read_entity_counts() == entity_counts
    fault_project.replace_source()
    run_command("tallyvec", "run", cwd=fault_project.root, **fault_project.env)


@pytest.mark.faults
def test_no_engine_outlives_the_command_that_started_it(fault_project):
    run_command("tallyvec", "engine", "stop", cwd=fault_project.root, **fault_project.env)
    engine = Engine(fault_project.root)
    assert (
        run_command("tallyvec", "sql", "select 1", cwd=fault_project.root, **fault_project.env).stdout.split()[-1]
        == "1"
    )
    assert engine.find() is None

    with subprocess.Popen([BIN / "tallyvec", "run"], cwd=fault_project.root, env=os.environ | fault_project.env) as run:
        wait_until(engine.find)
        run.kill()
    wait_until(lambda: not engine.find())


@pytest.mark.faults
def test_one_process_can_connect_again_after_its_engine_has_stopped(fault_project):
    run_command("tallyvec", "engine", "stop", cwd=fault_project.root, **fault_project.env)
    code = """
import pyspark.sql.utils, tallyvec
for _ in range(2):
    with tallyvec.connect(".") as spark:
        print(tallyvec.vectorize(spark, "faults", "s").model["version"])
assert not pyspark.sql.utils.is_remote()
"""
    first, second = map(
        int, run_command("python", "-c", code, cwd=fault_project.root, **fault_project.env).stdout.split()
    )
    assert second == first
