{#
  Returns the CTE `population_rows`: the CTE `parent_cte` with `_is_in_population`, which says whether the input
  `population` has a row with the same `entity_columns`.
#}
{% macro _apply_population(population, entity_columns, parent_cte) -%}
population_rows as (

    select
        *,
        bool_or(_input = '{{ population.name }}' and _missing_reason is null{{ ' and not _is_late' if population.time }})
            over (partition by {{ tallyvec._quote_identifiers(entity_columns) }}) as _is_in_population
    from {{ parent_cte }}

)
{%- endmacro %}
