# What `tallyvec init` writes into a project's docs. `key` means that the table starts with the entity columns.
models:
  settings:
    description: The set's configuration with every default filled in. The job reads no other.
    columns:
      feature_set: The set's name.
      format_version: The version of this table's layout.
      settings: The configuration, as JSON.
  events:
    description: One row per event that counts, cast to levels and with nulls filled.
    key: true
    columns:
      label: The event's own label, before `label_rule`.
  collected:
    description: One row per entity. The only table that scans the source, so all the others agree with it.
    key: true
    test: accounts_for_source
    columns:
      label: The entity's label, by `label_rule`.
  levels:
    description: One row per column and level.
    test: agrees_with_collected
    columns:
      column_name: &column_name The categorical column or attribute.
      level: &level The value, as text.
      events: &events How often the level occurs.
      entities: &entities How many entities have the level.
  entity_labels:
    description: One row per entity and label.
    key: true
    columns:
      label: &label The label that `label_rule` gives.
      target_count: The entity's number of events.
      label_percent: Its share of that label's events, from 0 to 1.
  level_labels:
    description: One row per column, level and label.
    test: agrees_with_collected
    columns:
      column_name: *column_name
      level: *level
      label: *label
      events: *events
      entities: *entities
      label_percent: The level's share of that label's events, from 0 to 1.
      is_exclusive: Whether no other label has the level.
      lift: The level's share under this label, over its share under all labels.
      weight_of_evidence: The log of its share under this label over that under the rest, with 0.5 added to each count.
      z_score: Standard errors by which the level goes with this label. An entity's rows count as dependent.
      labelled_entities: How many entities have the level and any label.
      label_rate: Of the labelled rows of `__collected` that have the level, the share that has this label.
      label_mean: Where the label is a quantity, its mean over the rows that have the level.
      row_count: How many rows of `__collected` have the level and this label. With one row per entity, `entities`.
      labelled_row_count: How many rows of `__collected` have the level and any label.
  audit:
    description: Rows read, rows left out and why, and nulls filled.
    columns:
      metric: What is counted.
      column_name: The column, for a metric of one column.
      value: The count. For `as_of`, seconds since 1970.
      moment: For `as_of`, the cutoff in UTC.
      input_name: The input, for a metric of one named input.
  entity_levels:
    description: One row per entity, column and level. The count vectors in long form.
    key: true
    columns:
      column_name: *column_name
      level: *level
      events: How often the entity has the level.
  entity_profiles:
    description: One row per entity and column.
    key: true
    columns:
      column_name: *column_name
      levels: How many different levels the entity has.
      top_level: Its most frequent level; the lowest of those that tie.
      top_share: That level's share of its events.
      entropy: The entropy of its levels, in bits.
  column_scores:
    description: One row per column. How well it tells the labels apart.
    columns:
      column_name: *column_name
      levels: The number of levels.
      null_share: The share of events on the null token.
      column_entropy: The entropy of the column itself, in bits.
    label_columns:
      label_entropy: The label's entropy over events, in bits.
      label_entropy_after: The same after a split on the column.
      label_gini: The label's Gini impurity over events.
      label_gini_after: The same after a split on the column.
      label_error: The misclassification error of the commonest label.
      label_error_after: The same after a split on the column.
      information_gain: The fall in entropy. It flatters columns with many levels.
      gini_gain: The fall in Gini impurity.
      error_gain: The fall in misclassification error.
      gain_ratio: The information gain over the column's entropy.
      held_out_gain: The gain on entities left out of the count, in bits or as a share of variance. Noise and ids score 0.
      rank: 1 for the highest `held_out_gain`.
      sampled_share: The share of entities on which these measures rest. It is 1 unless the set is large.
      is_numeric: Whether the column is a number, which is scored by its tenths.
      variance_explained: Where the label is a quantity, the share of its variance that lies between the levels.
  numeric_stats:
    description: One row per numeric column overall, and one per label.
    columns:
      column_name: The source column, or the column of `__collected`.
      grain: "`event` for a source column, `entity` for a column of `__collected`."
      scope: "`all`, or `label` for the row of one label."
      label: The label, where `scope` is `label`.
      count: The values that are not null.
      nulls: The values that are.
      mean: The mean.
      stddev: The sample standard deviation.
      min: The least value.
      q1: The first quartile, exact and interpolated.
      median: The median.
      q3: The third quartile.
      max: The greatest value.
sources:
  vectors: One row per entity, with Spark ML vectors. Read it with Spark; Thrift cannot return vectors.
  embeddings: One row per entity, with its PCA scores and `dense_features` as arrays.
  features: One row per position of the `features` vector.
  components: One row per principal component, with its variance.
  loadings: One row per component and position, with its weight.
  drift: One row per column, with how far its levels have moved since the fit.
