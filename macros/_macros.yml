macros:
  # Each of these is the whole of a model file named <set>__<macro>.sql.
  - name: settings
    description: The set's resolved configuration, for the job.
    arguments: &set
      - name: name
        type: string
        description: A key of the var `tallyvec_feature_sets`.
  - name: events
    description: One row per event, cast and filled. A view.
    arguments: *set
  - name: collected
    description: One row per entity, with its arrays, sums, counts and label.
    arguments: *set
  - name: levels
    description: One row per column and level.
    arguments: *set
  - name: entity_labels
    description: One row per entity and label.
    arguments: *set
  - name: level_labels
    description: One row per column, level and label, with lift, weight of evidence and a z score.
    arguments: *set
  - name: audit
    description: Rows read, rows left out and why, and nulls filled.
    arguments: *set
  - name: entity_levels
    description: One row per entity, column and level. A view.
    arguments: *set
  - name: entity_profiles
    description: One row per entity and column, with its top level and entropy.
    arguments: *set
  - name: column_scores
    description: One row per column, with how well it tells the labels apart.
    arguments: *set
  - name: numeric_stats
    description: One row per numeric column, overall and per label.
    arguments: *set

  # Aggregates over rows that each hold the count of one class.
  - name: entropy
    description: The entropy of the group's classes, in bits.
    arguments: &count
      - name: count
        type: string
        description: An SQL expression for the class's count.
  - name: gini
    description: The Gini impurity of the group's classes.
    arguments: *count
  - name: misclassification_error
    description: The share of the group outside its largest class.
    arguments: *count

  - name: test_accounts_for_source
    description: On `__collected`. Every source row is an event or was counted as left out; growth only warns.
    arguments: &tested_set
      - &model {name: model, type: relation, description: The table under test.}
      - {name: feature_set, type: string, description: The set's name.}
  - name: test_agrees_with_collected
    description: On `__levels` or `__level_labels`. Each column's events add up to its values in `__collected`.
    arguments: *tested_set
  - name: test_drift_below
    description: On the source `__drift`. Fails for a column past either threshold.
    arguments:
      - *model
      - {name: psi, type: float, description: The highest population stability index; 0.25 by default.}
      - {name: unseen_share, type: float, description: The highest share of events on unseen levels; 0.05 by default.}
