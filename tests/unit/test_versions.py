"""The supported versions of Spark."""

import pytest

from tallyvec.errors import TallyvecError
from tallyvec.versions import check_connect_version, check_spark_version


def test_spark_must_be_3_5_or_later():
    check_spark_version("3.5.0-amzn-1")
    with pytest.raises(TallyvecError, match=r"needs Spark 3\.5 or later, and this is 3\.4\.1\.$"):
        check_spark_version("3.4.1")


def test_spark_connect_must_be_4_0_or_later():
    check_connect_version("4.0.0.dev2", "the server")
    with pytest.raises(TallyvecError, match=r"and the server is 3\.5\.2: upgrade it"):
        check_connect_version("3.5.2", "the server")
