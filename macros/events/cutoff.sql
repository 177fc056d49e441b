{#
  Returns the CTE `cutoff_rows`: the CTE `parent_cte` with the set's one cutoff `_as_of`, and whether each row `_is_late`.
  With `infers_cutoff`, the cutoff is that of the CTE `inferred_cutoff`.
#}
{% macro _apply_cutoff(feature_set, parent_cte, infers_cutoff) -%}
{%- set usable_from = tallyvec._get_usable_from(feature_set.inputs.values()) -%}
cutoff_rows as (

    select
        {%- if infers_cutoff %}
        {{ parent_cte }}.*,
        inferred_cutoff.*,
        false as _is_late
    from {{ parent_cte }}
    cross join inferred_cutoff
        {%- else %}
        *,
        {%- if feature_set.as_of %}
        {{ tallyvec._cast_to_utc(tallyvec._quote_literal(feature_set.as_of), 'string', none, feature_set.time_zone) }} as _as_of,
        {%- else %}
        {{ usable_from }} + interval '0.000001' second as _as_of,
        {%- endif %}
        {{ usable_from }} >= _as_of as _is_late
    from {{ parent_cte }}
        {%- endif %}

)
{%- endmacro %}


{#
  Returns the expression for the instant from which a row of `inputs` may be used.
  It is null for an input with no time, whose rows are valid at every cutoff.
#}
{% macro _get_usable_from(inputs) -%}
  {%- if inputs | selectattr('has_usable_from') | list -%}
    _usable_from
  {%- elif inputs | selectattr('known_at') | list -%}
    greatest(_time, _known_at)
  {%- elif inputs | selectattr('time') | list -%}
    _time
  {%- else -%}
    cast(null as timestamp_ntz)
  {%- endif -%}
{%- endmacro %}


{#
  Returns the CTEs from `parent_cte` to `inferred_cutoff`, which scan the time columns once more. Its one row has `_as_of`,
  the instant after the latest event, and a `_cutoff_problem` if that event is an outlier.

  One date such as 9999-12-31 would empty every window. So the days are grouped into periods as long as the narrowest
  window, or 30 days. The last period is an outlier if it is nearly empty compared with the others, has a few events
  after a long gap, or is a single day after twenty empty years.
#}
{% macro _infer_cutoff(feature_set, parent_cte) -%}
{%- set usable_from = tallyvec._get_usable_from(feature_set.inputs.values()) -%}
{%- set window_hours = [] -%}
{%- for window in feature_set.windows if window != 'all' -%}
  {%- do window_hours.append(tallyvec._parse_hours(window)) -%}
{%- endfor -%}
{%- set period_days = [window_hours | min // 24, 7] | max if window_hours else 30 -%}
day_totals as (

    select
        max({{ usable_from }}) as latest,
        count(*) as events,
        datediff(max(max({{ usable_from }})) over (), max({{ usable_from }})) div {{ period_days }} as period
    from {{ parent_cte }}
    where _missing_reason is null and _time is not null
    group by date({{ usable_from }})

),

period_totals as (

    select
        period,
        max(latest) as latest,
        sum(events) as events,
        count(*) as days
    from day_totals
    group by period

),

period_summary as (

    select
        max(latest) as latest,
        sum(events) filter (where period = 0) as last_events,
        sum(days) filter (where period = 0) as last_days,
        min(period) filter (where period > 0) as gap,
        sum(events) filter (where period > 0) as other_events,
        sum(days) filter (where period > 0) as other_days,
        (max(period) - gap + 1) / count(*) filter (where period > 0) as usual_gap,
        sum(pow(events, 2)) filter (where period > 0) / other_events as usual_events,
        max_by(latest, events) filter (where period > 0) as usual_time
    from period_totals

),

inferred_cutoff as (

    select
        latest + interval '0.000001' second as _as_of,
        case
            when (last_events * 20 < usual_events and (gap > 1 or last_days <= 3))
                or (last_events * 20 < other_events and gap > 10 * usual_gap and last_days <= 3)
                or (gap * {{ period_days }} > 7300 and last_days = 1 and (other_days > 1 or other_events >= last_events))
                then concat(
                    'the cutoff would follow the latest time, ', string(latest), ', but that looks like a stray date: its last {{ period_days }} days hold ',
                    string(last_events), ' of ', string(last_events + other_events), ' events, and the busiest end on ', string(date(usual_time)),
                    '. Set the cutoff with `as_of`, or if the date stands for a missing one, list it in `null_values`.'
                )
        end as _cutoff_problem
    from period_summary

)
{%- endmacro %}
