{#
  Returns the tags and the default of each option, by the section of the resolved set that holds its value.
  A resolved set carries them as `option_tags`, because the job and `load_model` cannot read the macros.

  The sections `names` and `model` are left out, since each is compared as a whole.
#}
{% macro _get_option_tags() %}
  {% set sections = tallyvec._get_option_sections() %}
  {% set tags = {} %}
  {% for section, options in sections.items() if section not in ['names', 'model'] %}
    {% for key, option in options.items() %}
      {% set is_input_option = section == 'set' and key in sections.input %}
      {% set default_section = 'input' if is_input_option else 'aggregates' if section == 'days_since' else section %}
      {% set resolved_section = option.get('resolved_in', default_section) %}
      {% if resolved_section %}
        {% do tags.setdefault(resolved_section, {}).update({key: {
          'stage': option.get('stage', 'aggregate'),
          'scope': option.get('scope', 'vectors'),
          'in_model': option.get('in_model', true),
          'default': option.get('default'),
        }}) %}
      {% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(tags) }}
{% endmacro %}


{# Returns a digest of the options that shape `__collected`. The others can change without a rebuild of that table. #}
{% macro _compute_digest(feature_set) %}
  {% set tags = feature_set.option_tags %}
  {# An aggregate is a column of `__collected` whether or not `numeric` makes it a feature. #}
  {% set resolved = dict(feature_set, numeric=feature_set.numeric | rejectattr('is_aggregate') | list) %}
  {% set values = {'needs_written_key': tallyvec._needs_written_key(feature_set), 'aggregates': resolved.aggregates} %}
  {% for key, option in tags['set'].items() if option.stage == 'aggregate' %}
    {% set value = resolved[key] %}
    {% if key == 'inputs' %}
      {% set value = tallyvec._get_aggregation_values(value.values(), tags.input) %}
    {% elif key in tags and value %}
      {% set value = tallyvec._get_aggregation_values([value] if value is mapping else value, tags[key]) %}
    {% endif %}
    {% do values.update({key: value}) %}
  {% endfor %}
  {{ return(local_md5(tojson(values))) }}
{% endmacro %}


{# Returns, for each of `entries`, what identifies it and the options that `section_tags` puts in the stage `aggregate`. #}
{% macro _get_aggregation_values(entries, section_tags) %}
  {% set keys = ['name', 'input', 'column'] %}
  {% for key, option in section_tags.items() if option.stage == 'aggregate' %}
    {% do keys.append(key) %}
  {% endfor %}
  {% set values = [] %}
  {% for entry in entries %}
    {% for key in keys %}
      {% do values.append(entry.get(key)) %}
    {% endfor %}
  {% endfor %}
  {{ return(values) }}
{% endmacro %}
