"""The checks of a set's configuration that need Spark or the job's column names, but no built table."""

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from tallyvec.config.columns import build_column_name
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError, format_error
from tallyvec.internals.spark_errors import get_error_condition
from tallyvec.model.pca import check_pca_size
from tallyvec.warehouse.sql import quote_identifier

_BUILT_IN_DESCRIPTION = "tallyvec's own column"


def check_config(spark: SparkSession, config: FeatureSetConfig) -> None:
    """Raise `TallyvecError` if the job would fail on `config`, whatever the rows are."""
    list_vector_columns(config, config.collected_columns)
    check_pca_size(0, config.pca.components if config.pca else 0)
    if config.fit_where:
        null_columns = ", ".join(f"null as {quote_identifier(name)}" for name in config.collected_columns)
        check_fit_where(config, spark.sql(f"select {null_columns}"), is_built=False)


def check_fit_where(config: FeatureSetConfig, collected: DataFrame, is_built: bool = True) -> None:
    """Raise `TallyvecError` unless the `fit_where` of `config` is a deterministic condition on `collected`.

    Unless `is_built`, the columns of `collected` have no types and the staging models may not exist, so errors about
    either are ignored.
    """
    if not config.fit_where:
        return
    try:
        # An aggregate also rejects rand(). The condition is evaluated more than once, so a random one would leak.
        _ = collected.agg(F.count_if(F.expr(config.fit_where))).columns
    except AnalysisException as error:
        # Many error conditions can be about a type, and their messages all quote it.
        needs_build = '"VOID"' in str(error) or get_error_condition(error) == "TABLE_OR_VIEW_NOT_FOUND"
        if is_built or not needs_build:
            raise TallyvecError(
                f"`fit_where: {config.fit_where}` must be a repeatable condition on the columns of "
                f"`{config.name}__collected`, such as `pmod(xxhash64(id), 5) > 0`. {format_error(error)}"
            ) from None


def list_vector_columns(config: FeatureSetConfig, collected_columns: list[str]) -> list[str]:
    """Return the names of the vector columns of `__vectors` under `config`.

    Raises `TallyvecError` if a column that the job adds has the name of one of `collected_columns`.
    """
    description_by_vector = {
        build_column_name(column.name, "vector", window): f"the vector of `{column.name}`"
        for column in config.categorical
        for window in config.get_windows(column)
    }
    description_by_vector["features"] = _BUILT_IN_DESCRIPTION
    if config.pca:
        description_by_vector["pca_features"] = _BUILT_IN_DESCRIPTION

    # The pipeline adds the vectors to all columns of `__collected`. `__embeddings` adds to the key and `keep` only.
    shown_names = {name.lower() for name in [*config.key, *(column.name for column in config.keep)]}
    embedding_conflicts = dict.fromkeys({"pca", "dense_features", "model_version"} & shown_names, _BUILT_IN_DESCRIPTION)
    collected_by_lowercase = {name.lower(): name for name in collected_columns}
    for name, description in (description_by_vector | embedding_conflicts).items():
        if name.lower() in collected_by_lowercase:
            raise TallyvecError(
                f"The column `{collected_by_lowercase[name.lower()]}` of `{config.name}__collected` and {description} "
                f"would both be `{name}` in the job's output. Rename the column in a staging model."
            )
    return list(description_by_vector)
