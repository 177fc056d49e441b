{#
  Returns the CTEs of `__events`, with which `__collected` also starts. The last, `events`, has every source row, with:
    _input             the name of its input
    _exclusion_reason  why it is no event of any entity, or null if it is one
    _problem           why the build must stop, or null
    _time, _known_at and the cutoff `_as_of`, if `feature_set` has a time
  With `for_collect`, the rows are partitioned by entity, and a cutoff that is needed but not configured is inferred.
#}
{% macro _build_event_ctes(feature_set, for_collect=false) -%}
{%- set inputs = feature_set.inputs.values() | list -%}
{%- set has_time = tallyvec._has_time(feature_set) -%}
{%- set infers_cutoff = for_collect and not feature_set.as_of and not feature_set.spine and tallyvec._measures_from_cutoff(feature_set) -%}
{%- set is_partitioned = for_collect or tallyvec._get_anchor_input(feature_set) -%}
{%- set date_windowed_inputs = tallyvec._get_date_windowed_inputs(inputs) -%}

{#- The name of the last CTE after each optional step. -#}
{%- set filled_cte = 'all_rows' if inputs | length > 1 else tallyvec._build_column_name(inputs[0].name, 'filled_rows') -%}
{%- set partitioned_cte = 'entity_rows' if is_partitioned else filled_cte -%}
{%- set cutoff_cte = 'cutoff_rows' if has_time else partitioned_cte -%}
{%- set population_cte = 'population_rows' if feature_set.population else cutoff_cte -%}

with {% for input in inputs -%}
{{ tallyvec._cast_rows(input) }},

{{ tallyvec._validate_rows(feature_set, input) }},

{{ tallyvec._fill_nulls(input, feature_set.null_token) }},

{% endfor -%}
{% if inputs | length > 1 -%}
{{ tallyvec._union_inputs(inputs) }},

{% endif -%}
{% if is_partitioned -%}
{{ tallyvec._partition_by_entity(inputs, filled_cte) }},

{% endif -%}
{% if infers_cutoff -%}
{{ tallyvec._infer_cutoff(feature_set, filled_cte) }},

{% endif -%}
{% if has_time -%}
{{ tallyvec._apply_spine(feature_set) if feature_set.spine else tallyvec._apply_cutoff(feature_set, partitioned_cte, infers_cutoff) }},

{% endif -%}
{% if feature_set.population -%}
{{ tallyvec._apply_population(feature_set.inputs[feature_set.population], feature_set.entity, cutoff_cte) }},

{% endif -%}
events as (

    select
        *,
        {%- if date_windowed_inputs %}
        {{ tallyvec._get_window_time(date_windowed_inputs) }} as _window_time,
        {%- endif %}
        {%- if has_time or feature_set.population %}
        case
            when _missing_reason is not null then _missing_reason
            {%- if feature_set.spine %}
            when not _is_in_spine then 'not_in_spine'
            {%- elif feature_set.population %}
            when not _is_in_population and _input != '{{ feature_set.population }}' then 'not_in_population'
            {%- endif %}
            {%- if has_time %}
            when _is_late then 'after_cutoff'
            {%- endif %}
        end as _exclusion_reason,
        {%- else %}
        _missing_reason as _exclusion_reason,
        {%- endif %}
        -- An invalid value in an excluded row has no effect, but an invalid time or key could be why the row is excluded.
        coalesce(_match_problem, {{ '_cutoff_problem, ' if infers_cutoff }}if(_exclusion_reason is null, _value_problem, null)) as _problem
    from {{ population_cte }}

)
{%- endmacro %}


{#
  Returns the CTE `entity_rows`: the rows of `inputs` in `parent_cte`, partitioned by entity. This is the only shuffle.
  An entity's events are scattered, so a partial aggregation before it would only add work.

  A row with a null key stays excluded, but gets its partition's id as a key, so that such rows do not all go to one task.
  A separate column for that would be a second grouping key, which takes a fifth longer.
#}
{% macro _partition_by_entity(inputs, parent_cte) -%}
{%- set key_aliases = inputs[0].key_fields | map(attribute='alias') | list -%}
entity_rows as (

    select /*+ repartition({{ key_aliases | join(', ') }}) */
        {%- for key in inputs[0].key_fields %}
        {%- set type = 'string' if key.matches_as_text else key.type %}
        {%- if modules.re.match('string|[a-z]*int$|decimal|double', type) %}
        coalesce({{ key.alias }}, try_cast(spark_partition_id() as {{ type }})) as {{ key.alias }},
        {%- else %}
        {{ key.alias }},
        {%- endif %}
        {%- endfor %}
        {{ tallyvec._list_row_columns(inputs) | reject('in', key_aliases) | join(',\n        ') }}
    from {{ parent_cte }}

)
{%- endmacro %}


{# Returns the identifiers of the columns that any of `inputs` has once its nulls are filled. #}
{% macro _list_row_columns(inputs) %}
  {% set columns = [] %}
  {% for input in inputs %}
    {% do columns.extend(input.fields.values() | map(attribute='alias')) %}
    {% do columns.extend(tallyvec._list_annotation_columns(input)) %}
  {% endfor %}
  {{ return(columns | unique | list) }}
{% endmacro %}


{# Returns the values that `_exclusion_reason` can have in the rows of `input`, in the order in which they are tested. #}
{% macro _list_exclusion_reasons(feature_set, input) %}
  {% set reasons = [] %}
  {% for reason, is_possible in [
    ('null_entity', true),
    ('no_time', input.time),
    ('no_known_at', input.known_at),
    ('not_in_spine', feature_set.spine),
    ('not_in_population', feature_set.population and feature_set.population != input.name),
    ('after_cutoff', input.time),
  ] if is_possible %}
    {% do reasons.append(reason) %}
  {% endfor %}
  {{ return(reasons) }}
{% endmacro %}


{# Returns a condition on the CTE `events`: whether a row is an event of the input `input_name`, within `window`. #}
{% macro _build_event_condition(feature_set, input_name, window=none) -%}
  {%- set hours = tallyvec._parse_hours(window) -%}
  {%- set time = '_window_time' if hours and tallyvec._get_date_windowed_inputs(feature_set.inputs.values()) else '_time' -%}
  _exclusion_reason is null
  {%- if feature_set.inputs | length > 1 %} and _input = '{{ input_name }}'{% endif %}
  {%- if hours %} and {{ time }} >= _as_of - interval {{ hours }} hours{% endif %}
{%- endmacro %}
