"""Scores every candidate on the same rows, and finds one that is significantly better than the set's own vectors."""

import os
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tallyvec.evaluate.candidates import WEIGHTINGS, build_candidates, get_current_weighting
from tallyvec.evaluate.sample import Sample
from tallyvec.evaluate.scoring import compute_metric, draw_bootstrap_weights, predict_held_out
from tallyvec.evaluate.splits import FOLD_COUNT, build_splits, find_scored_rows, select_scorable_classes
from tallyvec.log import report_progress
from tallyvec.model.fit import get_target_encoded_attributes
from tallyvec.model.labels import encode_labels

MIN_GAIN = 0.005
MIN_GAIN_STANDARD_ERRORS = 2.5
"""More than the usual 2, since several candidates are compared."""
MAX_THREADS = 4


@dataclass(frozen=True)
class CandidateScore:
    """The held-out score of the candidate `name`. Standard errors come from resampling whole entities."""

    name: str
    feature_count: int
    score: float
    standard_error: float
    gain: float
    """The difference to the score of the baseline."""
    gain_standard_error: float

    @property
    def has_significant_gain(self) -> bool:
        """Whether `gain` exceeds both MIN_GAIN and MIN_GAIN_STANDARD_ERRORS."""
        return self.gain > max(MIN_GAIN_STANDARD_ERRORS * self.gain_standard_error, MIN_GAIN)


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate_sample`."""

    metric_name: str
    method: list[str]
    """Sentences that describe the rows, the estimator and the split."""
    scores: list[CandidateScore]
    """The first is the baseline."""
    label_copies: list[str]
    """A warning for each feature that alone predicts the label."""

    def find_improvement(self) -> CandidateScore | None:
        """Return the best of the weightings and `features` that has a significant gain, or None."""
        alternatives = [score for score in self.scores if score.name in WEIGHTINGS or score.name == "features"]
        improvements = [score for score in alternatives if score.has_significant_gain]
        return max(improvements, key=lambda improvement: improvement.score, default=None)


def evaluate_sample(sample: Sample) -> Evaluation:
    """Train a linear estimator on each candidate's vectors for `sample`, and score it on held-out rows."""
    classes = sample.classes
    class_count = 0 if classes is None else len(classes)
    labels = encode_labels(sample.labels, classes)
    splits = build_splits(sample, labels)
    candidates = build_candidates(sample)
    is_scored = find_scored_rows(splits)
    weights = draw_bootstrap_weights(sample.key_hashes[is_scored])
    scorable_classes = select_scorable_classes(sample, labels, is_scored) if class_count else []

    metrics = []
    scores = []
    thread_count = min(os.cpu_count() or 1, MAX_THREADS)
    with warnings.catch_warnings(), threadpool_limits(1), ThreadPoolExecutor(thread_count) as pool:
        # An estimator that reaches its iteration limit is accurate enough to rank the candidates.
        warnings.filterwarnings("ignore", module="sklearn")
        results = pool.map(partial(predict_held_out, splits=splits, labels=labels, class_count=class_count), candidates)
        for candidate, (predictions, feature_count) in zip(candidates, results, strict=True):
            metrics.append(compute_metric(predictions[is_scored], labels[is_scored], scorable_classes, weights))
            scores.append(_summarize_metric(candidate.name, feature_count, metrics[-1], baseline_metric=metrics[0]))
            report_progress("Evaluating", len(scores), len(candidates))

    method = [*_describe_split(sample, class_count, is_scored), *_describe_model(sample)]
    rare_class_count = class_count - len(scorable_classes)
    if rare_class_count:
        method.append(
            f"The mean leaves out {rare_class_count} of the classes, which have too few entities to be scored."
        )
    return Evaluation("AUC" if class_count else "R2", method, scores, sample.label_copies)


def _summarize_metric(name: str, feature_count: int, metric: np.ndarray, baseline_metric: np.ndarray) -> CandidateScore:
    """Return the score for `metric`, whose first value is that of the sample, and whose others are the resamples'."""
    gains = metric - baseline_metric
    return CandidateScore(name, feature_count, metric[0], metric[1:].std(), gains[0], gains[1:].std())


def _describe_split(sample: Sample, class_count: int, is_scored: np.ndarray) -> list[str]:
    """Return sentences on the estimator, the metric, and the rows that were trained on and scored."""
    row_count = len(is_scored)
    is_sampled = row_count < sample.labelled_row_count
    extent = f"a sample of {row_count:,} of the {sample.labelled_row_count:,}" if is_sampled else f"all {row_count:,}"
    estimator = "Logistic regression" if class_count else "Ridge regression"
    if class_count > 2:
        metric = "the mean AUC of each class against the rest. Noise scores 0.5."
    elif class_count:
        metric = "AUC. Noise scores 0.5."
    else:
        metric = "R2. Noise scores 0 or less."
    if is_scored.all():
        return [
            f"{estimator} on {extent} labelled rows, scored by {metric}",
            f"Every row is scored, in {FOLD_COUNT} folds of whole entities.",
        ]

    lines = [
        f"{estimator}, trained on the {np.sum(~is_scored):,} labelled rows that meet `fit_where`.",
        f"It is scored on the {is_scored.sum():,} rows outside `fit_where`, by {metric}",
    ]
    if is_sampled:
        lines.append(f"Together they are {extent} labelled rows.")
    shared_count = len(np.intersect1d(sample.key_hashes[is_scored], sample.key_hashes[~is_scored]))
    if shared_count:
        lines.append(
            f"{shared_count:,} entities have rows on both sides, so a label that never changes can be remembered."
        )
    return lines


def _describe_model(sample: Sample) -> list[str]:
    """Return sentences on a pinned model that can have seen the labels, and on the set's current weighting."""
    config = sample.config
    lines = []
    selects_by_label = config.select is not None and config.select.by == "label"
    if config.pin and (selects_by_label or get_target_encoded_attributes(config)):
        lines.append(
            "The pinned model was fitted with labels. If any were those of these rows, the scores are too high."
        )
    weighting_name = get_current_weighting(sample)
    if weighting_name:
        lines.append(f"The set has `{weighting_name}`.")
    return lines


def apply_weighting(raw_config: Mapping[str, Any], weighting_options: Mapping[str, str | bool]) -> dict[str, Any]:
    """Return the keys of `raw_config` to replace, with new values that give counted columns `weighting_options`.

    `raw_config` is a set or an input as the user wrote it. Columns with `value` or `half_life` keep their options.
    """
    categorical = raw_config.get("categorical") or []
    if isinstance(categorical, str):
        categorical = [categorical]
    if not isinstance(categorical, dict):
        categorical = dict.fromkeys(categorical)
    inputs = raw_config.get("inputs") or {}

    changes: dict[str, Any] = {}
    if categorical:
        changes["categorical"] = {
            name: _replace_weighting(options or {}, weighting_options) for name, options in categorical.items()
        }
    if inputs:
        changes["inputs"] = {
            name: raw_input | apply_weighting(raw_input, weighting_options) for name, raw_input in inputs.items()
        }
    return changes


def _replace_weighting(column_options: dict[str, Any], weighting_options: Mapping[str, str | bool]) -> dict[str, Any]:
    if column_options.get("value") or column_options.get("half_life"):
        return column_options
    other_options = {key: value for key, value in column_options.items() if key not in ("weighting", "binary")}
    return {**other_options, **weighting_options}
