"""Splits a sample into the rows that an estimator is trained on and the rows that it is scored on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tallyvec.errors import TallyvecError
from tallyvec.evaluate.sample import Sample
from tallyvec.local.training_data import LocalTrainingData
from tallyvec.model.attributes import KEY_HASH, LookupEncoder, fit_target_encoding
from tallyvec.model.fit import compute_label_sums

FOLD_COUNT = 5
MIN_ENTITIES = 10


@dataclass(frozen=True)
class Split:
    """One partition of a sample into test rows and training rows."""

    is_test: np.ndarray
    parts: list[sparse.csr_array]
    """The encoders' output for all rows. It depends on no label of a test row."""


def build_splits(sample: Sample, labels: np.ndarray) -> list[Split]:
    """Return one split of `sample` by `fit_where`, or if all its rows meet that, stratified folds of whole entities.

    `labels` are the sample's encoded labels. Raises `TallyvecError` if the rows cannot give an unbiased score.
    """
    config = sample.config
    if not sample.is_training.all():
        splits = [Split(~sample.is_training, sample.parts)]
    elif config.select and config.select.by == "label" and not config.pin:
        raise TallyvecError("Selection by label has seen every label. Make `fit_where` leave some labelled rows out.")
    else:
        folds = _assign_folds(sample.key_hashes, labels)
        splits = [Split(folds == fold, refit_target_encodings(sample, folds != fold)) for fold in range(FOLD_COUNT)]
    _check_split_sizes(sample, labels, splits)
    return splits


def find_scored_rows(splits: list[Split]) -> np.ndarray:
    """Return whether each row is a test row in any of `splits`."""
    return np.asarray(np.any([split.is_test for split in splits], axis=0))


def _assign_folds(key_hashes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's fold. Entities are assigned round-robin in the order of their first label, which stratifies."""
    _, first_row_indices, entity_indices = np.unique(key_hashes, return_index=True, return_inverse=True)
    tie_breakers = np.random.default_rng(0).random(len(first_row_indices))
    entity_order = np.lexsort([tie_breakers, labels[first_row_indices]])
    entity_folds = np.argsort(entity_order) % FOLD_COUNT
    return np.asarray(entity_folds[entity_indices])


def _check_split_sizes(sample: Sample, labels: np.ndarray, splits: list[Split]) -> None:
    training_masks = [~split.is_test for split in splits]
    is_scored = find_scored_rows(splits)
    for mask in [*training_masks, is_scored]:
        if _count_entities(sample, mask) >= MIN_ENTITIES and len(np.unique(labels[mask])) >= 2:
            continue
        remedy = "Add labelled rows, or change `fit_where`." if len(splits) == 1 else "Add labelled rows."
        raise TallyvecError(
            f"Both the rows to train on and the rows to score need {MIN_ENTITIES} entities and two different labels, "
            f"and `{sample.config.name}` has {training_masks[0].sum():,} and {is_scored.sum():,} labelled rows for "
            f"them. {remedy}"
        )


def select_scorable_classes(sample: Sample, labels: np.ndarray, is_scored: np.ndarray) -> list[int]:
    """Return the classes among the encoded `labels` that have FOLD_COUNT entities both to train on and to score.

    A class that is missing from the training rows of its own fold would score far below noise. `is_scored` marks the
    test rows of `sample`. Raises `TallyvecError` if fewer than two classes remain.
    """
    masks = [is_scored] if is_scored.all() else [is_scored, ~is_scored]
    class_indices = [
        int(class_index)
        for class_index in np.unique(labels)
        if all(_count_entities(sample, mask & (labels == class_index)) >= FOLD_COUNT for mask in masks)
    ]
    if len(class_indices) < 2:
        raise TallyvecError(
            f"Two classes of the label need {FOLD_COUNT} entities each, both to train on and to score. "
            "Add labelled rows, merge rare classes, or change `fit_where`."
        )
    return class_indices


def _count_entities(sample: Sample, mask: np.ndarray) -> int:
    return len(np.unique(sample.key_hashes[mask]))


def refit_target_encodings(sample: Sample, is_training: np.ndarray) -> list[sparse.csr_array]:
    """Return the parts of `sample` with each target encoding fitted again, on only the rows where `is_training`.

    Without target encodings it returns `sample.parts` itself, so that the folds share the vectors built from it.
    """
    if not sample.target_columns:
        return sample.parts
    columns = {**sample.target_columns, KEY_HASH: sample.key_hashes}
    _, entity_indices = np.unique(sample.key_hashes, return_inverse=True)
    data = LocalTrainingData(sample.config, columns, sample.labels, entity_indices, is_training)
    label_sums = compute_label_sums(sample.config, data, sample.distinct_labels)
    attributes = {column.name: column for column in sample.config.attributes}

    parts = list(sample.parts)
    for index, encoder in enumerate(sample.model.encoders):
        if isinstance(encoder, LookupEncoder) and encoder.column in label_sums:
            column = attributes[encoder.column]
            table, feature_levels = fit_target_encoding(column, encoder.levels, *label_sums[encoder.column])
            parts[index] = replace(encoder, table=table, feature_levels=feature_levels).encode(columns)
    return parts
