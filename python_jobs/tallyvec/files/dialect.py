"""Splits delimited text into cells: with DuckDB for a whole file, and with `csv` where line numbers are needed."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tallyvec.errors import TallyvecError
from tallyvec.files.database import Database, build_scan, quote_literal
from tallyvec.files.spec import WHITESPACE

MAX_ROW_BYTES = 16_000_000
QUOTE_REMEDY = "If quotes are plain text in this file, set `quote: none`, or for `init` pass --quote none."
# Both parsers drop a backslash that escapes nothing, as in "C:\temp", so this character replaces it while they run.
BACKSLASH_PLACEHOLDER = "\ue002"
_DELIMITER_PLACEHOLDER = "\ue003"
HORIZONTAL_RULE = "[-=+]{2,}"
"""Matches a cell of the line that SQL clients print under a header."""


class MalformedRowError(TallyvecError):
    """The row that starts at `line_number` of a delimited file cannot be loaded."""

    def __init__(self, file_name: str, line_number: int, cause: str) -> None:
        super().__init__(f"{file_name}, line {line_number}: {cause}")
        self.line_number = line_number
        self.may_need_escape = False
        """Whether the file has a backslash before a quote, so that `escape` could resolve the error."""


@dataclass(frozen=True)
class Record:
    """A parsed row, with its cells stripped of spaces. Line numbers start at 1."""

    first_line: int
    last_line: int
    cells: list[str]

    @property
    def values(self) -> list[str]:
        """The non-empty cells."""
        return [cell for cell in self.cells if cell]

    @property
    def key(self) -> str:
        """The cells joined by tabs, without byte order marks and trailing empty cells."""
        return "\t".join(self.cells).replace("\ufeff", "").rstrip("\t")


@dataclass(frozen=True)
class Dialect:
    """The syntax of a delimited file. `quote` and `escape` are empty if it has no quoting."""

    delimiter: str
    quote: str
    escape: str

    @property
    def separator(self) -> str:
        """The text between two cells, after `normalize`."""
        return "\t" if self.delimiter == WHITESPACE else self.delimiter

    def normalize(self, text: str) -> str:
        """Return the whole lines in `text` in the form that the parsers read."""
        if self.escape == "\\":
            text = re.sub(rf"(\\[\\{re.escape(self.quote)}])|\\", lambda match: match[1] or BACKSLASH_PLACEHOLDER, text)
        if self.delimiter == WHITESPACE:
            quote = re.escape(self.quote)
            quoted_cell = rf"(?<!\S){quote}.*?{quote}(?!\S)" if quote else "(?!)"
            text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)
            text = re.sub(rf"({quoted_cell})|[ \t]+", lambda match: match[1] or "\t", text)
        return text

    def build_scan(self, path: Path, cell_names: list[str], is_parallel: bool) -> str:
        """Return SQL that reads the normalized text at `path`. An empty cell is '', and an omitted one is null."""
        return build_scan(
            path,
            "read_csv",
            columns="{" + ", ".join(f"{name}: 'varchar'" for name in cell_names) + "}",
            delim=quote_literal(self.separator),
            quote=quote_literal(self.quote),
            escape=quote_literal(self.escape),
            nullstr="chr(13)",  # No carriage return is left in the text, so no cell is read as null.
            null_padding=True,
            comment="''",
            auto_detect=False,
            header=False,
            parallel=is_parallel,
            max_line_size=MAX_ROW_BYTES,
            buffer_size=2 * MAX_ROW_BYTES,
        )

    def parse_records(
        self, lines: Iterable[str], file_name: str, first_line: int = 1, is_strict: bool = False
    ) -> Iterator[Record]:
        """Yield the non-blank records in `lines`, which have no line endings and are numbered from `first_line`.

        Raises `MalformedRowError` about `file_name` for an oversized cell, and if `is_strict` for invalid quoting.
        """
        separator = self.separator
        csv.field_size_limit(MAX_ROW_BYTES)
        reader = csv.reader(
            # `csv` takes a delimiter of one character only.
            (self.normalize(line).replace(separator, _DELIMITER_PLACEHOLDER) + "\n" for line in lines),
            delimiter=_DELIMITER_PLACEHOLDER,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=None if self.escape == self.quote else self.escape,
            skipinitialspace=True,
            strict=is_strict,
        )
        start = first_line
        try:
            for cells in reader:
                cells = [cell.replace(_DELIMITER_PLACEHOLDER, separator) for cell in cells]
                cells = [cell.replace(BACKSLASH_PLACEHOLDER, "\\").strip() for cell in cells]
                record = Record(start, first_line + reader.line_num - 1, cells)
                if not all(re.fullmatch(HORIZONTAL_RULE, value) for value in record.values):
                    yield record
                start = record.last_line + 1
        except csv.Error as error:
            if "field limit" in str(error):
                cause = f"the row exceeds the limit of {MAX_ROW_BYTES // 10**6} MB. Shorten it, or save it as Parquet."
            elif "end of data" in str(error):
                cause = "a quote is not closed, so the file ends inside a cell. If it is truncated, export it again."
            else:
                cause = (
                    "a quote is not closed, or text follows it. Inside a quoted cell, write a quote as "
                    f"{self.escape}{self.quote}, or set `escape` to the character before it."
                )
            raise MalformedRowError(file_name, start, f"{cause} {QUOTE_REMEDY}") from None


def sniff_delimiter(database: Database, text: str, quote: str) -> str:
    """Return the delimiter that DuckDB's sniffer finds in `text`, whose cells may be enclosed in `quote`."""
    if quote:
        text = re.sub(rf"(?<![^\n,;|:\t ]){re.escape(quote)}(\\.|[^{re.escape(quote)}])*+.", "x", text)
    # Titles and footers mislead the sniffer, and it does not try `::`.
    lines = [line[:10_000] for line in text.replace("::", "\t").split("\n") if re.search("[,;|\t]", line)]
    # It also prefers the comma, even in 1;2,50. A comma that the header lacks is a decimal separator or prose.
    other_lines = [line for line in lines if re.search("[;|\t]", line)]
    if len(other_lines) > len(lines) / 2 and ("," not in other_lines[0] or re.search("[;\t]", lines[0])):
        lines = [line.replace(",", "") for line in other_lines]
    path = database.scratch_directory / "sample.csv"
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    scan = build_scan(path, "sniff_csv", quote="''", comment="''", null_padding=True, all_varchar=True)
    delimiter: str = database.fetch_value(f"select Delimiter from {scan}") if lines else ","
    return "::" if delimiter == "\t" and text.count("::") > text.count("\t") else delimiter
