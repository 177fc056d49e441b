"""Translates a model to Spark ML's own stages, which compute the same vectors from `__collected`."""

import hashlib
import json
import re
import uuid
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyvec.config.feature_set import FeatureSetConfig
from tallyvec.errors import TallyvecError
from tallyvec.model.assembler import Assembler
from tallyvec.model.attributes import LookupEncoder, OneHotEncoder
from tallyvec.model.count_vectorizer import CountVectorizer
from tallyvec.model.lanczos import Components
from tallyvec.model.numbers import NumericEncoder
from tallyvec.model.serialization import StoredModel
from tallyvec.spark_ml import stages
from tallyvec.spark_ml.stages import Stage
from tallyvec.versions import parse_version
from tallyvec.warehouse.sql import quote_identifier, quote_literal

MAX_LEVEL_CHARACTERS = 10_000
"""Spark Connect cannot load a stage with a level of over 65,535 bytes, and takes up to 6 bytes for a character."""
MAX_INLINE_CHARACTERS = 500_000
"""Lookup tables beyond this total go into data files. Spark parses long statements slowly, and rejects 20 MB."""
_CHARACTERS_PER_NUMBER = 25


class NoPipelineError(TallyvecError):
    """Spark ML's own stages cannot express an option of the model. The message is a clause that names the option."""


def build_key_hash_sql(entity: list[str], as_written: bool = False) -> str:
    """Return SQL for the hash of the key columns `entity`, which determines an entity's fold.

    Whole numbers and midnights are normalized unless `as_written`, so that the fold does not depend on the key's type.
    """
    texts = [f"cast({quote_identifier(column)} as string)" for column in entity]
    if not as_written:
        texts = [
            f"if({text} rlike '^-?[0-9]+[.][0-9]+(E[0-9]+)?$' and try_cast({text} as decimal(38, 10)) % 1 = 0, "
            f"string(try_cast({text} as decimal(38, 0))), regexp_replace({text}, ' 00:00:00$', ''))"
            for text in texts
        ]
    return f"xxhash64({', '.join(texts)})"


def build_spark_ml_stages(stored: StoredModel, spark_version: str) -> list[Stage]:
    """Return the stages that compute the vectors of `stored` on `spark_version`, or raise `NoPipelineError`."""
    _check_options(stored.config, spark_version)
    encoders = stored.model.encoders
    vectorizers = [encoder for encoder in encoders if isinstance(encoder, CountVectorizer)]
    attributes = [encoder for encoder in encoders if isinstance(encoder, OneHotEncoder | LookupEncoder)]
    numbers = [encoder for encoder in encoders if isinstance(encoder, NumericEncoder)]

    builder = _PipelineBuilder(spark_version)
    encoded_columns = [builder.add_weighted_counts(encoder) for encoder in vectorizers]
    encoded_columns += builder.add_attributes(attributes, stored.config.entity)
    encoded_columns += builder.add_numbers(numbers)
    builder.add_assembler(stored.model.assembler, encoded_columns)
    if stored.model.pca:
        builder.add_pca(stored.model.pca, stored.model.feature_count)
    return builder.build_stages()


def build_vectorizer_stages(
    source: str, target: str, levels: pa.Array, binary: bool, spark_version: str
) -> list[Stage]:
    """Return stages for `spark_version` that count `levels` in `source` into `target`, capped at 1 if `binary`."""
    builder = _PipelineBuilder(spark_version, f"_tallyvec_{uuid.uuid4().hex}")
    builder.add_count_vectorizer(source, target, levels, binary)
    return builder.build_stages()


def _check_options(config: FeatureSetConfig, spark_version: str) -> None:
    """Raise `NoPipelineError` if `config` has an option that no stage of `spark_version` can express."""
    for column in config.categorical:
        if column.is_valued:
            option = "value" if column.value else "half_life"
            raise NoPipelineError(f"no Spark ML stage can express `{option}`, which `{column.name}` has")
        if column.weighting == "log" and _is_spark_3(spark_version):
            raise NoPipelineError(f"no stage of Spark ML 3.5 can express `weighting: log`, which `{column.name}` has")


