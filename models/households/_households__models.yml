models:
  - name: households__settings
    description: The set's configuration with every default filled in. The job reads no other.
    columns:
      - name: feature_set
        description: The set's name.
      - name: format_version
        description: The version of this table's layout.
      - name: settings
        description: The configuration, as JSON.
  - name: households__events
    description: One row per event that counts, cast to levels and with nulls filled.
    columns:
      - name: household_id
        description: The entity key.
      - name: product_id
        description: The level, as text.
      - name: store_id
        description: The level, as text.
      - name: manufacturer_id
        description: The level, as text.
      - name: department
        description: The level, as text.
      - name: product_category
        description: The level, as text.
      - name: product_type
        description: The level, as text.
      - name: label
        description: The event's own label, before `label_rule`.
  - name: households__collected
    description: One row per entity. The only table that scans the source, so all the others agree with it.
    data_tests:
      - tallyvec.accounts_for_source:
          name: households__collected_accounts_for_source
          arguments:
            feature_set: households
    columns:
      - name: household_id
        description: The entity key.
      - name: collected_product_id
        description: The level of each event, sorted.
      - name: collected_store_id
        description: The level of each event, sorted.
      - name: collected_manufacturer_id
        description: The level of each event, sorted.
      - name: collected_department
        description: The level of each event, sorted.
      - name: collected_product_category
        description: The level of each event, sorted.
      - name: collected_product_type
        description: The level of each event, sorted.
      - name: sum_sales_value
        description: The sum over the entity's events.
      - name: count_product_id
        description: How many values are not null.
      - name: distinct_basket_id
        description: How many different values there are, null aside.
      - name: events
        description: The entity's number of events.
      - name: label
        description: The entity's label, by `label_rule`.
  - name: households__levels
    description: One row per column and level.
    data_tests:
      - tallyvec.agrees_with_collected:
          name: households__levels_agrees_with_collected
          arguments:
            feature_set: households
    columns:
      - name: column_name
        description: The categorical column or attribute.
      - name: level
        description: The value, as text.
      - name: events
        description: How often the level occurs.
      - name: entities
        description: How many entities have the level.
      - name: level_name
        description: The level's description from `names`, or else the level.
  - name: households__entity_labels
    description: One row per entity and label.
    columns:
      - name: household_id
        description: The entity key.
      - name: label
        description: The label that `label_rule` gives.
      - name: target_count
        description: The entity's number of events.
      - name: label_percent
        description: Its share of that label's events, from 0 to 1.
  - name: households__level_labels
    description: One row per column, level and label.
    data_tests:
      - tallyvec.agrees_with_collected:
          name: households__level_labels_agrees_with_collected
          arguments:
            feature_set: households
    columns:
      - name: column_name
        description: The categorical column or attribute.
      - name: level
        description: The value, as text.
      - name: label
        description: The label that `label_rule` gives.
      - name: events
        description: How often the level occurs.
      - name: entities
        description: How many entities have the level.
      - name: label_percent
        description: The level's share of that label's events, from 0 to 1.
      - name: is_exclusive
        description: Whether no other label has the level.
      - name: lift
        description: The level's share under this label, over its share under all labels.
      - name: weight_of_evidence
        description: The log of its share under this label over that under the rest, with 0.5 added to each count.
      - name: z_score
        description: Standard errors by which the level goes with this label. An entity's rows count as dependent.
      - name: labelled_entities
        description: How many entities have the level and any label.
      - name: label_rate
        description: Of the labelled rows of `__collected` that have the level, the share that has this label.
      - name: label_mean
        description: Where the label is a quantity, its mean over the rows that have the level.
      - name: row_count
        description: How many rows of `__collected` have the level and this label. With one row per entity, `entities`.
      - name: labelled_row_count
        description: How many rows of `__collected` have the level and any label.
      - name: level_name
        description: The level's description from `names`, or else the level.
  - name: households__audit
    description: Rows read, rows left out and why, and nulls filled.
    columns:
      - name: metric
        description: What is counted.
      - name: column_name
        description: The column, for a metric of one column.
      - name: value
        description: The count. For `as_of`, seconds since 1970.
      - name: moment
        description: For `as_of`, the cutoff in UTC.
      - name: input_name
        description: The input, for a metric of one named input.
  - name: households__entity_levels
    description: One row per entity, column and level. The count vectors in long form.
    columns:
      - name: household_id
        description: The entity key.
      - name: column_name
        description: The categorical column or attribute.
      - name: level
        description: The value, as text.
      - name: events
        description: How often the entity has the level.
      - name: level_name
        description: The level's description from `names`, or else the level.
  - name: households__entity_profiles
    description: One row per entity and column.
    columns:
      - name: household_id
        description: The entity key.
      - name: column_name
        description: The categorical column or attribute.
      - name: levels
        description: How many different levels the entity has.
      - name: top_level
        description: Its most frequent level; the lowest of those that tie.
      - name: top_share
        description: That level's share of its events.
      - name: entropy
        description: The entropy of its levels, in bits.
      - name: top_level_name
        description: The level's description from `names`, or else the level.
  - name: households__column_scores
    description: One row per column. How well it tells the labels apart.
    columns:
      - name: column_name
        description: The categorical column or attribute.
      - name: levels
        description: The number of levels.
      - name: null_share
        description: The share of events on the null token.
      - name: column_entropy
        description: The entropy of the column itself, in bits.
      - name: label_entropy
        description: The label's entropy over events, in bits.
      - name: label_entropy_after
        description: The same after a split on the column.
      - name: label_gini
        description: The label's Gini impurity over events.
      - name: label_gini_after
        description: The same after a split on the column.
      - name: label_error
        description: The misclassification error of the commonest label.
      - name: label_error_after
        description: The same after a split on the column.
      - name: information_gain
        description: The fall in entropy. It flatters columns with many levels.
      - name: gini_gain
        description: The fall in Gini impurity.
      - name: error_gain
        description: The fall in misclassification error.
      - name: gain_ratio
        description: The information gain over the column's entropy.
      - name: held_out_gain
        description: The gain on entities left out of the count, in bits or as a share of variance. Noise and ids
          score 0.
      - name: rank
        description: 1 for the highest `held_out_gain`.
      - name: sampled_share
        description: The share of entities on which these measures rest. It is 1 unless the set is large.
      - name: is_numeric
        description: Whether the column is a number, which is scored by its tenths.
      - name: variance_explained
        description: Where the label is a quantity, the share of its variance that lies between the levels.
  - name: households__numeric_stats
    description: One row per numeric column overall, and one per label.
    columns:
      - name: column_name
        description: The source column, or the column of `__collected`.
      - name: grain
        description: '`event` for a source column, `entity` for a column of `__collected`.'
      - name: scope
        description: '`all`, or `label` for the row of one label.'
      - name: label
        description: The label, where `scope` is `label`.
      - name: count
        description: The values that are not null.
      - name: nulls
        description: The values that are.
      - name: mean
        description: The mean.
      - name: stddev
        description: The sample standard deviation.
      - name: min
        description: The least value.
      - name: q1
        description: The first quartile, exact and interpolated.
      - name: median
        description: The median.
      - name: q3
        description: The third quartile.
      - name: max
        description: The greatest value.
