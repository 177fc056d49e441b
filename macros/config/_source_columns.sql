{#
  Returns the columns of the table that `input` reads, by lowercase name. The result is empty while dbt parses.
  Each column has:
    type         its Spark type, with every type of text as `string`
    is_collated  whether it is text with a collation
    decimal      the decimal separator of its text: the one that the file loader found, or else the input's
    problem      why the file loader forbids its use, or none
  The file loader passes the last two in the column's comment.
#}
{% macro _read_source_columns(set_name, input) %}
  {% set relation = tallyvec._get_relation(input['from']) %}
  {% if not execute %}
    {{ return({}) }}
  {% endif %}
  {% if relation.is_cte %}
    {% do tallyvec._raise_config_error(set_name, '`' ~ input['from'] ~ '` is ephemeral, so its column types cannot be read. '
      ~ "Give it {{ config(materialized='view') }}.") %}
  {% endif %}

  {% set columns = {} %}
  {# A source can be a path, as in parquet.`/data/claims`, which no schema lists. #}
  {% if '/' in relation.identifier or tallyvec._is_built(relation) %}
    {# An expression in a staging model has no comment, but its text may still come from a file. #}
    {% set fallback_separator = 'unknown' if tallyvec._has_decimal_comma_upstream(input['from']) else none %}
    {% set query %}describe query select * from {{ relation }}{% endset %}
    {% for name, described_type, comment in run_query(query) %}
      {% set type = described_type | replace(' collate UTF8_BINARY', '') %}
      {% set separator_match = modules.re.fullmatch('tallyvec: text .* decimal mark (.+)', comment | string) %}
      {% set separator = separator_match.group(1) if separator_match else fallback_separator %}
      {% set problem_match = modules.re.fullmatch('(?s)tallyvec cannot use this column: (.+)', comment | string) %}
      {% do columns.update({name | string | lower: {
        'type': 'string' if type.startswith(('string', 'varchar', 'char')) else type,
        'is_collated': ' collate ' in type and not tallyvec._is_nested_type(type),
        'decimal': separator if separator in ['.', ','] else input.decimal or separator,
        'problem': problem_match.group(1) if problem_match else none,
      }}) %}
    {% endfor %}
  {% elif flags.WHICH in ['run', 'build'] %}
    {% do tallyvec._raise_config_error(set_name, 'the table `' ~ relation.schema ~ '.' ~ relation.identifier ~ '` does not exist. '
      ~ 'Build it first; if it comes from a file, run `tallyvec load`.') %}
  {% endif %}
  {{ return(columns) }}
{% endmacro %}


{# Returns whether `declared_from`, an input's `from`, is a model that depends on a file source with `decimal: ','`. #}
{% macro _has_decimal_comma_upstream(declared_from) %}
  {% for node in (tallyvec._list_upstream_nodes(declared_from) if declared_from is string else []) %}
    {% if tallyvec._get_node_meta(node).get('decimal') == ',' %}
      {{ return(true) }}
    {% endif %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{#
  Returns the column `name` of `input.source_columns`, which the configuration key `option` names. Fails if it is unusable.
  The column gains its `name`, the `option`, the expression `sql` that reads it, and the input's options for parsing.
  While no types are known, every column exists and is a string.
#}
{% macro _get_source_column(set_name, input, name, option) %}
  {% set columns = input.source_columns %}
  {% if columns and name | lower not in columns %}
    {% set suggestion = tallyvec._find_nearest_choice(name, columns | list) %}
    {% do tallyvec._raise_config_error(set_name, '`' ~ option ~ '` names the column `' ~ name ~ '`, which is not in '
      ~ ('the table of `' ~ input.name ~ '`. ' if input.name else 'the table. ')
      ~ 'Did you mean `' ~ suggestion ~ '`? The columns are: ' ~ columns | join(', ') ~ '. If they come from a file whose '
      ~ 'header was misjudged, set `skip`, `delimiter` or `columns` in its source.') %}
  {% endif %}
  {% set column = columns.get(name | lower, {'type': 'string'}) %}
  {% if column.problem %}
    {% do tallyvec._raise_config_error(set_name, 'the column `' ~ name ~ '` cannot be used: ' ~ column.problem) %}
  {% endif %}
  {% set identifier = tallyvec._quote_identifier(name) %}
  {# A collation could make `a` and `A` one level. #}
  {% set expression %}{% if column.is_collated %}cast({{ identifier }} as string){% else %}{{ identifier }}{% endif %}{% endset %}
  {{ return(dict(
    column, name=name, option=option, sql=expression,
    null_values=input.null_values, time_format=input.time_format, time_zone=input.time_zone)) }}
{% endmacro %}


{# Returns whether a value of the Spark type `type` can contain other values. #}
{% macro _is_nested_type(type) %}
  {{ return(type.startswith(('array', 'map', 'struct', 'variant'))) }}
{% endmacro %}


{# Returns whether the Spark type `type` is a day-time interval. #}
{% macro _is_duration_type(type) %}
  {{ return(type.startswith(('interval day', 'interval hour', 'interval minute', 'interval second'))) }}
{% endmacro %}


{# Returns whether the Spark type `type` is an integer of any width. #}
{% macro _is_integer_type(type) %}
  {{ return(type in ['tinyint', 'smallint', 'int', 'bigint']) }}
{% endmacro %}


{# Returns whether the Spark type `type` is an integer, a floating-point number or a decimal. #}
{% macro _is_numeric_type(type) %}
  {{ return(tallyvec._is_integer_type(type) or type.startswith(('double', 'float', 'decimal'))) }}
{% endmacro %}
