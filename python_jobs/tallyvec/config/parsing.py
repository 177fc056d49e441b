"""Parses the JSON that the macro `_resolve_feature_set` returns, and that `__settings` and models store."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from tallyvec.config.columns import (
    AggregateConfig,
    AttributeConfig,
    CategoricalConfig,
    NumericConfig,
    PassthroughConfig,
)
from tallyvec.config.feature_set import (
    FeatureSetConfig,
    FilePin,
    InputConfig,
    LevelNamesConfig,
    PcaConfig,
    PinConfig,
    SelectConfig,
    SourceReference,
    VersionPin,
)
from tallyvec.config.upgrade import upgrade_config

_Config = TypeVar("_Config")
_STORED_KEYS = {
    "collected_columns": "columns",
    "feature_set": "set",
    "output_sources": "sources",
    "widest_window": "widest",
}
"""By attribute, the stored key where that has another name."""


def parse_config(stored: Mapping[str, Any]) -> FeatureSetConfig:
    """Return the feature set that `stored` describes, in the format of any release."""
    stored = upgrade_config(stored)
    return _build_dataclass(
        FeatureSetConfig,
        stored,
        inputs={
            name: _build_dataclass(InputConfig, options, reference=_parse_reference(options["from"]))
            for name, options in stored["inputs"].items()
        },
        categorical=[_build_dataclass(CategoricalConfig, options) for options in stored["categorical"]],
        attributes=[_build_dataclass(AttributeConfig, options) for options in stored["attributes"]],
        numeric=[_build_dataclass(NumericConfig, options) for options in stored["numeric"]],
        aggregates=[
            _build_dataclass(AggregateConfig, options, column=options["column"] or "")
            for options in stored["aggregates"]
        ],
        keep=[_build_dataclass(PassthroughConfig, options) for options in stored["keep"]],
        names=[
            _build_dataclass(LevelNamesConfig, options, reference=_parse_reference(options["from"]))
            for options in stored["names"]
        ],
        select=_build_dataclass(SelectConfig, stored["select"]) if stored["select"] else None,
        pca=_build_dataclass(PcaConfig, stored["pca"]) if stored["pca"] else None,
        pin=_parse_pin(stored["model"]) if stored["model"] else None,
        stored=stored,
    )


def _build_dataclass(config_class: type[_Config], options: Mapping[str, Any], /, **parsed_values: Any) -> _Config:
    """Return a `config_class` with `parsed_values`, and with its other fields from the stored `options`."""
    values = {}
    for field in fields(config_class):  # type: ignore[arg-type]
        key = _STORED_KEYS.get(field.name, field.name)
        if key in options:
            values[field.name] = options[key]
    return config_class(**(values | parsed_values))


def _parse_pin(stored: Mapping[str, Any]) -> PinConfig:
    return _build_dataclass(FilePin, stored) if stored.get("file") else _build_dataclass(VersionPin, stored)


def _parse_reference(stored: str | Mapping[str, str]) -> str | SourceReference:
    return stored if isinstance(stored, str) else SourceReference(stored["source"], stored["table"])
