{#
  What the table behind `__collected` holds beyond its view: the columns that start with _, and the rows that are
  not _is_entity. They let the audit, the checks and `__numeric_stats` do without a scan of their own.
#}

{# Returns the aggregates for the hidden columns `_is_entity`, `_audit`, `_written_key` and `_problem` of `feature_set`. #}
{% macro _collect_audit(feature_set) %}
  {%- set spine = tallyvec._get_spine_input(feature_set) %}
        -- The rest is for the audit.
        {#- With a count_if here, Spark would copy every array once more before it sorts it. #}
        bool_or(_exclusion_reason is null) as _is_entity,
        struct(
            {%- for input in tallyvec._get_event_inputs(feature_set) %}
            {%- set is_read %}_input = '{{ input.name }}'{{ ' and coalesce(_copy_index, 0) = 0' if feature_set.spine }}{% endset %}
            count(*) filter (where {{ is_read }}) as {{ tallyvec._build_column_name('rows_read', input.name) }},
            count(*) filter (where {{ is_read }} and _is_respelled) as {{ tallyvec._build_column_name('respelled_keys', input.name) }},
            {%- for reason in tallyvec._list_exclusion_reasons(feature_set, input) %}
            count(*) filter (where {{ is_read }} and _exclusion_reason = '{{ reason }}') as {{ tallyvec._build_column_name(reason, input.name) }},
            {%- endfor %}
            {%- endfor %}
            {%- for aggregate in tallyvec._get_masked_aggregates(feature_set) %}
            count(*) filter (where {{ tallyvec._build_event_condition(feature_set, aggregate.input) }} and {{ tallyvec._get_last_instant(aggregate.field) }} >= _as_of)
                as dates_after_cutoff_{{ loop.index0 }},
            {%- endfor %}
            {%- if not feature_set.spine and tallyvec._has_time(feature_set) %}
            max(_as_of) filter (where _missing_reason is null) as as_of,
            {%- endif %}
            {{ tallyvec._quote_literal(tojson(tallyvec._get_file_decimal_separators(feature_set.inputs.values()))) }} as decimal_marks,
            filter(array(
                {%- for input in feature_set.inputs.values() %}
                {%- for field in input.fields.values() if field.currency_alias %}
                array({{ tallyvec._quote_literal(field.output_name) }}, min({{ field.currency_alias }}) filter (where _exclusion_reason is null)),
                array({{ tallyvec._quote_literal(field.output_name) }}, max({{ field.currency_alias }}) filter (where _exclusion_reason is null)),
                {%- endfor %}
                {%- endfor %}
                array('', null)
            ), pair -> pair[1] is not null) as currencies
        ) as _audit,
        {%- if tallyvec._needs_written_key(feature_set) %}
        min(_written_key) filter (where _exclusion_reason is null{% if spine %} and _input = '{{ spine.name }}'{% endif %}) as _written_key,
        {%- endif %}
        case
            when max(_problem) is not null then max(_problem)
            {%- if feature_set.spine %}
            when count(*) filter (where _input = '{{ spine.name }}') > 1
                then {{ tallyvec._build_entity_message(feature_set.key, 'the spine has several rows', 'Keep one for each entity and cutoff.') }}
            {%- endif %}
            {%- for sum in feature_set.aggregates if sum.kind == 'sum' and sum.field.type.startswith(('bigint', 'decimal')) %}
            when {{ tallyvec._build_aggregate(feature_set, sum) }} is null and {{ tallyvec._build_aggregate(feature_set, dict(sum, kind='count')) }} > 0
                then {{ tallyvec._build_entity_message(feature_set.key, 'the sum of the column `' ~ sum.field.output_name ~ '` is too large for its type,',
                  'Cast it to double in a staging model, or if a huge value stands for a missing one, list that in `null_values`.') }}
            {%- endfor %}
        end as _problem
{%- endmacro %}


{# Returns the `days_since` aggregates of `feature_set` in which a date after the cutoff counts as null. #}
{% macro _get_masked_aggregates(feature_set) %}
  {{ return(feature_set.aggregates | selectattr('kind', 'eq', 'days_since') | rejectattr('known_in_advance') | list) }}
{% endmacro %}


{#
  Returns each decimal separator of `inputs` that came from a file, by input and lowercase column.
  A model stores them, to parse raw rows as the set did.
#}
{% macro _get_file_decimal_separators(inputs) %}
  {% set separators = {} %}
  {% for input in inputs %}
    {% for field in input.fields.values()
      if field.role in ['number', 'order', 'label'] and field.option != 'stats' and field.type == 'string' and field.decimal and field.decimal != input.decimal %}
      {% do separators.setdefault(input.name, {}).update({field.name | lower: field.decimal}) %}
    {% endfor %}
  {% endfor %}
  {{ return(separators) }}
{% endmacro %}


{#
  Returns the aggregates that collect each entity's numbers for the `stats` of `feature_set`.
  A null becomes NaN: `__numeric_stats` counts nulls, which collect_list would drop.
#}
{% macro _collect_stats(feature_set) %}
  {%- for stat in feature_set.stats %}
        {%- set event_filter %}filter (where {{ tallyvec._build_event_condition(feature_set, stat.input, feature_set.inputs[stat.input].widest) }}){% endset %}
        {%- if stat.field_of_numbers.role == 'numbers' %}
        flatten(collect_list({{ stat.field_of_numbers.alias }}) {{ event_filter }})
        {%- else %}
        collect_list(coalesce(double({{ stat.field_of_numbers.alias }}), double('nan'))) {{ event_filter }}
        {%- endif %} as {{ tallyvec._quote_identifier('_numbers_' ~ stat.name) }},
  {%- endfor %}
{%- endmacro %}


{# Returns the last select of `__collected`, from `parent_cte`. It resolves each entity value, and builds the maps of valued levels. #}
{% macro _select_stored_columns(feature_set, parent_cte) -%}
{%- set expressions = {} -%}
{%- for column in feature_set.entity_values -%}
  {%- do expressions.update({column.name: tallyvec._get_entity_value(column, feature_set.null_token)}) -%}
{%- endfor -%}
{%- for name, column in tallyvec._get_valued_arrays(feature_set).items() -%}
  {%- set levels %}{{ tallyvec._quote_identifier('collected_' ~ name) }}['level']{% endset -%}
  {%- do expressions.update({'collected_' ~ name: levels, 'values_' ~ name: tallyvec._build_level_value_map(column, name)}) -%}
{%- endfor -%}
select
    {{ tallyvec._select_output_key(feature_set) }},
    {%- for name in feature_set.columns[feature_set.key | length:] %}
    {% if name in expressions %}{{ expressions[name] }} as {% endif %}{{ tallyvec._quote_identifier(name) }},
    {%- endfor %}
    {%- for stat in feature_set.stats %}
    {{ tallyvec._quote_identifier('_numbers_' ~ stat.name) }},
    {%- endfor %}
    _is_entity,
    _audit,{{ '\n    _written_key,' if tallyvec._needs_written_key(feature_set) }}
    {%- if tallyvec._group_single_values(feature_set) %}
    coalesce(
        _problem
        {%- for input_name, columns in tallyvec._group_single_values(feature_set) %},
        {{ tallyvec._build_conflict_message(feature_set.key, input_name, columns) }}
        {%- endfor %}
    ) as _problem
    {%- else %}
    _problem
    {%- endif %}
from {{ parent_cte }}
{%- endmacro %}


{# Returns the expression for an error message: `cause`, the row's values of `key_columns`, and `remedy`. #}
{% macro _build_entity_message(key_columns, cause, remedy) -%}
  concat({{ tallyvec._quote_literal(cause ~ ' for ' ~ key_columns | join(', ') ~ ' = ') }}, concat_ws(', '
    {%- for column in key_columns %}, string({{ tallyvec._quote_identifier(column) }}){% endfor %}), {{ tallyvec._quote_literal('. ' ~ remedy) }})
{%- endmacro %}
