"""A model as a file: its format and its id."""

import uuid
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallyvec
from support.paths import REPO
from tallyvec.config.parsing import parse_config
from tallyvec.config.resolve import resolve_config
from tallyvec.errors import TallyvecError
from tallyvec.local.loaded_model import LoadedModel
from tallyvec.model import model_file, serialization
from tallyvec.model.count_vectorizer import CountOptions, fit_count_vectorizer
from tallyvec.model.lanczos import Components
from tallyvec.model.model import Model


@pytest.fixture(scope="module")
def stored(macros):
    raw_config = {"from": "rows", "entity": ["id"], "categorical": ["c"], "fit_where": "id != 'someone'"}
    level_counts = pa.table({"level": ["a", "é"], "events": [5, 2], "entities": [3, 2]})
    pca = Components(np.array([[0.6], [0.8]]), np.array([2.0]), np.array([0.5]), np.array([1.0]))
    model = Model([replace(fit_count_vectorizer("c", level_counts, 4, CountOptions()), input="collected_c")], pca=pca)
    return serialization.StoredModel(model, resolve_config("s", raw_config), {"c": level_counts}, 4)


def test_the_id_follows_what_a_model_computes_and_never_changes(stored):
    """Users commit ids. A change that fails here would break their pins."""
    assert stored.id == "37cd0d4b52c5adbbf7a6"
    assert (
        replace(stored, entity_count=9, levels={}, config=parse_config(stored.config.stored | {"name": "other"})).id
        == stored.id
    )

    def replace_projected_mean(projected_mean):
        return replace(
            stored,
            model=replace(stored.model, pca=replace(stored.model.pca, projected_mean=np.array([projected_mean]))),
        )

    other_nulls = {"inputs": {"": stored.config.stored["inputs"][""] | {"null_values": ["?"]}}}
    others = [
        replace_projected_mean(1 + 1e-9),
        replace_projected_mean(1.001),
        replace(stored, config=parse_config(stored.config.stored | other_nulls)),
    ]
    assert len({model.id for model in [stored, *others]}) == 4
    assert [stored.is_equivalent_to(other) for other in others] == [True, False, False]


def test_a_corrupt_file_is_rejected_or_gives_the_same_model(stored, tmp_path):
    model_file.save_model_file(stored, path := tmp_path / "m.tvec")
    assert tallyvec.load_model(path).transform_one([{"c": "a"}, {"c": "é"}, {"c": "a"}]) == pytest.approx([1.0])
    content = path.read_bytes()
    rejected_count = 0
    for offset in range(0, len(content), 3):
        with pytest.raises(TallyvecError, match="cut short or damaged" if offset > 60 else "Copy the model again"):
            model_file.parse_model_file(content[:offset], "it")
        try:
            assert (
                model_file.parse_model_file(
                    content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :], "it"
                ).id
                == stored.id
            )
        except TallyvecError:
            rejected_count += 1
    assert rejected_count > len(content) / 6

    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert b"someone" not in b"".join(members.values())
    for name, old, new, message in [
        ("model.json", b'"a"', b'"b"', "altered after it was saved: model.json"),
        ("tallyvec.json", b'"format": 2', b'"format": 3', "in format 3, from a later release.*Upgrade"),
        ("tallyvec.json", stored.id.encode(), b"0", "no longer the model of its id"),
    ]:
        with zipfile.ZipFile(path, "w") as archive:
            for member_name, member_content in members.items():
                archive.writestr(
                    member_name, member_content.replace(old, new) if member_name == name else member_content
                )
        with pytest.raises(TallyvecError, match=message):
            tallyvec.load_model(path)
    path.write_text("id,c\n")
    for action, message in [
        (tallyvec.load_model, "is no model file of"),
        (lambda target: model_file.save_model_file(stored, target), "exists, and"),
    ]:
        with pytest.raises(TallyvecError, match=message):
            action(path)


def test_entities_come_in_the_order_of_their_first_rows_from_any_frame(stored):
    model = LoadedModel(stored)
    keys = [uuid.UUID(int=value) for value in (3, 1, 3, 2)]
    texts, levels = list(map(str, keys)), ["a", "é", "a", "a"]
    halves = [pa.table({"id": pa.array(texts[part]).dictionary_encode(), "c": levels[part]}) for part in np.s_[:2, 2:]]
    for frame in [
        pd.DataFrame({"id": pd.Categorical(texts, ["unused", *sorted(set(texts))]), "c": levels}),
        pl.DataFrame({"id": keys, "c": levels}),
        pl.DataFrame({"id": texts, "c": levels}, {"id": pl.Enum(sorted(set(texts))), "c": pl.Categorical}),
        pa.concat_tables(halves),
    ]:
        assert model.transform(frame).features.toarray().tolist() == [[2, 0], [0, 1], [1, 0]]
    assert model.transform_one([{"id": None, "c": "a"}, {"id": 1, "c": "a"}]) == pytest.approx([0.2])


def test_the_manual_names_every_stored_field(stored):
    manual = (REPO / "docs/model-files.md").read_text()
    fields = [name for kind, (_, names) in serialization.ENCODERS.items() for name in (kind, *names)]
    assert [
        name
        for name in [*serialization.serialize_model(stored), *serialization.PCA_FIELDS, *fields]
        if f"`{name}`" not in manual
    ] == []
