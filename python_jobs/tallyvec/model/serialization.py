"""Converts a model and the context of its fit to and from plain data, which the warehouse and a model file both store.

The stored names are part of the format and of each model's `id`. Only this module maps them to attribute names.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tallyvec.config.comparison import DecimalMarks, get_hashed_options
from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.config.parsing import parse_config
from tallyvec.model.assembler import Assembler
from tallyvec.model.attributes import LookupEncoder, OneHotEncoder
from tallyvec.model.column_types import ColumnTypes
from tallyvec.model.count_vectorizer import CountVectorizer
from tallyvec.model.encoder import Encoder
from tallyvec.model.lanczos import Components
from tallyvec.model.model import Model
from tallyvec.model.numbers import NumericEncoder

FORMAT = 2
Description = dict[str, Any]
"""A JSON object in which a value can also be a NumPy array, or an Arrow array of strings."""

_COMMON_FIELDS = ("column", "input", "window")
_COUNTS_FIELDS = ("output", "levels", "binary", "has_other", "ignored", "weighting", "entities", "fitted_on")
ENCODERS: dict[str, tuple[type[Encoder], tuple[str, ...]]] = {
    "Counts": (CountVectorizer, (*_COMMON_FIELDS, *_COUNTS_FIELDS, "shares_kept_levels", "is_valued")),
    "OneHot": (OneHotEncoder, (*_COMMON_FIELDS, "levels")),
    "Lookup": (LookupEncoder, (*_COMMON_FIELDS, "levels", "table", "meanings", "hashes_written_key")),
    "Number": (NumericEncoder, (*_COMMON_FIELDS, "fill", "mean", "stddev", "has_flag", "is_logged")),
}
"""The class and the stored field names of each stored `kind` of encoder."""
PCA_FIELDS = ("weights", "variances", "ratios", "centre")
_KIND_BY_CLASS = {encoder_class: kind for kind, (encoder_class, _) in ENCODERS.items()}
_ATTRIBUTE_BY_FIELD = {
    "ignored": "ignored_level",
    "entities": "entity_counts",
    "fitted_on": "fit_entity_count",
    "meanings": "feature_levels",
    "ratios": "variance_ratios",
    "centre": "projected_mean",
}
"""The attribute of each stored field of an encoder or of the PCA, where the two names differ."""
_NUMPY_FIELDS = frozenset({"entities", "table", *PCA_FIELDS})
_FORMAT_1_DEFAULTS: dict[str, Description] = {
    "Counts": {"shares_kept_levels": True, "is_valued": False},
    "Lookup": {"hashes_written_key": True},
    "Number": {"is_logged": False},
}
"""The fields that format 1 lacks, with the values that reproduce its vectors."""
_LEVEL_COUNTS_SCHEMA = pa.schema({"level": pa.string(), "events": pa.int64()})

RELATIVE_TOLERANCE = 1e-9
PCA_TOLERANCE = 2e-5
"""How much the order of the rows can change a loading, since the solver works in single precision."""


@dataclass(frozen=True)
class StoredModel:
    """A model with its configuration, and with what is needed to match new rows to those of its fit."""

    model: Model
    config: FeatureSetConfig
    levels: dict[str, pa.Table]
    """Each column's `level` and `events` among the rows of the fit. They are not part of the `id`."""
    entity_count: int
    decimal_marks: DecimalMarks = field(default_factory=dict)
    column_types: ColumnTypes | None = field(default_factory=dict)
    """The types of the source columns of the fit. They are not part of the `id`."""

    @cached_property
    def id(self) -> str:
        """A hash of what the model computes. Users commit ids, so a model's id must be the same in every release."""
        text = json.dumps(_describe_computation(self), sort_keys=True, default=_to_hashed_json)
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    def is_equivalent_to(self, other: "StoredModel") -> bool:
        """Return whether `other` computes the same vectors, up to the rounding errors of the two fits."""
        return _is_close(_describe_computation(self), _describe_computation(other))

    def without_pca(self) -> "StoredModel":
        """Return a copy whose model has no PCA."""
        return replace(self, model=replace(self.model, pca=None))


def serialize_model(stored: StoredModel) -> Description:
    """Return the description of `stored` in the current FORMAT."""
    model = stored.model
    return {
        "settings": stored.config.stored,
        "decimal_marks": stored.decimal_marks,
        "column_types": stored.column_types,
        "encoders": [_serialize_encoder(encoder) for encoder in model.encoders],
        "selected": model.assembler.selected,
        "stddevs": model.assembler.stddevs,
        "pca": _serialize_fields(model.pca, PCA_FIELDS) if model.pca else None,
        "levels": {
            name: {"level": counts["level"], "events": counts["events"].to_numpy()}
            for name, counts in stored.levels.items()
        },
        "entities": stored.entity_count,
    }


def _serialize_encoder(encoder: Encoder) -> Description:
    kind = _KIND_BY_CLASS[type(encoder)]
    _, field_names = ENCODERS[kind]
    return {"kind": kind} | _serialize_fields(encoder, field_names)


