{#
  Reads the hidden columns of `data`, the new table of `__collected`, and returns the counts for the view's metadata,
  where `__audit` and the job read them. On a problem it drops `data` and fails, before the view switches.
  With `is_dry_run`, an empty result is no problem.
#}
{% macro _inspect_collected(feature_set, data, is_dry_run) %}
  {% set query %}
    select
        max(_problem),
        max(_audit.decimal_marks),
        to_json(array_distinct(flatten(collect_set(_audit.currencies)))),
        -- Which inputs have an entity in common.
        to_json(collect_set(array(
            {%- for input in tallyvec._get_event_inputs(feature_set) %}
            _audit.{{ tallyvec._build_column_name('rows_read', input.name) }} > _audit.{{ tallyvec._build_column_name('null_entity', input.name) }}{{ ',' if not loop.last }}
            {%- endfor %}
        ))),
        to_json(struct(
            {{ tallyvec._count_entities(feature_set) }} filter (where _is_entity) as entities,
            count_if(_is_entity) as rows,
            {%- if feature_set.has_label %}
            approx_count_distinct(label) as labels,
            typeof(max(label)) as label_type,
            {%- endif %}
            {%- if feature_set.spine %}
            array(string(min(cutoff)), string(max(cutoff))) as cutoffs,
            {%- elif tallyvec._has_time(feature_set) %}
            string(max(_audit.as_of)) as as_of,
            {%- endif %}
            {%- if tallyvec._get_masked_aggregates(feature_set) %}
            named_struct(
                {%- for aggregate in tallyvec._get_masked_aggregates(feature_set) %}
                {{ tallyvec._quote_literal(aggregate.name) }}, coalesce(sum(_audit.dates_after_cutoff_{{ loop.index0 }}), 0){{ ',' if not loop.last }}
                {%- endfor %}
            ) as dates_after_cutoff,
            {%- endif %}
            named_struct(
                {%- for input in tallyvec._get_event_inputs(feature_set) %}
                '{{ input.name }}', struct(
                    coalesce(sum({{ tallyvec._build_column_name('events', input.name) }}), 0) as events,
                    coalesce(sum({{ tallyvec._build_column_name('events', input.name, input.widest) }}), 0) as events_in_windows,
                    {%- for count in ['rows_read', 'respelled_keys'] %}
                    coalesce(sum(_audit.{{ tallyvec._build_column_name(count, input.name) }}), 0) as {{ count }},
                    {%- endfor %}
                    struct(
                        {%- for reason in tallyvec._list_exclusion_reasons(feature_set, input) %}
                        coalesce(sum(_audit.{{ tallyvec._build_column_name(reason, input.name) }}), 0) as {{ reason }}{{ ',' if not loop.last }}
                        {%- endfor %}
                    ) as left_out
                ){{ ',' if not loop.last }}
                {%- endfor %}
            ) as inputs
        ))
    from {{ data }}
  {% endset %}
  {% set row_problem, separators_json, currencies_json, overlaps_json, counts_json = run_query(query)[0] %}
  {% set counts = dict(
    fromjson(counts_json), decimal_marks=fromjson(separators_json or '{}'), column_types=tallyvec._read_column_types(feature_set)) %}
  {% set problem = row_problem or tallyvec._get_mixed_currency_error(fromjson(currencies_json)) %}
  {% if not problem and not is_dry_run %}
    {% set empty_reason = tallyvec._get_empty_result_reason(feature_set, counts, fromjson(overlaps_json)) %}
    {% set problem = empty_reason ~ ' The last good tables are kept.' if empty_reason else none %}
  {% endif %}
  {% if problem %}
    {% do tallyvec._drop_table(data, tallyvec._describe_relation(data)) %}
    {% do tallyvec._raise_config_error(feature_set.name, problem) %}
  {% endif %}

  {% if feature_set.has_label %}
    {% do counts.update(label_is_quantity=tallyvec._is_label_quantity(feature_set, data, counts)) %}
  {% endif %}
  {% do tallyvec._log_exclusions(feature_set.name, counts) %}
  {{ return(counts) }}
{% endmacro %}


{# Logs the rows that were excluded and the dates that became null, from the `counts` of the set `set_name`. #}
{% macro _log_exclusions(set_name, counts) %}
  {% for name, input in counts.inputs.items() %}
    {% for reason, row_count in input.left_out.items() if row_count %}
      {% do log('tallyvec: feature set `{}`: {:,} rows{} left out ({}).'.format(set_name, row_count, name and ' of `' ~ name ~ '`', reason), info=true) %}
    {% endfor %}
  {% endfor %}
  {% for name, date_count in counts.get('dates_after_cutoff', {}).items() if date_count %}
    {% do log(('tallyvec: feature set `{}`: in `{}`, {:,} dates after the cutoff count as null. If they are known beforehand, '
      ~ 'as a due date is, set `known_in_advance: true`. A two-digit year below 69 is read as 2000 or later.').format(set_name, name, date_count), info=true) %}
  {% endfor %}
{% endmacro %}


{#
  Returns whether the label in the table `data`, which has these `counts`, is a quantity and not a set of classes.
  Unless `label_type` says so, a quantity is a number with over 20 values, or with over 2 and a fraction.
#}
{% macro _is_label_quantity(feature_set, data, counts) %}
  {% set is_number = tallyvec._is_numeric_type(counts.label_type) %}
  {% if feature_set.label_type == 'numeric' and not is_number %}
    {% do tallyvec._raise_config_error(feature_set.name, '`label_type` is numeric, but the label is ' ~ counts.label_type ~ '. Cast it to a number.') %}
  {% elif feature_set.label_type != 'auto' or not is_number or counts.labels <= 2 %}
    {{ return(feature_set.label_type == 'numeric') }}
  {% endif %}
  {% set query %}
    select int(count(*) > 20 or (count(*) > 2 and bool_or(label % 1 != 0)))
    from (select distinct label from {{ data }} where _is_entity and label is not null limit 21)
  {% endset %}
  {{ return(run_query(query)[0][0] == 1) }}
{% endmacro %}


{# Returns the error message for a column with several currencies, or none. `pairs` has each distinct [column, currency]. #}
{% macro _get_mixed_currency_error(pairs) %}
  {% for column, column_pairs in pairs | groupby(0) if column_pairs | length > 1 %}
    {{ return('the column `' ~ column ~ '` holds amounts in ' ~ column_pairs | map('last') | sort | join(' and ')
      ~ ', which do not add up. Convert them to one currency in a staging model.') }}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}
