{#
  A categorical column with a `value` or a `half_life` has a number for each level. Its events are collected as
  sorted pairs, in which those of one level are adjacent, and each such run then gives one entry of a map.
#}

{# Returns whether the categorical `column` has a number for each level. #}
{% macro _is_valued(column) %}
  {{ return(column.value is not none or column.half_life is not none) }}
{% endmacro %}


{#
  Returns the aggregate that collects the pairs of `column` within `window`. For `last`, the times precede the number,
  and so decide the order.
#}
{% macro _collect_pairs(feature_set, column, window) -%}
  {%- set level = column.field.alias -%}
  {%- set age %}{{ tallyvec._compute_age_in_days('_time') }} * 24 / {{ tallyvec._parse_hours(column.half_life) }}{% endset -%}
  {%- set is_decayed_sum = column.half_life and column.aggregate == 'sum' -%}
  {%- set pair -%}
    struct({{ '_item' if column.field.is_list else level }} as level,
    {%- if column.aggregate == 'last' %} _time,{{ ' _known_at,' if feature_set.inputs[column.input].known_at }}{% endif %}
    {%- if column.half_life and not is_decayed_sum %} {{ age }} as age,{% endif %}
    {%- if column.value %} double({{ column.value_field.alias }}){{ ' *' if is_decayed_sum }}{% endif %}
    {%- if is_decayed_sum %} pow(0.5d, {{ age }}){% endif %} as number)
  {%- endset -%}
  {%- set event_filter -%}
    filter (where {{ tallyvec._build_event_condition(feature_set, column.input, window) }} and {{ level }} is not null
    {%- if column.value %} and {{ column.value_field.alias }} is not null{% endif %})
  {%- endset -%}
  {%- if column.field.is_list -%}
    sort_array(flatten(collect_list(transform({{ level }}, _item -> {{ pair }})) {{ event_filter }}))
  {%- else -%}
    sort_array(collect_list({{ pair }}) {{ event_filter }})
  {%- endif -%}
{%- endmacro %}


{# Returns the CTE `with_run_ends`, from `collected`: for each array of pairs, the 1-based indices at which a level's run ends. #}
{% macro _find_run_ends(feature_set) -%}
with_run_ends as (

    select
        *
        {%- for name, column in tallyvec._get_valued_arrays(feature_set).items() %},
        {%- set pairs = tallyvec._quote_identifier('collected_' ~ name) %}
        if(size({{ pairs }}) = 0, array(), filter(
            sequence(1, size({{ pairs }})), _end -> _end = size({{ pairs }}) or {{ pairs }}[_end - 1]['level'] != {{ pairs }}[_end]['level']
        )) as {{ tallyvec._quote_identifier('_ends_' ~ name) }}
        {%- endfor %}
    from collected

)
{%- endmacro %}


{# Returns the expression for the map from level to number of `column`. `name` is its key in `_get_valued_arrays`. #}
{% macro _build_level_value_map(column, name) -%}
  {%- set pairs = tallyvec._quote_identifier('collected_' ~ name) -%}
  {%- set ends = tallyvec._quote_identifier('_ends_' ~ name) -%}
  {%- set start %}coalesce(get({{ ends }}, _run - 1), 0){% endset -%}
  {%- set run %}slice({{ pairs }}, {{ start }} + 1, _end - {{ start }}){% endset -%}
  map_from_arrays(transform({{ ends }}, _end -> {{ pairs }}[_end - 1]['level']), transform({{ ends }}, (_end, _run)
        -> {% if column.aggregate in ['max', 'last'] -%}
        {{ pairs }}[_end - 1]['number']
        {%- elif column.aggregate == 'min' -%}
        {{ pairs }}[{{ start }}]['number']
        {%- elif column.aggregate == 'mean' and column.half_life -%}
        {#- Ages count from the level's youngest event, which is its first pair, or old weights would all round to 0. -#}
        {%- set weight %}pow(0.5d, _pair['age'] - {{ pairs }}[{{ start }}]['age']){% endset -%}
        aggregate({{ run }}, 0d, (_sum, _pair) -> _sum + _pair['number'] * {{ weight }})
        / aggregate({{ run }}, 0d, (_sum, _pair) -> _sum + {{ weight }})
        {%- else -%}
        aggregate({{ run }}, 0d, (_sum, _pair) -> _sum + _pair['number'])
        {%- if column.aggregate == 'mean' %} / (_end - {{ start }}){% endif %}
        {%- endif %}))
{%- endmacro %}


{# Returns each valued column of `feature_set`, once for each window, by the name that follows collected_ and values_. #}
{% macro _get_valued_arrays(feature_set) %}
  {% set arrays = {} %}
  {% for column in feature_set.categorical if tallyvec._is_valued(column) %}
    {% for window in feature_set.inputs[column.input].windows or [none] %}{% do arrays.update({tallyvec._build_column_name(column.name, window): column}) %}{% endfor %}
  {% endfor %}
  {{ return(arrays) }}
{% endmacro %}
