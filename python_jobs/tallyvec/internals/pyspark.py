"""The uses of PySpark's private API. `spark_ml/stages.py` also depends on the file format of Spark ML's models."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyspark
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import ArrayType, DataType, MapType, StructType, TimestampType, UserDefinedType

import tallyvec
from tallyvec.versions import check_connect_version

if TYPE_CHECKING:
    from pyspark.ml.param import Param

_Value = TypeVar("_Value")
_CONNECT_MODE_VARIABLE = "SPARK_CONNECT_MODE_ENABLED"
"""pyspark.ml selects its Spark Connect code by this variable, and no classic session can start while it is set."""

# A pickled task includes the code that it uses, so executors need no tallyvec.
cloudpickle.register_pickle_by_value(tallyvec)  # type: ignore[no-untyped-call, unused-ignore]
dump_by_value: Callable[..., None] = cloudpickle.dump


def to_parquet_schema(schema: StructType) -> pa.Schema:
    """Return `schema` as an Arrow schema, with the metadata by which Spark recognizes ML vectors in a Parquet file."""
    metadata = {"org.apache.spark.sql.parquet.row.metadata": schema.json()}
    return pa.schema(_to_arrow_type(schema), metadata)


def _to_arrow_type(data_type: DataType) -> pa.DataType:
    # The time zone argument of `to_arrow_type` differs between releases, so no type with a timestamp may reach it.
    match data_type:
        case TimestampType():
            return pa.timestamp("us", "UTC")
        case UserDefinedType():
            return _to_arrow_type(data_type.sqlType())
        case StructType():
            fields = [pa.field(field.name, _to_arrow_type(field.dataType), field.nullable) for field in data_type]
            return pa.struct(fields)
        case ArrayType():
            return pa.list_(pa.field("element", _to_arrow_type(data_type.elementType), data_type.containsNull))
        case MapType():
            return pa.map_(_to_arrow_type(data_type.keyType), _to_arrow_type(data_type.valueType))
    return to_arrow_type(data_type)


def collect_as_arrow(frame: DataFrame) -> pa.Table:
    """Return the rows of `frame` as an Arrow table, also on Spark 3.5, which lacks `toArrow`."""
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    batches = frame._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_parquet_schema(frame.schema).empty_table()


def to_spark_schema(schema: pa.Schema) -> StructType:
    """Return the Arrow `schema` as a Spark schema. A timestamp with no time zone becomes `timestamp_ntz`."""
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def declare_param(name: str, doc: str, converter: Callable[[Any], _Value]) -> "Param[_Value]":
    """Return the `Param` called `name`, with `doc` and the type `converter`, for use as a class attribute.

    It has a placeholder as its parent, as PySpark's own parameters do until an estimator is created.
    """
    from pyspark.ml.param import Param, Params

    return Param(Params._dummy(), name, doc, converter)


@contextmanager
def open_connect_session(url: str, loopback_token: str | None = None) -> Iterator[Any]:
    """Open a Spark Connect session at `url`, which is the active session inside the block.

    `loopback_token` is the embedded engine's token. It is sent without TLS, and with no HTTP proxy.
    """
    check_connect_version(pyspark.__version__, "the installed pyspark")
    # Under spark-submit there may be no gRPC, which these import.
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession

    channel: Any = DefaultChannelBuilder(url, [("grpc.enable_http_proxy", 0)] if loopback_token else None)
    if loopback_token:
        # The token is sent as a plain header, since PySpark's token credentials start a thread for every call.
        channel.set("authorization", f"Bearer {loopback_token}")
        channel.toChannel = lambda: channel._insecure_channel(channel.endpoint)
    with ExitStack() as cleanup:
        if _CONNECT_MODE_VARIABLE not in os.environ:
            os.environ[_CONNECT_MODE_VARIABLE] = "1"
            cleanup.callback(os.environ.pop, _CONNECT_MODE_VARIABLE, None)
        session = SparkSession(channel)
        cleanup.callback(session.stop)
        # By default the client retries an unreachable server for ten minutes.
        session.client.set_retry_policies([DefaultPolicy(max_retries=1 if loopback_token else 4)])
        SparkSession._set_default_and_active_session(session)
        if not loopback_token:
            check_connect_version(session.version, "the server")
        yield session
