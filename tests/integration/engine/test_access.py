"""Which clients the engine's Thrift port accepts."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from pyhive import hive
from thrift.transport.TTransport import TTransportException

from support.processes import run_command
from tallyvec.dbt_files import find_package_directory
from tallyvec.engine.jvm import find_java
from tallyvec.engine.lifecycle import Engine

# It imports before it changes user, since that user may have no permission to read the Python environment.
OTHER_USER_SCRIPT = """
import encodings.idna, os, socket, sys, puresasl.client, pyhive.sasl_compat, thrift_sasl
from pyhive import hive
os.setgid(65534)
os.setuid(65534)
port = int(sys.argv[1])
idle_connection = socket.create_connection(("127.0.0.1", port))
for line in sys.stdin:
    try:
        hive.connect("127.0.0.1", port, username="tallyvec", auth="LDAP", password=line.strip()).close()
        print("accepted", flush=True)
    except Exception as error:
        print(error, flush=True)
"""


@contextmanager
def connect_as_other_user(port):
    """Hold an idle connection to `port`, and yield a function that logs in with a password and returns the outcome."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OTHER_USER_SCRIPT, str(port)], **pipes) as process:

        def log_in(password):
            print(password, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield log_in


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_concurrent_logins_are_authenticated_independently(project):
    state = Engine(project.root).find()
    with (
        connect_as_other_user(state.thrift_port) as log_in,
        closing(project.connection.open_thrift()),
        ThreadPoolExecutor(1) as pool,
    ):
        outcomes = [log_in("x")]
        owner_queries = pool.submit(lambda: [project.run_sql("select 1") for _ in range(8)])
        while not owner_queries.done():
            outcomes.append(log_in("x"))
        assert owner_queries.result() == [[(1,)]] * 8
        assert all("admits only the programs of the user who started it" in outcome for outcome in outcomes)
        assert log_in(state.token) == "accepted"


def test_the_port_behind_the_auth_proxy_requires_the_token(project):
    state = Engine(project.root).find()
    for password in ("x", " ", "0" * len(state.token)):
        with pytest.raises(TTransportException, match="Error validating the login"):
            hive.connect("127.0.0.1", state.jvm_thrift_port, auth="LDAP", password=password)


def test_a_client_that_does_not_use_sasl_is_disconnected(project):
    with socket.create_connection(("127.0.0.1", Engine(project.root).find().thrift_port), timeout=5) as client:
        client.sendall(b"GET /")
        assert client.recv(100) == b""


def test_beeline_connects_at_the_documented_jdbc_url(project, tmp_path):
    java = find_java()
    beeline = [
        java,
        f"-Duser.home={tmp_path}",
        "-cp",
        find_package_directory("pyspark") / "jars/*",
        "org.apache.hive.beeline.BeeLine",
    ]
    url = f"jdbc:hive2://127.0.0.1:{os.environ['TALLYVEC_PORT']}"
    result = subprocess.run([*beeline, "-u", url, "-e", "select 6 * 7"], capture_output=True, text=True, timeout=120)
    assert "| 42 " in result.stdout, result.stderr


def test_dbt_in_another_project_never_reaches_the_tables(project, tmp_path):
    project.declare_sets()
    (project.root / "models/staged.sql").write_text("select 'original' as origin")
    run_command("dbt", "run", cwd=project.root)

    # A copy has its own state directory, or none. Without the package, it represents any dbt project.
    copy = tmp_path / "copy"
    shutil.copytree(project.root, copy, ignore=shutil.ignore_patterns(".tallyvec", "dbt_packages", "packages.yml"))
    (copy / "models/staged.sql").write_text("select 'copy' as origin")

    def assert_refused(*command, cwd):
        result = run_command(*command, cwd=cwd, check=False)
        assert f"dbt is running in {copy}. Nothing was changed" in result.stdout
        assert "export another TALLYVEC_PORT" in result.stdout
        assert project.run_sql("select * from staged") == [("original",)]

    assert_refused("dbt", "run", "--profiles-dir", "..", cwd=copy / "models")
    (copy / ".tallyvec").mkdir()
    for name in ("engine.json", "engine.badge", "place"):
        shutil.copy(project.root / ".tallyvec" / name, copy / ".tallyvec", follow_symlinks=False)
    assert_refused("dbt", "build", f"--project-dir={os.path.relpath(copy, project.root)}", cwd=project.root)
    in_process_script = (
        f"from dbt.cli.main import dbtRunner; dbtRunner().invoke(['run', '--project-dir', {str(copy)!r}])"
    )
    assert_refused("python", "-c", in_process_script, cwd=project.root)

    run_command("dbt", "run", "--target", "cluster", cwd=copy, TALLYVEC_HOST="127.0.0.1")
    assert project.run_sql("select * from staged") == [("copy",)]