def _is_spark_3(spark_version: str) -> bool:
    """Return whether `spark_version` is before 4.0, so that its SQL has no `* except` and cannot construct a vector."""
    return parse_version(spark_version) < (4, 0)


def _has_long_level(levels: pa.Array) -> bool:
    return (pc.max(pc.utf8_length(levels)).as_py() or 0) > MAX_LEVEL_CHARACTERS


def _shorten_level(level: str) -> str:
    """Return a long `level` as its prefix and its hash, which is too long to collide with an unchanged level."""
    if len(level) <= MAX_LEVEL_CHARACTERS:
        return level
    return level[:MAX_LEVEL_CHARACTERS] + hashlib.sha256(level.encode()).hexdigest()


def _shorten_levels(levels: pa.Array) -> pa.Array:
    return pa.array(map(_shorten_level, levels.to_pylist()))


def _build_shorten_sql(level: str) -> str:
    """Return the SQL counterpart of `_shorten_level` for the expression `level`."""
    shortened = f"concat(left({level}, {MAX_LEVEL_CHARACTERS}), sha2({level}, 256))"
    return f"if(length({level}) <= {MAX_LEVEL_CHARACTERS}, {level}, {shortened})"


@dataclass
class _Lookups:
    """The table lookups of several encoders: the expressions of one SQL stage, and the stages that follow it."""

    expressions: list[str] = field(default_factory=list)
    later_stages: list[Stage] = field(default_factory=list)


