"""The model files that 68a1b33 wrote, of its own models and of those of 66c6d04, keep their ids and their vectors."""

import pytest

import tallyvec
from support.releases import MODEL_IDS, assert_same_matrix, read_expected_vectors, score_release_rows, unpack_fixture


@pytest.mark.parametrize("commit, name", [(commit, name) for commit in MODEL_IDS for name in MODEL_IDS[commit]])
def test_a_released_model_file_keeps_its_id_and_gives_the_stored_vectors(commit, name, tmp_path):
    unpack_fixture(commit, tmp_path)
    model = tallyvec.load_model(tmp_path / f"{name}.tvec")
    assert model.id == MODEL_IDS[commit][name]
    assert_same_matrix(score_release_rows(model, tmp_path, name), read_expected_vectors(tmp_path, name))
