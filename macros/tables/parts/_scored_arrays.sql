{#
  Returns the CTEs up to `column_arrays` for `__column_scores`, over `sample_share` of the entities of `feature_set`.
  A number is scored as an attribute whose level is its decile, and `bin_sizes` has the row count of each.
#}
{% macro _build_scored_arrays(feature_set, sample_share) -%}
{%- set kept_columns = feature_set.entity + ['label'] -%}
{%- set numeric_columns = tallyvec._list_numeric_columns(feature_set) -%}
with scored as (

    select * from {{ ref(feature_set.name ~ '__collected') }}
    {%- if sample_share < 1 %}
    where pmod(xxhash64('scores', {{ tallyvec._quote_identifiers(feature_set.entity) }}), 1000000) < {{ (sample_share * 1000000) | int }}
    {%- endif %}

),

numbers as (

    select{{ tallyvec._select_leading_columns(kept_columns) }}
        posexplode(array({% for name in numeric_columns %}double({{ tallyvec._quote_identifier(name) }}){{ ', ' if not loop.last }}{% endfor %})) as (_index, _number)
    from scored

),

-- Equal numbers share the decile in which the middle one of them falls.
bins as (

    select{{ tallyvec._select_leading_columns(kept_columns) }}
        concat({{ tallyvec._get_numeric_prefix() }}, array({% for name in numeric_columns %}{{ tallyvec._quote_literal(name) }}{{ ', ' if not loop.last }}{% endfor %})[_index]) as _column,
        if(
            _number is null,
            {{ tallyvec._quote_literal(feature_set.null_token) }},
            concat('tenth ', (rank() over ascending - 1 + count(_number) over ascending) * 5 div greatest(count(_number) over (partition by _index), 1))
        ) as _level
    from numbers
    window ascending as (partition by _index order by _number nulls last)

),

bin_sizes as (

    select
        _column,
        _level as level,
        count(*) as events
    from bins
    group by _column, _level

),

column_arrays as (
    {{- tallyvec._unpivot_arrays(feature_set, kept_columns, 'scored') }}

    union all

    select{{ tallyvec._select_leading_columns(kept_columns) }}
        _column,
        array(_level) as _levels
    from bins

)
{%- endmacro %}


{# Returns the SQL string that distinguishes a number from a categorical column of the same name. No column name can contain it. #}
{% macro _get_numeric_prefix() %}
  {{ return(tallyvec._quote_literal('${')) }}
{% endmacro %}


{# Returns the names of the columns in the `__collected` of `feature_set` that have one number. #}
{% macro _list_numeric_columns(feature_set) %}
  {{ return((feature_set.aggregates + feature_set.numeric) | map(attribute='name') | unique | list) }}
{% endmacro %}


{#
  Returns the share of entities that `__column_scores` samples, given the counts in `collected_metadata`:
  enough for a million values, and at least 10,000 entities.
#}
{% macro _compute_sample_share(feature_set, collected_metadata) %}
  {% set value_counts = [(feature_set.attributes + tallyvec._list_numeric_columns(feature_set)) | length * collected_metadata.get('rows', 0)] %}
  {% for column in feature_set.categorical %}
    {% do value_counts.append(tallyvec._get_input_counts(collected_metadata, column.input).get('events_in_windows', 0)) %}
  {% endfor %}
  {% set share_for_values = 1000000 / (value_counts | sum or 1) %}
  {% set share_for_entities = 10000 / (collected_metadata.entities or 1) %}
  {{ return([[share_for_values, share_for_entities] | max | round(6, 'ceil'), 1] | min) }}
{% endmacro %}
