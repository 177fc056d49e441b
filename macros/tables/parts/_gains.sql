{# Returns the CTEs from `level_rows` to `cells` and `gains`: how much a split on each column reduces the impurity of the classes. #}
{% macro _compute_impurity_gains() -%}
{%- set impurities = {'entropy': tallyvec.entropy, 'gini': tallyvec.gini, 'error': tallyvec.misclassification_error} -%}
cells as (

    select
        _column,
        _level as level,
        label,
        count(*) as events,
        sum(1 / _values) as weight
    from level_rows
    where label is not null
    group by _column, _level, label
    -- Always true. With both sums in use, the two readers of this CTE share one scan.
    having events * weight > 0

),

-- A null level represents the whole column.
classes as (

    select
        _column,
        level,
        sum(events) as events
    from cells
    group by _column, label, rollup (level)

),

impurities as (

    select
        _column,
        level,
        sum(events) as events,
        {%- for measure, impurity in impurities.items() %}
        {{ impurity('events') }} as {{ measure }}{{ ',' if not loop.last }}
        {%- endfor %}
    from classes
    group by _column, level

),

splits as (

    select
        _column,
        {%- for measure in impurities %}
        max(if(level is null, {{ measure }}, null)) as label_{{ measure }},
        sum(if(level is null, 0, events * {{ measure }})) / max(events) as label_{{ measure }}_after,
        {%- endfor %}
        {{ tallyvec.entropy('if(level is null, null, events)') }} as split_entropy
    from impurities
    group by _column

),

gains as (

    select
        *,
        label_entropy - label_entropy_after as information_gain,
        label_gini - label_gini_after as gini_gain,
        label_error - label_error_after as error_gain,
        if(split_entropy < 1e-12, null, information_gain / split_entropy) as gain_ratio
    from splits

)
{%- endmacro %}


{# Returns the same CTEs for a label that is a quantity. The gain is the share of its variance that lies between the levels. #}
{% macro _compute_variance_gains() -%}
cells as (

    select
        _column,
        _level as level,
        count(*) as events,
        avg(double(label)) as mean,
        var_pop(double(label)) as variance,
        sum(1 / _values) as weight,
        sum(double(label) / _values) as weighted
    from level_rows
    where label is not null
    group by _column, _level

),

variance_parts as (

    select
        _column,
        events * variance as within_level,
        events * pow(mean - sum(events * mean) over by_column / sum(events) over by_column, 2) as between_levels
    from cells
    window by_column as (partition by _column)

),

gains as (

    select
        _column,
        try_divide(sum(between_levels), sum(between_levels + within_level)) as variance_explained
    from variance_parts
    group by _column

)
{%- endmacro %}
