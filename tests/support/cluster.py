"""Real Spark servers on loopback, of any release, whose warehouse is not a `file:` path."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

from support.paths import REPO
from support.processes import find_free_port, wait_until_listening
from tallyvec.dbt_files import find_package_directory

HOST = "127.0.0.1"


def get_spark_directory(release):
    directory = Path(sys.prefix, f"spark-{release}")
    assert directory.exists(), f"Run: make .venv/spark-{release}"
    return directory


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Cluster:
    def __init__(self, directory, release=pyspark.__version__, master=None, interpreter=sys.executable):
        """`make` installs the other releases. `interpreter` is the Python of the driver and the executors."""
        self.directory = directory
        self.port = find_free_port()
        self.has_connect = not release.startswith("3.")
        self.home = (
            find_package_directory("pyspark")
            if release == pyspark.__version__
            else get_spark_directory(release) / "pyspark"
        )
        for name in ("conf", "files", "blocked"):
            (directory / name).mkdir()
        (directory / "blocked/dbt.py").write_text("raise ImportError('dbt is not installed here')")
        # -S leaves out the .pth file that points at the checkout, so this Python has no tallyvec.
        python = directory / "python"
        site_packages = next(Path(interpreter).parents[1].glob("lib/python3*/site-packages"))
        path = os.pathsep.join(map(str, [directory / "blocked", self.home.parent, site_packages]))
        python.write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{path}" exec "{interpreter}" -S "$@"\n')
        python.chmod(0o700)
        fast_start_options = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        conf = {
            "master": master or f"spark://{HOST}:{self.port}",
            "driver.host": HOST,
            "ui.enabled": "false",
            "master.rest.enabled": "false",
            "executor.memory": "600m",
            "driver.extraJavaOptions": fast_start_options,
            "executor.extraJavaOptions": fast_start_options,
            "sql.shuffle.partitions": 2,
            "sql.adaptive.enabled": "false",
            "sql.warehouse.dir": "viewfs://store/data/warehouse",
            "hadoop.fs.viewfs.mounttable.store.link./data": (directory / "files").as_uri(),
        }
        (directory / "conf/spark-defaults.conf").write_text(
            "".join(f"spark.{key} {value}\n" for key, value in conf.items())
        )
        shutil.copy(REPO / "python_jobs/tallyvec/engine/conf/log4j2.properties", directory / "conf")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")} | {
            "SPARK_HOME": str(self.home),
            "SPARK_CONF_DIR": str(directory / "conf"),
            "SPARK_LOCAL_IP": HOST,
            "SPARK_SCALA_VERSION": "2.13" if self.has_connect else "2.12",
            "SPARK_DAEMON_JAVA_OPTS": f"{fast_start_options} -Dspark.master.rest.enabled=false",
            "PYSPARK_PYTHON": str(python),
        }

    @contextmanager
    def start_process(self, program, *arguments, **streams):
        with (self.directory / "cluster.log").open("a") as log:
            arguments = [str(argument) for argument in (self.home / "bin" / program, *arguments)]
            process = subprocess.Popen(
                arguments, cwd=self.directory, env=self.env, text=True, **{"stdout": log, "stderr": log} | streams
            )
        try:
            yield process
        finally:
            kill_process_tree(process)

    def start_daemon(self, name, *arguments):
        return self.start_process(
            "spark-class", f"org.apache.spark.deploy.{name}", "--host", HOST, "--webui-port", 0, *arguments
        )

    @contextmanager
    def start_servers(self):
        """Start Thrift and Spark Connect, and yield the environment in which the target `cluster` finds them."""
        thrift_port = find_free_port()
        connect_port = find_free_port()
        conf = {
            "plugins": "org.apache.spark.sql.connect.SparkConnectPlugin" if self.has_connect else "",
            "connect.grpc.binding.address": HOST,
            "connect.grpc.binding.port": connect_port,
            "hadoop.hive.server2.thrift.bind.host": HOST,
            "hadoop.hive.server2.thrift.port": thrift_port,
        }
        options = [argument for key, value in conf.items() for argument in ("--conf", f"spark.{key}={value}")]
        server_class = "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"
        with self.start_process("spark-submit", "--class", server_class, *options, "spark-internal") as server:
            wait_until_listening(thrift_port, server)
            yield {
                "DBT_TARGET": "cluster",
                "TALLYVEC_HOST": HOST,
                "TALLYVEC_PORT": str(thrift_port),
                "SPARK_REMOTE": f"sc://{HOST}:{connect_port}",
            }
