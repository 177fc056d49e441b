{# Returns the column name `name` as an SQL identifier. #}
{% macro _quote_identifier(name) -%}
  {#- Spark substitutes ${...} in a statement before it parses it, and an identifier has no escape for that. -#}
  {%- if '${' in name -%}
    {%- do exceptions.raise_compiler_error('tallyvec: Spark cannot address the column `' ~ name
      ~ '`, because its name holds "${". Rename it.') -%}
  {%- endif -%}
  `{{ name | replace('`', '``') }}`
{%- endmacro %}


{# Returns `names` as a comma-separated list of SQL identifiers, each after `prefix`, such as a table's name and a dot. #}
{% macro _quote_identifiers(names, prefix='') -%}
  {% for name in names %}{{ prefix }}{{ tallyvec._quote_identifier(name) }}{{ ', ' if not loop.last }}{% endfor %}
{%- endmacro %}


{# Returns `text` as an SQL string literal. The literal is ASCII, since many metastores store a view's text in Latin-1. #}
{% macro _quote_literal(text) -%}
  {%- set escaped_text = text | replace('\\', '\\\\') | replace("'", "\\'") -%}
  '{{ modules.re.sub('[^ -~]+|(?<=[$])[{]', tallyvec._escape_as_utf16, escaped_text) }}'
{%- endmacro %}


{# Returns the text of the regular expression's `match` as Unicode escapes, one for each UTF-16 code unit. #}
{% macro _escape_as_utf16(match) %}
  {{ return(modules.re.sub('(....)', '\\\\u\\1', match.group().encode('utf-16-be').hex())) }}
{% endmacro %}
