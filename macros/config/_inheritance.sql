{#
  Returns `raw_config`, that of the set `set_name`, with the options that it inherits. A set inherits if it is pinned
  to the model of another set, its parent, and lists no features itself. It gets all options whose scope is not `set`.

  `raw_config` is not validated yet. If it is malformed, it is returned unchanged, for the validation to reject.
#}
{% macro _inherit_from_pinned_set(set_name, raw_config) %}
  {% set pin = raw_config.get('model') if raw_config is mapping else none %}
  {% if pin is not mapping or pin.get('set') is not string or pin.set == set_name %}
    {{ return(raw_config) }}
  {% endif %}
  {% set parent = var('tallyvec_feature_sets', {}).get(pin.set) %}
  {% set raw_inputs = raw_config.get('inputs') or {} %}
  {% if parent is not mapping or raw_inputs is not mapping or raw_inputs.values() | reject('mapping') | list %}
    {{ return(raw_config) }}
  {% endif %}
  {% for table in [raw_config] + raw_inputs.values() | list %}
    {% if table.get('categorical') or table.get('attributes') or table.get('numeric') %}
      {{ return(raw_config) }}
    {% endif %}
  {% endfor %}
  {% do tallyvec._check_pinned_sources(set_name, raw_config, pin.set, parent) %}

  {% set sections = tallyvec._get_option_sections() %}
  {% set merged = tallyvec._merge_options(sections, 'set', parent, raw_config) %}
  {% set inputs = dict(raw_inputs) %}
  {% for input_name, parent_input in (parent.get('inputs') or {}).items() %}
    {% set merged_input = tallyvec._merge_options(sections, 'input', parent_input, raw_inputs.get(input_name, {})) %}
    {% do inputs.update({input_name: merged_input}) %}
  {% endfor %}
  {% do merged.update(inputs=inputs) %}
  {% if raw_config.get('spine') is mapping %}
    {% do merged.update(spine=tallyvec._merge_options(sections, 'spine', parent.get('spine') or {}, raw_config.spine)) %}
    {# The spine gives the rows, so the parent's `population` does not apply. #}
    {% do merged.update(population=raw_config.get('population')) %}
  {% endif %}
  {{ return(merged) }}
{% endmacro %}


{#
  Returns the inheritable options among `parent_values`, overridden by `child_values`. Both are raw options of
  `section`, which is a key of `sections`, the result of `_get_option_sections`.
#}
{% macro _merge_options(sections, section, parent_values, child_values={}) %}
  {% set options = sections[section] %}
  {% set merged = {} %}
  {% for key, value in parent_values.items() if options.get(key, {}).get('scope') != 'set' %}
    {% set is_section = key in options and key in sections and value is mapping %}
    {% if is_section and options[key].kind == 'columns with options' %}
      {% set columns = dict(value) %}
      {% for column_name, column_values in value.items() if column_values is mapping %}
        {% do columns.update({column_name: tallyvec._merge_options(sections, key, column_values)}) %}
      {% endfor %}
      {% do merged.update({key: columns}) %}
    {% else %}
      {% do merged.update({key: tallyvec._merge_options(sections, key, value) if is_section else value}) %}
    {% endif %}
  {% endfor %}
  {% do merged.update(child_values) %}
  {{ return(merged) }}
{% endmacro %}


{#
  Stops if the set `set_name`, declared as `raw_config`, reads new rows for one input, and would inherit the `from` of
  another input from `parent`, the set `parent_name`. It would mix new rows with the training rows.
#}
{% macro _check_pinned_sources(set_name, raw_config, parent_name, parent) %}
  {% set child_inputs = dict(raw_config.get('inputs') or {}, **{'': raw_config}) %}
  {% set parent_inputs = dict(parent.get('inputs') or {}, **{'': parent}) %}
  {% set reads_new_rows = child_inputs.values() | selectattr('from') | list != [] %}
  {% for input_name, parent_input in parent_inputs.items() if reads_new_rows and parent_input is mapping %}
    {% set child_input = child_inputs.get(input_name, {}) %}
    {% set is_static = parent_input.get('static') or child_input.get('static') %}
    {% if parent_input.get('from') and not child_input.get('from') and not is_static %}
      {% set subject = 'the input `' ~ input_name ~ '`' if input_name else 'its main table' %}
      {% set example = 'inputs: {' ~ input_name ~ ': {from: stg_new_rows}}' if input_name else 'from: stg_new_rows' %}
      {% do tallyvec._raise_config_error(set_name, 'it gives no `from` for ' ~ subject ~ ', and so would read the rows that `'
        ~ parent_name ~ '` was trained on. Name the table, even if it is the same one, or mark a table that never changes '
        ~ 'with `static: true`. Example: ' ~ example) %}
    {% endif %}
  {% endfor %}
{% endmacro %}
