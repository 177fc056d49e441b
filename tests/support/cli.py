"""Runs the `tallyvec` and `dbt` commands in the test's process, which saves the seconds that their imports take."""

import gc
import io
import os
import signal
import sys
import warnings
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

from tallyvec.cli.main import main
from tallyvec.log import log


def run_cli(*arguments, cwd=".", check=True, **environment):
    """Run `tallyvec` with `arguments` in the directory `cwd`, and return its result as `run_command` does.

    `environment` has additional environment variables. With `check`, the exit code must be 0.
    """
    arguments = [str(argument) for argument in arguments]
    stdout = io.StringIO()
    stderr = io.StringIO()
    with ExitStack() as stack:
        stack.enter_context(chdir(cwd))
        stack.enter_context(redirect_stdout(stdout))
        stack.enter_context(redirect_stderr(stderr))
        stack.enter_context(mock.patch.dict(os.environ, environment))
        stack.enter_context(restore_active_session())
        # `main` also changes this state of the process.
        stack.enter_context(warnings.catch_warnings())
        stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        stack.callback(log.setLevel, log.level)
        stack.callback(setattr, log, "propagate", log.propagate)
        stack.callback(gc.unfreeze)
        exit_code = _call_main(arguments)
    result = CompletedProcess(arguments, exit_code, stdout.getvalue(), stderr.getvalue())
    assert not check or exit_code == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def run_dbt_cli(*arguments, cwd, **environment):
    """Run `dbt` with `arguments` in the directory `cwd`, and assert that it succeeds."""
    from dbt.cli.main import dbtRunner

    with chdir(cwd), mock.patch.dict(os.environ, environment):
        outcome = dbtRunner().invoke([*arguments, "--log-level", "none", "--log-level-file", "debug"])
    assert outcome.success, outcome.exception or outcome.result


@contextmanager
def restore_active_session():
    """Make the active Spark Connect session active again after a block that opens and stops one of its own."""
    # The unit tests have no session, and need not import the client.
    client = sys.modules.get("pyspark.sql.connect.session")
    session = client and client.SparkSession.getActiveSession()
    try:
        yield
    finally:
        if session:
            client.SparkSession._set_default_and_active_session(session)


def _call_main(arguments):
    """Return the exit code, and print an exit message as the interpreter would."""
    try:
        main(arguments)
    except SystemExit as error:
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
            return 1
        return error.code or 0
    return 0
