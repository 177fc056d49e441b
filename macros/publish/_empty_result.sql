{#
  Returns why a `__collected` of `feature_set` with these `counts` must not replace the last good one, or none if it may.
  Each of `overlaps` has a boolean for each event input: whether some one entity has rows in it.
#}
{% macro _get_empty_result_reason(feature_set, counts, overlaps) %}
  {% set inputs = tallyvec._get_event_inputs(feature_set) %}
  {% set anchor = tallyvec._get_anchor_input(feature_set) %}
  {% set active_inputs = [] %}
  {% for input in inputs if input.time and counts.inputs[input.name].events_in_windows %}{% do active_inputs.append(input) %}{% endfor %}
  {% for input in inputs | selectattr('name', 'eq', feature_set.population) | list + inputs %}
    {% set input_counts = counts.inputs[input.name] %}
    {% set subject = tallyvec._describe_input(feature_set, input) %}
    {% set is_counted = input.name in feature_set.categorical | map(attribute='input') %}
    {% if not input_counts.rows_read %}
      {{ return((subject if input.name else 'its source') ~ ' has no rows. Check the source.') }}
    {% elif feature_set.spine and not counts.rows %}
      {{ return('its spine has no rows. Check the source.') }}
    {% elif not input_counts.events and (input_counts.left_out.not_in_spine or input_counts.left_out.not_in_population) and not input_counts.left_out.after_cutoff %}
      {{ return('no key of ' ~ tallyvec._describe_input(feature_set, anchor) ~ ' matches an event. ' ~ tallyvec._describe_key_mismatch(feature_set, anchor, input)) }}
    {% elif not input_counts.events and not (input_counts.left_out.after_cutoff and counts.rows) %}
      {% set left_out = [] %}
      {% for reason, row_count in input_counts.left_out.items() if row_count %}{% do left_out.append('{:,} for {}'.format(row_count, reason)) %}{% endfor %}
      {{ return('{} has no entities: all {:,} rows were left out ({}). Check the source{}.'.format(
        subject if input.name else 'it', input_counts.rows_read, left_out | join(', '), ' and `as_of`' if input_counts.left_out.after_cutoff else '')) }}
    {% elif (not input_counts.events or (is_counted and not input_counts.events_in_windows))
      and not (feature_set.model and active_inputs) %}
      {# A pinned model needs no vocabulary, so one input may have no events in its windows while another has some. #}
      {{ return('no event ' ~ ('of ' ~ subject ~ ' ' if input.name) ~ 'is ' ~ ('in a window ' if input_counts.events)
        ~ 'before its cutoff, so every count would be 0. '
        ~ ('The cutoffs run from ' ~ counts.cutoffs | join(' to ') if feature_set.spine else 'The cutoff is ' ~ counts.as_of)
        ~ ', and the events from ' ~ tallyvec._read_time_range(feature_set, input) ~ '. Check '
        ~ ('the spine' if feature_set.spine else '`as_of`') ~ ', `windows` and `time_format`.') }}
    {% endif %}
  {% endfor %}

  {# Each of `overlaps` says which inputs some entity is in. The loop also visits the indices that it appends. #}
  {% set linked_indices = [0] %}
  {% for linked_index in linked_indices %}
    {% for overlap in overlaps if overlap[linked_index] %}
      {% for index in range(inputs | length) if overlap[index] and index not in linked_indices %}{% do linked_indices.append(index) %}{% endfor %}
    {% endfor %}
  {% endfor %}
  {% for index in range(inputs | length) if index not in linked_indices and not anchor %}
    {{ return(tallyvec._describe_input(feature_set, inputs[index]) ~ ' has no entity in common with ' ~ tallyvec._describe_input(feature_set, inputs[0]) ~ '. '
      ~ tallyvec._describe_key_mismatch(feature_set, inputs[0], inputs[index])) }}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}


{# Returns the phrase for `input` in an error message. #}
{% macro _describe_input(feature_set, input) %}
  {% if input is sameas tallyvec._get_spine_input(feature_set) %}
    {{ return('the spine') }}
  {% endif %}
  {{ return('the input `' ~ input.name ~ '`' if input.name else 'the source') }}
{% endmacro %}


{# Returns the sentences of an error message that show a key of `first_input` and one of `second_input`. #}
{% macro _describe_key_mismatch(feature_set, first_input, second_input) %}
  {% set subject = tallyvec._describe_input(feature_set, first_input) %}
  {{ return(subject[0] | upper ~ subject[1:] ~ ' has ' ~ tallyvec._read_example_key(first_input) ~ ', and '
    ~ tallyvec._describe_input(feature_set, second_input) ~ ' ' ~ tallyvec._read_example_key(second_input)
    ~ '. Check `entity`, or spell them alike in a staging model.') }}
{% endmacro %}


{# Returns one key of `input` as text, after the names of its columns. #}
{% macro _read_example_key(input) %}
  {% set query %}
    select concat({{ tallyvec._quote_literal(input.entity | join(', ') ~ ' = "') }}, concat_ws(', ', {{ tallyvec._quote_identifiers(input.entity) }}), '"')
    from {{ tallyvec._get_relation(input['from']) }}
    where {{ tallyvec._quote_identifier(input.entity[0]) }} is not null
    limit 1
  {% endset %}
  {{ return(run_query(query)[0][0]) }}
{% endmacro %}


{# Returns the earliest and the latest time of `input`, as text for an error message. #}
{% macro _read_time_range(feature_set, input) %}
  {% set resolved_input = tallyvec._resolve_fields(feature_set).inputs[input.name] %}
  {% set query %}
    with {{ tallyvec._cast_rows(resolved_input) }}
    select concat(min(_time), ' to ', max(_time)) from {{ tallyvec._build_column_name(input.name, 'cast_rows') }}
  {% endset %}
  {{ return(run_query(query)[0][0]) }}
{% endmacro %}
