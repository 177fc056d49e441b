"""The assembler, which concatenates the encoders' outputs into `features` and optionally selects and scales them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from tallyvec.model.block_matrix import BlockMatrix, compute_moments, replace_values


@dataclass(frozen=True)
class Assembler:
    """The counterpart of Spark ML's VectorAssembler, VectorSlicer and StandardScaler, in that order."""

    selected: np.ndarray | None = None
    """The positions of the concatenation that `features` keeps, ascending. None keeps all."""
    stddevs: np.ndarray | None = None
    """The divisor of each position of `features`. None leaves them unscaled."""

    def assemble(self, parts: list[sparse.csr_array]) -> sparse.csr_array:
        """Return `features` from `parts`, which holds each encoder's output for the same rows."""
        features = sparse.hstack(parts, format="csr") if len(parts) > 1 else parts[0]
        if self.selected is not None:
            features = features[:, self.selected]
        if self.stddevs is not None:
            features = replace_values(features, features.data / self.stddevs[features.indices])
        return features

    def fit_scaling(self, features: BlockMatrix) -> "Assembler":
        """Return a copy that scales the unscaled `features` to unit variance. A constant position is divided by 1."""
        variances = compute_moments(features).variance
        return replace(self, stddevs=np.sqrt(np.where(variances > 0, variances, 1)))


def compute_explained_variance_shares(matrix: BlockMatrix, feature_count: int) -> np.ndarray:
    """Return the share of each feature's variance that the label explains, which ranks as the F statistic does.

    The first `feature_count` columns of `matrix` are the features. The others are the label: one column for a numeric
    label, or an indicator for each class.
    """
    moments = compute_moments(matrix)
    feature_variances = moments.variance[:feature_count]
    label_means = moments.mean[feature_count:]
    degrees_of_freedom = max(moments.row_count - 1, 1)
    covariances = matrix.sum(partial(_compute_label_products, label_means))[:feature_count] / degrees_of_freedom
    if len(label_means) == 1:
        divisors = moments.variance[feature_count:]
    else:
        # The class indicators sum to 1, so the divisor of each is the share of its class, and not its variance.
        divisors = label_means * moments.row_count / degrees_of_freedom
    explained_variances = covariances**2 @ np.divide(1, divisors, out=np.zeros_like(divisors), where=divisors > 0)
    shares = np.zeros(feature_count)
    np.divide(explained_variances, feature_variances, out=shares, where=feature_variances > 0)
    return shares


def _compute_label_products(label_means: np.ndarray, block: sparse.csr_array) -> np.ndarray:
    """Return the product of each column of `block` with each of its last columns, the label, once centred."""
    centred_labels = block[:, -len(label_means) :].toarray() - label_means
    return np.asarray(block.T @ centred_labels)


def select_top_features(scores: np.ndarray, feature_count: int) -> np.ndarray:
    """Return the indices of the `feature_count` highest `scores`, in ascending order.

    Scores that are equal in single precision tie. Ties go to the lower index, so a refit selects the same features.
    """
    ranking = np.argsort(-scores.astype(np.float32), kind="stable")
    return np.sort(ranking[:feature_count])
