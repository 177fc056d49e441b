"""Decides which levels and labels the report may name. One that few entities have could identify a person."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tallyvec.config.feature_set import FeatureSetConfig

WITHHELD = "(withheld)"
LEVEL_KEY = ["column_name", "level"]
_CLASS_PREFIX = "target "
"""A target encoding's position for one class is named by this prefix and the label."""


class NameFilter:
    """Removes or masks the names that fewer than `min_entities` entities have.

    `levels` has the `entities` of each `column_name` and `level`, and `labels` those of each `label`. A name that they
    do not count is withheld too.
    """

    def __init__(self, config: FeatureSetConfig, levels: DataFrame, labels: DataFrame, min_entities: int) -> None:
        self._config = config
        self._levels = levels.select(*LEVEL_KEY, "entities")
        self._labels = labels
        self._is_common = F.col("entities") >= min_entities
        self._is_enabled = min_entities > 1

    def filter_levels(self, rows: DataFrame) -> DataFrame:
        """Return those of `rows` whose `column_name` and `level` may be named."""
        return rows.join(self._levels.where(self._is_common), LEVEL_KEY, "left_semi")

    def get_common_labels(self) -> DataFrame:
        """Return the rows of `labels` that may be named."""
        return self._labels.where(self._is_common)

    def mask_positions(self, positions: DataFrame) -> DataFrame:
        """Return `positions` with each rare name replaced. To drop the position would misdescribe its component."""
        name_columns: list[str] = [name for name in ("level", "level_name") if name in positions.columns]
        masks = {name: F.when(F.col("is_withheld"), WITHHELD).otherwise(F.col(name)) for name in name_columns}
        return self._flag_positions(positions).withColumns(masks).drop("is_withheld", "is_class")

    def count_withheld(self, positions: DataFrame | None) -> DataFrame:
        """Return one row with the numbers of `levels` and `labels` that are withheld, those of `positions` included."""
        levels = self._levels.where(~self._is_common).select(*LEVEL_KEY)
        if positions is not None:
            # A pinned model can have levels that no entity of this set has.
            withheld_positions = self._flag_positions(positions).where("is_withheld and not is_class")
            levels = levels.union(withheld_positions.select(*LEVEL_KEY))
        labels = self._labels.where(~self._is_common).agg(F.count("*").alias("labels"))
        return levels.distinct().agg(F.count("*").alias("levels")).crossJoin(labels)

    def _flag_positions(self, positions: DataFrame) -> DataFrame:
        """Add `is_class` and `is_withheld`. Generated names such as `bit 2` and `missing` are never withheld."""
        config = self._config
        column_name = F.col("column_name")
        level = F.col("level")
        encodings = {attribute.name: attribute.encoding for attribute in config.attributes}
        one_hot_columns = [name for name, encoding in encodings.items() if encoding == "onehot"]
        target_columns = [name for name, encoding in encodings.items() if encoding == "target"]
        has_levels = column_name.isin([column.name for column in config.categorical] + one_hot_columns)
        is_level = has_levels & (level != config.other_token)
        is_class = column_name.isin(target_columns) & level.startswith(_CLASS_PREFIX)

        levels = self._levels.select(*LEVEL_KEY, self._is_common.alias("is_common"))
        class_name = F.concat(F.lit(_CLASS_PREFIX), F.col("label").cast("string"))
        classes = self.get_common_labels().agg(F.collect_list(class_name).alias("classes"))
        # Python formatted the position's class, and it capitalizes a boolean.
        is_boolean = level.isin(f"{_CLASS_PREFIX}True", f"{_CLASS_PREFIX}False")
        is_common_class = F.array_contains("classes", F.when(is_boolean, F.lower(level)).otherwise(level))
        # The null token has a position even if no entity has it.
        is_common_level = F.coalesce("is_common", level == config.null_token)
        is_rare = (is_level & ~is_common_level) | (is_class & ~is_common_class)
        flags = {"is_class": is_class, "is_withheld": F.coalesce(is_rare, F.lit(False)) & F.lit(self._is_enabled)}
        joined = positions.join(levels, LEVEL_KEY, "left").crossJoin(classes)
        return joined.withColumns(flags).drop("is_common", "classes")
