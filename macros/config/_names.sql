{# Joins the parts of a column's name, such as a kind, an input, a source column and a window, skipping empty ones. #}
{% macro _build_column_name(first, second, third=none) %}
  {{ return([first, second, third] | select | join('_')) }}
{% endmacro %}


{# Returns the columns that identify a row of `__collected`: those of `entity`, and `cutoff` if there is a `spine`. #}
{% macro _get_key_columns(entity, spine) %}
  {{ return(entity + (['cutoff'] if spine else [])) }}
{% endmacro %}


{# Returns the columns that `__collected` shows after its key, each as (name, description for an error message). #}
{% macro _list_collected_columns(feature_set) %}
  {% set columns = [] %}
  {% for column in feature_set.categorical %}
    {% for window in feature_set.inputs[column.input].windows or [none] %}
      {% set name = tallyvec._build_column_name('collected', column.name, window) %}
      {% do columns.append((name, 'the array of `' ~ column.name ~ '`')) %}
    {% endfor %}
  {% endfor %}
  {% for array_name, column in tallyvec._get_valued_arrays(feature_set).items() %}
    {% do columns.append(('values_' ~ array_name, 'the values of `' ~ column.name ~ '`')) %}
  {% endfor %}
  {% for aggregate in feature_set.aggregates %}
    {% if aggregate.column %}
      {% do columns.append((aggregate.name, 'the ' ~ aggregate.kind ~ ' of `' ~ aggregate.column ~ '`')) %}
    {% else %}
      {% do columns.append((aggregate.name, 'the number of events' if aggregate.kind == 'events' else '`recency`')) %}
    {% endif %}
  {% endfor %}
  {% for role, role_columns in [
    ('attribute', feature_set.attributes),
    ('numeric column', feature_set.numeric | rejectattr('is_aggregate')),
    ('kept column', tallyvec._get_keep_only_columns(feature_set)),
  ] %}
    {% for column in role_columns %}
      {% do columns.append((column.name, 'the ' ~ role ~ ' `' ~ column.name ~ '`')) %}
    {% endfor %}
  {% endfor %}
  {% if feature_set.has_label %}
    {% do columns.append(('label', 'the label')) %}
  {% endif %}
  {{ return(columns) }}
{% endmacro %}


{# Returns the columns of `keep` that are in `__collected` for no other reason. #}
{% macro _get_keep_only_columns(feature_set) %}
  {% set other_columns = feature_set.attributes + feature_set.numeric + feature_set.aggregates %}
  {% set other_names = (feature_set.key + other_columns | map(attribute='name') | list) | map('lower') | list %}
  {% set columns = [] %}
  {% for column in feature_set.keep if column.name | lower not in other_names %}
    {% do columns.append(column) %}
  {% endfor %}
  {{ return(columns) }}
{% endmacro %}


{#
  Stops if two columns of `table` in `feature_set` would have the same name, ignoring case. The table has the key,
  `columns`, each as (name, description), and `reserved_names`, which are tallyvec's own.
#}
{% macro _check_column_names(feature_set, table, columns, reserved_names=[]) %}
  {% set descriptions = {} %}
  {% for name in reserved_names %}
    {% do descriptions.update({name: "tallyvec's own column `" ~ name ~ '`'}) %}
  {% endfor %}
  {% set key_columns = [('cutoff', "the spine's cutoff")] if feature_set.spine else [] %}
  {% for name in feature_set.entity %}
    {% do key_columns.append((name, 'the entity column `' ~ name ~ '`')) %}
  {% endfor %}
  {% for name, description in key_columns + columns %}
    {% if name | lower in descriptions %}
      {% do tallyvec._raise_config_error(feature_set.name, description ~ ' and ' ~ descriptions[name | lower]
        ~ ' would both be `' ~ name ~ '` in `' ~ feature_set.name ~ '__' ~ table ~ '`. Rename the column in a staging model.') %}
    {% endif %}
    {% do descriptions.update({name | lower: description}) %}
  {% endfor %}
{% endmacro %}
