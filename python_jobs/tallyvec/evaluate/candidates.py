"""The vectors to compare: the set's own, each of its columns alone, and the set under each weighting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tallyvec.config.columns import Weighting
from tallyvec.evaluate.sample import RawCounts, Sample
from tallyvec.local.training_data import LocalEncodedRows
from tallyvec.model.block_matrix import BlockMatrix, compute_moments
from tallyvec.model.encoded_levels import CsrArrays
from tallyvec.model.fit import build_training_matrix, fit_scaling
from tallyvec.model.lanczos import Components, find_components
from tallyvec.model.model import Model, build_pca_features
from tallyvec.model.training_data import EncodedBlock

MAX_COLUMNS = 40
APPROXIMATE_PCA_TOLERANCE = 0.1
Parts = list[sparse.csr_array]
"""The output of each of the model's encoders."""


class WeightingOptions(NamedTuple):
    """The options of a counted column that turn its counts into values."""

    weighting: Weighting = "count"
    binary: bool = False

    def to_raw_config(self) -> dict[str, str | bool]:
        """Return the options that differ from their defaults, as a user would write them."""
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults[key]}


WEIGHTINGS = {
    "weighting: count": WeightingOptions(),
    "binary: true": WeightingOptions(binary=True),
    "weighting: log": WeightingOptions("log"),
    "weighting: tfidf": WeightingOptions("tfidf"),
    "weighting: share": WeightingOptions("share"),
}
"""By the name of its candidate, each weighting to try."""


class Vectors(NamedTuple):
    """The input of an estimator."""

    matrix: sparse.csr_array
    group_indices: np.ndarray
    """(positions,), an index that is equal for the positions of one encoder, and distinct for each PCA score."""


@dataclass(frozen=True)
class Candidate:
    """A way to build vectors from the encoders' output, under the `name` that the result shows."""

    name: str
    build_vectors: Callable[[Parts], Vectors]


def build_candidates(sample: Sample) -> list[Candidate]:
    """Return the candidates for `sample`. The first is the baseline: the vectors that the set gives to train on."""
    model = sample.model
    candidates = []
    if model.pca:
        candidates.append(Candidate("pca_features", partial(_build_model_vectors, model)))
    candidates.append(Candidate("features", partial(_build_model_vectors, replace(model, pca=None))))

    column_names = list(dict.fromkeys(encoder.column for encoder in model.encoders))
    if len(column_names) > 1:
        for name in column_names[:MAX_COLUMNS]:
            candidates.append(Candidate(f"only {name}", partial(_build_column_vectors, model, name)))
    if sample.raw_counts:
        current_weighting = get_current_weighting(sample)
        for name, options in WEIGHTINGS.items():
            if name != current_weighting:
                candidates.append(_build_weighting_candidate(name, sample, options))
    return candidates


def get_current_weighting(sample: Sample) -> str | None:
    """Return the key in WEIGHTINGS that all counted columns of `sample` have, or None if they do not agree on one."""
    vectorizers = [raw_counts.vectorizer for raw_counts in sample.raw_counts.values()]
    current_options = {(vectorizer.weighting, vectorizer.binary) for vectorizer in vectorizers}
    return next((name for name, options in WEIGHTINGS.items() if current_options == {options}), None)


def _build_model_vectors(model: Model, parts: Parts) -> Vectors:
    """Return the `pca_features` of `model`, or with no PCA its `features`."""
    features = model.assembler.assemble(parts)
    encoder_indices = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    if model.assembler.selected is not None:
        encoder_indices = encoder_indices[model.assembler.selected]
    if model.pca is None:
        return Vectors(features, encoder_indices)
    scores, unreduced = model.apply_pca(features)
    reduced_count, component_count = model.pca.weights.shape
    group_indices = np.concatenate([np.arange(component_count), component_count + encoder_indices[reduced_count:]])
    return Vectors(sparse.csr_array(build_pca_features(scores, unreduced)), group_indices)


def _build_column_vectors(model: Model, column_name: str, parts: Parts) -> Vectors:
    """Return all positions of the column `column_name`, before any selection or scaling."""
    indices = [index for index, encoder in enumerate(model.encoders) if encoder.column == column_name]
    column_model = Model([model.encoders[index] for index in indices])
    return _build_model_vectors(column_model, [parts[index] for index in indices])


def _build_weighting_candidate(name: str, sample: Sample, options: WeightingOptions) -> Candidate:
    # The refit runs on first use, in the candidate's thread. It reads no label, so all folds share it.
    refit_once = cache(partial(_refit_with_weighting, sample, options))

    def build_vectors(parts: Parts) -> Vectors:
        model, weighted_parts = refit_once()
        return _build_model_vectors(model, _replace_parts(parts, weighted_parts))

    return Candidate(name, build_vectors)


def _refit_with_weighting(sample: Sample, options: WeightingOptions) -> tuple[Model, dict[int, sparse.csr_array]]:
    """Return the model with its scaling and PCA fitted on `sample` under `options`, and by index the changed parts."""
    weighted_parts = {index: _weight_counts(raw_counts, options) for index, raw_counts in sample.raw_counts.items()}
    parts = _replace_parts(sample.parts, weighted_parts)
    rows = LocalEncodedRows(EncodedBlock(parts, sample.labels, sample.is_training))
    model = replace(sample.model, assembler=fit_scaling(sample.config, sample.model, rows))
    if model.pca:
        reduced_count, component_count = model.pca.weights.shape
        features = build_training_matrix(rows, model.assembler, reduced_count)
        model = replace(model, pca=_fit_approximate_pca(features, component_count))
    return model, weighted_parts


def _weight_counts(raw_counts: RawCounts, options: WeightingOptions) -> sparse.csr_array:
    vectorizer = replace(raw_counts.vectorizer, weighting=options.weighting, binary=options.binary)
    counts = CsrArrays(raw_counts.counts.data, raw_counts.counts.indices, raw_counts.counts.indptr)
    return vectorizer.apply_weighting(counts, lambda: raw_counts.row_totals).to_matrix(vectorizer.feature_count)


def _replace_parts(parts: Parts, replacements: dict[int, sparse.csr_array]) -> Parts:
    return [replacements.get(index, part) for index, part in enumerate(parts)]


def _fit_approximate_pca(features: BlockMatrix, max_component_count: int) -> Components | None:
    """Return nearly the subspace that the job would find, in a fraction of the passes, or None with no variance."""
    moments = compute_moments(features)
    component_count = min(max_component_count, int(np.count_nonzero(moments.variance)), moments.row_count - 1)
    if component_count == 0:
        return None
    return find_components(features, moments, component_count, tolerance=APPROXIMATE_PCA_TOLERANCE)
