"""The command line and the environment of the engine's JVM. Its fixed settings are in `conf/`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tallyvec import machine, versions
from tallyvec.dbt_files import find_package_directory
from tallyvec.engine.state import StateDirectory
from tallyvec.errors import TallyvecError

LOOPBACK = "127.0.0.1"
MIN_JAVA_VERSION = 17
MIN_DEFAULT_HEAP_MIB = 1024
QUICK_START_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
"""Disables the optimizing compiler. That makes a small job faster, and a large one 2.6 times as slow."""

_CONF_DIRECTORY = Path(__file__).parent / "conf"
_EXCLUDED_VARIABLE_PREFIXES = ("SPARK_", "PYSPARK_", "HADOOP_", "HIVE_", "YARN_", "DBT_ENV_SECRET")
"""These would point the JVM at another Spark installation, or give it a secret."""


def find_java() -> str:
    """Return the path of `java` in JAVA_HOME, or else on the PATH. Raises `TallyvecError` if none is usable."""
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(java_home, "bin") if java_home else None)
    if java:
        version_output = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        version_match = re.search(r'version "(\d+)', version_output)
        if version_match and int(version_match[1]) >= MIN_JAVA_VERSION:
            return java
    location = f"in JAVA_HOME ({java_home})" if java_home else "on the PATH"
    command = "brew install --cask temurin@17" if sys.platform == "darwin" else "sudo apt install openjdk-17-jre"
    raise TallyvecError(
        f"Spark needs Java {MIN_JAVA_VERSION} or later, and there is none {location}. Install it: {command}"
    )


def check_pyspark() -> None:
    """Raise `TallyvecError` if the installed pyspark is too old for the engine. It does not import pyspark."""
    source = (find_package_directory("pyspark") / "version.py").read_text()
    version = re.findall(r"__version__.*['\"](.+)['\"]", source)[0]
    versions.check_connect_version(version, "the installed pyspark")


def get_heap_size() -> str:
    """Return TALLYVEC_MEMORY, or else a third of the memory limit, since the job's Python processes need the rest."""
    default_mib = max(machine.get_memory_limit_bytes() // 3 // 2**20, MIN_DEFAULT_HEAP_MIB)
    size = os.environ.get("TALLYVEC_MEMORY") or f"{default_mib}m"
    if not re.fullmatch(r"\d+[mg]", size, re.IGNORECASE):
        raise TallyvecError(f"TALLYVEC_MEMORY is {size!r}. Give a size such as 4g or 1500m.")
    return size


def compute_fingerprint() -> str:
    """Return a string that changes with the heap size, the Python environment, pyspark and this package's files."""
    files = [find_package_directory("pyspark") / "version.py", *Path(__file__).parent.rglob("*.*")]
    last_modified = max(file.stat().st_mtime_ns for file in files if file.suffix != ".pyc")
    return f"{get_heap_size()} {sys.executable} {last_modified}"


def build_command(
    directory: StateDirectory, thrift_port: int, connect_port: int, ldap_port: int, quick_start: bool
) -> list[str]:
    """Return the command for a JVM that listens on `thrift_port` and `connect_port`, and checks logins at `ldap_port`.

    It must run in `directory`, since `conf/` uses relative paths, which need no quoting in the JVM's options.
    `quick_start` adds `QUICK_START_OPTIONS`.
    """
    core_count = machine.get_core_count()
    spark_conf = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": connect_port,
        "spark.driver.defaultJavaOptions": QUICK_START_OPTIONS if quick_start else "",
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.hadoop.hive.server2.thrift.bind.host": LOOPBACK,
        "spark.hadoop.hive.server2.thrift.port": thrift_port,
        "spark.sql.warehouse.dir": directory.warehouse,
        "spark.tallyvec.stateFolder": directory.path,
        "spark.sql.shuffle.partitions": core_count * 4,
    }
    # Over TCP, Spark and a Python worker can deadlock once Linux drops the packets that overflow a buffer.
    # A Unix socket's path must be short, hence /tmp. The engine's umask denies other users access.
    if os.access("/tmp", os.W_OK):
        spark_conf["spark.python.unix.domain.socket.enabled"] = "true"
        spark_conf["spark.python.unix.domain.socket.dir"] = "/tmp"

    command = [str(find_package_directory("pyspark") / "bin" / "spark-submit")]
    command += ["--name", "tallyvec", "--master", f"local[{core_count}]", "--driver-memory", get_heap_size()]
    command += ["--properties-file", str(_CONF_DIRECTORY / "spark-defaults.conf")]
    command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"]
    for key, value in spark_conf.items():
        command += ["--conf", f"{key}={value}"]
    command += ["spark-internal"]
    # The Thrift server reads these from system properties, which only --hiveconf sets.
    command += ["--hiveconf", "hive.server2.authentication=LDAP"]
    command += ["--hiveconf", f"hive.server2.authentication.ldap.url=ldap://{LOOPBACK}:{ldap_port}"]
    return command


def build_environment(token: str) -> dict[str, str]:
    """Return the JVM's environment variables, with `token` as the secret that Spark Connect requires."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_EXCLUDED_VARIABLE_PREFIXES)}
    return inherited | {
        "SPARK_HOME": str(find_package_directory("pyspark")),
        "SPARK_CONF_DIR": str(_CONF_DIRECTORY),
        "SPARK_LOCAL_IP": LOOPBACK,
        # As a command-line option, it would be visible in the process list.
        "SPARK_CONNECT_AUTHENTICATE_TOKEN": token,
        "PYSPARK_PYTHON": sys.executable,
    }
