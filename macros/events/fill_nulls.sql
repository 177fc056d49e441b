{#
  Step 2 of the recipe. Returns the CTE `filled_rows` of `input`, in which a null in a categorical column is the level
  `null_token`. An attribute is filled only after its entity's one value is chosen, since a null must not be that value.
#}
{% macro _fill_nulls(input, null_token) -%}
{{ tallyvec._build_column_name(input.name, 'filled_rows') }} as (

    select
        {%- for field in input.fields.values() %}
        {%- if field.option == 'categorical' and field.options.nulls == 'level' %}
        {{ tallyvec._fill_null_level(field.alias, null_token, field.is_list) }} as {{ field.alias }},
        {%- elif field.is_list %}
        array_compact({{ field.alias }}) as {{ field.alias }},
        {%- else %}
        {{ field.alias }},
        {%- endif %}
        {%- endfor %}
        {{ tallyvec._list_annotation_columns(input) | join(',\n        ') }}
    from {{ tallyvec._build_column_name(input.name, 'checked_rows') }}

)
{%- endmacro %}


{# Returns the expression `level` with `null_token` for a null. If it `is_list`, that applies to the array and to its items. #}
{% macro _fill_null_level(level, null_token, is_list=false) -%}
  {%- set token = tallyvec._quote_literal(null_token) -%}
  {%- if is_list -%}
    coalesce(transform({{ level }}, item -> coalesce(item, {{ token }})), array({{ token }}))
  {%- else -%}
    coalesce({{ level }}, {{ token }})
  {%- endif -%}
{%- endmacro %}
