{#
  Returns the validated configuration of the feature set `set_name`, with every default filled in. `__settings` and
  models store it, so its keys are part of their formats. Besides the options, it has:

    inputs       Each table that the set reads, by name. A plain `from` has the name '', and a spine the name 'spine'.
    aggregates   The sums, counts and other aggregates of `__collected`.
    names        The lookup tables of the columns that have one. They change no vector, so they are not in the columns.
    key          The columns that identify a row of `__collected`.
    columns      All columns that `__collected` shows.
    has_rows     Whether an entity can have several rows there.
    has_label    Whether an input or the spine has a label.
    option_tags  The result of `_get_option_tags`.

  Each entry in a list of columns has its public `name`, its `input`, and its `column` in that input.
#}
{% macro _resolve_feature_set(set_name) %}
  {% set raw_config = tallyvec._inherit_from_pinned_set(set_name, tallyvec._get_raw_config(set_name)) %}
  {% set feature_set = dict(tallyvec._validate_section(set_name, 'set', raw_config), name=set_name) %}
  {% for section in ['select', 'spine'] if feature_set[section] is not none %}
    {% set location = 'in `' ~ section ~ '`, ' %}
    {% do feature_set.update({section: tallyvec._validate_section(set_name, section, feature_set[section], location)}) %}
  {% endfor %}
  {% if feature_set.pca is not false %}
    {% do feature_set.update(pca=tallyvec._resolve_pca(set_name, feature_set.pca)) %}
  {% endif %}
  {% if feature_set.model is not none %}
    {% do feature_set.update(model=tallyvec._resolve_pin(set_name, feature_set.model)) %}
  {% endif %}

  {% do feature_set.update(tallyvec._resolve_inputs(feature_set)) %}
  {% do feature_set.update(names=tallyvec._pop_level_names(set_name, feature_set.categorical + feature_set.attributes)) %}
  {% set as_of_override = var('tallyvec_as_of', none) %}
  {% if as_of_override and not feature_set.spine and (feature_set.as_of or tallyvec._has_time(feature_set)) %}
    {% do tallyvec._validate_section(set_name, 'set', dict(raw_config, as_of=as_of_override)) %}
    {% do feature_set.update(as_of=as_of_override) %}
  {% endif %}
  {% do feature_set.update(
    as_of=feature_set.as_of | string if feature_set.as_of else none,
    key=tallyvec._get_key_columns(feature_set.entity, feature_set.spine),
    has_rows=feature_set.spine is not none or feature_set.label_rule == 'split',
    has_label=feature_set.inputs.values() | selectattr('label') | list != [],
    option_tags=tallyvec._get_option_tags()) %}
  {% for input in feature_set.inputs.values() %}
    {% do input.update(needs_static=tallyvec._needs_static(feature_set, input)) %}
  {% endfor %}
  {% do tallyvec._check_combinations(feature_set) %}
  {% do tallyvec._check_static(feature_set) %}

  {% set columns = tallyvec._list_collected_columns(feature_set) %}
  {% do tallyvec._check_column_names(feature_set, 'collected', columns) %}
  {{ return(dict(feature_set, columns=feature_set.key + columns | map('first') | list)) }}
{% endmacro %}


{# Returns the feature set `set_name` as the user wrote it in the var `tallyvec_feature_sets`. #}
{% macro _get_raw_config(set_name) %}
  {% set raw_configs = var('tallyvec_feature_sets', {}) %}
  {% if not modules.re.fullmatch('[a-z][a-z0-9]*(_[a-z0-9]+)*', set_name) or set_name | length > 60 %}
    {% do tallyvec._raise_config_error(set_name,
      'a name is up to 60 lowercase letters, digits and single underscores. Example: members') %}
  {% elif raw_configs is mapping and set_name in raw_configs %}
    {{ return(raw_configs[set_name]) }}
  {% elif execute %}
    {% do tallyvec._raise_config_error(set_name, 'it is not declared. In dbt_project.yml, write: vars: {tallyvec_feature_sets: {'
      ~ set_name ~ ': {from: stg_claims, entity: [member_id], categorical: [diagnosis]}}}') %}
  {% endif %}
  {# dbt also parses disabled models, such as the demo's in another project. They get a placeholder. #}
  {{ return({'from': '(none)', 'entity': 'entity', 'categorical': 'column'}) }}
{% endmacro %}


{# Returns the section `pca` for `raw_pca`, a mapping or true. Only the default `components` may shrink to the data. #}
{% macro _resolve_pca(set_name, raw_pca) %}
  {% set raw_options = raw_pca if raw_pca is mapping else {} %}
  {% set options = tallyvec._validate_section(set_name, 'pca', raw_options, 'in `pca`, ') %}
  {{ return(dict(options, may_shrink=raw_options.get('components') is none)) }}
{% endmacro %}


{# Returns the section `model` for `raw_pin`, a mapping or a version number. #}
{% macro _resolve_pin(set_name, raw_pin) %}
  {% set raw_options = raw_pin if raw_pin is mapping else {'version': raw_pin} %}
  {% set pin = tallyvec._validate_section(set_name, 'model', raw_options, 'in `model`, ') %}
  {% set examples = 'Examples: model: {set: training, version: 3}, or model: {file: frozen/members.tvec}' %}
  {% if pin.file and (pin.set or pin.version) %}
    {% do tallyvec._raise_config_error(set_name, 'in `model`, `file` stands alone. ' ~ examples) %}
  {% elif not pin.file and not pin.version %}
    {% do tallyvec._raise_config_error(set_name, 'in `model`, `version` is missing. ' ~ examples) %}
  {% endif %}
  {{ return(dict(pin, set=pin.set or set_name)) }}
{% endmacro %}


{# Removes the option `names` from each of `columns`, and returns the validated lookups, each with its `column_name`. #}
{% macro _pop_level_names(set_name, columns) %}
  {% set lookups = [] %}
  {% for column in columns %}
    {% set raw_lookup = column.pop('names') %}
    {% if raw_lookup is not none %}
      {% set lookup = tallyvec._validate_section(set_name, 'names', raw_lookup, 'in the `names` of `' ~ column.name ~ '`, ') %}
      {% do lookups.append(dict(lookup, column_name=column.name)) %}
    {% endif %}
  {% endfor %}
  {{ return(lookups) }}
{% endmacro %}
