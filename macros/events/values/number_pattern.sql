{#
  The grammar of numbers in text. Returns a regular expression that Spark and DuckDB read alike, for the decimal `separator`.
  The file loader renders this macro too, so it uses nothing from dbt's context. By `part`, the expression matches:
    number    a complete number, such as -1,234.5, $2.39 or (12.50)
    noise     what to remove from a number to leave its digits, its decimal separator and its exponent
    negative  a number below 0, as 12.50- is and the price 12,- is not
    currency  a number's currency
    doubtful  a number such as 1,234, in which `separator` could also separate thousands
#}
{% macro _build_number_pattern(part, separator='.') -%}
  {%- set spaces = ' \\t\\x{a0}\\x{202f}' -%}
  {%- set padding = '[' ~ spaces ~ ']*' -%}
  {%- set minus = '\\x{2212}-' -%}
  {%- set point = '[' ~ separator ~ ']' -%}
  {%- set group_separator = '[' ~ (',' if separator == '.' else '.') ~ spaces ~ '\\x27\\x{2019}]' -%}
  {%- set currency = '([A-Z]{0,2}\\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|CZK|kr|z\\x{142})' -%}

  {#- Thousands come in groups of three, or in India in groups of two before the last. -#}
  {%- set integer_part = '(\\d+|[1-9]\\d{0,2}(' ~ group_separator ~ '\\d{3})+' ~ ('|[1-9]\\d?(,\\d\\d)+,\\d{3}' if separator == '.') ~ ')' -%}
  {%- set digits = '(' ~ integer_part ~ '(' ~ point ~ '\\d*)?|' ~ point ~ '\\d+)([eE](-\\d{1,3}|[+]?\\d\\d?))?' -%}
  {%- set currency_prefix = '(' ~ currency ~ padding ~ ')?' -%}
  {%- set currency_suffix = '(' ~ padding ~ currency ~ ')?' -%}
  {%- set forms = [
    '([+' ~ minus ~ ']' ~ padding ~ ')?' ~ currency_prefix ~ digits,
    currency ~ padding ~ '[+' ~ minus ~ ']' ~ padding ~ digits,
    currency_prefix ~ '[(]' ~ currency_prefix ~ digits ~ currency_suffix ~ '[)]',
    currency_prefix ~ digits ~ '-',
  ] -%}

  {{- {
    'number': '^' ~ padding ~ '(' ~ forms | join('|') ~ ')' ~ currency_suffix ~ padding ~ '$',
    'noise': '^[^0-9' ~ separator ~ ']+|[^0-9]+$|' ~ group_separator,
    'negative': '^[^0-9]*[(' ~ minus ~ ']|[0-9]-[^0-9]*$',
    'currency': currency,
    'doubtful': '^[^0-9]*[1-9]\\d{0,2}' ~ point ~ '\\d{3}[^0-9]*$',
  }[part] -}}
{%- endmacro %}
