{#
  The rule for levels. Returns the text of `field`, or an array of texts if it `is_list`.
  A field of several source columns has no null among its items, and is null if it has no item.
#}
{% macro _cast_to_levels(field) -%}
  {%- if field.parts | length == 1 -%}
    {{ tallyvec._cast_column_to_levels(field.parts[0], field.options) }}
  {%- else -%}
    nullif(array_compact(concat(
        {%- for part in field.parts %}
        {%- if part.is_array or field.options.split %}
            coalesce({{ tallyvec._cast_column_to_levels(part, field.options) }}, array())
        {%- else %}
            array({{ tallyvec._cast_column_to_levels(part, field.options) }})
        {%- endif %}{{ ',' if not loop.last }}
        {%- endfor %}
        )), array())
  {%- endif -%}
{%- endmacro %}


{# Returns the level of the source column `column`, or its array of levels, under the `split` and `prefix` of `options`. #}
{% macro _cast_column_to_levels(column, options) -%}
  {%- set value = tallyvec._nullify_missing('item' if column.is_array else column.sql, column.item_type, column.null_values) -%}
  {%- set text = tallyvec._cast_to_text(value, column.item_type) -%}
  {%- set full_level = tallyvec._nullify_missing('item', 'string', column.null_values) if options.split else text -%}
  {%- set level %}{% if options.prefix %}left({{ full_level }}, {{ options.prefix }}){% else %}{{ full_level }}{% endif %}{% endset -%}
  {%- if column.is_array or options.split -%}
    transform({{ column.sql if column.is_array else tallyvec._split_levels(text, options.split) }}, item -> {{ level }})
  {%- else -%}
    {{ level }}
  {%- endif -%}
{%- endmacro %}


{#
  Returns the array of the levels that `separator` divides in `text`. If that is a comma, a list in the syntax of Python or JSON,
  such as ['a', 'b'], is parsed as that list, and nested lists are flattened to a depth of 5.
#}
{% macro _split_levels(text, separator) -%}
  {%- set separator_pattern = '\\Q' ~ separator | replace('\\E', '\\E\\\\E\\Q') ~ '\\E' -%}
  {%- set parts %}array_remove(transform(split({{ text }}, {{ tallyvec._quote_literal(separator_pattern) }}), part -> trim(part)), ''){% endset -%}
  {%- if separator != ',' -%}
    nullif({{ parts }}, array())
  {%- else -%}
    {%- set quoted_item = '\\x27(?:[^\\x27\\\\]++|\\\\.)*+\\x27|"(?:[^"\\\\]++|\\\\.)*+"' -%}
    {%- set unquoted_item = '[^,\\[\\]{}\\x27"\\s][^,\\[\\]{}]*+' -%}
    {%- set token = '[\\s,]++|' ~ quoted_item ~ '|' ~ unquoted_item -%}
    {%- set list_body = ('(?:' ~ token ~ '|\\[') * 4 ~ '(?:' ~ token ~ ')*+' ~ '\\])*+' * 4 -%}
    case
        when {{ text }} rlike {{ tallyvec._quote_literal('^\\s*[\\[{]' ~ list_body ~ '[\\]}]\\s*$') }}
            then transform(regexp_extract_all({{ text }}, {{ tallyvec._quote_literal(quoted_item ~ '|' ~ unquoted_item) }}, 0), part -> case
                when left(part, 1) in (chr(39), '"') then from_json(concat('[', part, ']'), 'array<string>', map('allowBackslashEscapingAnyCharacter', 'true', 'allowUnquotedControlChars', 'true'))[0]
                when trim(part) not in ('None', 'nan', 'null', 'NULL') then trim(part)
            end)
        else nullif({{ parts }}, array())
    end
  {%- endif -%}
{%- endmacro %}
