"""Hypothesis strategies for a table of keys, codes and amounts, and for the dialects that it can be saved in."""

import csv
import gzip
import io
from decimal import Decimal

from hypothesis import strategies as st

CODES = ["tea", "007", "250.10", "Café €", "a,b", "a;b", "a|b", 'say "hi"', "two\nlines", "a\tb", "it's", None]
TOTAL_LIKE_KEYS = ["balance transfer", "bilirubin total", "Colgate Total", "Total", "Grand Total", "All", "Summe"]
CHOICES = {
    "delimiter": [",", ";", "\t", "|"],
    "decimal": [".", ","],
    "has_thousands": [False, True],
    "quoting": [csv.QUOTE_MINIMAL, csv.QUOTE_ALL],
    "has_backslashes": [False, True],
    "encoding": ["utf-8", "utf-8-sig", "cp1252", "utf-16"],
    "newline": ["\n", "\r\n", "\r"],
    "title": ["", "Sales, by day\n", "Sales\nExported on 2026-01-02\n\n"],
    "footer": ["", "\n\n", "\nExported by the till\n"],
    "is_upper": [False, True],
    "is_gzipped": [False, True],
    "file_count": [1, 2, 3],
}
dialects = st.fixed_dictionaries({key: st.sampled_from(values) for key, values in CHOICES.items()})
amounts = st.integers(-(10**7), 10**7).map(lambda cents: Decimal(cents) / 100)
tables = st.lists(st.tuples(st.integers(1, 5), st.sampled_from(CODES), st.none() | amounts), min_size=1, max_size=12)
# The amounts exceed any sum of a table's amounts, so no such row is a true total.
total_like_rows = st.tuples(
    st.sampled_from(TOTAL_LIKE_KEYS), st.sampled_from(["tea", None]), st.integers(10**8, 10**9).map(Decimal)
)


def serialize_table(rows, dialect):
    """Return `rows` in `dialect`, as bytes by file name. Every file but the first has its columns reversed."""

    def format_amount(paid):
        if paid is None:
            return None
        text = f"{paid:,.2f}" if dialect["has_thousands"] else f"{paid:.2f}"
        return text.translate(str.maketrans(".,", ",.")) if dialect["decimal"] == "," else text

    files = {}
    rows_per_file = -(-len(rows) // dialect["file_count"])
    for start in range(0, len(rows), rows_per_file):
        records = [["ID", "CODE", "PAID"] if dialect["is_upper"] else ["id", "code", "paid"]]
        records += [[key, code, format_amount(paid)] for key, code, paid in rows[start : start + rows_per_file]]
        stream = io.StringIO()
        writer = csv.writer(stream, delimiter=dialect["delimiter"], quoting=dialect["quoting"], lineterminator="\n")
        writer.writerows(record[::-1] if start else record for record in records)
        text = stream.getvalue().replace('""hi""', '\\"hi\\"' if dialect["has_backslashes"] else '""hi""')
        text = dialect["title"] + text + dialect["footer"]
        content = text.replace("\n", dialect["newline"]).encode(dialect["encoding"])
        if dialect["is_gzipped"]:
            files[f"part{start:04}.csv.gz"] = gzip.compress(content)
        else:
            files[f"part{start:04}.csv"] = content
    return files
