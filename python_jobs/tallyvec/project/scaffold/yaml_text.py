"""Writes YAML that dbt reads back unchanged, and adds entries to a YAML file without reformatting it."""

import io
import re
from typing import Any

import yaml
from ruamel.yaml import YAML

_DEFAULT_INDENT = 2
_INDENTED_KEY = re.compile(r"^( +)[^-#\s]", re.MULTILINE)
_KEY_WITH_LIST = re.compile(r"^(?P<key_indent> *)[^-#\s].*:.*\n(?:\s*#.*\n)*(?P<dash_indent> *)- ", re.MULTILINE)
_FIRST_KEY_OR_END = re.compile(r"^(?=[^#\s-])|\Z", re.MULTILINE)


class _Dumper(yaml.SafeDumper):
    """Indents lists under their key, as dbt's documentation does, and writes no anchors."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def dump_yaml(data: Any, inline_leaves: bool = False) -> str:
    """Return `data` as YAML. With `inline_leaves`, the lists and mappings that hold only scalars are in flow style."""
    flow_style = None if inline_leaves else False
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110, default_flow_style=flow_style
    )


def escape_jinja(value: Any) -> Any:
    """Return `value` so that it is unchanged after dbt has rendered it as Jinja, as dbt does in a property file."""
    has_jinja_delimiter = re.search(r"{[{%#]|[#%}]}", str(value))
    return "{{ " + ascii(value) + " }}" if has_jinja_delimiter else value


def add_yaml_entry(text: str, keys: list[str], entry: dict[str, Any] | list[Any]) -> str:
    """Return the YAML `text` with the items of `entry` added to the mapping or list at the path `keys`.

    Missing keys are created. Comments, quotes, indentation and line endings are preserved.
    """
    editor = _build_editor(text)
    # dbt reads YAML 1.1, in which `no` is false, so PyYAML decides what needs quotes.
    new_items = editor.load(dump_yaml(entry, inline_leaves=isinstance(entry, dict)))
    # ruamel.yaml would drop a leading `---` and the blank lines around it.
    header, body = _FIRST_KEY_OR_END.split(text, maxsplit=1)
    document = editor.load(body.replace("\r\n", "\n")) or {}

    container: Any = document
    for depth, key in enumerate(keys, 1):
        if container.get(key) is None:
            container[key] = type(entry)() if depth == len(keys) else {}
        container = container[key]
    if isinstance(entry, dict):
        container.update(new_items)
    else:
        container.extend(new_items)

    output = io.StringIO(newline="\r\n" if "\r\n" in text else "\n")
    editor.dump(document, output)
    return header + output.getvalue()


def _build_editor(text: str) -> YAML:
    """Return a round-trip parser that writes with the indentation of the YAML `text`, and wraps no line."""
    mapping_indent = min(map(len, _INDENTED_KEY.findall(text)), default=_DEFAULT_INDENT)
    first_list = _KEY_WITH_LIST.search(text)
    dash_offset = len(first_list["dash_indent"]) - len(first_list["key_indent"]) if first_list else _DEFAULT_INDENT
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = 4096
    editor.indent(mapping=mapping_indent, sequence=dash_offset + len("- "), offset=dash_offset)
    return editor
