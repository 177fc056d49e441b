"""The configuration of a feature set's columns. `macros/config/_options.sql` has each option's default."""

from dataclasses import dataclass, field
from typing import Literal

Rule = Literal["single", "max", "last"]
"""How an entity's several values of a column become one."""
LabelType = Literal["auto", "classes", "numeric"]
Weighting = Literal["count", "log", "tfidf", "share"]
AggregateKind = Literal[
    "sum", "count", "distinct", "events", "mean", "min", "max", "days_since", "days_since_first", "days_since_last"
]


def build_column_name(*parts: str | None) -> str:
    """Join `parts`, such as a kind, an input, a source column and a window, with underscores, skipping empty ones."""
    return "_".join(filter(None, parts))


@dataclass(frozen=True, kw_only=True)
class ColumnConfig:
    """A source column that the feature set reads."""

    name: str
    """Its name in the set's tables, which starts with the name of its input."""
    input: str
    """The key of its input in `FeatureSetConfig.inputs`."""
    column: str
    """Its name in that input."""

    @property
    def source_columns(self) -> list[str]:
        """The columns of the input that give its values."""
        return [self.column]


@dataclass(frozen=True, kw_only=True)
class CategoricalConfig(ColumnConfig):
    """A column whose levels are counted."""

    min_df: float
    max_levels: int | None
    binary: bool
    other: bool
    weighting: Weighting
    split: str | None
    columns: list[str] = field(default_factory=list)
    prefix: int | None = None
    nulls: Literal["level", "skip"] = "level"
    value: str | None = None
    aggregate: Literal["sum", "mean", "min", "max", "last"] = "sum"
    half_life: str | None = None
    levels: list[str] = field(default_factory=list)

    @property
    def source_columns(self) -> list[str]:
        """The columns of the input that give its levels: `columns`, or else its own."""
        return self.columns or [self.column]

    @property
    def is_valued(self) -> bool:
        """Whether each level has a number in place of a count."""
        return bool(self.value or self.half_life)


@dataclass(frozen=True, kw_only=True)
class PassthroughConfig(ColumnConfig):
    """A column with one value per entity that is carried beside the vectors: an entry of `keep`, or the label."""

    rule: Rule


@dataclass(frozen=True, kw_only=True)
class AttributeConfig(ColumnConfig):
    """A column with one level per entity."""

    rule: Rule
    encoding: Literal["onehot", "index", "binary", "frequency", "target"]
    drop_last: bool
    order: Literal["frequency_desc", "frequency_asc", "alphabet_asc", "alphabet_desc"]
    smoothing: float
    folds: int
    label_type: LabelType


@dataclass(frozen=True, kw_only=True)
class NumericConfig(ColumnConfig):
    """A numeric feature: a column with one number per entity, or one of the set's aggregates in one window."""

    rule: Rule
    impute: Literal["median", "mean", "mode"] | float
    missing_flag: bool
    standardize: bool
    log: bool = False
    base: str
    """`name` without its window."""
    window: str | None
    is_aggregate: bool


@dataclass(frozen=True, kw_only=True)
class AggregateConfig:
    """A sum, a count or the like in one window, which is a column of `__collected`."""

    name: str
    input: str
    column: str
    """The source column. Empty for the number of events and for recency."""
    kind: AggregateKind
    base: str
    """`name` without its window."""
    window: str | None
    known_in_advance: bool | None = None
    """For `days_since`, whether a date after the cutoff counts. None for other kinds, and in older models."""
