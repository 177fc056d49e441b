{#
  Validates `raw_values` against the options of `section`, and returns them with the defaults filled in.
  `location` starts each error message, and says where the section is in the set `set_name`.
#}
{% macro _validate_section(set_name, section, raw_values, location='') %}
  {% set options = tallyvec._get_options(section) %}
  {% if raw_values is not mapping %}
    {% set first_key = options | first %}
    {% do tallyvec._raise_config_error(set_name, (location or 'it ') ~ 'must be a mapping, not ' ~ raw_values | pprint
      ~ '. Example: {' ~ first_key ~ ': ' ~ options[first_key].example ~ '}') %}
  {% endif %}

  {% for key in raw_values if key not in options %}
    {% set nearest_key = tallyvec._find_nearest_choice(key | string, options | list) %}
    {% do tallyvec._raise_config_error(set_name, location ~ 'unknown key `' ~ key ~ '`. The keys are: '
      ~ options | join(', ') ~ '. Example: ' ~ nearest_key ~ ': ' ~ options[nearest_key].example) %}
  {% endfor %}

  {% set values = {} %}
  {% for key, option in options.items() %}
    {% set value = raw_values.get(key) %}
    {% set example = '. Example: ' ~ key ~ ': ' ~ option.example %}
    {% if value is none and option.get('required') %}
      {% do tallyvec._raise_config_error(set_name, location ~ '`' ~ key ~ '` is missing' ~ example) %}
    {% elif value is none %}
      {% set value = option.get('default') %}
    {% elif not tallyvec._is_valid_value(option.kind, value) %}
      {% do tallyvec._raise_config_error(set_name, location ~ '`' ~ key ~ '` must be '
        ~ tallyvec._describe_kind(option.kind, value) ~ ', not ' ~ value | pprint ~ example) %}
    {% elif option.kind == 'columns' and value is string %}
      {% set value = [value] %}
    {% elif option.kind in ['null values', 'levels'] %}
      {% set value = value | map('string') | list %}
    {% endif %}
    {% do values.update({key: value}) %}
  {% endfor %}
  {{ return(values) }}
{% endmacro %}


{# Returns whether `value` is valid for an option of `kind`. #}
{% macro _is_valid_value(kind, value) %}
  {% if kind is not string %}
    {{ return(value in kind) }}
  {% endif %}
  {% set is_text = value is string and value != '' %}
  {% set is_number = value is number and value is not boolean %}
  {% set is_count = value is integer and value >= 1 %}
  {% set is_list = value is sequence and value is not string and value is not mapping %}
  {% set items = value | list if is_list or value is mapping else [value] %}
  {% set non_texts = items | reject('string') | list %}
  {% set are_column_names = not non_texts and '' not in items %}
  {% set span_pattern = '[1-9][0-9]{0,4}[hdw]' %}

  {% if kind == 'windows' %}
    {% for item in items if item != 'all' and not modules.re.fullmatch(span_pattern, item | string) %}
      {{ return(false) }}
    {% endfor %}
    {{ return(is_list) }}
  {% elif kind == 'null values' %}
    {% set are_scalars = non_texts | reject('integer') | reject('float') | list == [] %}
    {{ return(is_list and are_scalars and not tallyvec._has_ambiguous_integer(value)) }}
  {% elif kind == 'levels' %}
    {% set are_scalars = non_texts | reject('integer') | list == [] %}
    {% set are_distinct = items | map('string') | unique(case_sensitive=true) | list | length == items | length %}
    {{ return(is_list and are_scalars and are_distinct and not tallyvec._has_ambiguous_integer(value)) }}
  {% elif kind == 'span' %}
    {{ return(is_text and modules.re.fullmatch(span_pattern, value) is not none) }}
  {% elif kind == 'time zone' %}
    {{ return(is_text and tallyvec._is_time_zone(value)) }}
  {% elif kind == 'timestamp' %}
    {{ return(tallyvec._is_iso_timestamp(value | string)) }}
  {% endif %}
  {{ return({
    'text': is_text,
    'switch': value is boolean,
    'count': is_count,
    'index': value is integer and value >= 0,
    'folds': is_count and 2 <= value <= 20,
    'positive number': is_number and value > 0,
    'count or share': is_count or (value is float and 0 < value < 1),
    'imputation': is_number or value in ['median', 'mean', 'mode'],
    'list': is_list,
    'mapping': value is mapping,
    'mapping or switch': value is mapping or value is boolean,
    'mapping or count': value is mapping or is_count,
    'columns': are_column_names and value is not mapping,
    'columns with options': are_column_names,
    'relation': is_text or (value is mapping and value | map('string') | sort == ['source', 'table']),
  }[kind]) }}
{% endmacro %}


{# Returns what an option of `kind` must be, for the message that rejects `value`. #}
{% macro _describe_kind(kind, value) %}
  {% if kind is not string %}
    {{ return('one of ' ~ kind | join(', ')) }}
  {% endif %}
  {% set quoting_hint = ' (without them, YAML reads 010 as 8 and 000 as 0)' if tallyvec._has_ambiguous_integer(value) else '' %}
  {{ return({
    'windows': 'a list of spans in h, d or w, or `all`',
    'null values': 'a list of texts, each in quotes' ~ quoting_hint,
    'levels': 'a list of different texts, each in quotes' ~ quoting_hint,
    'span': 'a span in h, d or w',
    'time zone': 'UTC, a name of the form Region/City from the IANA database, or an offset in quotes such as "+05:30"',
    'timestamp': 'a date or time in ISO form',
    'text': 'text',
    'switch': 'true or false',
    'count': 'a whole number from 1',
    'index': 'a whole number from 0',
    'folds': 'a whole number from 2 to 20',
    'positive number': 'a number above 0',
    'count or share': 'a whole number from 1, or a share below 1',
    'imputation': 'median, mean, mode or a number',
    'list': 'a list',
    'mapping': 'a mapping',
    'mapping or switch': 'a mapping, or false',
    'mapping or count': 'a version number, {set: other, version: 3} or {file: frozen/members.tvec}',
    'columns': 'a list of column names',
    'columns with options': 'a list of column names, or a mapping of column name to options',
    'relation': "a model's name, or {source: raw, table: claims}",
  }[kind]) }}
{% endmacro %}


{#
  Returns whether `value` is or contains an integer that YAML may have parsed from another text: it reads 01 as 1,
  010 as 8, 000 as 0 and 1:30 as 90. A negative number or a sentinel such as 999 has no plausible other spelling.
#}
{% macro _has_ambiguous_integer(value) %}
  {% for item in (value if value is sequence else [value]) if item is integer %}
    {% if not modules.re.fullmatch('-\\d+|9{3,}', item | string) %}
      {{ return(true) }}
    {% endif %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{# Returns whether `text` names a time zone. An abbreviation such as EST or BST is seasonal or ambiguous, and does not. #}
{% macro _is_time_zone(text) %}
  {% set is_offset = modules.re.fullmatch('[+-](0[0-9]|1[0-4]):[0-5][0-9]', text) is not none %}
  {{ return(text == 'UTC' or is_offset or ('/' in text and text in modules.pytz.all_timezones_set)) }}
{% endmacro %}


{# Returns whether `text` is an ISO 8601 date, with an optional time and offset. #}
{% macro _is_iso_timestamp(text) %}
  {% set match = modules.re.fullmatch(
    '([12]\\d{3})-(0[1-9]|1[0-2])-(\\d\\d)([T ]([01]\\d|2[0-3])(:[0-5]\\d){1,2}(\\.\\d+)?(Z|[+-][01]\\d:[0-5]\\d)?)?', text) %}
  {% if not match %}
    {{ return(false) }}
  {% endif %}
  {% set year, month, day = match.group(1, 2, 3) | map('int') %}
  {# Jinja cannot catch the error for an invalid date, so the day is added to the first of its month. #}
  {% set date = modules.datetime.date(year, month, 1) + modules.datetime.timedelta(day - 1) %}
  {{ return(date.month == month) }}
{% endmacro %}
