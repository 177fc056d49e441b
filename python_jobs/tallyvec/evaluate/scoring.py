"""Held-out predictions of a linear estimator, and their score with its bootstrap distribution."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from tallyvec.evaluate.candidates import Candidate, Vectors
from tallyvec.evaluate.splits import Split
from tallyvec.model.block_matrix import LocalBlockMatrix, compute_moments, replace_values

PRIOR_VARIANCE = 2
"""The inverse of the regularization strength. Vectors are scaled to a total variance of 1, so it suits any size."""
RESAMPLE_COUNT = 200
MIN_DENSE_SHARE = 0.25
"""From this share of stored values on, the estimator gets a dense matrix."""


def predict_held_out(
    candidate: Candidate, splits: list[Split], labels: np.ndarray, class_count: int
) -> tuple[np.ndarray, int]:
    """Return the predictions from the vectors of `candidate`, and the number of positions in those vectors.

    Each test row of `splits` gets the prediction of an estimator trained on the encoded `labels` of its split. The
    predictions have the shape (rows, `class_count`), or (rows, 1) for a numeric label, whose `class_count` is 0.
    """
    predictions = np.zeros((len(labels), class_count or 1))
    current_parts = None
    for split in splits:
        if split.parts is not current_parts:
            current_parts = split.parts
            vectors = candidate.build_vectors(current_parts)
            features = _equalize_group_variances(vectors)
        is_training = ~split.is_test
        if class_count:
            classifier = LogisticRegression(C=PRIOR_VARIANCE, solver="newton-cg", tol=1e-3)
            classifier.fit(features[is_training], labels[is_training])
            predictions[np.ix_(split.is_test, classifier.classes_)] = classifier.predict_proba(features[split.is_test])
        else:
            regressor = Ridge(1 / PRIOR_VARIANCE).fit(features[is_training], labels[is_training])
            predictions[split.is_test, 0] = regressor.predict(features[split.is_test])
    return predictions, len(vectors.group_indices)


def _equalize_group_variances(vectors: Vectors) -> sparse.csr_array | np.ndarray:
    """Return the matrix of `vectors` with a total variance of 1, of which each group has the same share."""
    matrix = vectors.matrix
    group_variances = np.bincount(vectors.group_indices, compute_moments(LocalBlockMatrix([matrix])).variance)
    varying_group_count = np.count_nonzero(group_variances)
    group_divisors = np.sqrt(np.where(group_variances > 0, group_variances * varying_group_count, np.inf))
    divisors = group_divisors[vectors.group_indices]
    scaled = replace_values(matrix, matrix.data / divisors[matrix.indices])

    # A position that only one row has cannot inform the prediction for another row.
    is_shared = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 1
    if is_shared.any():
        scaled = scaled[:, is_shared]
    if scaled.nnz < MIN_DENSE_SHARE * scaled.shape[0] * scaled.shape[1]:
        return scaled
    return scaled.toarray() - scaled.mean(axis=0)


def draw_bootstrap_weights(entity_keys: np.ndarray) -> np.ndarray:
    """Return row weights of the shape (1 + RESAMPLE_COUNT, rows): first all ones, then each bootstrap resample's.

    Whole entities are resampled, so the rows that have one value in `entity_keys` have one weight.
    """
    distinct_keys, entity_indices = np.unique(entity_keys, return_inverse=True)
    entity_count = len(distinct_keys)
    probabilities = np.full(entity_count, 1 / entity_count)
    entity_weights = np.random.default_rng(0).multinomial(entity_count, probabilities, RESAMPLE_COUNT)
    return np.vstack([np.ones(len(entity_keys)), entity_weights[:, entity_indices]])


def compute_metric(
    predictions: np.ndarray, labels: np.ndarray, class_indices: list[int], weights: np.ndarray
) -> np.ndarray:
    """Return the score of `predictions` against the encoded `labels` for each row of `weights`, masked if undefined.

    It is the mean one-versus-rest AUC of `class_indices`, or R squared if that list is empty.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        if class_indices:
            scores = [_compute_auc(predictions[:, index], labels == index, weights) for index in class_indices]
        else:
            scores = [_compute_r_squared(predictions[:, 0], labels, weights)]
    mean_scores: np.ndarray = np.ma.masked_invalid(scores).mean(axis=0)
    return mean_scores


def _compute_r_squared(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred_labels = labels - labels.mean()
    total_squares = weights @ centred_labels**2 - (weights @ centred_labels) ** 2 / weights.sum(axis=1)
    residual_squares = weights @ (labels - predictions) ** 2
    return np.asarray(1 - residual_squares / total_squares)


def _compute_auc(predictions: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the probability that a positive row ranks above a negative one. A tie counts half."""
    _, ranks = np.unique(predictions, return_inverse=True)
    positives = _sum_weights_by_rank(weights, ranks, is_positive)
    negatives = _sum_weights_by_rank(weights, ranks, ~is_positive)
    negatives_below = np.cumsum(negatives, axis=1) - negatives / 2
    return np.asarray((positives * negatives_below).sum(axis=1) / (positives.sum(axis=1) * negatives.sum(axis=1)))


def _sum_weights_by_rank(weights: np.ndarray, ranks: np.ndarray, is_included: np.ndarray) -> np.ndarray:
    rank_indicators = sparse.csr_array((is_included.astype(float), (np.arange(len(ranks)), ranks)))
    return np.asarray(weights @ rank_indicators)
