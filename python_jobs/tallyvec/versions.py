"""The supported versions of Spark. `macros/config/_check_spark.sql` makes the same check in dbt."""

import re

from tallyvec.errors import TallyvecError


def parse_version(version: str) -> tuple[int, ...]:
    """Return the major and the minor number of `version`, such as (3, 5) for "3.5.0-amzn-1"."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


def check_spark_version(version: str) -> None:
    """Raise `TallyvecError` if the job cannot run on Spark `version`."""
    if parse_version(version) < (3, 5):
        raise TallyvecError(f"tallyvec needs Spark 3.5 or later, and this is {version}.")


def check_connect_version(version: str, component: str) -> None:
    """Raise `TallyvecError` if `version` is too old for Spark Connect. `component` names the client or the server."""
    if parse_version(version) < (4, 0):
        raise TallyvecError(
            f"This needs Spark Connect 4.0 or later, and {component} is {version}: upgrade it, or on 3.5 use a dbt "
            "target with `method: session`, or dbt and spark-submit."
        )
