{# Stops if options of `feature_set` that are valid one by one are invalid together. #}
{% macro _check_combinations(feature_set) %}
  {% do tallyvec._check_set_combinations(feature_set) %}
  {% for input in feature_set.inputs.values() %}
    {% do tallyvec._check_input_combinations(feature_set, input) %}
  {% endfor %}
  {% for column in feature_set.categorical %}
    {% set has_time = feature_set.inputs[column.input].time is not none %}
    {% do tallyvec._check_categorical_combinations(feature_set.name, column, has_time, feature_set.other_token) %}
  {% endfor %}
  {% do tallyvec._check_duplicates(feature_set) %}
  {% do tallyvec._check_feature_sources(feature_set) %}
{% endmacro %}


{# Stops at the first invalid combination among the options of the whole `feature_set`. #}
{% macro _check_set_combinations(feature_set) %}
  {% set event_inputs = tallyvec._get_event_inputs(feature_set) %}
  {% set spine = feature_set.spine %}
  {% set pin = feature_set.model %}
  {% set has_features = feature_set.categorical or feature_set.attributes or feature_set.numeric %}
  {% set has_event_time = event_inputs | selectattr('time') | list != [] %}
  {% set has_days_since = 'days_since' in feature_set.aggregates | map(attribute='kind') %}
  {% set has_any_time = has_event_time or has_days_since or spine %}
  {% set has_event_label = event_inputs | selectattr('label') | list != [] %}
  {% set splits_by_label = feature_set.label_rule == 'split' %}
  {% set has_target_encoding = 'target' in feature_set.attributes | map(attribute='encoding') %}
  {% set selects_by_label = feature_set.select and feature_set.select.by == 'label' %}
  {% set fits_all_rows = not feature_set.fit_where and not pin %}

  {% for is_invalid, message in [
    (not feature_set.entity, '`entity` is empty. Example: entity: [member_id]'),
    (not has_features and pin and pin.file,
      'dbt cannot read a model file, so the set must declare its columns too. `tallyvec init --model FILE` writes them.'),
    (not has_features,
      'it has nothing to put in a vector. Add `categorical`, `attributes` or `numeric`. Example: categorical: [diagnosis]'),
    ((not has_event_time and (feature_set.windows or feature_set.recency))
        or (not has_any_time and (feature_set.as_of or feature_set.time_format or feature_set.time_zone)),
      '`windows`, `recency`, `as_of`, `time_format` and `time_zone` need `time`. Example: time: claim_date'),
    (has_days_since and not (has_event_time or feature_set.as_of or spine),
      '`days_since` needs a cutoff to count to. Example: as_of: 2026-01-01'),
    (feature_set.population and feature_set.population not in event_inputs | map(attribute='name'),
      '`population` must name one of `inputs`, and `' ~ feature_set.population ~ '` is none of them.'),
    (feature_set.population and spine, '`population` and `spine` both say which rows there are. Keep one of them.'),
    (feature_set.as_of and spine, '`as_of` and `spine` both give the cutoff. Keep one of them.'),
    (feature_set.inputs.values() | selectattr('label') | list | length > 1,
      'it has a `label` in more than one place, among its inputs and its `spine`. Keep one of them.'),
    (splits_by_label and event_inputs | length > 1,
      '`label_rule: split` cannot share out the rows of an input that has no label. Example: label_rule: max'),
    (feature_set.label_rule != 'single' and not has_event_label, '`label_rule` needs `label`. Example: label: readmitted'),
    (splits_by_label and (spine or has_target_encoding or selects_by_label),
      '`label_rule: split` lets the label shape the rows, so it does not go with `spine`, target encoding '
      ~ 'or selection by label. Example: label_rule: max'),
    ((has_target_encoding or selects_by_label) and not feature_set.has_label and not pin,
      'target encoding and selection by label need `label`. Example: label: readmitted'),
    (selects_by_label and fits_all_rows,
      'selection by label would leak the test labels without `fit_where`. Example: fit_where: "member_id % 5 > 0"'),
    (has_target_encoding and spine and fits_all_rows,
      'with a `spine`, target encoding would leak later labels into earlier rows without `fit_where`. '
      ~ 'Example: fit_where: "cutoff < \'2026-06-01\'"'),
    (feature_set.null_token == feature_set.other_token,
      '`null_token` and `other_token` must differ. Example: other_token: RARE'),
  ] if is_invalid %}
    {% do tallyvec._raise_config_error(feature_set.name, message) %}
  {% endfor %}
{% endmacro %}


{# Stops if the options of `input` contradict each other, or those of `feature_set`. #}
{% macro _check_input_combinations(feature_set, input) %}
  {% set single_valued_columns = feature_set.attributes + feature_set.numeric + feature_set.keep %}
  {% set rules = single_valued_columns | selectattr('input', 'eq', input.name) | map(attribute='rule') | list %}
  {% set aggregate_kinds = feature_set.aggregates | selectattr('input', 'eq', input.name) | map(attribute='kind') | list %}
  {% set uses_rule_last = 'last' in rules or (input.label and feature_set.label_rule == 'last') %}
  {% set overrides_time_parsing = input.time_format != feature_set.time_format or input.time_zone != feature_set.time_zone %}
  {% set needs_time = input.known_at or uses_rule_last or 'days_since_last' in aggregate_kinds
    or (overrides_time_parsing and 'days_since' not in aggregate_kinds) %}

  {% set location = 'in the input `' ~ input.name ~ '`, ' if input.name else '' %}
  {% if needs_time and not input.time %}
    {% do tallyvec._raise_config_error(feature_set.name, location
      ~ '`known_at`, `time_format`, `time_zone`, `recency` and the rule `last` need `time`. Example: time: claim_date') %}
  {% elif input.entity | length != feature_set.entity | length %}
    {% do tallyvec._raise_config_error(feature_set.name, location
      ~ '`entity` must have a column for each of ' ~ feature_set.entity | join(', ') ~ ', in that order.') %}
  {% elif input.time_format %}
    {% do tallyvec._check_time_format(feature_set.name, input.time_format) %}
  {% endif %}
{% endmacro %}


{# Stops at the first invalid combination among the options of `column`. `has_time` says whether its input has a time. #}
{% macro _check_categorical_combinations(set_name, column, has_time, other_token) %}
  {% for is_invalid, message in [
    (column.aggregate != 'sum' and not column.value, '`aggregate` needs `value`. Example: value: paid'),
    ((column.half_life or column.aggregate == 'last') and not has_time,
      '`half_life` and `aggregate: last` need `time`. Example: time: claim_date'),
    (column.half_life and column.aggregate not in ['sum', 'mean'],
      '`half_life` can weigh a sum or a mean. Example: aggregate: mean'),
    (column.binary and tallyvec._is_valued(column),
      '`binary` would discard what `value` and `half_life` give. Keep one of them.'),
    (column.other and column.aggregate != 'sum',
      'only sums add up to a position for `other`. Remove `other` or `aggregate`.'),
    (column.levels and (column.min_df != 1 or column.max_levels),
      '`levels` gives the vocabulary. Remove `min_df` and `max_levels`.'),
    (column.other and other_token in column.levels, '`levels` lists `other_token`, which `other` adds. Take it out.'),
    (column.columns | map('lower') | unique | list | length < column.columns | length,
      '`columns` has a name twice. List it once.'),
  ] if is_invalid %}
    {% do tallyvec._raise_config_error(set_name, 'in `categorical`, column `' ~ column.name ~ '`: ' ~ message) %}
  {% endfor %}
{% endmacro %}


{# Stops if a list in `feature_set` has a name twice, ignoring case. #}
{% macro _check_duplicates(feature_set) %}
  {% for list_description, names in [
    ('`entity`', feature_set.entity),
    ('`windows`', feature_set.windows),
    ('the sums and counts', feature_set.aggregates | map(attribute='name') | list),
    ('`stats`', feature_set.stats | map(attribute='name') | list),
    ('`categorical` and `attributes`', (feature_set.categorical + feature_set.attributes) | map(attribute='name') | list),
    ('`numeric`', feature_set.numeric | map(attribute='name') | list),
    ('`keep`', feature_set.keep | map(attribute='name') | list),
  ] %}
    {% set lowercase_names = names | map('lower') | list %}
    {% for name in names if lowercase_names.count(name | lower) > 1 %}
      {% do tallyvec._raise_config_error(feature_set.name,
        '`' ~ name ~ '` stands twice in ' ~ list_description ~ '. List it once.') %}
    {% endfor %}
  {% endfor %}
{% endmacro %}


{# Stops if a feature of `feature_set` reads the label, or reads the entity key other than through an aggregate. #}
{% macro _check_feature_sources(feature_set) %}
  {% for column in feature_set.categorical + feature_set.attributes + feature_set.numeric %}
    {% set is_aggregate = column.get('is_aggregate') %}
    {% set origin = feature_set.aggregates | selectattr('name', 'eq', column.name) | first if is_aggregate else column %}
    {% set input = feature_set.inputs[origin.input] %}
    {% set source_columns = (column.get('columns') or [origin.column]) + [column.get('value')] %}
    {# A label column is the label in every input that reads the same table. #}
    {% set labels = feature_set.inputs.values() | selectattr('from', 'eq', input['from']) | map(attribute='label') | select | list %}
    {% set forbidden_columns = labels if is_aggregate else labels + input.entity %}
    {% if set(source_columns | select | map('lower')).intersection(forbidden_columns | map('lower')) %}
      {% do tallyvec._raise_config_error(feature_set.name, '`' ~ column.get('base', column.name) ~ '` comes from the entity key '
        ~ 'or the label, which never enter the features. Take it out of `categorical`, `attributes` and `numeric`.') %}
    {% endif %}
  {% endfor %}
{% endmacro %}