class _PipelineBuilder:
    """Accumulates stages, and the temporary columns between them, whose names start with `prefix`.

    Spark ML cannot address a name such as `Sepal.Length`. A first SQL stage therefore copies such inputs to temporary
    columns, and a last one copies such outputs back and drops the temporary columns.
    """

    def __init__(self, spark_version: str, prefix: str = "_tallyvec") -> None:
        self._is_spark_3 = _is_spark_3(spark_version)
        self._prefix = prefix
        self._stages: list[Stage] = []
        self._input_expressions: list[str] = []
        self._output_expressions: list[str] = []
        self._temporary_columns: list[str] = []
        self._inline_character_count = 0

    def build_stages(self) -> list[Stage]:
        """Return the added stages, between the first and last SQL stages if those are needed."""
        pipeline = list(self._stages)
        if self._input_expressions:
            pipeline.insert(0, stages.build_sql_transformer(["*", *self._input_expressions]))
        if self._temporary_columns:
            kept_columns = "*" if self._is_spark_3 else f"* except ({', '.join(self._temporary_columns)})"
            pipeline.append(stages.build_sql_transformer([kept_columns, *self._output_expressions]))
        return pipeline

    def add_count_vectorizer(self, source: str, target: str, levels: pa.Array, binary: bool) -> None:
        """Add stages that count `levels` in `source` into `target`, capped at 1 if `binary`."""
        if _has_long_level(levels):
            source = self._add_sql_column(f"transform({source}, item -> {_build_shorten_sql('item')})")
            levels = _shorten_levels(levels)
        self._stages.append(stages.build_count_vectorizer(source, target, levels, binary))

    def add_weighted_counts(self, encoder: CountVectorizer) -> str:
        """Add the stages of `encoder`, and return their output column."""
        output = self._declare_output(encoder.output)
        counts = output if encoder.weighting == "count" else self._allocate_column()
        self.add_count_vectorizer(self._add_other_level(encoder), counts, encoder.levels, encoder.binary)
        if encoder.weighting == "tfidf":
            idf = encoder.compute_idf(slice(None))
            self._stages.append(stages.build_idf(counts, output, idf, encoder.entity_counts, encoder.fit_entity_count))
        elif encoder.weighting == "log":
            self._stages.append(stages.build_sql_transformer(["*", f"{stages.build_log1p_sql(counts)} as {output}"]))
        elif encoder.weighting == "share" and encoder.is_l1_normalized:
            self._stages.append(stages.build_l1_normalizer(counts, output))
        elif encoder.weighting == "share":
            items = quote_identifier(encoder.input)
            if encoder.binary:
                items = f"array_distinct({items})"
            factor = self._declare_input(f"1d / greatest(size({items}), 1)")
            self._stages.append(stages.build_scalar_product(counts, factor, output))
        return output

    def add_attributes(self, encoders: list[OneHotEncoder | LookupEncoder], entity: list[str]) -> list[str]:
        """Add the stages of `encoders`, and return their output columns. The key columns `entity` give the fold."""
        if not encoders:
            return []
        index_columns = [self._allocate_column() for _ in encoders]
        inputs, levels = zip(*map(self._declare_indexer_input, encoders), strict=True)
        self._stages.append(stages.build_string_indexer(list(inputs), index_columns, list(levels)))

        # All encoders share one one-hot stage and one SQL stage.
        outputs: list[str] = []
        one_hot_columns: list[tuple[str, str, int]] = []
        lookups = _Lookups()
        for encoder, index_column in zip(encoders, index_columns, strict=True):
            if isinstance(encoder, OneHotEncoder):
                output = self._allocate_column()
                one_hot_columns.append((index_column, output, len(encoder.levels)))
                outputs.append(output)
            else:
                outputs += self._add_lookup(encoder, index_column, entity, lookups)
        if one_hot_columns:
            sources, targets, sizes = zip(*one_hot_columns, strict=True)
            self._stages.append(stages.build_one_hot_encoder(list(sources), list(targets), list(sizes)))
        if lookups.expressions:
            self._stages.append(stages.build_sql_transformer(["*", *lookups.expressions]))
        self._stages += lookups.later_stages
        return outputs

    def add_numbers(self, encoders: list[NumericEncoder]) -> list[str]:
        """Add the stages of `encoders`, and return their single output column, if there are any encoders."""
        if not encoders:
            return []
        values = [f"double({quote_identifier(encoder.input)})" for encoder in encoders]
        inputs = [
            self._declare_input(f"signum({value}) * log1p(abs({value}))" if encoder.is_logged else value)
            for encoder, value in zip(encoders, values, strict=True)
        ]
        imputed_columns = [self._allocate_column() for _ in encoders]
        features: list[tuple[str, float, float]] = []
        for encoder, value, imputed in zip(encoders, values, imputed_columns, strict=True):
            features.append((imputed, encoder.mean, encoder.stddev))
            if encoder.has_flag:
                features.append((self._declare_input(f"double(nanvl({value}, null) is null)"), 0, 1))
        names, means, stddevs = zip(*features, strict=True)
        assembled = self._allocate_column()
        standardized = self._allocate_column()
        self._stages += [
            stages.build_imputer(inputs, imputed_columns, [encoder.fill for encoder in encoders]),
            stages.build_assembler(list(names), assembled),
            stages.build_scaler(assembled, standardized, np.array(means), np.array(stddevs)),
        ]
        return [standardized]

    def add_assembler(self, assembler: Assembler, encoded_columns: list[str]) -> None:
        """Add the stages of `assembler`, which turn `encoded_columns` into `features`."""
        selected = "features" if assembler.stddevs is None else self._allocate_column()
        assembled = selected if assembler.selected is None else self._allocate_column()
        self._stages.append(stages.build_assembler(encoded_columns, assembled))
        if assembler.selected is not None:
            self._stages.append(stages.build_slicer(assembled, selected, assembler.selected))
        if assembler.stddevs is not None:
            self._stages.append(stages.build_scaler(selected, "features", stddevs=assembler.stddevs))

    def add_pca(self, components: Components, feature_count: int) -> None:
        """Add the stages that turn `features`, of size `feature_count`, into `pca_features` with `components`."""
        unreduced_positions = np.arange(len(components.weights), feature_count)
        scores = self._allocate_column() if len(unreduced_positions) else "pca_features"
        self._stages += stages.build_centred_pca_stages("features", scores, components, feature_count)
        if len(unreduced_positions):
            self._temporary_columns.append(f"{scores}_uncentred")
            unreduced = self._allocate_column()
            self._stages += [
                stages.build_slicer("features", unreduced, unreduced_positions),
                stages.build_assembler([scores, unreduced], "pca_features"),
            ]

    def _allocate_column(self) -> str:
        """Return the name of a new temporary column."""
        name = f"{self._prefix}_{len(self._temporary_columns)}"
        self._temporary_columns.append(name)
        return name

    def _declare_input(self, expression: str) -> str:
        """Return a column that Spark ML can address, which holds the SQL `expression` over the pipeline's input."""
        simple_name = re.fullmatch(r"`(\w+)`", expression)
        if simple_name:
            return simple_name[1]
        name = self._allocate_column()
        self._input_expressions.append(f"{expression} as {name}")
        return name

    def _declare_output(self, column: str) -> str:
        """Return a column that Spark ML can address, which becomes the pipeline's output `column`."""
        if re.fullmatch(r"\w+", column):
            return column
        name = self._allocate_column()
        self._output_expressions.append(f"{name} as {quote_identifier(column)}")
        return name

    def _add_sql_column(self, expression: str) -> str:
        """Add a stage that computes the SQL `expression`, and return its output column."""
        name = self._allocate_column()
        self._stages.append(stages.build_sql_transformer(["*", f"{expression} as {name}"]))
        return name

    def _add_other_level(self, encoder: CountVectorizer) -> str:
        """Return the array that `encoder` counts, with its `other` level appended for each rare or unseen item."""
        items = quote_identifier(encoder.input)
        source = self._declare_input(items)
        if not encoder.has_other:
            return source
        *known_levels, other_level = encoder.levels.to_pylist()
        if encoder.ignored_level is not None:
            known_levels.append(encoder.ignored_level)
        rare_items = self._allocate_column()
        self._stages.append(stages.build_level_remover(source, rare_items, [*known_levels, other_level]))
        # The rare items can stay in the array, since a CountVectorizerModel ignores unknown levels.
        return self._add_sql_column(f"concat({items}, array_repeat({quote_literal(other_level)}, size({rare_items})))")

    def _declare_indexer_input(self, encoder: OneHotEncoder | LookupEncoder) -> tuple[str, pa.Array]:
        """Return the input column and the levels of `encoder`, both escaped so that Spark ML accepts them."""
        expression = quote_identifier(encoder.input)
        levels = encoder.levels
        if isinstance(encoder, OneHotEncoder) and pc.index(levels, "").as_py() >= 0:
            # Spark's OneHotEncoder names each position after its level, and rejects an empty name.
            expression = f"concat('=', {expression})"
            levels = pa.array("=" + level for level in levels.to_pylist())
        if _has_long_level(levels):
            expression = _build_shorten_sql(expression)
            levels = _shorten_levels(levels)
        return self._declare_input(expression), levels

    def _add_lookup(self, encoder: LookupEncoder, index_column: str, entity: list[str], lookups: _Lookups) -> list[str]:
        """Add to `lookups` the lookup of `index_column` in the table of `encoder`, and return the output columns."""
        fold_count, rows_per_fold, _ = encoder.table.shape
        table = encoder.table.reshape(fold_count * rows_per_fold, -1)
        row_index = f"int({index_column})"
        if fold_count > 1:
            key_hash = build_key_hash_sql(entity, encoder.hashes_written_key)
            row_index += f" + {rows_per_fold} * int(pmod({key_hash}, {fold_count}))"

        character_count = self._inline_character_count + table.size * _CHARACTERS_PER_NUMBER
        if character_count <= MAX_INLINE_CHARACTERS:
            self._inline_character_count = character_count
            outputs = [self._allocate_column() for _ in table.T]
            for values, output in zip(table.T, outputs, strict=True):
                # One string parses far faster than as many literals, and Spark folds it to a constant.
                array = f"from_json('{json.dumps(values.tolist())}', 'array<double>')"
                lookups.expressions.append(f"{array}[{row_index}] as {output}")
            return outputs

        # The table goes into a data file, as a matrix. Its product with a unit vector selects the row.
        unit_vector = self._allocate_column()
        if self._is_spark_3:
            row_column = self._allocate_column()
            lookups.expressions.append(f"{row_index} as {row_column}")
            lookups.later_stages.append(stages.build_one_hot_encoder([row_column], [unit_vector], [len(table)]))
        else:
            lookups.expressions.append(f"{stages.build_unit_vector_sql(row_index, len(table))} as {unit_vector}")
        output = self._allocate_column()
        lookups.later_stages.append(stages.build_matrix_product(unit_vector, output, table))
        return [output]
