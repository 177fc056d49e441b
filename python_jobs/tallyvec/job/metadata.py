"""The shapes of the view metadata that the job reads and writes. Their keys are stored, so they cannot be renamed."""

from typing import NotRequired, TypedDict

from tallyvec.job.grants import Grants
from tallyvec.model.column_types import ColumnTypes


class InputCounts(TypedDict):
    """What the build of `__collected` counted in the rows of one input."""

    rows_read: int
    left_out: dict[str, int]
    """The number of excluded rows, by reason."""
    events: NotRequired[int]
    events_in_windows: NotRequired[int]
    respelled_keys: NotRequired[int]
    """The number of rows whose key lost spaces or a trailing `.0`."""


class CollectedMetadata(TypedDict):
    """The metadata of `<set>__collected`, which `macros/publish` writes."""

    data: str
    """The stored table that the view reads."""
    build: str
    """Identifies the build. `__levels` records the build that it was computed from."""
    digest: str
    """A hash of the options that affect the rows."""
    entities: int
    rows: NotRequired[int]
    inputs: NotRequired[dict[str, InputCounts]]
    """By input name. Format 1 has one input, and stores its counts at the top level."""
    is_dry_run: NotRequired[bool]
    as_of: NotRequired[str]
    cutoffs: NotRequired[list[str | None]]
    """The earliest and the latest cutoff of the spine."""
    dates_after_cutoff: NotRequired[dict[str, int]]
    """By `days_since` aggregate, the number of dates that became null."""
    labels: NotRequired[int]
    """The approximate number of distinct labels."""
    label_type: NotRequired[str]
    label_is_quantity: NotRequired[bool]
    decimal_marks: NotRequired[dict[str, dict[str, str]]]
    """By input and lowercase column, the decimal separator that the file loader detected."""
    column_types: NotRequired[ColumnTypes]


class ModelMetadata(TypedDict):
    """The metadata of the view `<set>__model_<version>`."""

    format: int
    id: NotRequired[str]
    """Format 1 stores no id: `add_model_id` computes it."""
    set: str
    version: int
    created: str
    entities: int
    positions: int
    components: int
    variance_kept: float | None
    libraries: dict[str, str]
    """The version of each library that fitted the model."""
    no_pipeline: NotRequired[str | None]
    """Why Spark ML's own stages cannot express the model, if they cannot."""
    is_local: NotRequired[bool]
    """Whether the table is on a local disk, where its directory also holds the pipeline."""
    data: str
    """The model's table."""


class PublicationMetadata(TypedDict):
    """The metadata of the view `<set>__published`: the tables of one run, which belong together."""

    data: str
    """The stored table of vectors."""
    model: ModelMetadata
    positions: NotRequired[tuple[str, str | None]]
    """The fields of `PositionTables`, stored as an array. Format 1 has only the model's table."""
    grants: NotRequired[Grants]
    key: list[str]
    has_label: bool
