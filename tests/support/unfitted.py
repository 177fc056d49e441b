"""A model that needs no fit, for tests of how scoring reads rows."""

from tallyvec.config.resolve import resolve_config
from tallyvec.local.loaded_model import LoadedModel
from tallyvec.model.model import Model
from tallyvec.model.numbers import NumericEncoder
from tallyvec.model.serialization import StoredModel


def build_stored_model(config):
    """Return a model that passes the `numeric` columns of `config` through, with 0 for null."""
    encoders = [
        NumericEncoder(
            column=column.base,
            input=column.name,
            window=column.window,
            fill=0.0,
            mean=0.0,
            stddev=1.0,
            has_flag=False,
            is_logged=False,
        )
        for column in config.numeric
    ]
    return StoredModel(Model(encoders), config, {}, 0)


def resolve_test_config(raw_config):
    """Return the resolved `raw_config`, whose `from` is `rows` and whose entity is `id` by default."""
    return resolve_config("s", {"from": "rows", "entity": ["id"]} | raw_config)


def build_unfitted_model(raw_config):
    """Return the model of `build_stored_model` for `raw_config`, ready to score rows."""
    return LoadedModel(build_stored_model(resolve_test_config(raw_config)))
