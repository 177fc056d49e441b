{#
  Returns the CTEs from `entity_rows` to `cutoff_rows`: a copy of each event for every cutoff of its entity that it precedes.
  The spine's rows are in the same union as the events, so it is read once, and a cutoff with no events keeps its row.
  An event that precedes no cutoff stays as one row, with a null `_copy_index`, and is counted as excluded.
#}
{% macro _apply_spine(feature_set) -%}
{%- set spine = tallyvec._get_spine_input(feature_set) -%}
rows_with_cutoffs as (

    select
        *,
        collect_set(if(_input = '{{ spine.name }}', struct(_cutoff, _time{{ ', label' if spine.label }}), null))
            over (partition by {{ tallyvec._quote_identifiers(feature_set.entity) }}) as _cutoffs,
        size(_cutoffs) > 0 as _is_in_spine
    from entity_rows

),

cutoff_rows as (

    select
        *,
        _spine_row['_cutoff'] as cutoff,
        _spine_row['_time'] as _as_of,
        _copy_index is null as _is_late
    from rows_with_cutoffs
        lateral view outer posexplode(filter(_cutoffs, _row -> case
            when _input = '{{ spine.name }}' then _row['_time'] = _time
            when _missing_reason is null then coalesce({{ tallyvec._get_usable_from(feature_set.inputs.values()) }} < _row['_time'], true)
        end)) as _copy_index, _spine_row

)
{%- endmacro %}
