{# Returns the number of rows of `input`. Fails if one entity has too many, since its arrays are one row in memory. #}
{% macro _check_entity_size(feature_set, input) %}
  {% set array_counts = [feature_set.stats | selectattr('input', 'eq', input.name) | list | length] %}
  {% for column in feature_set.categorical if column.input == input.name %}
    {% do array_counts.append((column.columns | length or 1) * (input.windows | length or 1) * (2 if tallyvec._is_valued(column) else 1)) %}
  {% endfor %}
  {% set array_count = array_counts | sum %}
  {% set query %}
    select count(*), if('${spark.master}' like 'local%', '${spark.driver.memory}', '${spark.executor.memory}')
    from {{ tallyvec._get_relation(input['from']) }}
  {% endset %}
  {% set row_count, heap = run_query(query)[0] %}
  {% set limit = var('tallyvec_max_entity_values', tallyvec._compute_max_entity_values(heap)) // (array_count or 1) %}

  {# The plain count is cheap, and makes the grouping unnecessary for most sources. #}
  {% if array_count and row_count > limit %}
    {% set input = dict(input, source_columns=tallyvec._read_source_columns(feature_set.name, input)) %}
    {# Such an entity has about a thousand rows in a sample of this share, so an empty result for the sample rules it out. #}
    {% set share = [1000 / (limit or 1), 1] | min %}
    {% set candidates = run_query(tallyvec._build_large_entity_query(feature_set.name, input, limit * share / 2, share)) %}
    {% for entity, event_count in (run_query(tallyvec._build_large_entity_query(feature_set.name, input, limit, 1)) if candidates else []) %}
      {% do tallyvec._raise_config_error(feature_set.name, 'the entity ' ~ input.entity | join(', ') ~ ' = ' ~ entity ~ ' has '
        ~ '{:,}'.format(event_count) ~ ' events, and the limit for this set is ' ~ '{:,}'.format(limit) ~ '. If that value '
        ~ 'stands for "unknown", list it in `null_values`. The limit grows with the heap: raise TALLYVEC_MEMORY and '
        ~ 'start the engine anew, or on a cluster raise spark.executor.memory. '
        ~ 'If windows or a cutoff leave most of its rows out, raise the var `tallyvec_max_entity_values` instead.') %}
    {% endfor %}
  {% endif %}
  {{ return(row_count | int) }}
{% endmacro %}


{# Returns a query for one entity with over `min_row_count` rows in a sample of `share` of `input`, and for its row count. #}
{% macro _build_large_entity_query(set_name, input, min_row_count, share) %}
  with keyed as (
      select {% for name in input.entity -%}
        {{ tallyvec._cast_to_key(tallyvec._get_source_column(set_name, input, name, 'entity')) }} as {{ tallyvec._quote_identifier(name) }}{{ ', ' if not loop.last }}
      {%- endfor %}
      from {{ tallyvec._get_relation(input['from']) }}
      where rand(0) < {{ share }}
  )
  select concat_ws(', ', {{ tallyvec._quote_identifiers(input.entity) }}), count(*)
  from keyed
  where {% for name in input.entity %}{{ tallyvec._quote_identifier(name) }} is not null{{ ' and ' if not loop.last }}{% endfor %}
  group by {{ tallyvec._quote_identifiers(input.entity) }}
  having count(*) > {{ min_row_count }}
  limit 1
{% endmacro %}


{#
  Returns how many values one entity can have, given the executors' `heap`, which is 1 GB unless it is set.
  Each value takes up to 250 bytes while it is collected.
#}
{% macro _compute_max_entity_values(heap) %}
  {% set size = modules.re.fullmatch('(\\d+)([kmgt]?)b?', heap | lower | trim) %}
  {% set megabytes = size.group(1) | int * 1024 ** 'kmgt'.index(size.group(2) or 'm') // 1024 if size else 1024 %}
  {# Whatever the heap, a Spark row cannot exceed 2 GB. #}
  {{ return([megabytes * 4200, 100000000] | min) }}
{% endmacro %}
