"""Encodings."""

import pytest

from support.data_files import (
    load_rows,
)
from tallyvec.errors import TallyvecError
from tallyvec.files import text


@pytest.mark.parametrize("levels", [["A→B"], ["Acme™"], ["€5"], ["£", "✓"], ["東京"]])
def test_valid_utf_8_is_utf_8(levels):
    rows = [[str(index), level] for index, level in enumerate(levels)]
    assert load_rows({"a.tsv": "\n".join(map("\t".join, [["id", "c"], *rows]))}) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_encoding_sample_may_end_inside_a_character(monkeypatch, encoding):
    for size in range(20, 28):
        monkeypatch.setattr(text, "SAMPLE_BYTES", size)
        assert load_rows({"a.csv": ("id,c\n" + "1,€€€\n" * 5).encode(encoding)}) == [["1", "€€€"]] * 5


def build_csv(items):
    return "id,item\n" + "".join(f"{index},{item}\n" for index, item in enumerate(items))


@pytest.mark.parametrize(
    "items", [["café", "thé", "crème"], ["£5"], ["caffè", "città"], ["España", "niño"], ["Tromsø"], ["5°C", "½ kg"]]
)
def test_windows_1252_needs_no_key(items):
    assert [row[1] for row in load_rows({"a.csv": build_csv(items).encode("cp1252")})] == items


@pytest.mark.parametrize(
    "items, encoding",
    [(["молоко", "хлеб"], "cp1251"), (["mąka", "Łódź"], "cp1250"), (["mléko", "řízek"], "cp1250"), (["東京"], "cp932")],
)
def test_other_code_page_must_be_confirmed(items, encoding):
    files = {"a.csv": build_csv(items).encode(encoding)}
    with pytest.raises(TallyvecError, match=f"a.csv is not in UTF-8.*{items[0]}.*--encoding {encoding}"):
        load_rows(files)
    assert [row[1] for row in load_rows(files, encoding=encoding)] == items


@pytest.mark.parametrize("index", [0, 2, 3000])
def test_stray_byte_in_utf_8_is_located(index):
    items = ["café"] * index + ["STRAY", "café"]
    with pytest.raises(TallyvecError, match=f"line {index + 2}: the text is not utf-8"):
        load_rows({"a.csv": build_csv(items).encode().replace(b"STRAY", b"caf\xe9")})


def test_code_page_that_agrees_with_windows_1252_on_the_sample_is_not_applied():
    items = ["café"] * text.SAMPLE_LINES + ["crème"]
    assert load_rows({"a.csv": build_csv(items).encode("cp1252")})[-1][1] == "crème"
