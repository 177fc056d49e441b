"""Points the metastore of a project that was moved, copied or unpacked at its own warehouse.

The metastore holds absolute paths, so dropping a table in a copy would delete the original's files. The paths are
rewritten before the engine starts, in one Derby transaction, so a crash leaves them all old or all new.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tallyvec.dbt_files import find_package_directory
from tallyvec.engine import jvm
from tallyvec.engine.state import StateDirectory
from tallyvec.errors import TallyvecError, format_error
from tallyvec.log import log

_PATH_QUERIES = [
    "select DB_LOCATION_URI from DBS",
    "select LOCATION from SDS",
    "select PARAM_VALUE from SERDE_PARAMS where PARAM_KEY = 'path'",
]
"""Together they select every path in Hive's metastore."""

# Constants of java.sql.ResultSet.
_TYPE_FORWARD_ONLY = 1003
_CONCUR_UPDATABLE = 1008


def needs_relocation(directory: StateDirectory) -> bool:
    """Return False only if the last engine in `directory` is known to have run at the directory's current path."""
    try:
        return directory.location_file.read_bytes() != bytes(directory.path)
    except FileNotFoundError:
        return True


def relocate_metastore(directory: StateDirectory) -> None:
    """Rewrite the warehouse paths in the metastore of `directory`, if it has moved. No engine may be running there."""
    if not needs_relocation(directory):
        return
    # After a crash, the next start must check the metastore again, even if the project has moved back meanwhile.
    directory.location_file.unlink(missing_ok=True)
    if directory.metastore.exists():
        with _connect_to_metastore(directory) as connection:
            _rewrite_paths(connection, directory.warehouse)
    # A directory from release 0.1.0 has a link to its original path, through which a tool could reach those files.
    origin_link = directory.path / "origin"
    if origin_link.is_symlink():
        origin_link.unlink()
    directory.location_file.write_bytes(bytes(directory.path))


@contextmanager
def _connect_to_metastore(directory: StateDirectory) -> Iterator[Any]:
    """Yield a JDBC connection to the Derby metastore, in a temporary JVM."""
    from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
    from py4j.protocol import Py4JJavaError

    jar_directory = find_package_directory("pyspark") / "jars"
    port, token, process = launch_gateway(
        jarpath=str(next(jar_directory.glob("py4j*.jar"))),
        classpath=":".join(map(str, jar_directory.glob("derby*.jar"))),
        javaopts=["-XX:TieredStopAtLevel=1", "-Dderby.stream.error.file=tmp/derby.log"],
        java_path=jvm.find_java(),
        cwd=directory.path,
        die_on_exit=True,
        enable_auth=True,
        return_proc=True,
        redirect_stderr=subprocess.DEVNULL,
    )
    parameters = GatewayParameters(port=port, auth_token=token, enable_memory_management=False)
    gateway = JavaGateway(gateway_parameters=parameters)
    try:
        yield gateway.jvm.java.sql.DriverManager.getConnection("jdbc:derby:metastore")
    except Py4JJavaError as error:
        raise TallyvecError(
            f"The project has moved, and its metastore in {directory.path} cannot be opened: "
            f"{format_error(error.java_exception.toString())}\nNothing was changed. "
            "If it was copied while its engine ran, "
            "stop that engine and copy it again."
        ) from None
    finally:
        gateway.close()
        process.communicate()


def _rewrite_paths(connection: Any, warehouse: Path) -> None:
    """Move every path under the metastore's old warehouse to the same path under `warehouse`."""
    connection.setAutoCommit(False)
    old_uri = _read_warehouse_uri(connection)
    new_uri = f"file:{warehouse}"
    if old_uri and old_uri != new_uri:
        log.info(f"The project's tables were made in {old_uri.removeprefix('file:')}. They now use their files here.")
        for query in _PATH_QUERIES:
            statement = connection.createStatement(_TYPE_FORWARD_ONLY, _CONCUR_UPDATABLE)
            rows = statement.executeQuery(f"{query} for update")
            while rows.next():
                uri = rows.getString(1)
                if f"{uri}/".startswith(f"{old_uri}/"):
                    rows.updateString(1, new_uri + uri.removeprefix(old_uri))
                    rows.updateRow()
    connection.commit()


def _read_warehouse_uri(connection: Any) -> str | None:
    """Return the location of the schema `default`, which is the warehouse directory itself."""
    rows = connection.createStatement().executeQuery("select DB_LOCATION_URI from DBS where NAME = 'default'")
    return rows.getString(1) if rows.next() else None
