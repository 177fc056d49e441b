"""Finds label copies: features that predict the label almost perfectly on their own.

Each feature yields a few univariate predictors: its missingness, its values, and the leave-one-out mean label of its
levels. A predictor must be both accurate and too accurate for chance, so that small samples and rare levels pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import lgamma, log

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tallyvec.config.columns import build_column_name
from tallyvec.model.attributes import LookupEncoder, OneHotEncoder
from tallyvec.model.count_vectorizer import CountVectorizer
from tallyvec.model.encoded_levels import to_encoded_levels
from tallyvec.model.encoder import Columns, Encoder, apply_signed_log
from tallyvec.model.numbers import NumericEncoder

MIN_AUC = 0.99
MIN_RANK_CORRELATION = 0.99
SIGNIFICANCE = 0.02
"""For all features together, with a Bonferroni correction for their positions."""
EXCLUSIVE_SIGNIFICANCE = 1e-9
"""For a feature that only one class has, but not in all of its rows."""
MAX_CLASSES = 5
"""Only the most frequent classes are scored."""
MAX_ROWS_PER_CLASS = 1000
MAX_NUMERIC_ROWS = 2000
MAX_BINS = 50
ROWS_PER_BIN = 5


@dataclass(frozen=True)
class Feature:
    values: sparse.csr_array
    """(rows, positions), with no stored zeros."""
    is_present: np.ndarray
    """(rows,), false where the feature is null or the row has no events."""

    def take_rows(self, rows: np.ndarray) -> "Feature":
        return Feature(self.values[rows], self.is_present[rows])


def find_label_copies(
    encoders: list[Encoder],
    columns: Columns,
    labels: np.ndarray,
    entities: np.ndarray,
    *,
    is_numeric: bool,
    null_token: str,
) -> list[str]:
    """Return the name of each feature, with its window, that alone predicts `labels`.

    `columns` holds the inputs of `encoders` for some labelled rows. For each row, `labels` has a number if
    `is_numeric` and otherwise a class index, and `entities` has an integer that identifies the entity.
    """
    rows = _select_independent_rows(labels, entities, is_numeric)
    labels = labels[rows]
    if len(np.unique(labels)) < 2:
        return []
    names = []
    for encoder in encoders:
        feature = _encode_feature(encoder, columns, null_token).take_rows(rows)
        test_count = 2 * len(encoders) * max(int(np.sum(np.bincount(feature.values.indices) > 1)), 1)
        if _is_label_copy(feature, labels, is_numeric, log(SIGNIFICANCE / test_count)):
            names.append(build_column_name(encoder.column, encoder.window))
    return names


def _select_independent_rows(labels: np.ndarray, entities: np.ndarray, is_numeric: bool) -> np.ndarray:
    """Return the indices of a bounded sample with one row per entity, or for classes one per entity and class."""
    shuffled = np.random.default_rng(0).permutation(len(labels))

    def deduplicate(rows: np.ndarray) -> np.ndarray:
        _, first_indices = np.unique(entities[rows], return_index=True)
        return rows.take(np.sort(first_indices))

    if is_numeric:
        return deduplicate(shuffled)[:MAX_NUMERIC_ROWS]
    classes = np.argsort(-np.bincount(labels), kind="stable")[:MAX_CLASSES]
    return np.concatenate([deduplicate(shuffled[labels[shuffled] == index])[:MAX_ROWS_PER_CLASS] for index in classes])


def _encode_feature(encoder: Encoder, columns: Columns, null_token: str) -> Feature:
    """Encode a feature without imputation or target encoding, which would hide its nulls and its levels."""
    if isinstance(encoder, NumericEncoder):
        encoded = replace(encoder, has_flag=True, fill=0.0, mean=0.0, stddev=1.0).encode(columns)
        return Feature(encoded[:, :1], encoded[:, 1:].toarray().ravel() == 0)
    if isinstance(encoder, LookupEncoder):
        encoder = OneHotEncoder(column=encoder.column, input=encoder.input, levels=encoder.levels)
    elif isinstance(encoder, CountVectorizer) and encoder.weighting in ("log", "tfidf"):
        encoder = replace(encoder, weighting="count")
    column = to_encoded_levels(columns[encoder.input])
    values = encoder.encode({encoder.input: column}).astype(float)
    if isinstance(encoder, OneHotEncoder):
        # A level may have no position, through `drop_last`, and still be present.
        is_level = np.asarray(pc.not_equal(pa.array(column.levels), null_token))
        return Feature(values, np.bincount(column.row_indices, is_level[column.codes], column.row_count) > 0)
    is_level = np.asarray(pc.not_equal(encoder.get_feature_levels(), null_token))
    return Feature(values, abs(values) @ is_level > 0)


def _is_label_copy(feature: Feature, labels: np.ndarray, is_numeric: bool, max_log_p: float) -> bool:
    """Return whether `feature` predicts `labels` by its missingness, in all rows, or in the rows that have it."""
    # A numeric label can have a point mass, such as 0, which missingness can reveal as it reveals a class.
    distinct, counts = np.unique(labels, return_counts=True)
    classes = distinct[[counts.argmax()]] if is_numeric else distinct
    if any(_reveals_class(feature.is_present, labels == label, max_log_p) for label in classes):
        return True

    predicts = _predicts_number if is_numeric else _predicts_classes
    if predicts(feature, labels, max_log_p):
        return True
    if feature.is_present.all() or not feature.is_present.any():
        return False
    return predicts(feature.take_rows(feature.is_present), labels[feature.is_present], max_log_p)


def _reveals_class(is_present: np.ndarray, is_positive: np.ndarray, max_log_p: float) -> bool:
    """Return whether presence separates a class from the rest, or occurs only in that class and in most of it."""
    if _score_predictor(is_present, is_positive, max_log_p, is_two_sided=True)[1]:
        return True
    for is_member in (is_positive, ~is_positive):
        present_count = int(is_present.sum())
        member_count = int(is_member.sum())
        if 2 * present_count >= member_count and is_member[is_present].all():
            log_p = _compute_log_binomial(member_count, present_count) - _compute_log_binomial(
                len(is_member), present_count
            )
            return log_p < log(EXCLUSIVE_SIGNIFICANCE)
    return False


def _predicts_classes(feature: Feature, labels: np.ndarray, max_log_p: float) -> bool:
    """Return whether the best one-vs-rest AUCs, weighted by class size, reach MIN_AUC and one is significant."""
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) < 2:
        return False
    targets = [(labels == label).astype(float) for label in classes]
    summaries = _summarize_rows(feature.values, targets)
    results = []
    for target in targets:
        is_positive = target > 0
        predictors = _generate_predictors(feature, summaries, target, smoothing=1)
        results.append(
            max(_score_predictor(scores, is_positive, max_log_p, is_two_sided) for scores, is_two_sided in predictors)
        )
    aucs, is_significant = zip(*results, strict=True)
    # Of two classes, either one determines the other.
    auc = max(aucs) if len(classes) == 2 else np.average(aucs, weights=counts)
    return bool(auc >= MIN_AUC and any(is_significant))


def _predicts_number(feature: Feature, labels: np.ndarray, max_log_p: float) -> bool:
    """Return whether a predictor's Spearman correlation with `labels` reaches MIN_RANK_CORRELATION."""
    tie_counts = np.unique(labels, return_counts=True)[1]
    log_ordering_count = lgamma(len(labels) + 1) - sum(lgamma(count + 1) for count in tie_counts[tie_counts > 1])
    if -log_ordering_count > max_log_p:
        return False
    label_ranks = _compute_centred_ranks(labels)
    summaries = _summarize_rows(feature.values, [label_ranks])
    for scores, is_two_sided in _generate_predictors(feature, summaries, label_ranks, smoothing=0.01):
        # Mean labels are on the scale of ranks already. Ranking them would amplify the leave-one-out differences.
        centred = _compute_centred_ranks(scores) if is_two_sided else scores - scores.mean()
        covariance = abs(centred @ label_ranks) if is_two_sided else centred @ label_ranks
        if covariance > MIN_RANK_CORRELATION * np.linalg.norm(centred) * np.linalg.norm(label_ranks):
            return True
    return False


