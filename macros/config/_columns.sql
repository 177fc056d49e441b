{#
  Returns an entry for each of `raw_columns`, with the validated options of `section`. They are columns of the input
  `input_name`, given as a name, a list of names, or a mapping of name to options.
#}
{% macro _resolve_columns(set_name, input_name, section, raw_columns) %}
  {% set columns = [] %}
  {# Hundreds of columns may have the same options, and each dbt model resolves the set again. #}
  {% set validation_cache = {} %}
  {% for source_column in ([raw_columns] if raw_columns is string else raw_columns) %}
    {% set raw_options = raw_columns[source_column] if raw_columns is mapping else none %}
    {% if raw_options is none %}
      {% set raw_options = {} %}
    {% elif section == 'attributes' and raw_options is string %}
      {% set raw_options = {'encoding': raw_options} %}
    {% endif %}
    {% set public_name = tallyvec._build_column_name(input_name, source_column) %}
    {% set cache_key = [raw_options] | string %}
    {% if cache_key not in validation_cache %}
      {% set location = 'in `' ~ section ~ '`, column `' ~ public_name ~ '`: ' %}
      {% do validation_cache.update({cache_key: tallyvec._validate_section(set_name, section, raw_options, location)}) %}
    {% endif %}
    {% do columns.append(dict(validation_cache[cache_key], name=public_name, input=input_name, column=source_column)) %}
  {% endfor %}
  {{ return(columns) }}
{% endmacro %}


{#
  Returns the aggregates that `table`, the validated options of `input`, declares: one for each window that they have.
  `has_recency` adds the days since the first and the last event. An aggregate's `base` is its name without the window.
#}
{% macro _resolve_aggregates(set_name, input, table, has_recency) %}
  {% set date_columns = tallyvec._resolve_columns(set_name, input.name, 'days_since', table.days_since) %}
  {# Every aggregate has the options of `days_since`. Stored sets have `known_in_advance` as none for other kinds. #}
  {% set default_options = dict(tallyvec._validate_section(set_name, 'days_since', {}), known_in_advance=none) %}
  {% set input_windows = input.windows or [none] %}
  {% set recency_columns = [none] if has_recency else [] %}

  {% set aggregates = [] %}
  {% for kind, source_columns, windows in [
    ('sum', table.sum, input_windows),
    ('count', table['count'], input_windows),
    ('distinct', table.count_distinct, input_windows),
    ('events', [none], [none] + input.windows),
    ('mean', table.mean, input_windows),
    ('min', table.min, input_windows),
    ('max', table.max, input_windows),
    ('days_since_first', recency_columns, [none]),
    ('days_since_last', recency_columns, [none]),
    ('days_since', date_columns | map(attribute='column'), [none]),
  ] %}
    {% for source_column in source_columns %}
      {% set options = date_columns[loop.index0] if kind == 'days_since' else default_options %}
      {% set base = tallyvec._build_column_name(kind, input.name, source_column) %}
      {% for window in windows %}
        {% set name = tallyvec._build_column_name(base, window) %}
        {% do aggregates.append(
          dict(options, name=name, base=base, kind=kind, input=input.name, column=source_column, window=window)) %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {{ return(aggregates) }}
{% endmacro %}


{# Returns an entry for each of `raw_stats`, the column names or mappings under `stats` in the input `input_name`. #}
{% macro _resolve_stats(set_name, input_name, raw_stats) %}
  {% set stats = [] %}
  {% for raw_stat in raw_stats %}
    {% set raw_options = {'column': raw_stat} if raw_stat is string else raw_stat %}
    {% set stat = tallyvec._validate_section(set_name, 'stats', raw_options, 'in `stats`, ') %}
    {% set position_suffix = '[' ~ stat.position ~ ']' if stat.position is not none else '' %}
    {% set field_suffix = '.' ~ stat.field if stat.field else '' %}
    {% set name = tallyvec._build_column_name(input_name, stat.column) ~ position_suffix ~ field_suffix %}
    {% do stats.append(dict(stat, input=input_name, name=name)) %}
  {% endfor %}
  {{ return(stats) }}
{% endmacro %}


{#
  Returns `numeric_columns` with one entry for each column of `__collected`. One that names some of `aggregates` is
  replaced by them: `sum_paid` means that sum in every window. Inside an input, the name may omit the input's.
#}
{% macro _expand_numeric_columns(numeric_columns, aggregates) %}
  {% set expanded = [] %}
  {% for column in numeric_columns %}
    {% set matches = [] %}
    {% for aggregate in aggregates if column.input in ['', aggregate.input] %}
      {% set aliases = [aggregate.name, aggregate.base] %}
      {% if column.input %}
        {% do aliases.append(tallyvec._build_column_name(aggregate.kind, aggregate.column)) %}
        {% do aliases.append(tallyvec._build_column_name(aggregate.kind, aggregate.column, aggregate.window)) %}
      {% endif %}
      {% if column.column | lower in aliases | map('lower') %}
        {% do matches.append(dict(
          column, name=aggregate.name, input=aggregate.input, base=aggregate.base, window=aggregate.window, is_aggregate=true)) %}
      {% endif %}
    {% endfor %}
    {% do expanded.extend(matches or [dict(column, base=column.name, window=none, is_aggregate=false)]) %}
  {% endfor %}
  {{ return(expanded) }}
{% endmacro %}
