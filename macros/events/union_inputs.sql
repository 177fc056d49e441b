{# Returns the CTE `all_rows`, the union of `inputs`. An input has nulls in the others' columns, which aggregates ignore. #}
{% macro _union_inputs(inputs) -%}
{%- set all_columns = tallyvec._list_row_columns(inputs) -%}
all_rows as (
    {%- for input in inputs %}
    {%- set input_columns = tallyvec._list_row_columns([input]) %}

    select
        {%- for column in all_columns %}
        {{ 'null as ' if column not in input_columns }}{{ column }}{{ ',' if not loop.last }}
        {%- endfor %}
    from {{ tallyvec._build_column_name(input.name, 'filled_rows') }}
    {%- if not loop.last %}

    union all
    {%- endif %}
    {%- endfor %}

)
{%- endmacro %}


{#
  Sets on each key field of `inputs`:
    matches_as_text  whether its type differs between them, other than in an integer's width.
                     Spark would compare such keys as doubles, which merges adjacent long ids.
    meets_numbers    whether it is a string, while the same key of another input is a number
#}
{% macro _reconcile_key_types(inputs) %}
  {% for index in range(inputs[0].key_fields | length) %}
    {% set keys = inputs | map(attribute='key_fields') | map(attribute=index) | list %}
    {% set types = set([]) %}
    {% set numeric_keys = [] %}
    {% for key in keys %}
      {% do types.add('bigint' if tallyvec._is_integer_type(key.type) else key.type) %}
      {% if tallyvec._is_numeric_type(key.type) %}
        {% do numeric_keys.append(key) %}
      {% endif %}
    {% endfor %}
    {% for key in keys %}
      {% do key.update(matches_as_text=types | length > 1, meets_numbers=key.type == 'string' and numeric_keys != []) %}
    {% endfor %}
  {% endfor %}
{% endmacro %}


{# Returns the select list for the key of `feature_set`, in the types of its spine or its population if it has one. #}
{% macro _select_output_key(feature_set) -%}
  {%- set anchor = tallyvec._get_anchor_input(feature_set) -%}
  {%- for key in (anchor or feature_set.inputs.values() | first).key_fields -%}
    {%- if anchor and key.type not in ['timestamp', 'binary'] -%}
      try_cast({{ key.alias }} as {{ key.type }}) as {{ key.alias }}
    {%- else -%}
      {{ key.alias }}
    {%- endif -%}
    {{- ',\n    ' if not loop.last -}}
  {%- endfor -%}
  {{- ',\n    cutoff' if feature_set.spine -}}
{%- endmacro %}
