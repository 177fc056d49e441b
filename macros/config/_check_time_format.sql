{#
  Stops the set `set_name` if Spark would misread `time_format`. For example, it reads dd/mm/yyyy as day, minute and
  year, and puts every event in January.
#}
{% macro _check_time_format(set_name, time_format) %}
  {% set spark_format = tallyvec._translate_time_format(time_format) %}
  {% set letters = tallyvec._remove_quoted_text(spark_format) %}
  {% set has_day_without_month = 'd' in letters and 'M' not in letters and 'L' not in letters %}
  {% set has_unknown_letter = modules.re.search('[^GyDMLdQqEFahKkHmsSVzOXxZ\\W\\d_]', letters) %}
  {% set is_usable = 'y' in letters and not has_day_without_month and not has_unknown_letter %}
  {% set is_numeric_format = time_format in ['epoch_seconds', 'epoch_millis', 'excel_days', 'sas_days'] %}
  {% if not is_numeric_format and (spark_format != time_format or not is_usable) %}
    {% set remedy = 'Use time_format: "' ~ spark_format ~ '"' if is_usable else 'Example: time_format: "M/d/yyyy H:mm"' %}
    {% do tallyvec._raise_config_error(set_name, '`time_format` is "' ~ time_format ~ '", which Spark would misread. '
      ~ 'It takes y for the year, M for the month, d for the day, H for the hour and m for the minute; '
      ~ 'or epoch_seconds, epoch_millis, excel_days or sas_days. ' ~ remedy) %}
  {% endif %}
{% endmacro %}


{# Returns `time_format`, a pattern of strftime, SQL or a spreadsheet, in Spark's letters. Quoted text is unchanged. #}
{% macro _translate_time_format(time_format) %}
  {% set letters = tallyvec._remove_quoted_text(time_format) %}
  {% set substitutions = [
    ('%F', '%Y-%m-%d'), ('%T', '%H:%M:%S'), ('(?<=[dD])T(?=[%Hh])', "'T'"),
    ('%Y', 'yyyy'), ('%y', 'yy'), ('%-m', 'M'), ('%m', 'MM'), ('%b', 'MMM'), ('%B', 'MMMM'), ('%-d|%e', 'd'), ('%d', 'dd'),
    ('%-?H', 'HH'), ('%-?I', 'hh'), ('%M', 'mm'), ('%S', 'ss'), ('%f', 'SSSSSS'), ('%p|AM/PM|\\bA\\b|\\btt\\b', 'a'), ('%z', 'XX'),
    ('(?i:HH24)', 'HH'), ('(?i:MI)', 'mm'), ('(?i:MONTH)', 'MMMM'), ('(?i:MON)', 'MMM'), ('Y', 'y'),
    ('(?<=[Hh]:)MM', 'mm'), ('(?<=mm:)SS', 'ss'),
  ] %}
  {% set has_month = modules.re.search('[Mm]', modules.re.sub('[Hh][:.]?mm', '', letters)) %}
  {% if has_month %}
    {# Spark's D is the day of the year, which does not go with a month. #}
    {% do substitutions.append(('D', 'd')) %}
  {% endif %}
  {% set has_spark_month = 'M' in modules.re.sub('[Hh]:MM', '', letters) or 'L' in letters %}
  {% if not has_spark_month and 'DDD' not in letters %}
    {# A run of m that follows no hour is the month. #}
    {% for run in ['mmmm', 'mmm', 'mm', 'm'] %}
      {% do substitutions.append(('(?<![HhKkm])(?<![HhKk][:.])' ~ run ~ '(?!m)', run | upper)) %}
    {% endfor %}
  {% endif %}
  {% set has_am_pm = modules.re.search('[aA]|%p|tt', letters) %}
  {% if not has_am_pm %}
    {% do substitutions.append(('h', 'H')) %}
  {% endif %}

  {# This lookahead matches only where an even number of quotes follows. #}
  {% set outside_quotes = "(?=[^']*(?:'[^']*'[^']*)*$)" %}
  {% set result = namespace(time_format=time_format) %}
  {% for pattern, replacement in substitutions %}
    {% set result.time_format = modules.re.sub('(?:' ~ pattern ~ ')' ~ outside_quotes, replacement, result.time_format) %}
  {% endfor %}
  {{ return(result.time_format) }}
{% endmacro %}


{# Returns `time_format` without its literal text, which is in single quotes. #}
{% macro _remove_quoted_text(time_format) %}
  {{ return(modules.re.sub("'[^']*'", '', time_format)) }}
{% endmacro %}
