{#
  Every option of a feature set, by section. This is the only list of them. An option has:

    default    Its value when it is omitted, or `required: true`.
    kind       A name that `_is_valid_value` knows, or a list of the allowed values.
    example    A valid value, as YAML, for error messages.

  The tags below decide what a change of the option invalidates. The first value of each is its default, and is the
  safe one: an untagged option rebuilds the tables, refits the model and breaks a pin.

    stage      The first stage that reads it.
                 aggregate  It shapes `__collected`, and so enters the digest.
                 fit        Only the fit reads it.
                 publish    It changes no vector.
    scope      What it means to a set that is pinned to this set's model.
                 vectors    It gives the vectors their meaning. The pinned set inherits it, and must match it.
                 source     It describes the source tables. The pinned set inherits it, and may override it.
                 set        It belongs to this set alone. The pinned set does not inherit it.
    in_model   Whether it is part of a model's specification.
                 true       Another value specifies another model. In the stage `aggregate`, it enters the model's id.
                 false      It only selects the rows to read, or says how or whether to run the fit.

  Two more attributes say how an option is resolved:

    shared       For an option of an input: true if the set can give it for all its inputs.
    resolved_in  The section of the resolved set that holds its value, if that is not the section that declares it.
                 none if it is expanded into other entries, as `sum` is into `aggregates`.

  To keep the ids of existing models, give a new option the default that preserves earlier results, and do not
  change the `stage` or `in_model` of a released one.
#}
{% macro _get_option_sections() %}
  {% set rule = {'default': 'single', 'kind': ['single', 'max', 'last'], 'example': 'last'} %}
  {% set label_type = {'default': 'auto', 'kind': ['auto', 'classes', 'numeric'], 'example': 'numeric'} %}
  {% set names = {
    'default': none, 'kind': 'mapping', 'example': '{from: dim_codes, level: code, name: description}',
    'stage': 'publish', 'scope': 'source', 'resolved_in': none} %}
  {% set column_list = {'default': [], 'kind': 'columns with options', 'resolved_in': 'set'} %}
  {# A pin needs only the aggregates that `numeric` names, so these lists may differ from the model's. #}
  {% set aggregate_list = {'default': [], 'kind': 'columns', 'scope': 'source', 'resolved_in': none} %}

  {# The options that describe the rows of one table. A set with a plain `from` has them itself. #}
  {% set input = {
    'from': {'required': true, 'kind': 'relation', 'example': 'stg_claims', 'scope': 'source', 'in_model': false},
    'entity': {'default': none, 'kind': 'columns', 'example': '[member_id]', 'scope': 'source', 'shared': true},
    'categorical': dict(column_list, example='[diagnosis, provider]'),
    'attributes': dict(column_list, example='{country: onehot}'),
    'numeric': dict(column_list, example='{age: {impute: median}}', shared=true),
    'sum': dict(aggregate_list, example='[paid]'),
    'count': dict(aggregate_list, example='[claim_id]'),
    'count_distinct': dict(aggregate_list, example='[diagnosis]'),
    'mean': dict(aggregate_list, example='[paid]'),
    'min': dict(aggregate_list, example='[paid]'),
    'max': dict(aggregate_list, example='[paid]'),
    'recency': dict(aggregate_list, default=false, kind='switch', example='true', shared=true),
    'days_since': dict(aggregate_list, kind='columns with options', example='[birth_date]'),
    'stats': {
      'default': none, 'kind': 'list', 'example': '[paid, {column: lines, field: price}]',
      'scope': 'set', 'in_model': false, 'resolved_in': 'set'},
    'keep': dict(column_list, example='[patient_id]', scope='set', shared=true),
    'label': {'default': none, 'kind': 'text', 'example': 'readmitted', 'scope': 'set'},
    'null_values': {'default': [], 'kind': 'null values', 'example': '["?", "NA"]', 'shared': true},
    'decimal': {'default': none, 'kind': ['.', ','], 'example': "','", 'scope': 'source', 'shared': true},
    'time': {'default': none, 'kind': 'text', 'example': 'claim_date', 'scope': 'source'},
    'time_format': {'default': none, 'kind': 'text', 'example': '"M/d/yyyy H:mm"', 'scope': 'source', 'shared': true},
    'time_zone': {'default': none, 'kind': 'time zone', 'example': 'Europe/London', 'scope': 'source', 'shared': true},
    'known_at': {'default': none, 'kind': 'text', 'example': 'received_date', 'scope': 'source'},
    'static': {'default': false, 'kind': 'switch', 'example': 'true', 'scope': 'source', 'in_model': false},
  } %}

  {{ return({
    'input': input,
    'set': dict(input, **{
      'from': dict(input['from'], required=false),
      'entity': dict(input.entity, required=true, resolved_in='set'),
      'time_zone': dict(input.time_zone, resolved_in='set'),
      'inputs': {'default': {}, 'kind': 'mapping', 'example': '{visits: {from: stg_visits, categorical: [clinic]}}'},
      'population': {'default': none, 'kind': 'text', 'example': 'people', 'scope': 'source'},
      'label_rule': {'default': 'single', 'kind': ['single', 'max', 'last', 'split'], 'example': 'max', 'scope': 'set'},
      'label_type': dict(label_type, scope='set', in_model=false),
      'null_token': {'default': 'NULL_VALUE', 'kind': 'text', 'example': 'NULL_VALUE'},
      'other_token': {'default': 'OTHER_VALUE', 'kind': 'text', 'example': 'OTHER_VALUE'},
      'pca': {'default': {}, 'kind': 'mapping or switch', 'example': '{components: 50}', 'stage': 'fit'},
      'scale': {'default': false, 'kind': 'switch', 'example': 'true', 'stage': 'fit'},
      'select': {'default': none, 'kind': 'mapping', 'example': '{top: 500, by: variance}', 'stage': 'fit'},
      'fit_where': {'default': none, 'kind': 'text', 'example': '"member_id % 5 > 0"', 'stage': 'fit', 'scope': 'set'},
      'windows': {'default': [], 'kind': 'windows', 'example': '[30d, 365d, all]', 'resolved_in': 'input'},
      'as_of': {'default': none, 'kind': 'timestamp', 'example': '2026-01-01', 'scope': 'set', 'in_model': false},
      'spine': {
        'default': none, 'kind': 'mapping', 'example': '{from: training_rows, time: cutoff}',
        'scope': 'set', 'in_model': false},
      'model': {
        'default': none, 'kind': 'mapping or count', 'example': '3', 'stage': 'fit', 'scope': 'set', 'in_model': false},
    }),
    'categorical': {
      'min_df': {'default': 1, 'kind': 'count or share', 'example': '5', 'stage': 'fit'},
      'max_levels': {'default': none, 'kind': 'count', 'example': '1000', 'stage': 'fit'},
      'binary': {'default': false, 'kind': 'switch', 'example': 'true', 'stage': 'fit'},
      'other': {'default': false, 'kind': 'switch', 'example': 'true'},
      'weighting': {'default': 'count', 'kind': ['count', 'log', 'tfidf', 'share'], 'example': 'tfidf', 'stage': 'fit'},
      'split': {'default': none, 'kind': 'text', 'example': '","'},
      'columns': {'default': [], 'kind': 'columns', 'example': '[diag_1, diag_2]'},
      'prefix': {'default': none, 'kind': 'count', 'example': '3'},
      'nulls': {'default': 'level', 'kind': ['level', 'skip'], 'example': 'skip'},
      'value': {'default': none, 'kind': 'text', 'example': 'paid'},
      'aggregate': {'default': 'sum', 'kind': ['sum', 'mean', 'min', 'max', 'last'], 'example': 'mean'},
      'half_life': {'default': none, 'kind': 'span', 'example': '60d'},
      'levels': {'default': [], 'kind': 'levels', 'example': "[basic, plus, '250.10']", 'stage': 'fit'},
      'names': names,
    },
    'attributes': {
      'encoding': {
        'default': 'onehot', 'kind': ['onehot', 'index', 'binary', 'frequency', 'target'], 'example': 'target',
        'stage': 'fit'},
      'rule': rule,
      'drop_last': {'default': false, 'kind': 'switch', 'example': 'true', 'stage': 'fit'},
      'order': {
        'default': 'frequency_desc', 'kind': ['frequency_desc', 'frequency_asc', 'alphabet_asc', 'alphabet_desc'],
        'example': 'alphabet_asc', 'stage': 'fit'},
      'smoothing': {'default': 20, 'kind': 'positive number', 'example': '20', 'stage': 'fit'},
      'folds': {'default': 5, 'kind': 'folds', 'example': '5', 'stage': 'fit'},
      'label_type': dict(label_type, stage='fit'),
      'names': names,
    },
    'numeric': {
      'impute': {'default': 'median', 'kind': 'imputation', 'example': 'mean', 'stage': 'fit'},
      'log': {'default': false, 'kind': 'switch', 'example': 'true', 'stage': 'fit'},
      'missing_flag': {'default': false, 'kind': 'switch', 'example': 'true', 'stage': 'fit'},
      'standardize': {'default': true, 'kind': 'switch', 'example': 'false', 'stage': 'fit'},
      'rule': rule,
    },
    'keep': {'rule': rule},
    'days_since': {
      'known_in_advance': {'default': false, 'kind': 'switch', 'example': 'true'},
    },
    'stats': {
      'column': {'required': true, 'kind': 'text', 'example': 'lines'},
      'field': {'default': none, 'kind': 'text', 'example': 'price'},
      'position': {'default': none, 'kind': 'index', 'example': '0'},
    },
    'pca': {
      'components': {'default': 50, 'kind': 'count or share', 'example': '50', 'stage': 'fit'},
      'over': {'default': 'counted', 'kind': ['counted', 'all'], 'example': 'all', 'stage': 'fit'},
      'driver_memory_mb': {
        'default': none, 'kind': 'index', 'example': '2000', 'stage': 'fit', 'scope': 'source', 'in_model': false},
    },
    'select': {
      'top': {'required': true, 'kind': 'count', 'example': '500', 'stage': 'fit'},
      'by': {'default': 'variance', 'kind': ['variance', 'label'], 'example': 'label', 'stage': 'fit'},
    },
    'spine': {
      'from': dict(input['from'], example='training_rows'),
      'time': dict(input.time, default='cutoff', example='cutoff'),
      'label': dict(input.label, example='churned'),
      'entity': input.entity,
      'attributes': input.attributes,
      'numeric': input.numeric,
      'time_format': input.time_format,
      'time_zone': input.time_zone,
    },
    'names': {
      'from': {'required': true, 'kind': 'relation', 'example': 'dim_codes'},
      'level': {'required': true, 'kind': 'text', 'example': 'code'},
      'name': {'required': true, 'kind': 'text', 'example': 'description'},
    },
    'model': {
      'set': {'default': none, 'kind': 'text', 'example': 'training'},
      'version': {'default': none, 'kind': 'count', 'example': '3'},
      'file': {'default': none, 'kind': 'text', 'example': 'frozen/members.tvec'},
    },
  }) }}
{% endmacro %}


{# Returns the definitions of the options in `section`, by key. #}
{% macro _get_options(section) %}
  {{ return(tallyvec._get_option_sections()[section]) }}
{% endmacro %}
