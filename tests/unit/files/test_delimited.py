"""Dialects, headers and malformed rows of delimited files."""

import bz2
import datetime as dt
import gzip
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.data_files import (
    SALES_CSV,
    SALES_ROWS,
    build_parquet,
    build_workbook,
    build_zip,
    load_rows,
    load_source,
)
from support.dialects import dialects, serialize_table, tables
from tallyvec.errors import TallyvecError
from tallyvec.files.spec import FileSpec

CLAIMS_CSV = 'id,code,paid,y\n9007199254740993,00501,1.5,0\n2,501,-2,1\n#3,"Café ""€"",\nbar",1200.25,1\n4,250.80,,0\n'
SEMICOLON_CSV = (
    'id;code;paid;y\n9007199254740993;00501;1,5;0\n2;501;-2;1\n#3;"Café ""€"",\nbar";1.200,25;1\n4;250.80;;0\n'
)
CLAIMS_ROWS = [
    ["9007199254740993", "00501", 1.5, "0"],
    ["2", "501", -2, "1"],
    ["#3", 'Café "€",\nbar', 1200.25, "1"],
    ["4", "250.80", None, "0"],
]
VARIANTS = {
    "clean": {"a.csv": CLAIMS_CSV},
    "gzip": {"a.CSV.GZ": gzip.compress(CLAIMS_CSV.encode())},
    "bzip2": {"a.csv.bz2": bz2.compress(CLAIMS_CSV.encode())},
    "zip": {"a.csv.zip": build_zip({"out/a.csv": CLAIMS_CSV, "__MACOSX/out/._a.csv": "\0", "README.txt": "About"})},
    "another extension": {"a.data": CLAIMS_CSV},
    "two colons": {"a.dat": SEMICOLON_CSV.replace(";", "::")},
    "semicolons": {"a.csv": SEMICOLON_CSV},
    "windows-1252": {"a.csv": SEMICOLON_CSV.encode("cp1252")},
    "byte order mark and CRLF": {"a.csv": CLAIMS_CSV.replace("\n", "\r\n").encode("utf-8-sig")},
    "utf-16": {"a.tsv": SEMICOLON_CSV.replace(";", "\t").encode("utf-16")},
    "case and spaces in names": {"a.csv": CLAIMS_CSV.replace("id,code", " ID ,Code")},
    "empty rows": {"a.csv": CLAIMS_CSV.replace("\n2,", "\n\n,,,\n  \n2,") + "\n\n"},
    "spaces after delimiters": {"a.csv": SEMICOLON_CSV.replace(";", "; ")},
    "a title": {"a.csv": "Claims, first quarter\n\n" + SEMICOLON_CSV},
    "titles as a spreadsheet pads them": {"a.csv": "Claims,,,\nExported,today,,\n,,,\n" + CLAIMS_CSV},
    "a title as wide as the table": {"a.csv": "Claims,of,this,year\n\n" + CLAIMS_CSV},
    "a footer": {"a.csv": CLAIMS_CSV + "\nExported on 2 January\n"},
    "the header again": {"a.csv": CLAIMS_CSV.replace("\n2,", "\n\ufeffID,code,paid,y\n2,")},
    "backslashes": {"a.csv": CLAIMS_CSV.replace('""', '\\"')},
    "utf-16 without a byte order mark": {"a.csv": CLAIMS_CSV.encode("utf-16-le")},
    "single quotes": {
        "a.csv": CLAIMS_CSV.replace("id,code,paid,y", "'id','code','paid','y'").replace(
            '"Café ""€"",\nbar"', "'Café \"€\",\nbar'"
        )
    },
    "a delimiter ends each row": {"a.csv": CLAIMS_CSV.replace("0\n", "0,\n").replace("1\n", "1,\n")},
    "parts": {
        "a.csv": CLAIMS_CSV.removesuffix("4,250.80,,0\n"),
        "b.csv": "Y,paid,code,id\n0,,250.80,4\n",
        "c.csv": "",
        "_SUCCESS": "",
        "_temporary/0/a.csv": CLAIMS_CSV,
        ".staging/a.csv": CLAIMS_CSV,
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_loads_the_same_rows(variant):
    assert [row[:4] for row in load_rows(VARIANTS[variant], numbers=["paid"])] == CLAIMS_ROWS


@given(tables, st.data())
def test_any_dialect_and_file_split_loads_the_same_rows(rows, data):
    actual = load_rows(serialize_table(rows, data.draw(dialects)), numbers=["paid"])
    assert actual == [[str(key), code, paid and float(paid)] for key, code, paid in rows]


INVALID_FILES = [
    ({"a.csv": CLAIMS_CSV + "5,x,n/a,0\n"}, r'a\.csv, line 7: the column `paid` holds "n/a".*`null_values`'),
    ({"a.csv": CLAIMS_CSV + "\n5,x,y,1,0\n"}, r"a\.csv, line 8: the row has too many cells: 5, and the header 4"),
    ({"a.csv": "id,item,store,paid\n1,tea,north,1\n2,jam, red,north,\n"}, "line 3: the row has too many cells"),
    ({"a.csv": CLAIMS_CSV + "5,x"}, "line 7: the file ends in the middle of a row"),
    ({"a.csv": SALES_CSV + "4,green\ntea,1\n5,jam,1\n"}, "line 6: the row is short, and starts with a word"),
    ({"a.csv": CLAIMS_CSV + '5,x,1,"0\n6,y,1,0\n'}, "line 7: a quote is not closed"),
    ({"a.csv": SALES_CSV + '4,"Heroes" live,1\n'}, "line 5: a quote is not closed, or text follows it.*`quote: none`"),
    ({"a.csv": SALES_CSV + "item,id,paid\ntea,4,1\n"}, "line 5: the header comes again, with its columns in another"),
    ({"a.csv": SALES_CSV + f"4,{'x' * 17_000_000},1\n5,a,1\n"}, "line 5: the row exceeds the limit of 16 MB"),
    ({"a.csv": "id;code;paid;y\n1;a;1.234;0\n"}, r'line 2: .* "1\.234".*Set the source.s `decimal`'),
    ({"a.csv": "id,paid\n" + '1,"1,037"\n' * 1000 + '2,"12,00"\n'}, '"1,037".*other values disagree.*`decimal`'),
    ({"a.csv": "id;paid\n1;1,5\n2;2,5\n", "b.csv": "id;paid\n3;3\n4;4.5\n"}, r"b\.csv, line 3: .*mark is ','"),
    ({"a.csv": "id,paid\n1,$2\n2,€3\n"}, r"holds amounts in \$ and €"),
    ({"a.csv": CLAIMS_CSV.replace("paid", "payed")}, "no column `paid`. Did you mean `payed`"),
    ({"a.tsv": "1\t50\t5\n1\t72\t3\n"}, "line 1: this looks like data, not a header.*`columns`"),
    ({"a.csv": "1,tea,5\n2,jam,3\n3,tea,4\n"}, "line 1: this looks like data"),
    ({"a.csv": SALES_CSV.replace("\n", "\nid,What did you buy?,How much?\n", 1)}, "line 2: .*`header_rows: 2`"),
    ({"a.csv": SALES_CSV, "b.csv": "4,tea,5\n"}, r"b\.csv, line 1: "),
    ({"a.csv": SALES_CSV, "notes.txt": "Some notes\non the data\n"}, r"notes\.txt, line 1: it has none of the columns"),
    ({"a.csv": SALES_CSV, "a.csv.bak": SALES_CSV}, r"a\.csv\.bak has no extension that tallyvec knows"),
    ({"a.csv": "name,item,paid\nAnn,tea,1\nMary Ja"}, "line 3: the file ends in the middle"),
    (
        {"a.csv": 'id,paid\nResponse,How much?\n"{""ImportId"":""a""}","{""ImportId"":""b""}"\nR1,1\n'},
        "`header_rows: 3`",
    ),
    ({"a.xlsx": build_workbook(Data=[["id", "paid"], [1, 1.234], [2, "2,5"]])}, 'line 2: .*"1.234".*thousands'),
    ({"a.tsv": "id\tpaid\tkg\n1\t1.234\t1,5\n2\t12\t2,5\n"}, 'line 2: .*"1.234", where the mark could'),
    ({"a.jsonl": '{"Paid": 1}\n{"paid": 2}\n'}, "spells the key `paid` in two cases"),
    ({"a.parquet": build_parquet(paid=[dt.date.min]), "b.parquet": build_parquet(paid=[1])}, "`paid` is DATE in"),
    ({"a.csv": "\n"}, "is empty"),
    ({"a.csv": build_parquet(paid=[1])}, r"a\.csv is not a text file.*`format`"),
    ({"a.csv": "05.01.2026;tea;-3,50\n06.01.2026;jam;-2,10\n07.01.2026;rye;-1,00\n"}, "line 1: .*`columns`"),
    ({"a.csv": SALES_CSV.replace("\n", "\n,,$\n", 1)}, "line 2: this looks like a second header row"),
    ({"a.csv": "Ann,tea,5\nBob,jam,3\n"}, "line 1: .*`columns`"),
    ({"a.csv": "C001,tea\nC002,jam\n"}, "line 1: .*`columns`"),
    ({"a.csv": SALES_CSV + '4,"green te'}, r"a\.csv, line 5: .*ends inside a cell. If it is truncated"),
    ({"a.txt": "id   item   paid\n" + "1    tea    5\n" * 9 + "2           3\n"}, "line 11: the row has 2 of 3 cells"),
    ({"a.dta": b"<stata_dta>"}, r"a\.dta is in the Stata format"),
    ({"a.sav": b"$FL2"}, r"a\.sav is in the SPSS format"),
    ({"a.xpt": b"HEADER RECORD"}, r"a\.xpt is in the SAS format"),
    ({"a.txt": '{"id": 1, "paid": 2}\n'}, "looks like JSON.*`format: json`"),
    ({"a.csv.gz": gzip.compress(CLAIMS_CSV.encode())[:-9]}, r"a\.csv\.gz cannot be read"),
    ({"a.zip": "no archive"}, r"a\.zip cannot be read"),
    ({"a.jsonl": '{"id": 1}\n{"id": \n{"id": 3}\n'}, r"a\.jsonl cannot be read as json: Malformed JSON.*line \d"),
    ({"a.parquet": "not parquet at all"}, r"a\.parquet cannot be read as parquet"),
    (
        {"a.parquet": build_parquet(paid=[[1]]), "b.parquet": build_parquet(paid=[1])},
        r"`paid` is BIGINT\[\] in .*a\.parquet",
    ),
    ({"a.xlsx": ""}, r"a\.xlsx cannot be read as a workbook"),
    (
        {"a.xlsx": build_workbook(May=[["id", "paid"]], June=[["id", "paid"]])},
        "has several sheets.*--sheet: .*May, June",
    ),
    ({"part-0.parquet": build_parquet(paid=[1]), "_delta_log/0.json": "{}"}, "holds a Delta table"),
    ({}, "No file is at"),
]


@pytest.mark.parametrize("files, message", INVALID_FILES, ids=[message for _, message in INVALID_FILES])
def test_invalid_or_ambiguous_file_raises_with_its_cause(files, message):
    with pytest.raises(TallyvecError, match=message):
        load_rows(files, numbers=["paid"])


@pytest.mark.parametrize(
    "content, keys, message",
    [
        (SALES_CSV, {"delimiter": ";"}, "line 1: the cells are separated by ',', but the source's `delimiter` is ';'"),
        ("Title\nid;paid\n1;2\n2;2.5\n", {"decimal": ",", "decimal_columns": ["paid"]}, 'line 4: .*"2.5".*mark is'),
        ("id,c\n1,é\n", {"encoding": "cp1252"}, "is in UTF-8, but the source's `encoding` is cp1252"),
        ("id,c\n1,a\n2,é\n".encode("cp1252"), {"encoding": "utf-8"}, "line 3: the text is not utf-8"),
        (SALES_CSV, {"skip": 2}, "line 3: this looks like data"),
    ],
)
def test_file_that_contradicts_its_keys_raises(content, keys, message):
    with pytest.raises(TallyvecError, match=rf"a\.csv.*{message}"):
        load_rows({"a.csv": content}, **keys)


@pytest.mark.parametrize("keys", [{"delimeter": ";"}, {"skip": "2"}, {"quote": "no"}, {"encoding": "rot13"}])
def test_invalid_key_is_named(keys):
    with pytest.raises(TallyvecError, match=f"`{next(iter(keys))}`"):
        FileSpec.parse({"path": "a"} | keys, "rows")


def test_decimal_comma_is_not_the_delimiter_below_a_title():
    result = load_source({"a.csv": "Umsätze\nKonto;Art;Betrag\n1;Miete;2,50\n2;Strom;3,10\n"}, numbers=["betrag"])
    assert result.table.to_pydict() == {"Konto": ["1", "2"], "Art": ["Miete", "Strom"], "Betrag": [2.5, 3.1]}
    assert result.detected_keys == {"delimiter": ";", "skip": 1, "decimal": ","}


@pytest.mark.parametrize(
    "content",
    [
        "name,city,item\nMary Ann,New York,tea\nBob,Paris,jam\nCy,Rome,tea\n",
        "name,2026-01,2026-02\nAnn,1,2\nBob,3,4\n",
        "name,1,2,3\nAnn,1,2,4\nBob,3,4,5\n",
        "full name\nAnn  Lee\nBob\n",
        "2024,2025,id\n1,2,A\n3,4,B\n5,6,C\n",
        "id,item,2025,2026\nA,tea,1,2\nB,jam,low,high\nC,pie,3,4\n",
        'id,item\n1,tea\n2,"Dear Sir\nThanks, Ann"\n3,jam\n',
    ],
)
def test_regular_file_loads_as_in_pandas(content):
    assert load_rows({"a.csv": content}) == pd.read_csv(io.StringIO(content), dtype=str).values.tolist()


def test_rows_may_omit_their_last_cells(caplog):
    assert load_rows({"a.csv": "id,item,\n1,tea"}) == [["1", "tea", None]]
    with caplog.at_level("INFO", "tallyvec"):
        actual = load_rows({"a.csv": "id,item,note\n1,tea\n2,jam,red\n3\n4,egg"})
    assert actual == [["1", "tea", None], ["2", "jam", "red"], ["3", None, None], ["4", "egg", None]]
    assert "3 rows omit their last cells" in caplog.text


def test_no_header_and_several_header_rows():
    assert load_rows({"a.tsv": "1\t50\t5\n1\t72\t3\n"}, columns=["a", "b", "c"]) == [["1", "50", "5"], ["1", "72", "3"]]
    assert (
        load_rows({"a.csv": SALES_CSV.replace("\n", '\nid,"What did\nyou buy?",How much?\n', 1)}, header_rows=2)
        == SALES_ROWS
    )
    assert load_source({"a.csv": SALES_CSV}, columns=["a", "b", "c"], header_rows=1).table.to_pydict()["b"] == [
        "tea",
        "jam",
        "tea",
    ]


@pytest.mark.parametrize("names", [",id,item", ",item", "id,,item", "country,2025,2026"])
def test_a_header_may_lack_a_name_or_hold_years(names):
    column_count = names.count(",") + 1
    rows = [[f"k{index}", *["tea"] * (column_count - 1)] for index in range(3)]
    assert load_rows({"a.csv": "\n".join([names, *map(",".join, rows)])}) == rows


def test_quotes_that_are_plain_text():
    rows = [["1", '"Heroes'], ["2", "Low"], ["3", "Lodger"], ["4", 'Vinyl 12"'], ["5", "Live"]]
    files = {"a.tsv": "\n".join(map("\t".join, [["id", "title"], *rows]))}
    with pytest.raises(TallyvecError, match=r"line 2: .*`quote: none`"):
        load_rows(files)
    assert load_rows(files, quote="none") == rows
    assert len(load_rows(files, quote='"')) == 2


def test_late_backslash_escape_applies_to_all_files():
    files = {"a.csv": 'id,c\n1,"a\\\\b\\temp"\n', "b.csv": "id,c\n" + "1,a\n" * 30_000 + '2,"12\\" vinyl"\n'}
    result = load_source(files)
    assert (result.rows[0][1], result.rows[-1][1], result.detected_keys["escape"]) == ("a\\b\\temp", '12" vinyl', "\\")


def test_keys_override_detection():
    files = {"a.json": "x\nid|code|paid|y\n1|Привет|1.234|no\n2|b|?|yes\n".encode("cp1251")}
    keys = {"format": "csv", "encoding": "cp1251", "delimiter": "|", "decimal": ",", "skip": 1, "row_number": "n"}
    assert load_rows(files | {"b.json": files["a.json"]}, numbers=["paid"], null_values=["?"], **keys)[1:3] == [
        [2, "2", "b", None, "yes"],
        [3, "1", "Привет", 1234, "no"],
    ]


def test_oversized_cell_is_located():
    with pytest.raises(TallyvecError, match=r"a\.csv, line 1002: the row exceeds the limit"):
        load_rows({"a.csv": "id,c\n" + f"1,{'a' * 1000}\n" * 1000 + f"2,{'x' * 40_000_000}\n3,a\n"})


@pytest.mark.parametrize("keys", [{}, {"delimiter": "whitespace"}])
def test_columns_aligned_with_spaces(keys):
    body = '  1  tea          5\n 20  "red  jam" \t 3,5 \n'
    expected = [["1", "tea", "5"], ["20", "red  jam", "3,5"]]
    assert load_rows({"a.txt": body}, columns=["id", "item", "paid"], **keys) == expected
    result = load_source({"a.txt": f" id  item  paid\n{body}"}, **keys)
    assert (result.rows, result.detected_keys["delimiter"]) == (expected, "whitespace")


def test_columns_that_no_delimiter_separates_raise():
    with pytest.raises(TallyvecError, match=r"`columns` has 2 names, but no row has more than 1. Set `delimiter`"):
        load_rows({"a.txt": "1~tea\n2~jam\n"}, columns=["id", "item"])


@pytest.mark.parametrize("index", range(3))
def test_one_trailing_tab_is_ignored(index):
    lines = ["\t".join(row) for row in SALES_ROWS]
    lines[index] += "\t"
    assert load_rows({"a.tsv": "\n".join(lines)}, columns=["id", "item", "paid"]) == SALES_ROWS
    assert load_rows({"a.tsv": "\n".join(["id\titem\tpaid", *lines])}) == SALES_ROWS


def test_value_after_the_last_tab_separated_column_raises():
    with pytest.raises(TallyvecError, match="line 2: the row has too many cells"):
        load_rows({"a.tsv": "1\ttea\n2\tjam\tred\n3\ttea\n"}, columns=["id", "item"])


def test_sign_may_be_separated_from_the_amount():
    assert load_rows({"a.tsv": "id\tpaid\n1\t+ £1,100.00\n2\t- £2.50\n"}, numbers=["paid"]) == [
        ["1", 1100],
        ["2", -2.5],
    ]


@pytest.mark.parametrize(
    "content, expected",
    [
        ("1;2,5\n2;3,5\n", [["1", "2,5"], ["2", "3,5"]]),
        ("1\ta,b,c\n2\tc,d,e\n", [["1", "a,b,c"], ["2", "c,d,e"]]),
        ("1::Drama|War\n2::Comedy\n", [["1", "Drama|War"], ["2", "Comedy"]]),
    ],
)
def test_delimiter_is_found_without_a_header(content, expected):
    assert load_rows({"a.txt": content}, columns=["id", "value"]) == expected


def test_list_separator_is_not_taken_for_the_delimiter():
    content = "1,a;b\n2,c;d\n"
    assert load_rows({"a.csv": f"id,tags\n{content}"}) == [["1", "a;b"], ["2", "c;d"]]
    with pytest.raises(TallyvecError, match=r"line 1: the cells could be separated by ';' or ','. Set `delimiter`"):
        load_rows({"a.csv": content}, columns=["id", "tags"])
