"""The second half of the recipe, on any `TrainingData`: a count vectorizer for each column, the assembler, and PCA."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from tallyvec.config.columns import AttributeConfig, CategoricalConfig, LabelType, build_column_name
from tallyvec.config.feature_set import FeatureSetConfig, PcaConfig
from tallyvec.log import log
from tallyvec.model.assembler import Assembler, compute_explained_variance_shares, select_top_features
from tallyvec.model.attributes import LabelSums, fit_attribute_encoder
from tallyvec.model.block_matrix import BlockMatrix, compute_moments
from tallyvec.model.column_scales import check_column_scales, check_count_loadings
from tallyvec.model.count_vectorizer import CountOptions, fit_count_vectorizer
from tallyvec.model.encoder import Encoder, check_feature_count, count_features_by_column
from tallyvec.model.labels import encode_labels, find_label_classes
from tallyvec.model.lanczos import Components
from tallyvec.model.model import Model
from tallyvec.model.numbers import fit_numeric_encoder
from tallyvec.model.pca import check_pca_size, fit_pca
from tallyvec.model.training_data import EncodedBlock, EncodedRows, TrainingData


def fit_feature_set(config: FeatureSetConfig, data: TrainingData) -> Model:
    """Fit the model that `config` describes on the training rows of `data`.

    It calls `data.encode_rows` once if selection, scaling or PCA read the encoded rows, and otherwise not at all.
    Raises `TallyvecError` if the rows cannot give a useful model, or if the model would be too large.
    """
    encoders = [
        *_fit_count_vectorizers(config, data),
        *_fit_attribute_encoders(config, data),
        *data.map_numeric_columns(fit_numeric_encoder),
    ]
    model = Model(encoders)
    _check_model_size(config, model)
    if not (config.select or config.scale or config.pca):
        return model

    rows = data.encode_rows(encoders)
    model = replace(model, assembler=_fit_selection(config, model, data, rows))
    model = replace(model, assembler=fit_scaling(config, model, rows))
    if config.pca:
        value_columns = {column.name for column in config.categorical if column.value}
        model = replace(model, pca=_fit_components(config.pca, model, rows, value_columns))
    return model


def build_count_options(config: FeatureSetConfig, column: CategoricalConfig) -> CountOptions:
    """Return the options of the count vectorizer for `column` of the set `config`."""
    return CountOptions(
        min_df=column.min_df,
        max_levels=column.max_levels,
        binary=column.binary,
        weighting=column.weighting,
        other_token=config.other_token if column.other else None,
        null_token=config.null_token,
        levels=column.levels,
    )


def _fit_count_vectorizers(config: FeatureSetConfig, data: TrainingData) -> Iterator[Encoder]:
    """Yield a vectorizer for each window of each categorical column. The windows of a column share one vocabulary."""
    for column in config.categorical:
        vectorizer = fit_count_vectorizer(
            column.name,
            data.level_counts[column.name],
            data.entity_count,
            build_count_options(config, column),
            partial(data.count_entities_with_other_levels, column),
        )
        input_prefix = "values" if column.is_valued else "collected"
        for window in config.get_windows(column):
            yield replace(
                vectorizer,
                window=window,
                input=build_column_name(input_prefix, column.name, window),
                output=build_column_name(column.name, "vector", window),
                is_valued=column.is_valued,
            )


def get_target_encoded_attributes(config: FeatureSetConfig) -> list[AttributeConfig]:
    """Return the attributes of `config` whose encoding is fitted on the label."""
    return [column for column in config.attributes if column.encoding == "target"]


def _fit_attribute_encoders(config: FeatureSetConfig, data: TrainingData) -> Iterator[Encoder]:
    label_sums: dict[str, LabelSums] = {}
    if get_target_encoded_attributes(config):
        label_sums = compute_label_sums(config, data, data.find_distinct_labels())
    for column in config.attributes:
        level_counts = data.level_counts[column.name]
        yield fit_attribute_encoder(
            column, level_counts, data.entity_count, config.null_token, label_sums.get(column.name)
        )


def compute_label_sums(config: FeatureSetConfig, data: TrainingData, distinct_labels: pa.Array) -> dict[str, LabelSums]:
    """Return by name the label sums in `data` of each target-encoded attribute of `config`.

    The classes come from `distinct_labels`, which may include labels that no training row has.
    """
    columns_by_label_type: dict[LabelType, list[AttributeConfig]] = {}
    for column in get_target_encoded_attributes(config):
        label_type = config.label_type if column.label_type == "auto" else column.label_type
        columns_by_label_type.setdefault(label_type, []).append(column)

    label_sums = {}
    for label_type, columns in columns_by_label_type.items():
        classes = find_label_classes(distinct_labels, label_type)
        for column, sums in zip(columns, data.sum_labels(columns, is_numeric=classes is None), strict=True):
            label_sums[column.name] = (sums, classes)
    return label_sums


def _check_model_size(config: FeatureSetConfig, model: Model) -> None:
    """Raise if the encoders of `model`, or the PCA that `config` requests, exceed a limit. It reads no rows."""
    feature_counts = count_features_by_column(model.encoders)
    check_feature_count(feature_counts)
    if config.pca:
        feature_count = min(model.feature_count, config.select.top) if config.select else model.feature_count
        widest_column, _ = feature_counts.most_common(1)[0]
        check_pca_size(feature_count, config.pca.components, widest_column)


def _fit_selection(config: FeatureSetConfig, model: Model, data: TrainingData, rows: EncodedRows) -> Assembler:
    """Return the assembler that keeps the positions of `model` that `config.select` ranks highest, or all of them."""
    if config.select is None or config.select.top >= model.feature_count:
        return Assembler()
    log.info(f"Selecting {config.select.top:,} of {model.feature_count:,} positions")
    if config.select.by == "label":
        classes = find_label_classes(data.find_distinct_labels(), config.label_type)
        features_and_labels = rows.build_matrix(partial(_assemble_with_labels, classes))
        scores = compute_explained_variance_shares(features_and_labels, model.feature_count)
    else:
        scores = compute_moments(build_training_matrix(rows, model.assembler, model.feature_count)).variance
    return Assembler(select_top_features(scores, config.select.top))


def fit_scaling(config: FeatureSetConfig, model: Model, rows: EncodedRows) -> Assembler:
    """Return an assembler with the selection of `model`, which under `config.scale` gives `rows` unit variance."""
    assembler = Assembler(model.assembler.selected)
    if not config.scale:
        return assembler
    return assembler.fit_scaling(build_training_matrix(rows, assembler, model.feature_count))


def _fit_components(pca_config: PcaConfig, model: Model, rows: EncodedRows, value_columns: set[str]) -> Components:
    # Counts would dominate all other positions, so by default PCA reads only them, if there are any.
    reads_only_counts = pca_config.over == "counted" and model.counted_feature_count > 0
    feature_count = model.counted_feature_count if reads_only_counts else model.feature_count
    features = build_training_matrix(rows, model.assembler, feature_count)
    log.info(f"PCA of {feature_count:,} positions, {rows.location}")
    moments = compute_moments(features)
    check_column_scales(model, moments.variance, value_columns)
    components = fit_pca(features, pca_config.components, pca_config.may_shrink, moments)
    check_count_loadings(model, moments.variance, value_columns, components)
    return components


def build_training_matrix(rows: EncodedRows, assembler: Assembler, feature_count: int) -> BlockMatrix:
    """Return the first `feature_count` positions that `assembler` outputs for the training rows among `rows`."""
    return rows.build_matrix(partial(_assemble_training_rows, assembler, feature_count))


def _assemble_training_rows(assembler: Assembler, feature_count: int, block: EncodedBlock) -> sparse.csr_array:
    features = assembler.assemble(block.parts)
    # Indexing copies the matrix, so it is skipped where it would keep everything.
    if not block.is_training.all():
        features = features[block.is_training]
    if feature_count < features.shape[1]:
        features = features[:, :feature_count]
    return features


def _assemble_with_labels(classes: pa.Array | None, block: EncodedBlock) -> sparse.csr_array:
    """Return the labelled training rows of `block`, followed by an indicator for each of `classes`, or by the label."""
    assert block.labels is not None
    is_included = block.is_training & np.asarray(block.labels.is_valid())
    features = Assembler().assemble(block.parts)[is_included]
    labels = encode_labels(block.labels.filter(is_included), classes)
    if classes is None:
        label_columns = sparse.csr_array(labels[:, None])
    else:
        label_columns = sparse.csr_array(np.eye(len(classes)))[labels]
    return sparse.hstack([features, label_columns], format="csr")
