{#
  Returns the CTE `checked_rows` of `input`, which annotates each row in the scan that casts it:
    _missing_reason  the exclusion reason of a row with a null key or time
    _match_problem   the error message for an invalid time, or for a key that cannot match another input's, or null
    _value_problem   the error message for any other invalid value, or null
    _is_respelled    whether the cast changed the text of the key
  `__collected` aggregates these, and its materialization fails on a problem before it replaces the last good table.

  A check, here and in `values`, is a branch `when <condition> then <error message>` of a case expression.
#}
{% macro _validate_rows(feature_set, input) -%}
{%- set fields = input.fields.values() | list -%}
{%- set time_fields = fields | selectattr('role', 'eq', 'time') | list -%}
{{ tallyvec._build_column_name(input.name, 'checked_rows') }} as (

    select
        *,
        case
            when {{ input.key_fields | map(attribute='alias') | join(' is null or ') }} is null then 'null_entity'
            {%- for field in time_fields %}
            when {{ field.alias }} is null then 'no_{{ field.option }}'
            {%- endfor %}
        end as _missing_reason,
        case
            {%- for field in time_fields %}
            {{ tallyvec._build_time_check(field) }}
            {%- endfor %}
            {%- for field in fields if field.role in ['time', 'date'] %}
            {%- set zone_check = tallyvec._build_zone_check(feature_set, field) %}
            {%- if zone_check %}
            {{ zone_check }}
            {%- endif %}
            {%- endfor %}
            {%- for key in input.key_fields if key.meets_numbers %}
            {{ tallyvec._build_leading_zero_check(key) }}
            {%- endfor %}
            {%- if input.is_spine %}
            when _missing_reason is not null then 'a row of the spine has no entity or no cutoff. Remove such rows from its file, or filter them out in its model.'
            {%- elif not input.time %}
            when false then ''
            {%- endif %}
        end as _match_problem,
        case
            {%- for field in fields if field.role == 'level' or (field.uncast_alias and field.role != 'time') %}
            {{ tallyvec._build_value_checks(feature_set, field) | trim }}
            {%- else %}
            when false then ''
            {%- endfor %}
        end as _value_problem,
        {%- if input.has_usable_from %}
        {{ 'greatest' if input.known_at }}(
            {%- for field in time_fields %}{{ tallyvec._get_last_instant(field) }}{{ ', ' if not loop.last }}{% endfor -%}
        ) as _usable_from,
        {%- endif %}
        {%- for field in fields if field.currency_alias %}
        {{ tallyvec._extract_currency(field.uncast_alias, field.decimal) }} as {{ field.currency_alias }},
        {%- endfor %}
        {% for key in input.key_fields if key.uncast_alias -%}
          {{ key.alias }} != {{ key.uncast_alias }}{{ ' or ' if not loop.last }}
        {%- else -%}
          false
        {%- endfor %} as _is_respelled
    from {{ tallyvec._build_column_name(input.name, 'cast_rows') }}

)
{%- endmacro %}


{# Returns the identifiers of the columns, other than its fields, that the rows of `input` keep to the end of the scan. #}
{% macro _list_annotation_columns(input) %}
  {% set columns = ['_input', '_missing_reason', '_match_problem', '_value_problem', '_is_respelled'] %}
  {% do columns.extend(input.fields.values() | map(attribute='currency_alias') | select) %}
  {% do columns.extend(tallyvec._get_flagged_fields(input) | map(attribute='date_flag')) %}
  {% for column, is_present in [
    ('_usable_from', input.has_usable_from), ('_cutoff', input.is_spine), ('_written_key', input.needs_written_key),
  ] if is_present %}
    {% do columns.append(column) %}
  {% endfor %}
  {{ return(columns) }}
{% endmacro %}


{# Returns a check for each way in which a value of `field` can be invalid, with whitespace around them. #}
{% macro _build_value_checks(feature_set, field) %}
  {% if field.role == 'key' %}
    {{ tallyvec._build_key_checks(field) }}
  {% elif field.role == 'level' %}
    {%- for option in ['null_token', 'other_token'] if option == 'null_token' or field.options.other %}
            {{ tallyvec._build_token_check(field, option, feature_set[option]) }}
    {%- endfor %}
  {% elif field.role == 'date' %}
    {{ tallyvec._build_time_check(field) }}
  {% elif field.role == 'numbers' %}
    when size(array_compact({{ field.uncast_alias }})) > size(array_compact({{ field.alias }}))
                then {{ tallyvec._quote_literal('`' ~ field.options.name ~ '` in `stats` holds a value that is no number. Name the '
                  ~ '`field` or `position` that has the numbers, or list the value in `null_values`.') }}
  {% else %}
    {{ tallyvec._build_number_checks(field) }}
  {% endif %}
{% endmacro %}


{# Returns the check for a level of `field` that equals `token`, the value of the configuration key `option`. #}
{% macro _build_token_check(field, option, token) -%}
  {%- set literal = tallyvec._quote_literal(token) -%}
  when {% if field.is_list %}array_contains({{ field.alias }}, {{ literal }}){% else %}{{ field.alias }} = {{ literal }}{% endif %}
                then {{ tallyvec._quote_literal('the column `' ~ field.output_name ~ '` has a real level spelled "' ~ token ~ '", as `'
                  ~ option ~ '` is. Set `' ~ option ~ '` to another text, or list the level in `null_values`.') }}
{%- endmacro %}


{#
  Returns the expression for an error message that quotes `value`, by default the uncast value of `field`, and ends with `explanation`.
  From this wording `tallyvec run` finds the value's file and line.
#}
{% macro _build_value_message(field, explanation, value=none) -%}
  {%- set prefix = tallyvec._quote_literal('the column `' ~ field.name ~ '` holds "') -%}
  concat({{ prefix }}, string({{ value or field.uncast_alias }}), {{ tallyvec._quote_literal('", ' ~ explanation) }})
{%- endmacro %}
