"""The configuration of a feature set, after the macros have validated it and filled in its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tallyvec.config.columns import (
    AggregateConfig,
    AttributeConfig,
    CategoricalConfig,
    ColumnConfig,
    LabelType,
    NumericConfig,
    PassthroughConfig,
    build_column_name,
)

MAIN_INPUT = ""
"""The name of the input that a set's own `from` gives."""
SPINE_INPUT = "spine"
"""The input name under which stored configurations hold the spine's table and columns."""


@dataclass(frozen=True)
class SourceReference:
    """A table of a dbt source."""

    source: str
    table: str


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """A table that the feature set reads, and how its values are parsed."""

    name: str
    reference: str | SourceReference
    """Its `from`: the name of a dbt model, or a source's table."""
    entity: list[str]
    label: str | None
    time: str | None
    time_format: str | None
    time_zone: str | None = None
    known_at: str | None
    null_values: list[str]
    decimal: str | None
    static: bool = False
    needs_static: bool = False
    """Whether it has features but neither a time nor `static: true`, and so cannot be read at a given cutoff."""
    windows: list[str]
    widest_window: str | None

    @property
    def time_columns(self) -> dict[str, str]:
        """The columns of `time` and `known_at` by those keys, in that order, as far as the input has them."""
        return {key: column for key, column in [("time", self.time), ("known_at", self.known_at)] if column}


@dataclass(frozen=True, kw_only=True)
class LevelNamesConfig:
    """The lookup table that describes the levels of the column `column_name`."""

    column_name: str
    reference: str | SourceReference
    level: str
    name: str


@dataclass(frozen=True, kw_only=True)
class PcaConfig:
    """The PCA that follows the assembler."""

    components: float
    """A count, or below 1 the share of the variance to keep."""
    over: Literal["counted", "all"]
    driver_memory_mb: int | None
    may_shrink: bool
    """Whether `components` is the default, which shrinks to the rank of the data."""


@dataclass(frozen=True, kw_only=True)
class SelectConfig:
    """The selection of the `top` features, ranked `by` their variance or their relation to the label."""

    top: int
    by: Literal["variance", "label"]


@dataclass(frozen=True, kw_only=True)
class VersionPin:
    """Applies model `version` of the set `feature_set` in place of a fit."""

    feature_set: str
    version: int
    schema: str | None = field(default=None, compare=False)
    """Where `feature_set` is built. Like `id`, it is known only to a build."""
    id: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class FilePin:
    """Applies the model in `file` in place of a fit. The pinned set, `feature_set`, stores a copy of it."""

    feature_set: str
    file: str


PinConfig = VersionPin | FilePin


@dataclass(frozen=True, kw_only=True)
class FeatureSetConfig:
    """A feature set. Its lists of columns cover all inputs.

    An option that stored configurations can lack has the default that gives their results.
    """

    name: str
    entity: list[str]
    key: list[str]
    """The columns that identify a row of `__collected`: the entity, and under a spine `cutoff`."""
    collected_columns: list[str] = field(default_factory=list, compare=False)
    """The columns that `__collected` shows. Format 1 does not store them."""
    inputs: dict[str, InputConfig]
    """By name, with the spine under `SPINE_INPUT`."""
    population: str | None = None
    as_of: str | None
    time_zone: str | None = None

    categorical: list[CategoricalConfig]
    attributes: list[AttributeConfig]
    numeric: list[NumericConfig]
    aggregates: list[AggregateConfig]
    keep: list[PassthroughConfig]
    names: list[LevelNamesConfig]
    null_token: str
    other_token: str

    has_label: bool
    label_rule: Literal["single", "max", "last", "split"]
    label_type: LabelType = "auto"

    fit_where: str | None
    select: SelectConfig | None
    scale: bool
    pca: PcaConfig | None
    pin: PinConfig | None

    tables: dict[str, str] = field(default_factory=dict, compare=False)
    """The relations of `collected` and `levels`. Like the next two, they are known only to a build."""
    output_sources: dict[str, str] = field(default_factory=dict, compare=False)
    """By table of the job, the relation at which a dbt source expects it."""
    grants: list[list[str]] = field(default_factory=list, compare=False)
    """For each grant of `__collected`, the statement that applies it and the one that revokes it."""

    stored: Mapping[str, Any] = field(repr=False, compare=False)
    """The JSON that this was parsed from, which models store. Only `tallyvec.config` reads its keys."""

    @property
    def spine(self) -> InputConfig | None:
        """The spine's table and columns, if the set has one."""
        return self.inputs.get(SPINE_INPUT)

    def get_pin(self) -> PinConfig:
        """Return the pin of a set that is known to have one."""
        assert self.pin is not None
        return self.pin

    @property
    def event_inputs(self) -> dict[str, InputConfig]:
        """The inputs whose rows are events, which is all but the spine."""
        return {name: input_config for name, input_config in self.inputs.items() if name != SPINE_INPUT}

    @property
    def has_several_rows_per_entity(self) -> bool:
        """Whether `__collected` can have several rows for an entity: one per cutoff, or one per label."""
        return self.spine is not None or self.label_rule == "split"

    @property
    def level_columns(self) -> list[CategoricalConfig | AttributeConfig]:
        """The columns that have levels."""
        return [*self.categorical, *self.attributes]

    @property
    def passthrough_columns(self) -> list[str]:
        """The columns that every table of vectors carries: the key, the label and `keep`."""
        names = [*self.key, "label"] if self.has_label else self.key
        lowercase_names = {name.lower() for name in names}
        return names + [column.name for column in self.keep if column.name.lower() not in lowercase_names]

    def get_windows(self, column: ColumnConfig) -> list[str | None]:
        """Return the windows in which `column` is aggregated, or [None] if its input has none."""
        return [*self.inputs[column.input].windows] or [None]

    def get_widest_array(self, column: CategoricalConfig) -> str:
        """Return the name of the array in `__collected` from which the vocabulary of `column` is counted."""
        return build_column_name("collected", column.name, self.inputs[column.input].widest_window)
