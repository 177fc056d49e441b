{#
  Returns the type of each source column of `feature_set` that gives a level, a number or a time, by input and lowercase name.
  Strings are omitted. A model stores the types: they decide whether 501 matches the level 00501, whether a number is
  a duration's seconds, and whether a midnight is a date.
#}
{% macro _read_column_types(feature_set) %}
  {% set columns = feature_set.categorical + feature_set.attributes + feature_set.numeric + feature_set.aggregates %}
  {% set types = {} %}
  {% for input in feature_set.inputs.values() %}
    {% set names = [] %}
    {% for column in columns if column.input == input.name %}
      {% do names.extend((column.columns or [column.column]) + [column.value]) %}
    {% endfor %}
    {% do names.extend([input.time, input.known_at]) %}

    {% set source_columns = tallyvec._read_source_columns(feature_set.name, input) %}
    {% set input_types = {} %}
    {% for name in names | select | map('lower') if name in source_columns and source_columns[name].type != 'string' %}
      {% do input_types.update({name: source_columns[name].type}) %}
    {% endfor %}
    {% do types.update({input.name: input_types}) %}
  {% endfor %}
  {{ return(types) }}
{% endmacro %}