def _summarize_rows(values: sparse.csr_array, targets: list[np.ndarray]) -> list[np.ndarray]:
    """Return scalar summaries of each row of `values`: its sum, its smallest value, and each target's best position."""
    totals = _reduce_rows(np.add, values.data, values.indptr)
    is_one_hot = np.all(values.data == 1) and totals.max() <= 1
    if values.shape[1] == 1 or is_one_hot:
        return [totals]
    # If the label is the `value`, a level with one event holds it unsummed.
    minima = _reduce_rows(np.minimum, np.abs(values.data), values.indptr) * np.sign(totals)
    positions = {_find_most_correlated_position(values, target) for target in targets}
    return [totals, minima, *values[:, sorted(positions)].toarray().T]


def _generate_predictors(
    feature: Feature, summaries: list[np.ndarray], target: np.ndarray, smoothing: float
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield each predictor's score for every row, and whether a low score may predict a high `target` too.

    The predictors are the highest mean `target` among a row's levels, each of `summaries`, and the mean `target` of
    that summary's bin. `smoothing` is the weight, in rows, of the overall mean in those means.
    """
    values = feature.values
    level_means = _compute_leave_one_out_means(
        values.indices, np.repeat(target, np.diff(values.indptr)), target.mean(), smoothing
    )
    is_empty = np.diff(values.indptr) == 0
    level_scores = _reduce_rows(np.maximum, level_means, values.indptr)
    empty_codes = np.zeros(is_empty.sum(), int)
    level_scores[is_empty] = _compute_leave_one_out_means(empty_codes, target[is_empty], target.mean(), smoothing)
    yield level_scores, False

    for summary in summaries:
        yield summary, True
        bins = _assign_bins(summary, feature.is_present)
        yield _compute_leave_one_out_means(bins, target, target.mean(), smoothing), False


def _find_most_correlated_position(values: sparse.csr_array, target: np.ndarray) -> int:
    """Return the position of `values` whose logarithm has the largest absolute correlation with `target`."""
    logged = apply_signed_log(values.data)
    rows = np.repeat(np.arange(len(target)), np.diff(values.indptr))
    positions, codes = np.unique(values.indices, return_inverse=True)
    scatter = np.bincount(codes, logged**2) - np.bincount(codes, logged) ** 2 / len(target)
    products = np.bincount(codes, logged * (target - target.mean())[rows])
    explained = np.divide(products**2, scatter, out=np.zeros(len(positions)), where=scatter > 0)
    return int(positions[explained.argmax()])


def _compute_leave_one_out_means(codes: np.ndarray, target: np.ndarray, prior: float, smoothing: float) -> np.ndarray:
    """Return, for each item, the smoothed mean `target` of the other items with the same code."""
    other_sums = np.bincount(codes, target)[codes] - target
    other_counts = np.bincount(codes)[codes] - 1
    return np.asarray((other_sums + smoothing * prior) / (other_counts + smoothing))


def _assign_bins(values: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Return a bin index for each value: one per distinct value if there are few, else by quantile. Missing is 0."""
    distinct = np.unique(values[is_present])
    bin_count = min(MAX_BINS, len(values) // ROWS_PER_BIN + 1)
    edges = distinct[:: len(distinct) // (bin_count + 1) + 1]
    return np.where(is_present, np.searchsorted(edges, values, side="right"), 0)


def _reduce_rows(operation: np.ufunc, data: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Reduce the `data` of each CSR row with `operation`. An empty row gives 0."""
    has_data = np.diff(indptr) > 0
    result = np.zeros(len(has_data))
    result[has_data] = operation.reduceat(data, indptr[:-1][has_data])
    return result


def _compute_centred_ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks of `values` minus their mean. Ties get their average rank."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes] - len(values) / 2


def _score_predictor(
    scores: np.ndarray, is_positive: np.ndarray, max_log_p: float, is_two_sided: bool
) -> tuple[float, bool]:
    """Return the AUC of `scores`, and whether it reaches MIN_AUC with a log p-value of at most `max_log_p`."""
    positives = np.sort(scores[is_positive])
    negatives = np.sort(scores[~is_positive])
    pair_count = len(positives) * len(negatives)
    concordant = (negatives.searchsorted(positives).sum() + negatives.searchsorted(positives, "right").sum()) / 2
    discordant = min(concordant, pair_count - concordant) if is_two_sided else pair_count - concordant
    auc = 1 - discordant / pair_count
    # Two upper bounds on the p-value of the Mann-Whitney test: by counting orderings, and Hoeffding's.
    minority_count = min(len(positives), len(negatives))
    counting_bound = _compute_log_binomial(discordant + minority_count, minority_count) - _compute_log_binomial(
        len(scores), minority_count
    )
    hoeffding_bound = -2 * minority_count * (auc - 0.5) ** 2
    return auc, bool(auc >= MIN_AUC and min(counting_bound, hoeffding_bound) <= max_log_p)


def _compute_log_binomial(n: float, k: float) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
