{#
  Matches `feature_set` with the columns that its sources have, and returns it with its fields.

  A field is one source column read in one role. It has the keys that `_get_source_column` returns, and:
    role            key, level, number, numbers (an array of them), time, date (for `days_since`), label,
                    value (only counted), kept (for `keep`) or order (the sort key of the rules `max` and `last`)
    input           the name of its input
    output_name     its name in `__events` and in messages
    alias           its SQL identifier in the event rows
    uncast_alias    the identifier of its value before the cast, if that can fail
    currency_alias  the identifier of its currency, if it is a number in text
    cast_type       the type to which a label is cast; otherwise its own type
    date_flag, waits_for_day_end    see `_get_date_flag` and `_waits_for_day_end`

  Each entry of the set's lists of columns gains its `field`. Each input gains what its CTEs depend on:
    source_columns, fields, key_fields, time_field, is_spine, needs_written_key, has_usable_from
  The set gains `entity_values`: the attributes, numeric columns, kept columns and label, each with its `rule`.
#}
{% macro _resolve_fields(feature_set) %}
  {% do tallyvec._check_spark_version(feature_set.name) %}
  {% do feature_set.update(used_aliases=set((feature_set.key + ['label', '_value_problem']) | map('lower'))) %}
  {% set spine = tallyvec._get_spine_input(feature_set) %}
  {% for input in feature_set.inputs.values() %}
    {% do input.update(
      source_columns=tallyvec._read_source_columns(feature_set.name, input),
      fields={},
      key_fields=[],
      is_spine=input is sameas spine,
      needs_written_key=tallyvec._needs_written_key(feature_set)) %}
    {% for name, alias in zip(input.entity, feature_set.entity) %}
      {% do input.key_fields.append(tallyvec._add_field(feature_set, input, 'key', name, 'entity', alias)) %}
    {% endfor %}
  {% endfor %}
  {% do tallyvec._reconcile_key_types(feature_set.inputs.values() | list) %}
  {% do tallyvec._check_input_prefixes(feature_set) %}

  {# The order matters: a column's first field takes the column's own name as its alias. #}
  {% do tallyvec._add_feature_fields(feature_set) %}
  {% for stat in feature_set.stats %}
    {% do stat.update(field_of_numbers=tallyvec._add_stat_field(feature_set, stat)) %}
  {% endfor %}
  {% set kept_columns = tallyvec._get_keep_only_columns(feature_set) %}
  {% for column in kept_columns %}
    {% do column.update(field=tallyvec._add_kept_field(feature_set, column)) %}
  {% endfor %}

  {% set entity_values = feature_set.attributes + feature_set.numeric | rejectattr('is_aggregate') | list + kept_columns %}
  {% for input in feature_set.inputs.values() %}
    {% if input.time %}
      {% do input.update(time_field=tallyvec._add_field(feature_set, input, 'time', input.time, 'time', '_time')) %}
    {% endif %}
    {% if input.known_at %}
      {% do tallyvec._add_field(feature_set, input, 'time', input.known_at, 'known_at', '_known_at') %}
    {% endif %}
    {% if input.label %}
      {% set label_field = tallyvec._add_field(feature_set, input, 'label', input.label, 'label', 'label') %}
      {% if feature_set.label_rule != 'split' %}
        {% do entity_values.append({'name': 'label', 'rule': feature_set.label_rule, 'field': label_field}) %}
      {% endif %}
    {% endif %}
  {% endfor %}
  {% for column in entity_values if column.rule != 'single' and column.field.role != 'number' %}
    {% set input = feature_set.inputs[column.field.input] %}
    {% do column.update(order_field=tallyvec._add_field(feature_set, input, 'order', column.field.name, 'rule')) %}
  {% endfor %}

  {% set has_usable_from = tallyvec._has_usable_from(feature_set.inputs.values()) %}
  {% for input in feature_set.inputs.values() %}
    {% do input.update(has_usable_from=has_usable_from and input.time is not none) %}
  {% endfor %}
  {{ return(dict(feature_set, entity_values=entity_values)) }}
{% endmacro %}


{# Fails if a name such as people_age in `numeric` or `keep` is both an input's column and a column of the set's `from`. #}
{% macro _check_input_prefixes(feature_set) %}
  {% for column in feature_set.numeric + feature_set.keep if feature_set['from'] and column.input %}
    {% set name = column.base or column.name %}
    {% if name | lower in feature_set.inputs[''].source_columns %}
      {% do tallyvec._raise_config_error(feature_set.name, '`' ~ name ~ '` names both a column of `from` and one of the input `'
        ~ column.input ~ '`. Give the input another name.') %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{# Adds the fields of the categorical columns, attributes, aggregates and numeric columns of `feature_set`. #}
{% macro _add_feature_fields(feature_set) %}
  {% for column in feature_set.categorical + feature_set.attributes %}
    {% do column.update(field=tallyvec._add_level_field(feature_set, column)) %}
    {% if column.value %}
      {% set input = feature_set.inputs[column.input] %}
      {% do column.update(value_field=tallyvec._add_field(feature_set, input, 'number', column.value, 'value')) %}
    {% endif %}
  {% endfor %}

  {% for aggregate in feature_set.aggregates if aggregate.column %}
    {% set input = feature_set.inputs[aggregate.input] %}
    {% set role = {'count': 'value', 'distinct': 'value', 'days_since': 'date'}.get(aggregate.kind, 'number') %}
    {% set option = 'count_distinct' if aggregate.kind == 'distinct' else aggregate.kind %}
    {% do aggregate.update(field=tallyvec._add_field(feature_set, input, role, aggregate.column, option)) %}
  {% endfor %}

  {% for column in feature_set.numeric %}
    {% set input = feature_set.inputs[column.input] %}
    {% if not column.is_aggregate %}
      {% do column.update(field=tallyvec._add_field(feature_set, input, 'number', column.column, 'numeric')) %}
    {% elif column.column | lower in input.source_columns %}
      {% do tallyvec._raise_config_error(feature_set.name, '`numeric` names `' ~ column.column ~ '`, which is both a column of '
        ~ 'the source and a count or sum that the set makes. Rename the column in a staging model.') %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{#
  Returns the field of `input` that reads the source column `name` in `role`, and adds it if it is new.
  `option` is the configuration key that names the column. `alias` and `output_name` override the derived names.
#}
{% macro _add_field(feature_set, input, role, name, option, alias=none, output_name=none) %}
  {% set output_name = output_name or tallyvec._build_column_name(input.name, name) %}
  {% set field_id = (role, alias or output_name | lower) %}
  {% if field_id in input.fields %}
    {{ return(input.fields[field_id]) }}
  {% endif %}

  {% set column = tallyvec._get_source_column(feature_set.name, input, name, option) %}
  {% do tallyvec._check_column_type(feature_set.name, column, role) %}
  {% set alias = alias or tallyvec._choose_alias(output_name, role, feature_set.used_aliases) %}
  {% do feature_set.used_aliases.add(alias | lower) %}
  {% set cast_type = tallyvec._infer_label_type(input['from'], column) if role == 'label' else column.type %}
  {% set field = dict(
    column, role=role, input=input.name, output_name=output_name, alias=tallyvec._quote_identifier(alias), cast_type=cast_type) %}

  {% set fallible_types = {'key': ['string'], 'number': ['string', 'double', 'float']}.get(role, []) %}
  {% if role in ['time', 'date', 'numbers'] or cast_type != column.type or column.type in fallible_types %}
    {% do field.update(uncast_alias=tallyvec._quote_identifier('_uncast_' ~ alias)) %}
  {% endif %}
  {% if role == 'number' and column.type == 'string' %}
    {% do field.update(currency_alias=tallyvec._quote_identifier('_currency_' ~ alias)) %}
  {% endif %}
  {% if role in ['time', 'date'] and not input.is_spine and not column.type.startswith('timestamp') %}
    {% set waits_for_day_end = tallyvec._waits_for_day_end(feature_set) %}
    {% if waits_for_day_end or column.time_zone %}
      {% do field.update(date_flag=tallyvec._get_date_flag(field), waits_for_day_end=waits_for_day_end) %}
    {% endif %}
  {% endif %}
  {% do input.fields.update({field_id: field}) %}
  {{ return(field) }}
{% endmacro %}


{# Returns an alias that is not in `used_aliases`: `output_name` if that is free, and otherwise one that starts with `role`. #}
{% macro _choose_alias(output_name, role, used_aliases) %}
  {% if output_name | lower not in used_aliases and not output_name.startswith('_') and role != 'order' %}
    {{ return(output_name) }}
  {% endif %}
  {% set alias = '_' ~ role ~ '_' ~ output_name %}
  {{ return(alias if alias | lower not in used_aliases else alias ~ '_' ~ used_aliases | length) }}
{% endmacro %}


{#
  Returns the field of `column`, a categorical column or an attribute. It also has the column's `options`,
  its source columns as `parts`, and `is_list`: whether a row can have several levels.
#}
{% macro _add_level_field(feature_set, column) %}
  {% set input = feature_set.inputs[column.input] %}
  {% set option = 'attributes' if column.encoding else 'categorical' %}
  {% set may_be_array = option == 'categorical' and not column.split %}
  {% set parts = [] %}
  {% for name in column.columns or [column.column] %}
    {% set part = tallyvec._get_source_column(feature_set.name, input, name, option) %}
    {% set is_array = may_be_array and part.type.startswith('array') %}
    {% set item_type = part.type.removeprefix('array<').removesuffix('>') if is_array else part.type %}
    {% if tallyvec._is_nested_type(item_type) %}
      {% do tallyvec._raise_type_error(feature_set.name, part, 'a single value, or an array of them' if may_be_array else 'a single value') %}
    {% endif %}
    {% do parts.append(dict(part, is_array=is_array, item_type=item_type)) %}
  {% endfor %}
  {% set field = tallyvec._add_field(feature_set, input, 'level', parts[0].name, option, output_name=column.name) %}
  {% do field.update(options=column, parts=parts, is_list=parts | length > 1 or column.split or parts[0].is_array) %}
  {{ return(field) }}
{% endmacro %}


{# Returns the field that `stat`, an entry of `stats`, describes: a number in each row, or an array of them. #}
{% macro _add_stat_field(feature_set, stat) %}
  {% set input = feature_set.inputs[stat.input] %}
  {% set column = tallyvec._get_source_column(feature_set.name, input, stat.column, 'stats') %}
  {% if column.type.startswith('array') %}
    {% set field = tallyvec._add_field(feature_set, input, 'numbers', stat.column, 'stats', '_numbers_' ~ stat.name) %}
    {% do field.update(options=stat) %}
    {{ return(field) }}
  {% elif input.source_columns and (stat.field or stat.position is not none) %}
    {% do tallyvec._raise_type_error(feature_set.name, column, 'an array for `field` and `position`') %}
  {% endif %}
  {{ return(tallyvec._add_field(feature_set, input, 'number', stat.column, 'stats')) }}
{% endmacro %}


{# Returns the field of `column`, an entry of `keep`. A name that the set's `from` lacks is the spine's, with or without its prefix. #}
{% macro _add_kept_field(feature_set, column) %}
  {% set input = feature_set.inputs[column.input] %}
  {% set spine = tallyvec._get_spine_input(feature_set) %}
  {% set name = column.column %}
  {% if spine and not column.input and name | lower not in input.source_columns %}
    {% set input = spine %}
    {% set name = name if name | lower in spine.source_columns else name.removeprefix(spine.name ~ '_') %}
  {% endif %}
  {{ return(tallyvec._add_field(feature_set, input, 'kept', name, 'keep')) }}
{% endmacro %}


{# Fails if the type of the source column `column` cannot be read in `role`. #}
{% macro _check_column_type(set_name, column, role) %}
  {% if role == 'number' %}
    {% if not (column.type in ['string', 'boolean', 'void'] or tallyvec._is_numeric_type(column.type) or tallyvec._is_duration_type(column.type)) %}
      {% do tallyvec._raise_type_error(set_name, column, 'a number') %}
    {% endif %}
  {% elif role not in ['level', 'value', 'numbers'] and tallyvec._is_nested_type(column.type) %}
    {% do tallyvec._raise_type_error(set_name, column, 'a single value') %}
  {% endif %}
{% endmacro %}


{# Fails because the source column `column` does not hold what `expected` describes. #}
{% macro _raise_type_error(set_name, column, expected) %}
  {% do tallyvec._raise_config_error(set_name, '`' ~ column.option ~ '` names the column `' ~ column.name ~ '` of type ' ~ column.type
    ~ ', but needs ' ~ expected ~ '. Convert it in a staging model.') %}
{% endmacro %}