def _serialize_fields(source: Encoder | Components, field_names: Iterable[str]) -> Description:
    return {name: getattr(source, _ATTRIBUTE_BY_FIELD.get(name, name)) for name in field_names}


def deserialize_model(description: Description, format_version: int) -> StoredModel:
    """Return the model of `description`, which is in the format `format_version`. Its arrays may be lists."""
    encoders = [_deserialize_encoder(encoder, format_version) for encoder in description["encoders"]]
    assembler = Assembler(_to_optional_array(description["selected"]), _to_optional_array(description["stddevs"]))
    pca = Components(**_deserialize_fields(description["pca"], PCA_FIELDS)) if description["pca"] else None
    return StoredModel(
        model=Model(encoders, assembler, pca),
        config=parse_config(description["settings"]),
        levels={name: pa.table(counts, _LEVEL_COUNTS_SCHEMA) for name, counts in description["levels"].items()},
        entity_count=description["entities"],
        decimal_marks=description.get("decimal_marks", {}),
        column_types=description.get("column_types"),
    )


def _deserialize_encoder(description: Description, format_version: int) -> Encoder:
    encoder_class, field_names = ENCODERS[description["kind"]]
    if format_version == 1:
        description = _FORMAT_1_DEFAULTS.get(description["kind"], {}) | description
    return encoder_class(**_deserialize_fields(description, field_names))


def _deserialize_fields(description: Description, field_names: Iterable[str]) -> dict[str, Any]:
    """Return the `field_names` of `description` as constructor arguments."""
    arguments = {}
    for name in field_names:
        value = description[name]
        if name == "levels":
            value = pa.array(value, pa.string())
        elif name in _NUMPY_FIELDS:
            value = np.asarray(value)
        arguments[_ATTRIBUTE_BY_FIELD.get(name, name)] = value
    return arguments


def _to_optional_array(values: np.ndarray | list[float] | None) -> np.ndarray | None:
    return None if values is None else np.asarray(values)


def to_json_list(array: np.ndarray | pa.Array) -> list[Any]:
    """Convert a NumPy or Arrow `array` to a list, as the `default` of `json.dumps`."""
    values: list[Any] = array.tolist() if isinstance(array, np.ndarray) else array.to_pylist()
    return values


def _describe_computation(stored: StoredModel) -> Description:
    """Return the part of the description of `stored` that determines its vectors.

    Fields that are disabled or have no effect are omitted, so that a new option changes no existing id.
    """
    description = serialize_model(stored)
    for encoder in description["encoders"]:
        _clear_unused_fields(encoder)
    pca = description["pca"]
    computation: Description = _drop_empty_fields(
        {
            "encoders": description["encoders"],
            "selected": description["selected"],
            "stddevs": description["stddevs"],
            "pca": {"weights": pca["weights"], "centre": pca["centre"]} if pca else None,
            "recipe": get_hashed_options(stored.config, stored.decimal_marks),
        }
    )
    return computation


def _clear_unused_fields(encoder: Description) -> None:
    """Set the fields of `encoder` that do not affect its output to None."""
    if encoder["kind"] == "Counts":
        if encoder["weighting"] != "tfidf":
            encoder.update(entities=None, fitted_on=None)
        if encoder["weighting"] != "share" or encoder["has_other"]:
            encoder["shares_kept_levels"] = None
        if not encoder["has_other"]:
            encoder["ignored"] = None
    elif encoder["kind"] == "Lookup" and len(encoder["table"]) == 1:
        encoder["hashes_written_key"] = None


def _drop_empty_fields(value: Any) -> Any:
    """Return `value` without the dictionary entries, at any depth, that are None, False or an empty list or dict."""
    if isinstance(value, list):
        return [_drop_empty_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _drop_empty_fields(item) for key, item in value.items()}
    return {key: item for key, item in fields.items() if not _is_empty(item)}


def _is_empty(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, list | dict) and not value)


def _to_hashed_json(array: np.ndarray | pa.Array) -> list[Any]:
    """Return what the id hashes for `array`: an Arrow array's strings, or a NumPy array's shape and digest."""
    if not isinstance(array, np.ndarray):
        return to_json_list(array)
    return [array.shape, hashlib.sha256(np.ascontiguousarray(array, "<f8").data).hexdigest()]


def _is_close(left: Any, right: Any, is_pca: bool = False) -> bool:
    """Return whether two descriptions are equal, up to a tolerance for floats and arrays.

    The tolerance is relative to each number, and within the PCA also to the largest number of its array.
    """
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(
            _is_close(left[key], right[key], is_pca or key == "pca") for key in left
        )
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(_is_close(*pair, is_pca) for pair in zip(left, right, strict=True))
    if isinstance(left, np.ndarray | float) and isinstance(right, np.ndarray | float):
        if np.shape(left) != np.shape(right):
            return False
        if is_pca:
            return np.allclose(left, right, rtol=PCA_TOLERANCE, atol=PCA_TOLERANCE * np.abs(left).max(initial=0))
        return np.allclose(left, right, rtol=RELATIVE_TOLERANCE, atol=0)
    return type(left) is type(right) and bool(left == right)
