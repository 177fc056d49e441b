{#
  Returns the keys of the resolved set that come from the tables of `feature_set`: `inputs`, and each list of columns
  over all inputs, in their order. `feature_set` is the validated section `set`.
#}
{% macro _resolve_inputs(feature_set) %}
  {% set set_name = feature_set.name %}
  {% set tables = tallyvec._validate_tables(feature_set) %}
  {% set resolved = {'inputs': {}, 'categorical': [], 'attributes': [], 'numeric': [], 'keep': [], 'aggregates': [], 'stats': []} %}
  {% for input_name, table in tables.items() %}
    {% set input = tallyvec._resolve_input(feature_set, input_name, table) %}
    {% do resolved.inputs.update({input_name: input}) %}
    {% for section in ['categorical', 'attributes'] + (['numeric', 'keep'] if input_name else []) %}
      {% do resolved[section].extend(tallyvec._resolve_columns(set_name, input_name, section, table.get(section, []))) %}
    {% endfor %}
    {% if table is not sameas feature_set.spine %}
      {% set has_recency = (input_name and table.recency) or (feature_set.recency and input.time) %}
      {% do resolved.aggregates.extend(tallyvec._resolve_aggregates(set_name, input, table, has_recency)) %}
      {% set raw_stats = table.sum if table.stats is none else table.stats %}
      {% do resolved.stats.extend(tallyvec._resolve_stats(set_name, input_name, raw_stats)) %}
    {% endif %}
  {% endfor %}

  {# The set's own `numeric` and `keep` can name a column of any input, by its public name. #}
  {% set numeric = tallyvec._resolve_columns(set_name, '', 'numeric', feature_set.numeric) + resolved.numeric %}
  {% set numeric = tallyvec._expand_numeric_columns(numeric, resolved.aggregates) %}
  {% set keep = tallyvec._resolve_columns(set_name, '', 'keep', feature_set.keep) + resolved.keep %}
  {% set key_columns = tallyvec._get_key_columns(feature_set.entity, feature_set.spine) %}
  {% set computed_names = (key_columns + resolved.aggregates | map(attribute='name') | list) | map('lower') | list %}
  {% for column in numeric if not column.input and not column.is_aggregate %}
    {% do column.update(tallyvec._find_column_origin(set_name, tables | list, column.name)) %}
  {% endfor %}
  {% for column in keep if not column.input and column.name | lower not in computed_names %}
    {% do column.update(tallyvec._find_column_origin(set_name, tables | list, column.name)) %}
  {% endfor %}

  {% do resolved.update(keep=keep, numeric=[]) %}
  {% for input_name in tables %}
    {% do resolved.numeric.extend(numeric | selectattr('input', 'eq', input_name)) %}
  {% endfor %}
  {{ return(resolved) }}
{% endmacro %}


{# Returns the validated options of each table of `feature_set`, by input name: its plain `from`, `inputs` and `spine`. #}
{% macro _validate_tables(feature_set) %}
  {% set set_name = feature_set.name %}
  {% set tables = {'': feature_set} if feature_set['from'] else {} %}
  {% for input_name, raw_input in feature_set.inputs.items() %}
    {% if input_name is not string or not modules.re.fullmatch('[a-z][a-z0-9_]{0,39}', input_name) or input_name == 'spine' %}
      {% do tallyvec._raise_config_error(set_name, '`' ~ input_name ~ '` cannot name an input. Use up to 40 lowercase '
        ~ 'letters, digits and underscores, and not `spine`. Example: visits') %}
    {% endif %}
    {% set location = 'in the input `' ~ input_name ~ '`, ' %}
    {% do tables.update({input_name: tallyvec._validate_section(set_name, 'input', raw_input, location)}) %}
  {% endfor %}
  {% if not tables %}
    {% do tallyvec._raise_config_error(set_name, '`from` is missing, and so are `inputs`. Example: from: stg_claims') %}
  {% endif %}
  {% if not feature_set['from'] %}
    {% for key, option in tallyvec._get_options('input').items() if not option.get('shared') %}
      {% if feature_set[key] not in [option.get('default'), [], {}] %}
        {% do tallyvec._raise_config_error(set_name,
          '`' ~ key ~ '` describes the rows of one table. Move it into the input that has the column.') %}
      {% endif %}
    {% endfor %}
  {% endif %}
  {% if feature_set.spine %}
    {% do tables.update(spine=feature_set.spine) %}
  {% endif %}
  {{ return(tables) }}
{% endmacro %}


{# Returns the entry of `inputs` for `table`, the validated options of `input_name`. `feature_set` gives the shared ones. #}
{% macro _resolve_input(feature_set, input_name, table) %}
  {% set input = {'name': input_name} %}
  {% for key, option in tallyvec._get_options('input').items() if 'resolved_in' not in option %}
    {% set value = table.get(key, option.get('default')) %}
    {% set is_inherited = option.get('shared') and value in [option.get('default'), []] %}
    {% do input.update({key: feature_set[key] if is_inherited else value}) %}
  {% endfor %}
  {% if input_name %}
    {# An input's `null_values` add to the set's. #}
    {% do input.update(null_values=feature_set.null_values + table.get('null_values', [])) %}
  {% endif %}
  {% set windows = feature_set.windows if table.time and table is not sameas feature_set.spine else [] %}
  {{ return(dict(input, windows=windows, widest=tallyvec._get_widest_window(windows))) }}
{% endmacro %}


{#
  Returns the `input` and `column` behind `public_name`, such as people_region, given the set's `input_names`.
  A name that starts with none of them belongs to the plain `from`.
#}
{% macro _find_column_origin(set_name, input_names, public_name) %}
  {% set has_plain_from = '' in input_names %}
  {# Reverse order tries the longer name first where one is a prefix of another. #}
  {% for input_name in input_names | select | sort(reverse=true) %}
    {% if public_name.lower().startswith(input_name ~ '_') and not (input_name == 'spine' and has_plain_from) %}
      {{ return({'input': input_name, 'column': public_name[input_name | length + 1:]}) }}
    {% endif %}
  {% endfor %}
  {% if not has_plain_from %}
    {% do tallyvec._raise_config_error(set_name, '`' ~ public_name ~ '` is no column of an input, nor one of their sums and '
      ~ "counts. Start it with the input's name. Example: " ~ input_names | first ~ '_' ~ public_name) %}
  {% endif %}
  {{ return({'input': '', 'column': public_name}) }}
{% endmacro %}


{# Returns the input that reads the spine of `feature_set`, or none if it has no spine. #}
{% macro _get_spine_input(feature_set) %}
  {{ return(feature_set.inputs.get('spine')) }}
{% endmacro %}


{# Returns the input that decides which rows `__collected` has: the spine or the population. None if there is neither. #}
{% macro _get_anchor_input(feature_set) %}
  {{ return(tallyvec._get_spine_input(feature_set) or feature_set.inputs.get(feature_set.population)) }}
{% endmacro %}


{# Returns whether `feature_set` has a cutoff. Without an input that has a time, only `days_since` needs one. #}
{% macro _has_time(feature_set) %}
  {% set timed_inputs = feature_set.inputs.values() | selectattr('time') | list %}
  {{ return(timed_inputs != [] or 'days_since' in feature_set.aggregates | map(attribute='kind')) }}
{% endmacro %}


{# Returns the inputs of `feature_set` whose rows are events, which is all but the spine. #}
{% macro _get_event_inputs(feature_set) %}
  {{ return(feature_set.inputs.values() | reject('sameas', tallyvec._get_spine_input(feature_set)) | list) }}
{% endmacro %}
